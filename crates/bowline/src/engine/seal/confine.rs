//! Holding a sealed plan to what an agent allows, before the run writes anything.

use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_source::Environment;
use bowline_source::confinement::{Capability, Confinement, refuse_local, require};
use bowline_stack::{Hook, HookAction, Node, Plan, Problems};

const KUBECONFIG_HINT: &str =
    "leave it out: the agent's configuration has the kubeconfig, and `context` chooses in it";

/// Lists all that an agent would not run. Outside an agent there is nothing.
pub fn check(
    whole: &Plan,
    selected: &Plan,
    command: Command,
    environment: &Environment,
) -> Result<(), Problems> {
    let Some(confinement) = Confinement::of(environment) else { return Ok(()) };
    let guard = Guard { confinement, environment };
    let stack = whole.stack();
    let mut results = vec![guard.identity(&stack.name, stack.profile.as_deref())];
    results.extend(stack.hooks.around(command).into_iter().flatten().map(|hook| guard.hook(hook)));
    for node in selected.nodes() {
        results.extend(node.hooks.around(command).into_iter().flatten().map(|hook| guard.hook(hook)));
        if command == Command::Apply {
            results.push(guard.rendering(node));
        }
    }
    // Outputs and removed nodes are looked for in the clusters of unselected nodes too.
    results.extend(whole.nodes().iter().map(|node| guard.cluster(node)));
    let mut errors: Vec<Diagnostic> = Vec::new();
    for error in results.into_iter().filter_map(Result::err) {
        if !errors.iter().any(|listed| listed.message == error.message) {
            errors.push(error);
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Problems { errors, warnings: Vec::new() }) }
}

struct Guard<'a> {
    confinement: Confinement,
    environment: &'a Environment,
}

impl Guard<'_> {
    /// The key was checked against the plan, and the run takes its owner from the stack files.
    fn identity(&self, name: &str, profile: Option<&str>) -> Result<(), Diagnostic> {
        if name == self.confinement.stack && profile == self.confinement.profile.as_deref() {
            return Ok(());
        }
        let message = "the bundle's files are of another stack or profile than its plan says";
        Err(Diagnostic::coded(ErrorCode::NotAllowed, message).with_hint("seal it again"))
    }

    fn cluster(&self, node: &Node) -> Result<(), Diagnostic> {
        let cluster = &node.cluster;
        if cluster.kubeconfig.is_some() {
            let what =
                format!("the `kubeconfig` of the cluster `{}`, which is a path on its disk", cluster.name);
            refuse_local(self.environment, &what, KUBECONFIG_HINT)?;
        }
        self.context(cluster.context.as_deref())
    }

    fn context(&self, named: Option<&str>) -> Result<(), Diagnostic> {
        match (named, self.confinement.context.as_deref()) {
            (Some(named), Some(only)) if named != only => Err(Diagnostic::coded(
                ErrorCode::NotAllowed,
                format!("the agent does not allow the context `{named}`"),
            )
            .with_hint(format!("the grant for this key is for the context `{only}` alone"))),
            _ => Ok(()),
        }
    }

    fn hook(&self, hook: &Hook) -> Result<(), Diagnostic> {
        let capability = match hook.action {
            HookAction::Script { .. } => Capability::ScriptHooks,
            HookAction::Kubectl { .. } => Capability::KubectlHooks,
            HookAction::Http { .. } => Capability::HttpHooks,
        };
        let check = || {
            if hook.kubeconfig.is_some() {
                let what =
                    format!("the `kubeconfig` of the hook `{}`, which is a path on its disk", hook.name);
                refuse_local(self.environment, &what, KUBECONFIG_HINT)?;
            }
            self.context(hook.context.as_deref())?;
            require(self.environment, capability, &format!("the {} hook `{}`", hook.action.name(), hook.name))
        };
        check().map_err(|error| error.with_location(hook.place.location()))
    }

    fn rendering(&self, node: &Node) -> Result<(), Diagnostic> {
        let build = node.release().and_then(|release| release.build.as_ref());
        if build.is_some_and(|build| !build.transformers.is_empty()) {
            let what = format!("the transformers of `{}`", node.id);
            require(self.environment, Capability::Transformers, &what)?;
        }
        if node.apply.post_renderer.is_some() {
            let what = format!("the post-renderer of `{}`", node.id);
            require(self.environment, Capability::PostRenderers, &what)?;
        }
        Ok(())
    }
}
