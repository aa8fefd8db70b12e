//! Configuration, claims and volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Secret};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::labelled;
use crate::{Fits, Resource, untyped};

const ONE_NODE: [&str; 1] = ["ReadWriteOnce"];

/// A ConfigMap.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(simple::config_map("settings").data("owner", graph.name()).entries(cel!({ "mode": "live" })));
/// # }).to_yaml().unwrap();
/// ```
pub fn config_map(name: impl Fits<String>) -> Resource<ConfigMap> {
    labelled(&name.fit())
}

impl Resource<ConfigMap> {
    /// Adds an entry.
    pub fn data(self, key: &str, value: impl Fits<String>) -> Self {
        self.entry("data", key, value.fit())
    }

    /// Adds the entries of a map.
    pub fn entries(self, entries: impl Fits<BTreeMap<String, String>>) -> Self {
        self.extend("data", entries.fit().node)
    }
}

/// A Secret. Its values may be references, like any others.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(simple::secret("login").string_data("user", graph.name()).encoded_data("pin", "MTIzNA=="));
/// # }).to_yaml().unwrap();
/// ```
pub fn secret(name: impl Fits<String>) -> Resource<Secret> {
    labelled(&name.fit())
}

setters!(Secret {
    /// In place of `Opaque`.
    type_: String => "type",
});

impl Resource<Secret> {
    /// Adds an entry from its plain text.
    pub fn string_data(self, key: &str, value: impl Fits<String>) -> Self {
        self.entry("stringData", key, value.fit())
    }

    /// Adds an entry that is in base64 already.
    pub fn encoded_data(self, key: &str, base64: impl Fits<String>) -> Self {
        self.entry("data", key, base64.fit())
    }
}

/// A PersistentVolumeClaim, by default `ReadWriteOnce`.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(simple::pvc("uploads", "20Gi").storage_class("fast").access_modes(["ReadWriteMany"]));
/// # }).to_yaml().unwrap();
/// ```
pub fn pvc(name: impl Fits<String>, size: impl Fits<Quantity>) -> Resource<PersistentVolumeClaim> {
    let claim: Resource<PersistentVolumeClaim> = labelled(&name.fit());
    claim.set("spec.resources.requests.storage", size.fit()).access_modes(ONE_NODE)
}

setters!(PersistentVolumeClaim {
    /// In place of the cluster's default.
    storage_class: String => "spec.storageClassName",
    /// In place of `ReadWriteOnce`.
    access_modes: Vec<String> => "spec.accessModes",
});

fn volume(name: impl Fits<String>, size: impl Fits<Quantity>) -> Resource<PersistentVolume> {
    let volume: Resource<PersistentVolume> = labelled(&name.fit());
    volume.set("spec.capacity.storage", size.fit()).access_modes(ONE_NODE).reclaim_policy("Retain")
}

/// A PersistentVolume in a folder of the node, by default `ReadWriteOnce` and retained.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(simple::host_path_volume("scratch", "5Gi", "/srv/scratch").reclaim_policy("Delete"));
/// # }).to_yaml().unwrap();
/// ```
pub fn host_path_volume(
    name: impl Fits<String>,
    size: impl Fits<Quantity>,
    path: impl Fits<String>,
) -> Resource<PersistentVolume> {
    volume(name, size).set("spec.hostPath.path", path.fit())
}

/// A PersistentVolume on an NFS server, by default `ReadWriteOnce` and retained.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// let media = simple::nfs_volume("media", "1Ti", "files.example.com", "/media");
/// graph.add(media.storage_class("nfs").access_modes(["ReadOnlyMany"]));
/// # }).to_yaml().unwrap();
/// ```
pub fn nfs_volume(
    name: impl Fits<String>,
    size: impl Fits<Quantity>,
    server: impl Fits<String>,
    path: impl Fits<String>,
) -> Resource<PersistentVolume> {
    volume(name, size).set("spec.nfs", untyped!({ "server": server.fit(), "path": path.fit() }))
}

setters!(PersistentVolume {
    /// The class of the claims that may bind it.
    storage_class: String => "spec.storageClassName",
    /// In place of `ReadWriteOnce`.
    access_modes: Vec<String> => "spec.accessModes",
    /// In place of `Retain`.
    reclaim_policy: String => "spec.persistentVolumeReclaimPolicy",
});
