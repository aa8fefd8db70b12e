//! What Flux cannot express, and what is left for the user to do.

use std::fmt;

use bowline_core::NodeId;
use bowline_source::missing_from_artifact;
use bowline_stack::{ApplyOptions, DeleteOptions, Hooks, Node, NodeKind, Plan, Strategy};
use serde::Serialize;

use super::check::listed;
use super::content::Content;
use super::{FluxOptions, Handoff};
use crate::context::Context;

const FILE: &str = "NOT-HANDED-OVER.txt";

/// Something in a stack that Flux cannot express.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// None for the stack as a whole.
    pub node: Option<NodeId>,
    /// What is not handed over.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// Whether it can go away while the files stay the same. It is then in none of them, since none is replaced.
    #[serde(skip)]
    pub(crate) is_passing: bool,
}

impl Gap {
    pub(crate) fn new(node: Option<&Node>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let node = node.map(|node| node.id.clone());
        Self { node, message: message.into(), hint: hint.into(), is_passing: false }
    }

    pub(crate) fn passing(node: Option<&Node>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { is_passing: true, ..Self::new(node, message, hint) }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.node.as_ref().map_or("the stack", NodeId::as_str);
        write!(f, "{subject}: {}\n  hint: {}", self.message, self.hint)
    }
}

/// Adds the files that would not reach Flux, and the list of the gaps as one more.
pub(super) async fn conclude(context: &Context, options: &FluxOptions, handoff: &mut Handoff) {
    let paths: Vec<String> = handoff.files.keys().map(|file| options.in_repository(file)).collect();
    let missing = missing_from_artifact(options.checkout.as_deref(), &paths, &context.environment).await;
    if !missing.is_empty() {
        let files = listed(missing.iter().map(|(path, why)| format!("{path} {why}")).collect());
        let hint = "change the rule in .gitignore, .gitattributes or .sourceignore";
        handoff.gaps.push(Gap::passing(
            None,
            format!("Flux would wait for files that do not reach it: {files}"),
            hint,
        ));
    }
    handoff.gaps.sort_by(|a, b| a.node.cmp(&b.node));
    let lasting = handoff.gaps.iter().filter(|gap| !gap.is_passing);
    let report: String = lasting.map(|gap| format!("{gap}\n\n")).collect();
    handoff.files.extend((!report.is_empty()).then(|| (FILE.to_owned(), report.into_bytes())));
}

pub(super) fn of_stack(plan: &Plan) -> Vec<Gap> {
    let mut gaps = Vec::from_iter(of_hooks(None, &plan.stack().hooks));
    let limits = &plan.stack().runner.limits;
    if limits.max_parallel_per_namespace > 0 || !limits.max_parallel_kind.is_empty() {
        let hint = "the controllers' --concurrent flag is the only limit";
        gaps.push(Gap::new(None, "Flux has nothing like `runner.limits`", hint));
    }
    if plan.nodes().iter().any(|node| node.apply.atomic) {
        let message = "`apply.atomic` holds only for upgrades of releases: Flux undoes no other failure";
        let hint = "`install.remediation` would uninstall a failed release with its claims, so it is not set";
        gaps.push(Gap::new(None, message, hint));
    }
    if plan.nodes().iter().any(|node| node.cluster.uid.is_some()) {
        gaps.push(Gap::new(
            None,
            "Flux does not check `cluster.uid`",
            "give each cluster only its own folder",
        ));
    }
    gaps
}

pub(super) fn of_node(node: &Node, content: &Content) -> Vec<Gap> {
    let mut gaps = [&content.findings.objections[..], &content.findings.remarks].concat();
    gaps.extend(of_hooks(Some(node), &node.hooks));
    let mut add = |message: String, hint: &str| gaps.push(Gap::new(Some(node), message, hint));
    for need in node.needs.iter().filter(|need| need.id.cluster() != node.id.cluster()) {
        add(
            format!("Flux cannot wait for `{}`, which is in another cluster", need.id),
            "roll that cluster out first",
        );
    }
    if !node.references.is_empty() {
        match &content.unread {
            Some(why) => add(
                format!("the outputs that it reads are left out: {why}"),
                "deploy the stack, and hand it over with its cluster in reach",
            ),
            None => add(
                "the outputs that it reads are written as they are now, and will not follow changes"
                    .to_owned(),
                "update them by hand",
            ),
        }
    }
    if node.shared {
        add(
            "it is shared, and Flux knows nothing of its other users".to_owned(),
            "keep it in the files of one stack's hand-off, and take it out of the others",
        );
    }
    let keys = unmapped_keys(node);
    if !keys.is_empty() {
        add(
            format!("these settings are not carried over: `{}`", keys.join("`, `")),
            "Flux has no counterpart, and applies and waits by its own rules",
        );
    }
    gaps
}

fn unmapped_keys(node: &Node) -> Vec<&'static str> {
    // Each is named, so that a new setting does not compile until it is carried over or listed.
    let ApplyOptions {
        atomic: _,
        wait: _,
        timeout: _,
        create_namespace: _,
        namespace_metadata: _,
        crds: _,
        take_ownership: _,
        history_max: _,
        skip_schema_validation: _,
        post_renderer: _,
        server_side,
        force_conflicts,
        failure_grace,
        crash_loop_grace,
        status_grace,
        ready_when,
        replace,
        wait_for_jobs: _,
        cleanup_on_fail,
        description,
        uninstalls: _,
    } = &node.apply;
    let (usual, is_release) = (ApplyOptions::default(), node.release().is_some());
    let manifests = if let NodeKind::Manifests(manifests) = &node.kind { Some(manifests) } else { None };
    let keys = [
        ("outputs", !node.outputs.is_empty()),
        ("verify", node.verify.enabled),
        ("critical", node.critical),
        ("parallelismGroup", node.parallelism_group.is_some()),
        ("diff.ignore", !node.diff.ignore.is_empty()),
        ("apply.readyWhen", !ready_when.is_empty()),
        ("apply.replace", !replace.is_empty()),
        ("cleanupOnFail", *cleanup_on_fail),
        ("description", description.is_some()),
        ("apply.serverSide", *server_side != usual.server_side),
        ("apply.forceConflicts", *force_conflicts && is_release),
        ("apply.failureGrace", *failure_grace != usual.failure_grace),
        ("apply.crashLoopGrace", *crash_loop_grace != usual.crash_loop_grace),
        ("apply.statusGrace", *status_grace != usual.status_grace),
        ("delete.timeout", node.delete.timeout != DeleteOptions::default().timeout && !is_release),
        ("strategy", manifests.is_some_and(|it| matches!(it.strategy, Strategy::Replace | Strategy::Fail))),
    ];
    keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key)).collect()
}

fn of_hooks(node: Option<&Node>, hooks: &Hooks) -> Option<Gap> {
    let names: Vec<&str> = hooks.iter().map(|hook| hook.name.as_str()).collect();
    let message = format!("Flux runs none of its hooks: `{}`", names.join("`, `"));
    (!names.is_empty())
        .then(|| Gap::new(node, message, "turn them into Jobs or chart hooks, or run them from CI"))
}
