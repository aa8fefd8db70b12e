//! Opening a stack from a sealed plan, so that neither flags nor variables change what it applies.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use bowline_chart::Chart;
use bowline_core::{Diagnostic, ErrorCode, Limits};
use bowline_run::{chart_request, manifests_request};
use bowline_seal::{ArchiveError, ChartFiles, Inputs, Purpose, Sealed, SealedPlan};
use bowline_source::{Environment, SealedSources};
use bowline_stack::{Flags, Plan, Problems, Request, Selector, Source, paths};
use bytes::Bytes;
use tempfile::TempDir;

use super::{Snapshot, confine, for_agent, hook_files};
use crate::engine::OpenOptions;
use crate::engine::stack::Declared;

/// The endings of the variables that say how a run is shown, locked and confirmed, and not what it does.
const OBEYED: [&str; 9] = [
    "_OUTPUT",
    "_DRY_RUN",
    "_DIFF",
    "_CONFIRM_THRESHOLD",
    "_LOCK",
    "_LOCK_TTL",
    "_LOCK_WAIT",
    "_LOCK_OWNER",
    "_TAKEOVER",
];

/// Whether it is a variable of the stack's settings that a sealed plan obeys.
pub fn is_run_variable(name: &str) -> bool {
    bowline_stack::is_variable(name) && OBEYED.iter().any(|end| name.ends_with(end))
}

/// What a stack that was opened from a sealed plan has besides its files.
pub(in crate::engine) struct Replay {
    pub sources: Arc<SealedSources>,
    pub warnings: Vec<Diagnostic>,
    /// Holds the stack's root, with the files of hooks in and above it.
    _folder: TempDir,
}

impl Replay {
    pub(in crate::engine) fn open(
        sealed: &Sealed,
        options: &OpenOptions,
        environment: &Environment,
        request: &Request<'_>,
    ) -> Result<(Declared, Self), Problems> {
        let plan = sealed.plan();
        refuse_changes(plan, options, environment, request)?;
        let inputs = sealed.inputs().ok_or_else(|| {
            Diagnostic::coded(ErrorCode::NotSealed, "the plan was sealed without its inputs")
        })?;
        let unwritable = |error| ArchiveError::Write(std::env::temp_dir(), error);
        let folder = tempfile::Builder::new()
            .prefix("bowline-sealed-")
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir()
            .map_err(|error| Diagnostic::from(unwritable(error)))?;
        let top = folder.path().canonicalize().map_err(|error| Diagnostic::from(unwritable(error)))?;
        let root = top.join("_/".repeat(inputs.height()) + "stack");

        let ignored = RefCell::new(BTreeSet::new());
        let variables = |name: &str| {
            let value = (request.variables)(name)?;
            let is_obeyed = !bowline_stack::is_variable(name) || is_run_variable(name);
            if !is_obeyed && !name.ends_with("_PROFILE") {
                ignored.borrow_mut().insert(name.to_owned());
            }
            is_obeyed.then_some(value)
        };
        let snapshot =
            Snapshot(inputs.stack_files().map(|(path, bytes)| (path.into(), bytes.to_vec())).collect());
        let flags = with_sealed_defaults(request.flags, plan);
        let request = Request {
            root: &root,
            shown_root: Path::new("(sealed)"),
            flags: &flags,
            variables: &variables,
            ..*request
        };
        let mut declared =
            snapshot.load((plan.stack_name.as_deref(), plan.profile.as_deref()), options, &request)?;
        let files = &mut declared.files;
        let selected = files.plan.placed(plan.nodes.iter().map(|node| &node.placement))?;
        let first = plan
            .selection
            .as_ref()
            .map(|selection| for_agent::first_choice(&files.plan, selection))
            .transpose()?;
        confine::check(&files.plan, first.as_ref().unwrap_or(&selected), request.command, environment)?;
        unpack_hook_files(inputs, &selected, &top, &request)?;
        let sources = Arc::new(sources(inputs, &files.plan, &request.limits)?);
        let settings = &mut files.settings;
        if let Some(selection) = &plan.selection {
            settings.selector = selection.selector.clone();
            settings.infer_deps = selection.infer_deps;
            settings.infer_config_refs = selection.infer_config_refs;
        } else {
            let pruning = plan.binding.as_ref().and_then(|binding| binding.prune.as_ref());
            settings.selector = pruning.map_or_else(Selector::default, |pruning| pruning.selector.clone());
            settings.selector.allow_missing_deps = !plan.checks_needs;
            settings.infer_deps = false;
            files.sealed = Some(selected);
        }

        let warn = |name| {
            Diagnostic::coded(
                ErrorCode::InvalidSetting,
                format!("{name} is set, but has no say in a sealed plan"),
            )
        };
        Ok((
            declared,
            Self { sources, warnings: ignored.take().into_iter().map(warn).collect(), _folder: folder },
        ))
    }
}

pub(super) fn helm_driver(environment: &Environment) -> &str {
    environment.text("HELM_DRIVER").map_or("secret", |name| name.trim_end_matches('s'))
}

fn refuse_changes(
    plan: &SealedPlan,
    options: &OpenOptions,
    environment: &Environment,
    request: &Request<'_>,
) -> Result<(), Diagnostic> {
    let refuse = |message: String| {
        Err(Diagnostic::coded(ErrorCode::Usage, message)
            .with_hint("a sealed plan runs as it is; to run another, seal that one"))
    };
    if request.command != plan.command {
        return refuse(format!("the plan was sealed for `{}`, not for `{}`", plan.command, request.command));
    }
    if let Some(flag) = request.flags.first_selecting() {
        return refuse(format!("{flag} cannot be given with a sealed plan"));
    }
    if let Some(given) = request.flags.overrides.first() {
        return refuse(format!("{} cannot be given with a sealed plan", given.flag));
    }
    let differing = [
        ("the profile", bowline_stack::chosen_profile(request.flags, request.variables), &plan.profile),
        (
            "the secret provider",
            options.secret_provider.clone().filter(|_| plan.secret_provider.is_some()).map(|value| {
                bowline_stack::Given { value, origin: bowline_stack::Origin::Flag("--secret-provider") }
            }),
            &plan.secret_provider,
        ),
    ];
    for (what, given, sealed) in differing {
        if let Some(given) = given.filter(|given| Some(&given.value) != sealed.as_ref()) {
            let sealed = sealed.as_ref().map_or_else(|| "none".to_owned(), |name| format!("`{name}`"));
            let origin = given.origin;
            return refuse(format!(
                "{origin} asks for {what} `{}`, but the plan was sealed with {sealed}",
                given.value
            ));
        }
    }
    match helm_driver(environment) {
        driver if driver == plan.helm_driver => Ok(()),
        driver => Err(Diagnostic::coded(
            ErrorCode::StalePlan,
            format!(
                "HELM_DRIVER comes to `{driver}` here, but the plan was sealed with `{}`",
                plan.helm_driver
            ),
        )
        .with_hint("the driver decides which releases are found, so set the same one for both")),
    }
}

/// A flag may still set the pace.
fn with_sealed_defaults(flags: &Flags, plan: &SealedPlan) -> Flags {
    let (flags, runner) = (flags.clone(), plan.runner.clone());
    Flags {
        concurrency: flags.concurrency.or(Some(runner.concurrency)),
        progressive_concurrency: flags.progressive_concurrency.or(Some(runner.progressive_concurrency)),
        kube_qps: flags.kube_qps.or(Some(runner.kube_qps)),
        kube_burst: flags.kube_burst.or(Some(runner.kube_burst)),
        max_parallel_per_namespace: flags
            .max_parallel_per_namespace
            .or(Some(runner.limits.max_parallel_per_namespace)),
        max_parallel_kind: flags.max_parallel_kind.or(Some(runner.limits.max_parallel_kind)),
        parallelism_group_limit: flags
            .parallelism_group_limit
            .or(Some(runner.limits.parallelism_group_limit)),
        adaptive_min: flags.adaptive_min.or(Some(runner.adaptive.min)),
        adaptive_window: flags.adaptive_window.or(Some(runner.adaptive.window)),
        adaptive_ramp_successes: flags.adaptive_ramp_successes.or(Some(runner.adaptive.ramp_after_successes)),
        adaptive_ramp_max_failure_rate: flags
            .adaptive_ramp_max_failure_rate
            .or(Some(runner.adaptive.ramp_max_failure_rate)),
        adaptive_cooldown_severe: flags.adaptive_cooldown_severe.or(Some(runner.adaptive.cooldown_severe)),
        fail_fast: flags.fail_fast.or(Some(plan.fail_fast)),
        retry: flags.retry.or(Some(plan.retry)),
        overrides: plan.overrides.clone(),
        ..flags
    }
}

fn unpack_hook_files(
    inputs: &Inputs,
    plan: &Plan,
    top: &Path,
    request: &Request<'_>,
) -> Result<(), Diagnostic> {
    let calls = hook_files::calls(request.command, plan.stack(), plan.nodes().iter());
    for folder in
        calls.iter().map(|call| call.folder).chain([request.root]).filter(|path| path.starts_with(top))
    {
        fs::create_dir_all(folder).map_err(|error| ArchiveError::Write(folder.to_owned(), error))?;
    }
    for (way, file) in inputs.hook_files() {
        let path = paths::join(request.root, way.as_ref());
        let mode = fs::Permissions::from_mode(if file.is_executable { 0o700 } else { 0o600 });
        fs::create_dir_all(path.parent().unwrap_or(top))
            .and_then(|()| fs::write(&path, &file.bytes))
            .and_then(|()| fs::set_permissions(&path, mode))
            .map_err(|error| ArchiveError::Write(path, error))?;
    }
    Ok(())
}

/// Puts each node's inputs under the requests that the node will make from its new root.
fn sources(inputs: &Inputs, whole: &Plan, limits: &Limits) -> Result<SealedSources, Diagnostic> {
    let (mut sources, mut charts) = (SealedSources::default(), HashMap::new());
    let owned = |(name, bytes): (&str, &[u8])| (name.to_owned(), Bytes::copy_from_slice(bytes));
    for node in whole.nodes() {
        let list = |purpose| inputs.list(&node.id, purpose).map(|files| files.into_iter().map(owned));
        let mut values_files = list(Purpose::Values)?;
        for source in node.sources() {
            match source {
                Source::Chart(release) => {
                    let Some(folder) = inputs.chart_of(&node.id) else { continue };
                    if !charts.contains_key(folder) {
                        charts.insert(folder, chart(&inputs.chart(folder)?, folder, limits)?);
                    }
                    sources.charts.insert(chart_request(release), charts[folder].clone());
                }
                Source::Values(values) => {
                    sources
                        .values
                        .extend(values_files.next().map(|(_, bytes)| (values.source.to_string(), bytes)));
                }
                Source::Manifests(manifests) => {
                    let files: Vec<_> = list(Purpose::Manifests)?.collect();
                    sources
                        .manifests
                        .extend((!files.is_empty()).then(|| (manifests_request(manifests), files)));
                }
                Source::Definitions(composition) => {
                    for (source, (_, bytes)) in composition.files().zip(list(Purpose::Definitions)?) {
                        match source.address() {
                            Some(address) => sources.values.insert(address, bytes),
                            None => {
                                sources.printed.insert((source.command.clone(), source.base.clone()), bytes)
                            }
                        };
                    }
                }
                // These are in the stack files, or are unpacked to disk.
                Source::Inline(_) | Source::Set(_) | Source::Computed(_) | Source::Program(_) => {}
            }
        }
    }
    sources.schemas = inputs.schemas()?.into_iter().map(owned).collect();
    Ok(sources)
}

fn chart(files: &ChartFiles, origin: &str, limits: &Limits) -> Result<Arc<Chart>, Diagnostic> {
    let subcharts = files.subcharts.iter().enumerate();
    let subcharts = subcharts.map(|(index, files)| chart(files, &format!("{origin}/charts/{index}"), limits));
    let own = files.files.iter().map(|&(name, bytes)| (name.to_owned(), bytes.to_vec()));
    Ok(Arc::new(Chart::from_files(own, origin, limits)?.with_subcharts(subcharts.collect::<Result<_, _>>()?)))
}
