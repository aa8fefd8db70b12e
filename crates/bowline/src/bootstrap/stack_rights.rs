//! The rights that `scoped` gains from stacks: a ClusterRole for each stack and profile.

use std::collections::BTreeMap;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode, Hasher};
use bowline_kube::json::items;
use serde_json::{Value, json};

use super::rbac::{API_VERSION, GROUP, KRO_LABEL, cluster_role};
use super::survey::Survey;
use super::{Bootstrap, FluxInstallation, Rbac};
use crate::{Error, Result};

const LABEL: &str = "bowline.dev/derived-rights";
const APPLIERS: [&str; 2] = ["kustomize-controller", "helm-controller"];

impl Bootstrap {
    /// The roles and their bindings. Those of other stacks stay as the cluster has them.
    pub(super) async fn rights_of_stacks(
        &self,
        survey: &Survey,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Value>> {
        let choices = &survey.choices;
        if choices.rbac != Rbac::Scoped {
            if self.stacks.is_empty() {
                return Ok(Vec::new());
            }
            let message = format!(
                "a stack's rights are added to `scoped`, but the controllers are to have `{}`",
                choices.rbac
            );
            return Err(Diagnostic::coded(ErrorCode::Usage, message).with_hint("pass --rbac scoped").into());
        }
        let mut roles = BTreeMap::new();
        for role in survey.roles(LABEL).await.map_err(Diagnostic::from)? {
            roles.insert(role.reference.name, items(&role.state["rules"]).to_vec());
        }
        for stack in &self.stacks {
            let (name, rights) = stack
                .call(Command::Apply, async |call| {
                    let rights = call.loaded.rights(&survey.cluster).await.map_err(Error::of)?;
                    Ok((role_name(call.loaded.declared()), rights))
                })
                .await?;
            let unbounded = rights.unbounded();
            if !unbounded.is_empty() {
                let message =
                    format!("with the ClusterRole {name}, the controllers can give themselves any right");
                let warning = Diagnostic::coded(ErrorCode::BootstrapConflict, message)
                    .with_note(format!("the stack's own roles and bindings take: {}", unbounded.join("; ")));
                warnings.push(warning.with_hint("to avoid that, apply those apart from Flux"));
            }
            roles.insert(name, rights.rules());
        }
        let mut objects = Vec::new();
        for (name, rules) in roles {
            objects.push(cluster_role(
                json!({"name": name, "labels": {LABEL: "true", KRO_LABEL: "true"}}),
                rules,
            ));
            if choices.flux == FluxInstallation::Managed {
                let account =
                    |name| json!({"kind": "ServiceAccount", "name": name, "namespace": choices.namespace});
                objects.push(json!({
                    "apiVersion": API_VERSION,
                    "kind": "ClusterRoleBinding",
                    "metadata": {"name": name},
                    "roleRef": {"apiGroup": GROUP, "kind": "ClusterRole", "name": name},
                    "subjects": APPLIERS.map(account),
                }));
            }
        }
        Ok(objects)
    }
}

fn role_name(plan: &bowline_stack::Plan) -> String {
    let stack = plan.stack();
    let profile = stack.profile.as_deref().unwrap_or_default();
    let digest = Hasher::default().field(&stack.name).field(profile).finish();
    let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let parts =
        ["bowline-stack".to_owned(), plain(&stack.name), plain(profile), digest.hex()[..6].to_owned()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("-")
}
