//! The built-in kinds that the sandbox reads and writes.

use std::sync::LazyLock;

use bowline_kube::Resource;

type Kind = LazyLock<Resource>;

pub static CLAIMS: Kind =
    Kind::new(|| Resource::namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims"));
pub static EVENTS: Kind = Kind::new(|| Resource::namespaced("v1", "Event", "events"));
pub static NAMESPACES: Kind = Kind::new(|| Resource::cluster_scoped("v1", "Namespace", "namespaces"));
pub static NODES: Kind = Kind::new(|| Resource::cluster_scoped("v1", "Node", "nodes"));
pub static PODS: Kind = Kind::new(|| Resource::namespaced("v1", "Pod", "pods"));
pub static SERVICES: Kind = Kind::new(|| Resource::namespaced("v1", "Service", "services"));
pub static SERVICE_ACCOUNTS: Kind =
    Kind::new(|| Resource::namespaced("v1", "ServiceAccount", "serviceaccounts"));
pub static STORAGE_CLASSES: Kind =
    Kind::new(|| Resource::cluster_scoped("storage.k8s.io/v1", "StorageClass", "storageclasses"));
