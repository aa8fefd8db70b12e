//! The files of one cluster.
//!
//! Flux orders HelmReleases among themselves, and Kustomizations among themselves. So a release with an edge to a
//! node of another kind is applied by a Kustomization of its own, which stands for it in that order.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bowline_compose::{BuiltinSchemas, SchemaSet, Schemas};
use bowline_core::{Diagnostic, Digest, ErrorCode, NodeId, duration};
use bowline_kube::change::{is_kept, loss_on_deletion};
use bowline_kube::json::text;
use bowline_kube::kinds;
use bowline_kube::object::is_crd;
use bowline_source::Connection;
use bowline_stack::Node;
use bowline_template::yaml::{self, Dialect};
use serde_json::{Value, json};

use super::check::{Findings, FluxObject};
use super::content::{Body, Content, Definition, SecretData};
use super::destination::{Destination, KUSTOMIZATION_API};
use super::names::Names;
use super::transfer::{Preparations, WantedSecret};
use super::withheld::Variable;
use super::{Gap, Handoff, gaps, order};
use crate::context::Context;

pub(super) const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";

pub(super) struct Layout<'a> {
    pub context: &'a Context,
    pub destination: &'a Destination<'a>,
    pub handoff: &'a mut Handoff,
    folder_names: Names,
    folders: HashMap<NodeId, String>,
    /// The names of the HelmReleases, and of the Kustomizations.
    releases: HashMap<NodeId, String>,
    kustomizations: HashMap<NodeId, String>,
    /// The paths of the charts that were copied.
    pub copies: HashMap<Digest, String>,
    pub copy_names: Names,
    /// The spec and the connection of each source, and the reference to it.
    pub sources: Vec<(Value, Connection, Value)>,
    pub source_names: Names,
    /// Each ResourceGraphDefinition by its name, with the name of its Kustomization.
    definitions: BTreeMap<String, (Value, String)>,
    /// The objects that the cluster's own `kustomization.yaml` applies, by file.
    pub top: BTreeMap<&'static str, Vec<Value>>,
    preparations: Preparations,
}

impl<'a> Layout<'a> {
    pub(super) fn new(
        context: &'a Context,
        destination: &'a Destination<'a>,
        handoff: &'a mut Handoff,
    ) -> Self {
        let mut folder_names = Names::default();
        Self {
            folders: destination.node_folders(&mut folder_names),
            folder_names,
            releases: HashMap::new(),
            kustomizations: HashMap::new(),
            copies: HashMap::new(),
            copy_names: Names::default(),
            sources: Vec::new(),
            source_names: Names::default(),
            definitions: BTreeMap::new(),
            top: BTreeMap::new(),
            preparations: Preparations::default(),
            context,
            destination,
            handoff,
        }
    }

    /// Needs come before the nodes that have them. Gives what the files count on in the cluster.
    pub(super) async fn write(mut self, nodes: &[(&Node, Content)]) -> Result<Preparations, Diagnostic> {
        let edges = order::edges(&Vec::from_iter(nodes.iter().map(|&(node, _)| node)));
        let others = nodes.iter().filter(|(node, _)| node.release().is_none());
        let awaited: HashSet<&NodeId> =
            others.flat_map(|(node, _)| &edges[&node.id]).map(|need| &need.id).collect();
        let mut kinds = SchemaSet::new();
        let objects = nodes.iter().flat_map(|(_, content)| content.objects());
        objects.filter(|object| is_crd(object)).for_each(|crd| kinds.add_crd(crd));
        // A definition is applied with the first of its users, and a suspended one would hold up the others.
        let mut in_order: Vec<&(&Node, Content)> = nodes.iter().collect();
        in_order.sort_by_key(|(_, content)| content.findings.is_suspended());
        for (node, content) in in_order {
            let (findings, before) = (&content.findings, &edges[&node.id]);
            self.handoff.gaps.extend(gaps::of_node(node, content));
            self.handoff.suspended.extend(findings.is_suspended().then(|| node.id.clone()));
            let all = names_of(before.iter(), &self.kustomizations);
            match &content.body {
                Body::Release(release) => {
                    let name = self.destination.release_name(node)?;
                    let after = names_of(before.iter(), &self.releases);
                    let objects = self.helm_release(node, &name, release, findings, &after).await?;
                    self.releases.insert(node.id.clone(), name);
                    let others =
                        names_of(before.iter().filter(|it| it.release().is_none()), &self.kustomizations);
                    let has_other_edges = !others.is_empty() || awaited.contains(&node.id);
                    if !self.destination.is_wrapped(node, &self.folder_of(node), has_other_edges)? {
                        self.top.entry("releases.yaml").or_default().extend(objects);
                    } else {
                        self.node_kustomization(node, &objects, &others, json!({"wait": true}))?;
                    }
                }
                Body::Manifests { withheld, .. } => {
                    for (kind, name) in withheld {
                        let hint =
                            "it stays in the cluster, unmanaged; to manage it, add it encrypted with SOPS";
                        self.gap(node, format!("the {kind} `{name}` is not written"), hint);
                    }
                    let objects =
                        Vec::from_iter(findings.objects.iter().map(|it| self.manifest(node, it, &kinds)));
                    self.node_kustomization(node, &objects, &all, suspension(findings))?;
                }
                Body::Composition { definitions, instance, variables } => {
                    let mut after = all;
                    for (definition, object) in definitions.iter().zip(&findings.objects) {
                        after.push(self.definition(node, definition, object, findings, &after)?);
                    }
                    self.instance(node, instance, variables, findings, &after)?;
                }
            }
        }
        self.namespaces(nodes).await?;
        let top = std::mem::take(&mut self.top);
        top.iter().try_for_each(|(file, objects)| self.yaml(file, objects))?;
        self.listing("", &Vec::from_iter(top.into_keys()))?;
        Ok(self.preparations)
    }

    /// `kinds` are the CRDs among the manifests.
    fn manifest(&self, node: &Node, object: &FluxObject, kinds: &SchemaSet) -> Value {
        let mut body = object.body.clone();
        object.fields_to_drop(&object.body).iter().for_each(|path| path.put(&mut body, None));
        let (api_version, kind) = (text(&object.body["apiVersion"]), text(&object.body["kind"]));
        let served =
            self.destination.cluster().and_then(|it| Some(it.catalog().find(api_version, kind)?.namespaced));
        let schema = || kinds.find(api_version, kind).or_else(|| BuiltinSchemas.find(api_version, kind));
        // `targetNamespace` would move the objects that name another one.
        if served.unwrap_or_else(|| schema().is_none_or(|schema| schema.is_namespaced()))
            && text(&body["metadata"]["namespace"]).is_empty()
        {
            body["metadata"]["namespace"] = node.namespace.as_str().into();
        }
        if loss_on_deletion(&object.id, &body).is_some() || is_kept(&body) {
            annotate(&mut body, PRUNE, "disabled");
        }
        if object.is_create_only {
            annotate(&mut body, APPLY, "IfNotPresent");
        }
        body
    }

    fn instance(
        &mut self,
        node: &Node,
        instance: &Value,
        variables: &[Variable],
        findings: &Findings,
        after: &[String],
    ) -> Result<(), Diagnostic> {
        let (mut objects, mut spec) = ([instance.clone()], suspension(findings));
        // kro would delete the instance's claims with it.
        annotate(&mut objects[0], PRUNE, "disabled");
        if !variables.is_empty() {
            let secret = format!("{}-values", self.kustomization_name(node, &objects));
            let hint = format!(
                "Flux takes them from the Secret {}/{secret}, with each as a key and its value as JSON; \
                 whoever may read the instance can read them",
                self.destination.options.namespace
            );
            let listed = Vec::from_iter(variables.iter().map(Variable::to_string)).join(", ");
            self.gap(node, format!("these parts of its spec are not written: {listed}"), hint);
            self.values_secret(node, &secret, findings.secret.clone());
            spec["postBuild"] = json!({"substituteFrom": [{"kind": "Secret", "name": secret}]});
        }
        self.node_kustomization(node, &objects, after, spec)
    }

    /// Each definition has a Kustomization of its own, since its kind must be served before anything uses it.
    fn definition(
        &mut self,
        node: &Node,
        Definition { document, removed }: &Definition,
        object: &FluxObject,
        findings: &Findings,
        after: &[String],
    ) -> Result<String, Diagnostic> {
        let key = &object.id.name;
        match self.definitions.get(key) {
            Some((known, name)) if known == document => return Ok(name.clone()),
            Some(_) => {
                let message = format!("two different definitions are called `{key}`");
                return Err(Diagnostic::coded(ErrorCode::DuplicateObject, message)
                    .with_location(node.place.location())
                    .with_hint("a cluster holds one definition of a name, so rename one"));
            }
            None => {}
        }
        let mut objects = [document.clone()];
        annotate(&mut objects[0], PRUNE, "disabled");
        if object.is_create_only {
            annotate(&mut objects[0], APPLY, "IfNotPresent");
        }
        let wish = format!("rgd-{key}");
        let folder = format!("nodes/{}", self.folder_names.claim(&wish));
        let name = self.destination.kustomization_name(&folder, &objects);
        let name = name.unwrap_or_else(|| self.destination.unique_name(&wish, key));
        let mut spec = json!({"wait": true});
        if findings.is_suspended() || !removed.is_empty() {
            spec["suspend"] = true.into();
        }
        self.kustomization(node, &name, &folder, &objects, after, spec)?;
        self.definitions.insert(key.clone(), (document.clone(), name.clone()));
        Ok(name)
    }

    /// A Kustomization has no `createNamespace`, and that of a HelmRelease sets no label.
    async fn namespaces(&mut self, nodes: &[(&Node, Content)]) -> Result<(), Diagnostic> {
        let creating = nodes.iter().filter(|(node, _)| {
            node.apply.create_namespace
                && (node.release().is_none() || !node.apply.namespace_metadata.is_empty())
        });
        let mut names: BTreeSet<&str> = creating.map(|(node, _)| node.namespace.as_str()).collect();
        for object in nodes.iter().flat_map(|(_, content)| &content.findings.objects) {
            if object.id.is("", "Namespace") {
                names.remove(object.id.name.as_str());
            }
        }
        for name in names {
            let inside = nodes.iter().filter(|(node, _)| node.namespace == name);
            let mut entries: Vec<_> =
                inside.flat_map(|(node, _)| node.apply.namespace_metadata.entries()).collect();
            if let Some(cluster) = self.destination.cluster().filter(|_| !entries.is_empty())
                && let Some(live) = cluster.client().get(&kinds::namespaces(), None, name).await?
            {
                // bowline gives none to a namespace that is someone else's.
                entries.retain(|&(section, key, value)| live["metadata"][section][key] == **value);
                self.preparations.add_namespace(live, &entries);
            }
            let mut metadata = json!({"name": name, "annotations": {PRUNE: "disabled"}});
            if entries.is_empty() {
                metadata["annotations"][APPLY] = "IfNotPresent".into();
            }
            for (section, key, value) in entries {
                metadata[section][key] = value.as_str().into();
            }
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            self.top.entry("namespaces.yaml").or_default().push(namespace);
        }
        Ok(())
    }

    fn folder_of(&self, node: &Node) -> String {
        format!("nodes/{}", self.folders[&node.id])
    }

    fn kustomization_name(&self, node: &Node, objects: &[Value]) -> String {
        let known = self.destination.kustomization_name(&self.folder_of(node), objects);
        known.unwrap_or_else(|| self.destination.new_name(node))
    }

    fn node_kustomization(
        &mut self,
        node: &Node,
        objects: &[Value],
        after: &[String],
        spec: Value,
    ) -> Result<(), Diagnostic> {
        let name = self.kustomization_name(node, objects);
        self.kustomization(node, &name, &self.folder_of(node), objects, after, spec)?;
        self.kustomizations.insert(node.id.clone(), name);
        Ok(())
    }

    /// Writes the objects to a folder of their own. `spec` holds the fields that are not the usual ones.
    fn kustomization(
        &mut self,
        node: &Node,
        name: &str,
        folder: &str,
        objects: &[Value],
        after: &[String],
        mut spec: Value,
    ) -> Result<(), Diagnostic> {
        if objects.is_empty() {
            self.listing(&format!("{folder}/"), &[])?;
        } else {
            self.yaml(&format!("{folder}/objects.yaml"), objects)?;
            self.listing(&format!("{folder}/"), &["objects.yaml"])?;
        }
        if spec["wait"].is_null() {
            spec["wait"] = (node.apply.wait || node.apply.atomic).into();
        }
        spec["sourceRef"] = self.own_source();
        spec["path"] = format!("./{}", self.destination.in_repository(folder)).into();
        spec["prune"] = true.into();
        spec["timeout"] = duration::format(node.apply.timeout).into();
        let kustomization = self.object(KUSTOMIZATION_API, "Kustomization", name, spec, after);
        self.top.entry("kustomizations.yaml").or_default().push(kustomization);
        Ok(())
    }

    pub(super) fn own_source(&self) -> Value {
        json!({"kind": "GitRepository", "name": self.destination.options.source})
    }

    pub(super) fn object(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        mut spec: Value,
        after: &[String],
    ) -> Value {
        let options = self.destination.options;
        spec["interval"] = duration::format(options.interval).into();
        if !after.is_empty() {
            spec["dependsOn"] = after.iter().map(|name| json!({"name": name})).collect();
        }
        let metadata = json!({"name": name, "namespace": options.namespace});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// Notes a Secret that the node's files name. With no `data`, it is for the user to make.
    pub(super) fn values_secret(&mut self, node: &Node, name: &str, data: Option<SecretData>) {
        self.preparations.secrets.push(WantedSecret {
            node: node.id.clone(),
            name: name.to_owned(),
            data,
            is_values: true,
        });
    }

    /// The same for a source's login or certificates.
    pub(super) fn login_secret(&mut self, node: &Node, name: &str, data: SecretData) {
        self.preparations.secrets.push(WantedSecret {
            node: node.id.clone(),
            name: name.to_owned(),
            data: Some(data),
            is_values: false,
        });
    }

    pub(super) fn gap(&mut self, node: &Node, message: impl Into<String>, hint: impl Into<String>) {
        self.handoff.gaps.push(Gap::new(Some(node), message, hint));
    }

    pub(super) fn file(&mut self, path: &str, bytes: Vec<u8>) {
        self.handoff.files.insert(format!("{}{path}", self.destination.folder), bytes);
    }

    /// Without it, Flux would apply every YAML file below the folder.
    fn listing(&mut self, folder: &str, files: &[&str]) -> Result<(), Diagnostic> {
        let listing = json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": files});
        self.yaml(&format!("{folder}kustomization.yaml"), &[listing])
    }

    fn yaml(&mut self, path: &str, objects: &[Value]) -> Result<(), Diagnostic> {
        let limits = &self.context.limits;
        let documents =
            objects.iter().map(|object| yaml::to_string(&object.into(), Dialect::Kubernetes, limits));
        let text = documents.collect::<Result<Vec<_>, _>>()?.join("---\n");
        self.file(path, text.into_bytes());
        Ok(())
    }
}

/// The names that those of the nodes have which have one.
fn names_of<'n>(nodes: impl Iterator<Item = &'n &'n Node>, names: &HashMap<NodeId, String>) -> Vec<String> {
    nodes.filter_map(|node| names.get(&node.id).cloned()).collect()
}

/// The start of a Kustomization's spec.
fn suspension(findings: &Findings) -> Value {
    if findings.is_suspended() { json!({"suspend": true}) } else { json!({}) }
}

/// Leaves a value that the user has set.
fn annotate(object: &mut Value, key: &str, value: &str) {
    let annotations = &mut object["metadata"]["annotations"];
    if annotations.get(key).is_none() && (annotations.is_object() || annotations.is_null()) {
        annotations[key] = value.into();
    }
}
