//! The built-in kinds that bowline itself reads and writes.

use crate::resource::Resource;

pub(crate) const CRD_GROUP: &str = "apiextensions.k8s.io";
pub(crate) const CRD_KIND: &str = "CustomResourceDefinition";

pub fn namespaces() -> Resource {
    Resource::cluster_scoped("v1", "Namespace", "namespaces")
}

pub fn crds() -> Resource {
    Resource::cluster_scoped("apiextensions.k8s.io/v1", CRD_KIND, "customresourcedefinitions")
}

pub fn secrets() -> Resource {
    Resource::namespaced("v1", "Secret", "secrets")
}

pub fn config_maps() -> Resource {
    Resource::namespaced("v1", "ConfigMap", "configmaps")
}

pub fn claims() -> Resource {
    Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
}

pub(crate) fn volumes() -> Resource {
    Resource::cluster_scoped("v1", "PersistentVolume", "persistentvolumes")
}

pub fn pods() -> Resource {
    Resource::namespaced("v1", "Pod", "pods")
}

pub fn events() -> Resource {
    Resource::namespaced("v1", "Event", "events")
}

pub fn leases() -> Resource {
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

pub(crate) fn quotas() -> Resource {
    Resource::namespaced("v1", "ResourceQuota", "resourcequotas")
}

pub fn jobs() -> Resource {
    Resource::namespaced("batch/v1", "Job", "jobs")
}

pub(crate) fn replica_sets() -> Resource {
    Resource::namespaced("apps/v1", "ReplicaSet", "replicasets")
}

pub fn storage_classes() -> Resource {
    Resource::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses")
}
