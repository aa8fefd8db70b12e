//! Reading what `bowline diff` says, with full rights or with few.

use serde_json::{Value, json};

use super::{Run, TestStack};

impl TestStack {
    /// Writes `reader.yaml`, the kubeconfig of a user who may only get and list, and gives the flag for it.
    pub fn reader(&self) -> &'static str {
        let (name, rbac) = (format!("{}-reader", self.name), "rbac.authorization.k8s.io");
        let role = json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": name},
            "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]});
        let binding = json!({"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "subjects": [{"kind": "User", "name": name}], "roleRef": {"kind": "ClusterRole", "name": name}});
        [role, binding].iter().for_each(|object| drop(self.cluster().apply("", object)));
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(self.cluster().kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = name.into();
        self.file("reader.yaml", config.to_string());
        "--kubeconfig reader.yaml"
    }

    /// Asserts that the server's diff and the local one both come to `expected`, as [`Run::differences`] has it.
    #[track_caller]
    pub fn differs_by(&self, flags: &str, expected: &[&str]) {
        for rights in ["", self.reader()] {
            let run = self.run_json(&format!("diff --detailed-exitcode {flags} {rights}"));
            assert_eq!(run.differences(), expected, "{run}");
            assert_eq!(run.code, Some(if expected.is_empty() { 0 } else { 2 }), "{run}");
        }
    }
}

impl Run {
    /// A line for each node that changes, each of its objects and each of their fields, such as `api upgrade`,
    /// `change ConfigMap settings` and `data.colour "red" "blue"`. Drift is marked with `!`.
    #[track_caller]
    pub fn differences(&self) -> Vec<String> {
        let list = |value: &Value| value.as_array().unwrap().clone();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mark = |part: &Value| if part["drift"] == true { "!" } else { "" };
        let mut lines = Vec::new();
        for node in list(&self.json()["nodes"]).iter().filter(|node| node["action"] != "unchanged") {
            lines.push(format!(
                "{} {}",
                text(&node["id"]).rsplit('/').next().unwrap(),
                text(&node["action"])
            ));
            for diff in list(&node["objects"]) {
                let words = [&diff["action"], &diff["object"]["kind"], &diff["object"]["name"]].map(text);
                lines.push(format!("{}{}", mark(&diff), words.join(" ")));
                for field in list(&diff["fields"]) {
                    let flag = field["flag"].as_str().map(|flag| format!(" {flag}")).unwrap_or_default();
                    let (path, before, after) = (text(&field["path"]), &field["before"], &field["after"]);
                    lines.push(format!("{}{path} {before} {after}{flag}", mark(&field)));
                }
            }
        }
        lines
    }
}
