//! One-line objects of common kinds, and edits to them under another field manager.

use serde_json::Value;

use super::TestStack;

/// The Deployment `web`. Each argument is more keys, with a comma after each: of its spec, its pod and its container.
pub fn deployment(spec: &str, pod: &str, container: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{{spec} selector: {{matchLabels: {{app: web}}}}, \
         template: {{metadata: {{labels: {{app: web}}}}, spec: {{{pod} containers: [{{{container} name: app, image: 'app:1'}}]}}}}}}}}"
    )
}

pub fn service(name: &str, spec: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

impl TestStack {
    /// Changes an object as `kubectl edit` or a controller does.
    pub fn edit_as(&self, manager: &str, kind: &str, name: &str, edit: impl Fn(&mut Value)) {
        let resource = self.cluster().resource(kind);
        super::eventually("the edit is stored", || {
            let mut object = self.get(kind, name);
            edit(&mut object);
            match self.cluster().with_client(async |client| client.replace(&resource, &object, manager).await)
            {
                Err(error) if error.is_stale() => false,
                written => written.map(|_| true).unwrap(),
            }
        });
    }

    /// The pod template's spec in the Deployment `web`.
    pub fn pod_spec(&self) -> Value {
        self.get("Deployment", "web")["spec"]["template"]["spec"].take()
    }
}
