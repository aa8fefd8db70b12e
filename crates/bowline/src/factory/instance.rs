//! What a factory reports of an instance.

use std::fmt;
use std::marker::PhantomData;

use bowline_core::event::Outcome;
use bowline_kube::Readiness;
use bowline_run::Condition;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::stack::Outputs;
use crate::{Diagnostic, ErrorCode, ObjectRef, Result};

/// An instance that [`Factory::deploy`](crate::Factory::deploy) or a rollback has just made ready.
///
/// ```
/// use bowline::event::Outcome;
///
/// fn has_changed<T>(deployed: &bowline::Deployed<T>) -> bool {
///     !matches!(deployed.outcome, Outcome::Unchanged { .. })
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deployed<T> {
    /// What became of its graph, and the revision.
    pub outcome: Outcome,
    /// What the composition's function returns, from the live objects.
    pub status: T,
}

/// How an instance or an object is doing. The worse is the greater.
///
/// ```
/// use bowline::Health;
///
/// assert_eq!([Health::Healthy, Health::Degraded].into_iter().max(), Some(Health::Degraded));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Health {
    /// It is ready.
    Healthy,
    /// It is not ready, and may yet be.
    Degraded,
    /// It has failed, is missing, or cannot be checked.
    Failed,
}

/// One finding about an [`Instance`].
///
/// ```
/// fn troubles(checks: &[bowline::Check]) -> Vec<String> {
///     checks.iter().filter(|check| check.health != bowline::Health::Healthy).map(ToString::to_string).collect()
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// `None` for a finding about the instance as a whole, such as a revision that has failed.
    pub object: Option<ObjectRef>,
    /// How it stands.
    pub health: Health,
    /// In words.
    pub reason: String,
}

impl Check {
    pub(super) fn of((object, verdict): (ObjectRef, Readiness)) -> Self {
        let (health, reason) = match verdict {
            Readiness::Ready => (Health::Healthy, "it is ready".to_owned()),
            Readiness::Waiting(reason) => (Health::Degraded, reason),
            Readiness::Failed(reason) => (Health::Failed, reason),
        };
        Self { object: Some(object), health, reason }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object.iter().try_for_each(|object| write!(f, "{object}: "))?;
        f.write_str(&self.reason)
    }
}

/// An instance as the cluster had it when it was read.
///
/// ```
/// use bowline::{Health, Instance};
///
/// fn report<S, T>(instance: &Instance<S, T>) {
///     println!("{} is {:?} at revision {:?}", instance.name(), instance.health(), instance.revision());
///     for check in instance.checks().iter().filter(|check| check.health != Health::Healthy) {
///         println!("  {check}");
///     }
/// }
/// ```
pub struct Instance<S, T> {
    pub(super) found: Found,
    pub(super) types: PhantomData<fn() -> (S, T)>,
}

pub(super) struct Found {
    pub name: String,
    pub revision: Option<u32>,
    pub spec: Value,
    pub status: Option<Outputs>,
    pub checks: Vec<Check>,
}

impl Found {
    /// `graph` is how the instance's own node is doing, and `steps` how those of its steps are.
    pub fn new(
        name: String,
        spec: Value,
        graph: Result<Condition, Diagnostic>,
        steps: Vec<Result<Condition, Diagnostic>>,
    ) -> Self {
        let (revision, status) = graph.as_ref().map_or((None, None), |it| (it.deployed, it.status.clone()));
        let mut checks: Vec<Check> = [graph].into_iter().chain(steps).flat_map(checks_of).collect();
        // What holds it back may be no object of its own, such as an external one that is gone.
        if let Some(status) =
            status.as_ref().filter(|status| status.values.get("state") != Some(&"ACTIVE".into()))
            && checks.iter().all(|check| check.health == Health::Healthy)
        {
            let conditions = status.values.get("conditions").and_then(Value::as_array).into_iter().flatten();
            let message = conditions.filter_map(|condition| condition["message"].as_str()).next_back();
            checks.push(about_whole(Health::Degraded, message.unwrap_or("it is not active").to_owned()));
        }
        Self { name, revision, spec, status: status.map(Outputs::new), checks }
    }

    pub fn status<T: DeserializeOwned>(&self) -> Result<T> {
        let Some(status) = &self.status else {
            let problem =
                Diagnostic::coded(ErrorCode::ValueUnavailable, format!("`{}` has no status", self.name));
            let troubles = self.checks.iter().filter(|check| check.health != Health::Healthy);
            return Err(troubles.map(Check::to_string).fold(problem, Diagnostic::with_note).into());
        };
        // A composition without a status has `()`, which only null gives.
        status.parse().or_else(|error| T::deserialize(Value::Null).or(Err(error)))
    }
}

fn about_whole(health: Health, reason: String) -> Check {
    Check { object: None, health, reason }
}

fn checks_of(condition: Result<Condition, Diagnostic>) -> Vec<Check> {
    let Condition { unsettled, objects, .. } = match condition {
        Ok(condition) => condition,
        Err(error) => return vec![about_whole(Health::Failed, error.to_string())],
    };
    let of_revision =
        |(has_failed, words)| about_whole(if has_failed { Health::Failed } else { Health::Degraded }, words);
    unsettled.map(of_revision).into_iter().chain(objects.into_iter().map(Check::of)).collect()
}

impl<S, T> Instance<S, T> {
    /// As it was given to `deploy`.
    pub fn name(&self) -> &str {
        &self.found.name
    }

    /// The revision that is deployed, or `None` if none has succeeded or bowline did not create it.
    pub fn revision(&self) -> Option<u32> {
        self.found.revision
    }

    /// That of the deployed revision, with its defaults and its secrets filled in.
    ///
    /// # Errors
    ///
    /// Fails if it was deployed from a version of the type that does not fit this one.
    pub fn spec(&self) -> Result<S>
    where
        S: DeserializeOwned,
    {
        // serde's message may quote a value.
        let misfit = || {
            Diagnostic::coded(
                ErrorCode::TypeMismatch,
                format!("the stored spec does not fit `{}`", std::any::type_name::<S>()),
            )
        };
        S::deserialize(&self.found.spec).or_else(|_| S::deserialize(Value::Null)).map_err(|_| misfit().into())
    }

    /// The status, from the live objects.
    ///
    /// # Errors
    ///
    /// Fails if a field that is no `Option` has no value at present, and says what it waits for.
    pub fn status(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        self.found.status()
    }

    /// The worst of its [checks](Self::checks).
    pub fn health(&self) -> Health {
        self.found.checks.iter().map(|check| check.health).max().unwrap_or(Health::Healthy)
    }

    /// One for each of its objects, those of its YAML steps included, and any about the instance as a whole.
    pub fn checks(&self) -> &[Check] {
        &self.found.checks
    }
}

/// Without the spec, whose values may be secret.
impl<S, T> fmt::Debug for Instance<S, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Found { name, revision, status, checks, .. } = &self.found;
        let mut fields = f.debug_struct("Instance");
        fields
            .field("name", name)
            .field("revision", revision)
            .field("status", status)
            .field("checks", checks);
        fields.finish_non_exhaustive()
    }
}
