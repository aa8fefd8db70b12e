//! The same objects as a node of each kind.

use serde_json::Value;

use super::TestStack;
use super::definitions::resource;

/// A release, manifests, and a composition.
pub const KINDS: [&str; 3] = ["chart", "files", "graph"];

/// The server refuses it. It comes after the other objects.
pub const BROKEN: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: broken}, spec: {ports: [{port: 70000}]}}";

/// The sandbox makes its claim `data-db-0`.
pub const DATABASE: &str = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {\
    selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}, \
    volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";

/// Runs the test on a stack of its own for each kind of node, all at once.
pub fn for_each_kind(name: &str, test: impl Fn(&TestStack, &str) + Sync) {
    std::thread::scope(|scope| {
        for kind in KINDS {
            let test = &test;
            scope.spawn(move || test(&TestStack::new(&format!("{name}-{kind}")), kind));
        }
    });
}

impl TestStack {
    /// Writes the source of a node with these one-line objects, and gives its keys for [`Self::nodes`].
    pub fn source(&self, kind: &str, name: &str, objects: &[&str]) -> String {
        if kind != "graph" {
            self.chart(name, objects);
            let key =
                if kind == "chart" { format!("chart: ./{name}") } else { format!("path: {name}/templates") };
            return format!("name: {name}, {key}");
        }
        let in_order = |(index, &object): (usize, &&str)| {
            let earlier: String = (0..index).map(|earlier| format!("${{r{earlier}.metadata.uid}}")).collect();
            let last = object
                .replace("{name: broken}", &format!("{{name: broken, annotations: {{after: '{earlier}'}}}}"));
            resource(&format!("r{index}"), &last)
        };
        let resources: Vec<String> = objects.iter().enumerate().map(in_order).collect();
        let definition = name.to_uppercase();
        self.definition(
            &definition,
            "spec: {unused: string}",
            &Vec::from_iter(resources.iter().map(String::as_str)),
        );
        format!("name: {name}, definition: {definition}.yaml")
    }

    /// Makes such a node the stack's only one.
    pub fn only(&self, kind: &str, name: &str, objects: &[&str]) -> &Self {
        self.nodes(&[&self.source(kind, name, objects)])
    }

    pub fn uid(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["uid"].clone()
    }
}
