//! The order in which Helm sends kinds of object, and in which it deletes them.

#[rustfmt::skip]
const INSTALL_ORDER: [&str; 38] = [
    "PriorityClass", "Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy",
    "PodDisruptionBudget", "ServiceAccount", "Secret", "SecretList", "ConfigMap", "StorageClass",
    "PersistentVolume", "PersistentVolumeClaim", "CustomResourceDefinition", "ClusterRole", "ClusterRoleList",
    "ClusterRoleBinding", "ClusterRoleBindingList", "Role", "RoleList", "RoleBinding", "RoleBindingList",
    "Service", "DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment",
    "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
    "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
];

/// A key by which to sort kinds. Those that Helm does not list come last, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KindRank<'a>(usize, &'a str);

fn position(kind: &str) -> Option<usize> {
    INSTALL_ORDER.iter().position(|&listed| listed == kind)
}

pub fn install_rank(kind: &str) -> KindRank<'_> {
    KindRank(position(kind).unwrap_or(usize::MAX), kind)
}

/// The reverse of the install order, except that a Service goes before the workloads behind it.
pub fn uninstall_rank(kind: &str) -> KindRank<'_> {
    // Sharing a place with IngressClass puts a Service right after it, by name.
    let place = position(if kind == "Service" { "IngressClass" } else { kind });
    KindRank(place.map_or(usize::MAX, |place| INSTALL_ORDER.len() - place), kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlisted_kinds_go_last_both_ways() {
        let mut kinds = ["Widget", "Ingress", "CronJob", "", "Service", "IngressClass", "Namespace"];
        kinds.sort_by_key(|kind| install_rank(kind));
        assert_eq!(kinds, ["Namespace", "Service", "CronJob", "IngressClass", "Ingress", "", "Widget"]);
        kinds.sort_by_key(|kind| uninstall_rank(kind));
        assert_eq!(kinds, ["Ingress", "IngressClass", "Service", "CronJob", "Namespace", "", "Widget"]);
    }
}
