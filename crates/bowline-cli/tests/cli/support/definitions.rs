//! ResourceGraphDefinitions and plain objects, in few words.

use super::TestStack;

impl TestStack {
    /// Writes `KIND.yaml`. `schema` and each resource are the insides of flow mappings.
    pub fn definition(&self, kind: &str, schema: &str, resources: &[&str]) -> &Self {
        let resources: String = resources.iter().map(|resource| format!("\n    - {{{resource}}}")).collect();
        let text = format!(
            "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {{name: {}}}\nspec:
  schema: {{apiVersion: v1alpha1, kind: {kind}, {schema}}}\n  resources:{resources}\n",
            kind.to_lowercase()
        );
        self.file(&format!("{kind}.yaml"), text)
    }

    /// As [`Self::releases`], for nodes of any kind. A node's kind follows from its keys.
    pub fn nodes(&self, nodes: &[&str]) -> &Self {
        let list = |(name, key): (&str, &str)| {
            let of_kind = nodes.iter().filter(|node| node.contains(key));
            format!("{name}: [{}]\n", of_kind.map(|node| format!("\n  {{{node}}},")).collect::<String>())
        };
        let lists = [("releases", "chart: "), ("manifests", "path: "), ("compositions", "definition: ")];
        self.stack(&lists.map(list).concat())
    }

    /// The names of the objects of a kind that are not being deleted, without the cluster's own.
    pub fn names(&self, kind: &str) -> String {
        let staying = self.list(kind).into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        let names = staying.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect::<Vec<_>>().join(" ")
    }

    /// What `bowline history` says of each revision, such as `1 superseded, 2 deployed`.
    pub fn history(&self, node: &str) -> String {
        let revisions = self.run_json(&format!("history {node}")).succeeds().json();
        let describe =
            |it: &serde_json::Value| format!("{} {}", it["revision"], it["status"].as_str().unwrap());
        revisions.as_array().unwrap().iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

/// The resource `id`, whose template is `object`.
pub fn resource(id: &str, object: &str) -> String {
    format!("id: {id}, template: {object}")
}

/// `data` is the inside of a flow mapping.
pub fn settings(name: &str, data: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{name}'}}, data: {{{data}}}}}")
}

/// As [`documents::crd`](super::documents::crd) with one version, on one line. A kind is looked up by its name
/// alone, so each test needs its own.
pub fn crd(group: &str, kind: &str, fields: &[&str]) -> String {
    super::documents::crd(group, &["v1"], fields).replace("Widget", kind).replace('\n', "")
}

pub fn namespace(name: &str) -> String {
    format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")
}

/// Its one pod is `NAME-0`. `spec` and `pod` are further keys of its own spec and of its pod's, each with a comma.
pub fn stateful_set(name: &str, image: &str, spec: &str, pod: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}}}, spec: {{{spec} \
         selector: {{matchLabels: {{app: {name}}} }}, template: {{metadata: {{labels: {{app: {name}}} }}, \
         spec: {{{pod} containers: [{{name: main, image: '{image}'}}]}} }} }} }}"
    )
}

/// The sandbox starts its pod after `delay`. An image under `.invalid` cannot be pulled.
pub fn deployment(name: &str, image: &str, delay: &str) -> String {
    let pod = format!(
        "{{metadata: {{labels: {{app: {name}}}, annotations: {{sandbox.bowline.dev/start-delay: '{delay}'}}}}, \
         spec: {{containers: [{{name: main, image: '{image}'}}]}}}}"
    );
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}}}, \
         spec: {{replicas: 1, selector: {{matchLabels: {{app: {name}}}}}, template: {pod}}}}}"
    )
}
