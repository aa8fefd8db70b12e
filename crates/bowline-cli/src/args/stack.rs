//! Flags that say which part of a stack is meant, and where its inputs come from.

use std::path::PathBuf;

use bowline::unstable::OpenOptions;
use bowline::unstable::helmfile::{HelmfileOptions, HookLog, Target};
use bowline_stack::{Filter, Filters, Flags, Output, OverrideFlag};
use clap::builder::BoolishValueParser;
use clap::{Arg, Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::GlobalArgs;
use super::overrides::given;
use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    Table,
    Json,
}

impl From<Format> for Output {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Json => Self::Json,
        }
    }
}

/// For a setting that files and variables can make too: `--flag`, `--flag=false`, or neither.
pub(super) trait Switch {
    fn switch(self, _: ()) -> Self;
}

impl Switch for Arg {
    fn switch(self, (): ()) -> Self {
        self.num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .hide_possible_values(true)
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Selection")]
#[group(id = "selection")]
pub struct SelectArgs {
    /// Only nodes in these clusters
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Option<Vec<String>>,
    /// Nodes with any of these tags
    #[arg(long, value_delimiter = ',')]
    tag: Option<Vec<String>>,
    /// Nodes declared at or under these folders of the stack
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    from_path: Option<Vec<String>>,
    /// Nodes by name, namespace/name or id
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    release: Option<Vec<String>>,
    /// Only nodes that pass all of these tests, as in `namespace=shop,name!=*-canary`; of several -l, any
    ///
    /// The keys are name, namespace, cluster, kind, chart and tag. `*` stands for anything.
    #[arg(short = 'l', long, value_name = "KEY=PATTERN")]
    selector: Option<Vec<Filter>>,
    /// Nodes whose files changed in this range, such as main...HEAD
    #[arg(long, value_name = "RANGE")]
    git_range: Option<String>,
    /// Add all that the selection needs
    #[arg(long, switch = ())]
    include_deps: Option<bool>,
    /// Add all that needs the selection
    #[arg(long, switch = ())]
    include_dependents: Option<bool>,
    /// As --include-deps, but only with --git-range
    #[arg(long, switch = ())]
    git_include_deps: Option<bool>,
    /// As --include-dependents, but only with --git-range
    #[arg(long, switch = ())]
    git_include_dependents: Option<bool>,
    /// Take needs that are not selected as met, without checking that they are deployed
    #[arg(long, switch = ())]
    allow_missing_deps: Option<bool>,
    /// Infer edges from namespaces, CRDs, service accounts and claims [default: true]
    #[arg(long, switch = ())]
    infer_deps: Option<bool>,
    /// Infer edges from ConfigMaps and Secrets too
    #[arg(long, switch = ())]
    infer_config_refs: Option<bool>,
}

impl SelectArgs {
    pub fn flags(self) -> Flags {
        Flags {
            clusters: self.cluster,
            tags: self.tag,
            from_paths: self.from_path,
            releases: self.release,
            git_range: self.git_range,
            filters: self.selector.map(Filters),
            include_deps: self.include_deps,
            include_dependents: self.include_dependents,
            git_include_deps: self.git_include_deps,
            git_include_dependents: self.git_include_dependents,
            allow_missing_deps: self.allow_missing_deps,
            infer_deps: self.infer_deps,
            infer_config_refs: self.infer_config_refs,
            ..Flags::default()
        }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Sources")]
pub struct SourceArgs {
    /// Fetch nothing; use the cache alone
    #[arg(long)]
    pub offline: bool,
    /// The file that configures secret providers
    #[arg(long, value_name = "FILE")]
    secret_config: Option<PathBuf>,
    /// The provider of secret references that name none
    #[arg(long, value_name = "NAME")]
    secret_provider: Option<String>,
}

impl SourceArgs {
    pub fn open_options(self, global: &GlobalArgs, mut flags: Flags) -> OpenOptions {
        let files = global.var_file.iter().map(|file| given(OverrideFlag::VarFile, None, file));
        let pairs = global.var.iter().map(|pair| given(OverrideFlag::Var, None, pair));
        flags.overrides.splice(..0, files.chain(pairs));
        OpenOptions {
            config: global.config.clone(),
            flags: Flags { profile: global.profile.clone(), ..flags },
            offline: self.offline,
            secret_config: self.secret_config,
            secret_provider: self.secret_provider,
            helmfile: HelmfileOptions {
                stack_name: global.stack_name.clone(),
                target: Target {
                    kubeconfig: global.cluster.kubeconfig.clone(),
                    context: global.cluster.context.clone(),
                },
                is_in_sandbox: global.cluster.sandbox,
                log: HookLog(output::log_line),
                ..HelmfileOptions::default()
            },
            ..OpenOptions::default()
        }
    }
}
