//! The built-in kinds that the sandbox reads and writes.

use bowline_kube::Resource;
pub use bowline_kube::kinds::{events, namespaces, pods, storage_classes};

pub fn claims() -> Resource {
    Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
}

pub fn nodes() -> Resource {
    Resource::cluster_scoped("v1", "Node", "nodes")
}

pub fn services() -> Resource {
    Resource::namespaced("v1", "Service", "services")
}

pub fn service_accounts() -> Resource {
    Resource::namespaced("v1", "ServiceAccount", "serviceaccounts")
}
