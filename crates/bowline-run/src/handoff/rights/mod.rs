//! The rights that a controller needs in order to apply a stack's objects.

mod review;
mod stack;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;

use bowline_core::object::group_of;
use bowline_kube::json::{items, text};
use bowline_kube::object::is_crd;
use bowline_kube::{Catalog, served_by};
use serde_json::{Value, json};

pub(super) use self::review::missing;
pub use self::stack::rights_of;
use super::destination::Destination;
use crate::kinds::chart::answers::Answers;

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];
const WRITE: [&str; 3] = ["create", "update", "patch"];

/// What a right is to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Subject {
    /// With no name, to all objects of the resource.
    Resource {
        group: String,
        resource: String,
        name: Option<String>,
    },
    Url(String),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => f.write_str(url),
            Self::Resource { group, resource, name } => {
                let dot = if group.is_empty() { "" } else { "." };
                write!(f, "{resource}{dot}{group}")?;
                name.as_ref().map_or(Ok(()), |name| write!(f, " `{name}`"))
            }
        }
    }
}

/// The verbs for each subject.
#[derive(Clone, Debug, Default)]
pub struct Rights(BTreeMap<Subject, BTreeSet<String>>);

/// Finds the resource of a kind.
pub(super) struct Plurals {
    catalog: Option<Arc<Catalog>>,
    /// Those of CRDs that are not installed yet, by group and kind.
    coming: HashMap<(String, String), String>,
}

impl Destination<'_> {
    /// With the kinds of the CRDs among `objects`.
    pub(super) fn plurals(&self, objects: &[&Value]) -> Plurals {
        Plurals::new(self.cluster().map(|cluster| cluster.catalog()), objects)
    }
}

impl Plurals {
    fn new(catalog: Option<Arc<Catalog>>, objects: &[&Value]) -> Self {
        let served = objects.iter().filter(|object| is_crd(object)).flat_map(|crd| served_by(crd));
        Self { catalog, coming: served.map(|it| ((it.group().to_owned(), it.kind), it.plural)).collect() }
    }

    fn subject(&self, api_version: &str, kind: &str) -> Subject {
        let group = group_of(api_version).to_owned();
        let served =
            self.catalog.as_ref().and_then(|it| Some(it.find_successor(api_version, kind)?.plural.clone()));
        let known = served.or_else(|| self.coming.get(&(group.clone(), kind.to_owned())).cloned());
        Subject::Resource { group, resource: known.unwrap_or_else(|| likely_plural(kind)), name: None }
    }
}

/// As Kubernetes' own tools guess it.
fn likely_plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if name.ends_with(['s', 'x']) || name.ends_with("ch") || name.ends_with("sh") => name + "es",
        None => name + "s",
    }
}

impl Rights {
    /// As the rules of a ClusterRole.
    pub fn rules(&self) -> Vec<Value> {
        let mut rules = Vec::new();
        let mut grouped = BTreeMap::<_, Vec<&String>>::new();
        for (subject, verbs) in &self.0 {
            match subject {
                Subject::Url(url) => rules.push(json!({"nonResourceURLs": [url], "verbs": verbs})),
                Subject::Resource { group, resource, name: Some(name) } => rules.push(
                    json!({"apiGroups": [group], "resources": [resource], "resourceNames": [name], "verbs": verbs}),
                ),
                Subject::Resource { group, resource, name: None } => {
                    grouped.entry((group, verbs)).or_default().push(resource);
                }
            }
        }
        let rule = |((group, verbs), resources)| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        grouped.into_iter().map(rule).chain(rules).collect()
    }

    /// Those with which their holder can get any other, in words.
    pub fn unbounded(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (subject, verbs) in &self.0 {
            let Subject::Resource { group, resource, name } = subject else { continue };
            let covers_roles =
                (group == "*" || group == RBAC) && (resource == "*" || resource.ends_with("roles"));
            let is_unbounded = |verb: &&String| match verb.as_str() {
                "impersonate" => true,
                "*" | "escalate" => covers_roles,
                "bind" => covers_roles && name.as_ref().is_none_or(|name| name == "cluster-admin"),
                _ => false,
            };
            found.extend(verbs.iter().filter(is_unbounded).map(|verb| format!("{verb} {subject}")));
        }
        found
    }

    /// Adds what it takes to manage one node's objects, and to answer its chart's lookups.
    pub(super) fn add(&mut self, objects: &[&Value], answers: &Answers, plurals: &Plurals) {
        for object in objects {
            let subject = plurals.subject(text(&object["apiVersion"]), text(&object["kind"]));
            // Deleting a CRD deletes all its objects, in every namespace.
            let delete = (!is_crd(object)).then_some("delete");
            self.grant(subject, READ.into_iter().chain(WRITE).chain(delete));
            if group_of(text(&object["apiVersion"])) == RBAC {
                self.add_delegated(object, objects);
            }
        }
        for (api_version, kind) in answers.looked_up_kinds() {
            self.grant(plurals.subject(api_version, kind), ["get", "list"]);
        }
    }

    /// Adds what kro needs for the objects of these definitions. The last document is their instance.
    pub(super) fn add_definitions(&mut self, documents: &[Value], plurals: &Plurals) {
        let resources = || documents.iter().flat_map(|document| items(&document["spec"]["resources"]));
        let templates = resources().map(|resource| &resource["template"]).filter(|it| it.is_object());
        self.add(&Vec::from_iter(templates.chain(documents.last())), &Answers::default(), plurals);
        for read in resources().map(|resource| &resource["externalRef"]).filter(|it| it.is_object()) {
            self.grant(plurals.subject(text(&read["apiVersion"]), text(&read["kind"])), READ);
        }
        if let Some(instance) = documents.last()
            && let Subject::Resource { group, resource, name } =
                plurals.subject(text(&instance["apiVersion"]), text(&instance["kind"]))
        {
            self.grant(
                Subject::Resource { group, resource: resource + "/status", name },
                ["get", "update", "patch"],
            );
        }
    }

    /// The server lets nobody grant a right that they lack, unless they may `bind` or `escalate` the role.
    fn add_delegated(&mut self, object: &Value, peers: &[&Value]) {
        let role = |kind: &str, name: Option<&str>| Subject::Resource {
            group: RBAC.to_owned(),
            resource: likely_plural(kind),
            name: name.filter(|name| !name.contains("${")).map(str::to_owned),
        };
        items(&object["rules"]).iter().for_each(|rule| self.add_rule(rule));
        // A request that creates an object has no name for the right to be narrowed to.
        if object["aggregationRule"].is_object() {
            self.grant(role("ClusterRole", None), ["escalate"]);
        }
        let bound = &object["roleRef"];
        let is_held = |peer: &&Value| {
            peer["kind"] == bound["kind"]
                && peer["metadata"]["name"] == bound["name"]
                && peer["aggregationRule"].is_null()
        };
        if bound.is_object() && !peers.iter().any(is_held) {
            self.grant(role(text(&bound["kind"]), bound["name"].as_str()), ["bind"]);
        }
    }

    fn add_rule(&mut self, rule: &Value) {
        // What an expression of a definition gives is not known here.
        let texts = |key: &str| {
            items(&rule[key]).iter().map(text).filter(|it| !it.contains("${")).collect::<Vec<_>>()
        };
        let mut names: Vec<Option<String>> =
            texts("resourceNames").into_iter().map(|it| Some(it.to_owned())).collect();
        if names.is_empty() {
            names.push(None);
        }
        for url in texts("nonResourceURLs") {
            self.grant(Subject::Url(url.to_owned()), texts("verbs"));
        }
        for group in texts("apiGroups") {
            for (resource, name) in
                texts("resources").into_iter().flat_map(|it| names.iter().map(move |name| (it, name)))
            {
                let subject = Subject::Resource {
                    group: group.to_owned(),
                    resource: resource.to_owned(),
                    name: name.clone(),
                };
                self.grant(subject, texts("verbs"));
            }
        }
    }

    fn grant<'v>(&mut self, subject: Subject, verbs: impl IntoIterator<Item = &'v str>) {
        let mut verbs = verbs.into_iter().map(str::to_owned).peekable();
        if verbs.peek().is_some() {
            self.0.entry(subject).or_default().extend(verbs);
        }
    }
}
