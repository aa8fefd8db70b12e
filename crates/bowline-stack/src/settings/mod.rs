//! Settings of a run. Each one separately comes from its flag, else its variable, else the profile, else
//! the root file, else its default. Only the selector's lists and range narrow each other instead.

mod layer;
mod runner;
mod selector;
mod value;

use std::fmt;
use std::time::Duration;

use bowline_core::event::Command;
use bowline_core::{Diagnose, ErrorCode, Location};

pub use self::layer::Flags;
pub(crate) use self::layer::Layer;
pub use self::runner::{Adaptive, AdaptiveMode, Runner, RunnerLimits};
pub use self::selector::Selector;
use crate::{Place, Problems, Request};

const VARIABLE_PREFIXES: [&str; 2] = ["BOWLINE_STACK_", "TORQUE_STACK_"];

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A setting's value, and what gave it.
#[derive(Clone, Debug)]
pub struct Given<T> {
    pub value: T,
    pub origin: Origin,
}

/// It prints as the name of the flag, the variable or the key.
#[derive(Clone, Debug)]
pub enum Origin {
    Default,
    Flag(&'static str),
    Variable(String),
    File { key: String, place: Place },
}

impl Origin {
    pub fn location(&self) -> Option<Location> {
        match self {
            Self::File { place, .. } => Some(place.location()),
            _ => None,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the default"),
            Self::Flag(flag) => f.write_str(flag),
            Self::Variable(name) => f.write_str(name),
            Self::File { key, .. } => write!(f, "`{key}`"),
        }
    }
}

/// What the `cli` block, its flags and its variables come to. The runner's settings are in the plan.
#[derive(Clone, Debug)]
pub struct Settings {
    pub output: Output,
    pub infer_deps: bool,
    pub infer_config_refs: bool,
    pub selector: Selector,
    pub fail_fast: bool,
    /// For each node, in all; at least 1.
    pub attempts: u32,
    /// A `delete` of so many nodes asks first. Zero never asks.
    pub confirm_threshold: usize,
    pub dry_run: Given<bool>,
    pub diff: Given<bool>,
    pub lock: Lock,
    pub resume: Resume,
}

impl Settings {
    pub fn is_dry_run(&self) -> bool {
        self.dry_run.value || self.diff.value
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Table,
    Json,
}

#[derive(Clone, Debug)]
pub struct Lock {
    pub enabled: Given<bool>,
    pub takeover: Given<bool>,
    pub ttl: Given<Duration>,
    /// For a holder that is alive.
    pub wait: Given<Duration>,
    pub owner: Option<Given<String>>,
}

#[derive(Clone, Debug)]
pub struct Resume {
    pub allow_drift: Given<bool>,
    pub rerun_failed: Given<bool>,
}

#[derive(Debug, thiserror::Error)]
enum SettingError {
    #[error("{origin} must be {expected}, but is `{found}`")]
    Unreadable { origin: Origin, expected: &'static str, found: String },
    #[error("{origin} must be {expected}")]
    OutOfRange { origin: Origin, expected: &'static str },
    #[error(
        "{} is {}, which is more than the concurrency of {} from {}",
        min.origin, min.value, max.value, max.origin
    )]
    MinAboveConcurrency { min: Box<Given<usize>>, max: Box<Given<usize>> },
    #[error("{0} has no effect without a git range")]
    NoGitRange(Origin),
    #[error("{0} is empty; leave it out to select every node")]
    SelectsAll(&'static str),
}

impl Diagnose for SettingError {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidSetting
    }

    fn location(&self) -> Option<Location> {
        match self {
            Self::Unreadable { origin, .. } | Self::OutOfRange { origin, .. } | Self::NoGitRange(origin) => {
                origin.location()
            }
            Self::SelectsAll(_) => None,
            Self::MinAboveConcurrency { min, .. } => min.origin.location(),
        }
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::NoGitRange(_)).then(|| "give one, as in `--git-range main...HEAD`".to_owned())
    }
}

/// `BOWLINE_STACK_<suffix>`, or else `TORQUE_STACK_<suffix>`. An empty variable is unset.
///
/// [`load`](crate::load) reads all of these itself except `ROOT`, which says where to load from.
pub fn variable(variables: Variables<'_>, suffix: &str) -> Option<Given<String>> {
    VARIABLE_PREFIXES.into_iter().find_map(|prefix| {
        let name = format!("{prefix}{suffix}");
        let value = variables(&name)?.trim().to_owned();
        (!value.is_empty()).then_some(Given { value, origin: Origin::Variable(name) })
    })
}

/// Whether [`variable`] may read the variable of this name.
pub fn is_variable(name: &str) -> bool {
    VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub fn chosen_profile(flags: &Flags, variables: Variables<'_>) -> Option<Given<String>> {
    let flag = flags.profile.clone().filter(|name| !name.is_empty());
    flag.map(|value| Given { value, origin: Origin::Flag("--profile") })
        .or_else(|| variable(variables, "PROFILE"))
}

impl Layer {
    /// Puts variables and flags on top of what the files said, and fills in the defaults.
    pub(crate) fn resolve(mut self, request: &Request<'_>, problems: &mut Problems) -> (Runner, Settings) {
        let of_files = self.take_choice();
        self.read_variables(request.variables, request.command, problems);
        let of_variables = self.take_choice();
        if request.command == Command::Delete {
            // So far these were given for `apply`; only a flag can mean them for this command.
            (self.dry_run, self.diff) = (None, None);
        }
        selector::refuse_empty_flags(request.flags, problems);
        self.read_flags(request.flags, problems);
        let of_flags = self.take_choice();
        let settings = Settings {
            output: value(&self.output).unwrap_or(Output::Table),
            infer_deps: value(&self.infer_deps).unwrap_or(true),
            infer_config_refs: value(&self.infer_config_refs).unwrap_or(false),
            selector: self.selector(of_files, of_variables, of_flags, problems),
            fail_fast: value(&self.fail_fast).unwrap_or(true),
            attempts: value(&self.retry).unwrap_or(1).max(1),
            confirm_threshold: value(&self.confirm_threshold).unwrap_or(20),
            dry_run: given_or(&self.dry_run, false),
            diff: given_or(&self.diff, false),
            lock: Lock {
                enabled: given_or(&self.lock, true),
                takeover: given_or(&self.takeover, false),
                ttl: given_or(&self.lock_ttl, Duration::from_secs(15)),
                wait: given_or(&self.lock_wait, Duration::ZERO),
                owner: self.lock_owner.clone(),
            },
            resume: Resume {
                allow_drift: given_or(&self.allow_drift, false),
                rerun_failed: given_or(&self.rerun_failed, false),
            },
        };
        (self.runner(problems), settings)
    }
}

fn value<T: Clone>(given: &Option<Given<T>>) -> Option<T> {
    given.as_ref().map(|given| given.value.clone())
}

fn given_or<T: Clone>(given: &Option<Given<T>>, default: T) -> Given<T> {
    given.clone().unwrap_or(Given { value: default, origin: Origin::Default })
}
