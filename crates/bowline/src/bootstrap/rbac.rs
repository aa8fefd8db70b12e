//! The rights of the controllers.

use std::fmt;

use serde_json::{Value, json};

pub(super) const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
pub(super) const ADMIN: &str = "cluster-admin";
const SCOPED: &str = "scoped";
const FLUX_ROLE: &str = "bowline-flux-controllers";
/// Adds a ClusterRole's rules to kro's.
pub(super) const KRO_LABEL: &str = "rbac.kro.run/aggregate-to-controller";
pub(super) const KRO_ROLE: &str = "bowline-kro-controller";
pub(super) const GROUP: &str = "rbac.authorization.k8s.io";

/// Named one by one: `*` would include `escalate`, `bind` and `impersonate`.
const MANAGE: [&str; 7] = ["get", "list", "watch", "create", "update", "patch", "delete"];
const APPLICATION_KINDS: [(&str, &str); 9] = [
    ("", "namespaces pods services configmaps secrets serviceaccounts persistentvolumeclaims events"),
    ("apps", "deployments statefulsets daemonsets replicasets"),
    ("batch", "jobs cronjobs"),
    (GROUP, "roles rolebindings clusterroles clusterrolebindings"),
    ("networking.k8s.io", "ingresses networkpolicies"),
    ("autoscaling", "horizontalpodautoscalers"),
    ("policy", "poddisruptionbudgets"),
    ("coordination.k8s.io", "leases"),
    ("events.k8s.io", "events"),
];
const FLUX_GROUPS: [&str; 5] = ["source", "helm", "kustomize", "notification", "image"];

/// What Flux's kustomize and helm controllers, and kro's, may do in the cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rbac {
    /// Everything.
    #[default]
    ClusterAdmin,
    /// Manage the usual kinds of an application, and grant no right that they lack.
    Scoped,
    /// What this ClusterRole allows. It has to exist.
    ClusterRole(String),
}

/// `cluster-admin`, `scoped`, or else the name of a ClusterRole.
impl From<&str> for Rbac {
    fn from(name: &str) -> Self {
        match name {
            ADMIN => Self::ClusterAdmin,
            SCOPED => Self::Scoped,
            role => Self::ClusterRole(role.to_owned()),
        }
    }
}

impl fmt::Display for Rbac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Scoped { SCOPED } else { self.role_for_flux() })
    }
}

impl Rbac {
    pub(super) fn role_for_flux(&self) -> &str {
        match self {
            Self::ClusterAdmin => ADMIN,
            Self::Scoped => FLUX_ROLE,
            Self::ClusterRole(name) => name,
        }
    }

    /// Points Flux's own grant of admin rights at the chosen role, for the same accounts. A binding's role cannot
    /// change, so each role gets a binding of another name, and the last one's is pruned.
    pub(super) fn confine_flux(&self, objects: &mut Vec<Value>) {
        let role = self.role_for_flux();
        for binding in objects.iter_mut().filter(|object| role != ADMIN && grants(object, ADMIN)) {
            if let Some(Value::String(name)) = binding.pointer_mut("/metadata/name") {
                *name = format!("{name}:{role}");
            }
            binding["roleRef"]["name"] = role.into();
        }
        if *self == Self::Scoped {
            objects.push(cluster_role(json!({"name": FLUX_ROLE}), scoped_rules()));
        }
    }

    /// The value of `rbac.mode` in kro's chart.
    pub(super) fn mode_of_chart(&self) -> &'static str {
        if *self == Self::ClusterAdmin { "unrestricted" } else { "aggregation" }
    }

    /// What kro needs beside its chart's own role: the kinds that it generates, and those of their objects.
    pub(super) fn for_kro(&self, account: &str, namespace: &str, annotations: Value) -> Vec<Value> {
        let labels = json!({KRO_LABEL: "true"});
        let metadata = json!({"name": KRO_ROLE, "labels": labels, "annotations": annotations});
        let rules = if *self == Self::Scoped { scoped_rules() } else { vec![generated_kinds()] };
        let mut objects = vec![cluster_role(metadata, rules)];
        if let Self::ClusterRole(role) = self {
            objects.push(json!({
                "apiVersion": API_VERSION,
                "kind": "ClusterRoleBinding",
                "metadata": {"name": format!("{KRO_ROLE}:{role}")},
                "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
            }));
        }
        objects
    }
}

/// Whether the object is a ClusterRoleBinding to the role.
pub(super) fn grants(object: &Value, role: &str) -> bool {
    object["kind"] == "ClusterRoleBinding" && object["roleRef"]["name"] == role
}

pub(super) fn cluster_role(metadata: Value, rules: Vec<Value>) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "ClusterRole", "metadata": metadata, "rules": rules})
}

fn rule(group: &str, resources: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": Vec::from_iter(resources.split(' ')), "verbs": verbs})
}

fn generated_kinds() -> Value {
    rule("kro.run", "*", &MANAGE)
}

fn scoped_rules() -> Vec<Value> {
    let applications = APPLICATION_KINDS.map(|(group, resources)| rule(group, resources, &MANAGE));
    let flux = FLUX_GROUPS.map(|name| rule(&format!("{name}.toolkit.fluxcd.io"), "*", &MANAGE));
    let without_deletion: Vec<&str> = MANAGE.into_iter().filter(|&verb| verb != "delete").collect();
    let crds = rule("apiextensions.k8s.io", "customresourcedefinitions", &without_deletion);
    applications.into_iter().chain(flux).chain([generated_kinds(), crds]).collect()
}
