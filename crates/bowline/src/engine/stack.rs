//! A stack that has been read, and what can be done with it.
//!
//! The engine's futures are boxed here, which proves them `Send` once and spares each caller's compiler the work.

mod inspect;
mod resume;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_chart::{Offline, Rendered};
use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode, Limits, NodeId};
use bowline_run::{Access, Context, Diff, DiffMode, Events, JournalOptions, Library, Outputs, Run};
use bowline_source::{Change, Environment, LOCKFILE, LockRequest, SecretOptions, Secrets, Sources};
use bowline_stack::{
    Flags, HookAction, Node, Override, Plan, Problems, Request, Selector, Settings, Source, SourcePath, paths,
};
use futures::FutureExt;

pub use self::resume::ResumeOptions;
use super::disk::{Disk, find_root};
use super::helmfile::{self, Helmfile, HelmfileOptions};
use super::in_memory::{self, InMemory};
use super::seal::{Replay, Sealed, Snapshot, confine};

#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    /// The stack's folder or root file. By default `BOWLINE_STACK_ROOT`, or else the working directory.
    pub config: Option<PathBuf>,
    pub flags: Flags,
    pub offline: bool,
    pub secret_config: Option<PathBuf>,
    pub secret_provider: Option<String>,
    /// For sealing a plan whose secrets only an agent can read: renders with a made-up value for each.
    pub uses_stand_in_secrets: bool,
    /// Takes no setting from a `BOWLINE_STACK_` variable, since a program has chosen its own.
    pub ignores_variables: bool,
    /// Stands in for the stack files; the folder is then only where relative paths start.
    pub in_memory: Option<Arc<InMemory>>,
    /// Stands in for the stack files and all sources; the folder is then only for state and secret providers.
    pub sealed: Option<Arc<Sealed>>,
    /// The journal's folder. By default `BOWLINE_STATE_DIR`, or else one under the root; a stack in memory has
    /// a journal only if this is set.
    pub state_dir: Option<PathBuf>,
    pub helmfile: HelmfileOptions,
}

impl OpenOptions {
    /// The stack's folder as the user would name it, and its real path.
    pub(super) fn find_root(&self, environment: &Environment) -> Result<(PathBuf, PathBuf), Diagnostic> {
        find_root(&self.config_in(environment))
    }

    fn config_in(&self, environment: &Environment) -> PathBuf {
        let variables =
            |name: &str| environment.text(name).filter(|_| !self.ignores_variables).map(str::to_owned);
        let from_variable = || bowline_stack::variable(&variables, "ROOT").map(|root| root.value.into());
        self.config.clone().or_else(from_variable).unwrap_or_default()
    }

    /// Reads whatever declares the stack.
    fn read(
        &self,
        environment: &Environment,
        request: &Request<'_>,
    ) -> Result<(Declared, Option<Replay>), Problems> {
        let of_project =
            |(files, project)| Declared { files, snapshot: Snapshot::default(), project: Some(project) };
        let of_files = |(files, snapshot)| Declared { files, snapshot, project: None };
        let declared = if let Some(sealed) = &self.sealed {
            return Replay::open(sealed, self, environment, request)
                .map(|(declared, replay)| (declared, Some(replay)));
        } else if let Some(built) = &self.in_memory {
            of_files(Snapshot::take_named(&built.keys, &Disk, request)?)
        } else if let Some(batch) = &self.helmfile.batch {
            of_project(helmfile::open_batch(batch, self.helmfile.stack_name.as_deref(), request)?)
        } else if let Some((_, entry)) = helmfile::entry_at(&self.config_in(environment)) {
            of_project(helmfile::open_files(entry, self, request)?)
        } else {
            of_files(Snapshot::take(&Disk, request)?)
        };
        Ok((declared, None))
    }
}

/// A stack as it was read.
pub(super) struct Declared {
    pub files: bowline_stack::Stack,
    pub snapshot: Snapshot,
    pub project: Option<Helmfile>,
}

pub struct Stack {
    pub(super) files: bowline_stack::Stack,
    /// Without a root file, for a stack that was built in code.
    pub(super) snapshot: Snapshot,
    /// If it is a Helmfile project.
    pub(super) project: Option<Helmfile>,
    replay: Option<Replay>,
    pub(super) options: OpenOptions,
    pub(super) command: Command,
    context: Arc<Context>,
    source_options: bowline_source::Options,
    journal: Option<JournalOptions>,
}

impl Stack {
    /// Reads the stack files, and nothing else yet. `command` chooses between their settings.
    pub fn open(options: &OpenOptions, command: Command) -> Result<Self, Problems> {
        let environment = Environment::from_process();
        bowline_run::variables::refuse_torque_variables(&environment)?;
        let is_ignored = |name: &str| options.ignores_variables && bowline_stack::is_variable(name);
        let variables = |name: &str| environment.text(name).filter(|_| !is_ignored(name)).map(str::to_owned);
        let limits = Limits::from_variables(variables)?;
        let (shown_root, root) = options.find_root(&environment)?;
        let journal = (options.in_memory.is_none() || options.state_dir.is_some()).then(|| JournalOptions {
            folder: options.state_dir_under(&root, &environment),
            flags: resume::stored_flags(&options.flags),
            sealed_plan: options.sealed.as_ref().map(|sealed| sealed.hash()),
            resume_mode: None,
        });
        let overrides = options.flags.overrides.iter().map(|given| from_root(&root, given)).collect();
        let request = Request {
            root: &root,
            shown_root: if options.in_memory.is_some() { in_memory::FOLDER.as_ref() } else { &shown_root },
            command,
            flags: &Flags { overrides, ..options.flags.clone() },
            variables: &variables,
            limits,
        };
        let (Declared { files, snapshot, project }, replay) = options.read(&environment, &request)?;
        if let Some(name) =
            options.helmfile.stack_name.as_ref().filter(|name| **name != files.plan.stack().name)
        {
            let message =
                format!("--stack-name is `{name}`, but the stack is called `{}`", files.plan.stack().name);
            return Err(Diagnostic::coded(ErrorCode::Usage, message)
                .with_hint("the flag is for a Helmfile project, which has no name of its own")
                .into());
        }
        let sealed_provider = || options.sealed.as_ref()?.plan().secret_provider.clone();

        let events = Events::default();
        if project.is_some() {
            events.reword(&super::helmfile::KEYS_IN_HINTS);
        }
        for secret in project.as_ref().map(Helmfile::secrets).transpose()?.unwrap_or_default() {
            events.conceal(secret.expose());
        }
        let secrets = Secrets::new(SecretOptions {
            mask: events.trace_mask(),
            environment: environment.clone(),
            root: root.clone(),
            config: options.secret_config.clone(),
            provider: options.secret_provider.clone().or_else(sealed_provider),
            offline: options.offline,
            uses_stand_ins: options.uses_stand_in_secrets,
            limits,
            ..Default::default()
        });
        let source_options = bowline_source::Options {
            mask: events.trace_mask(),
            environment: environment.clone(),
            offline: options.offline,
            repositories: files.plan.stack().repositories.clone(),
            secrets: secrets.clone(),
            lockfile: project.is_none().then(|| root.join(LOCKFILE)),
            in_memory: options.in_memory.iter().flat_map(|tree| tree.sources(&root)).collect(),
            sealed: replay.as_ref().map(|replay| replay.sources.clone()),
            limits,
            ..Default::default()
        };
        let mut context =
            Context::new(Sources::new(source_options.clone()), secrets, events, environment, limits);
        context.library = Library::of(&files.plan);
        context.note_parameters(&files.plan);
        let context = Arc::new(context);
        Ok(Self {
            files,
            snapshot,
            project,
            replay,
            options: options.clone(),
            command,
            context,
            source_options,
            journal,
        })
    }

    /// Gives the warnings about the stack's files, for observers that have just been added.
    pub fn emit_warnings(&self) {
        let of_replay = self.replay.iter().flat_map(|replay| &replay.warnings);
        self.declared()
            .warnings()
            .iter()
            .chain(of_replay)
            .for_each(|warning| self.context.events.warn(None, warning.clone()));
    }

    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    pub fn settings(&self) -> &Settings {
        &self.files.settings
    }

    /// Every node, with its declared edges.
    pub fn declared(&self) -> &Plan {
        &self.files.plan
    }

    /// The node with this name, `namespace/name` or id.
    pub fn node(&self, reference: &str) -> Result<&Node, Diagnostic> {
        Ok(&self.declared().nodes()[self.declared().find(reference)?])
    }

    /// Replaces the selection with one node, whatever it needs.
    pub fn select_only(&mut self, node: &NodeId) {
        let settings = &mut self.files.settings;
        settings.selector =
            Selector { releases: vec![node.to_string()], allow_missing_deps: true, ..Selector::default() };
        settings.infer_deps = false;
    }

    pub async fn plan(&self) -> Result<Plan, Problems> {
        self.masked(bowline_run::plan(&self.context, &self.files).boxed().await)
    }

    pub async fn validate(&self) -> Result<Plan, Problems> {
        self.masked(bowline_run::validate(&self.context, &self.files).boxed().await)
    }

    /// The live outputs of each of the nodes, or `None` for one that is not deployed.
    pub async fn outputs(
        &self,
        nodes: &[&Node],
        access: Access,
    ) -> Result<Vec<Option<Arc<Outputs>>>, Problems> {
        self.masked(bowline_run::read_outputs(&self.context, self.declared(), nodes, access).boxed().await)
    }

    pub async fn template(&self, cluster: &Offline) -> Result<Vec<(NodeId, Rendered)>, Problems> {
        self.masked(bowline_run::template(&self.context, &self.files, cluster).boxed().await)
    }

    pub async fn prepare(&self, access: Access, options: bowline_run::Options) -> Result<Run, Problems> {
        self.refuse_untargeted_kubectl(&access)?;
        let options = bowline_run::Options { journal: self.journal.clone(), ..self.bound(options)? };
        let run = self.masked(
            Run::prepare(self.context.clone(), &self.files, self.command, access, options).boxed().await,
        )?;
        // Inferred edges may have added nodes to those that were checked as the stack was opened.
        confine::check(self.declared(), run.plan(), self.command, &self.context.environment)?;
        Ok(run)
    }

    /// `kubectl` cannot be given a program's own configuration, and would reach whichever cluster is current.
    fn refuse_untargeted_kubectl(&self, access: &Access) -> Result<(), Diagnostic> {
        let plan = self.declared();
        let nodes: Vec<&Node> =
            plan.nodes().iter().filter(|node| access.config_for(&node.cluster).is_some()).collect();
        if nodes.is_empty() {
            return Ok(());
        }
        let mut hooks = plan.stack().hooks.iter().chain(nodes.iter().flat_map(|node| node.hooks.iter()));
        let Some(hook) = hooks.find(|hook| {
            matches!(hook.action, HookAction::Kubectl { .. })
                && hook.kubeconfig.is_none()
                && hook.context.is_none()
        }) else {
            return Ok(());
        };
        let message =
            format!("the hook `{}` runs kubectl, which cannot be given a `kube::Config`", hook.name);
        Err(Diagnostic::coded(ErrorCode::Usage, message)
            .with_location(hook.place.location())
            .with_hint("give the hook a `kubeconfig` or a `context` of its own"))
    }

    pub async fn diff(&self, run: &Run, mode: DiffMode) -> Result<Diff, Problems> {
        self.masked(run.diff(mode).boxed().await)
    }

    /// Writes the lockfile for every node, selected or not, under every profile.
    pub async fn lock(&self, update: bool) -> Result<Vec<Change>, Problems> {
        if self.project.is_some() {
            let error = Diagnostic::coded(ErrorCode::Usage, "a Helmfile project has lock files of its own");
            return Err(error.with_hint("`bowline helmfile deps` writes them").into());
        }
        let mut nodes = self.declared().nodes().to_vec();
        let mut request =
            LockRequest { update, charts: self.inner_charts().await?, ..LockRequest::default() };
        for profile in &self.files.profiles {
            let mut options = self.options.clone();
            options.flags.profile = Some(profile.clone());
            let named = |error: Diagnostic| {
                error.with_note(format!("the lockfile is for the profile `{profile}` too"))
            };
            let opened = Self::open(&options, self.command)
                .map_err(|it| Problems { errors: it.errors.into_iter().map(named).collect(), ..it })?;
            nodes.extend_from_slice(opened.declared().nodes());
            request.charts.extend(opened.inner_charts().await?);
        }
        for source in nodes.iter().flat_map(Node::sources) {
            match source {
                Source::Chart(release) => request.charts.push(bowline_run::chart_request(release)),
                Source::Values(values) => request.values.push(values.source.to_string()),
                Source::Manifests(manifests) => {
                    request.manifests.push(bowline_run::manifests_request(manifests))
                }
                Source::Definitions(composition) => {
                    request.values.extend(composition.files().filter_map(SourcePath::address));
                }
                Source::Inline(_) | Source::Set(_) | Source::Computed(_) | Source::Program(_) => {}
            }
        }
        let locked = bowline_source::lock(self.source_options.clone(), &request).boxed().await;
        let locked = self.masked(locked.map_err(|errors| Problems { errors, warnings: Vec::new() }))?;
        locked.warnings.into_iter().for_each(|warning| self.context.events.warn(None, warning));
        Ok(locked.changes)
    }

    /// The definitions that name them may not be pinned yet either.
    async fn inner_charts(&self) -> Result<Vec<bowline_source::ChartRequest>, Problems> {
        let sources = Sources::new(bowline_source::Options { lockfile: None, ..self.source_options.clone() });
        let Context { secrets, events, environment, limits, .. } = &*self.context;
        let mut context =
            Context::new(sources, secrets.clone(), events.clone(), environment.clone(), *limits);
        context.library = Library::of(self.declared());
        self.masked(bowline_run::inner_charts(&context, self.declared().nodes()).boxed().await)
    }

    pub(super) fn masked<T>(&self, result: Result<T, impl Into<Problems>>) -> Result<T, Problems> {
        let mask = |list: Vec<Diagnostic>| {
            list.into_iter().map(|problem| self.context.events.masked(problem)).collect()
        };
        result.map_err(Into::into).map_err(|Problems { errors, warnings }| Problems {
            errors: mask(errors),
            warnings: mask(warnings),
        })
    }
}

/// Records and sealed plans name a file by its way from the stack's root, which holds on another machine.
fn from_root(root: &Path, given: &Override) -> Override {
    let path = Path::new(&given.argument);
    if !given.flag.names_file() || path.is_relative() {
        return given.clone();
    }
    Override {
        argument: paths::relative(root, &paths::join(root, path)).display().to_string(),
        ..given.clone()
    }
}
