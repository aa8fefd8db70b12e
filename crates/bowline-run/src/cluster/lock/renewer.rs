//! The task that creates a run's Lease in one cluster, renews it, and removes it.
//!
//! All writes of the Lease are this task's, so an interrupt cannot fall between one and the knowledge of it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_core::event::Command;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::is_terminating;
use bowline_kube::{ApiError, Client, kinds};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::holder;
use super::lease::Address;
use super::renewal::{self, Outcome, Verb};
use super::scope::LockScope;
use crate::cluster::labels::MANAGER;
use crate::context::Context;

/// A Lease that cannot be removed runs out by itself, so a cluster that has gone away is not waited for.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
/// The least that a renewal is waited for, however short the ttl is.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(4);
/// A server that has just started refuses even what it will allow, so a refusal counts only once it has lasted.
const REFUSAL_LASTS: Duration = Duration::from_secs(3);

/// A handle on the task.
#[derive(Clone)]
pub(crate) struct LeaseRenewer {
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<Option<Address>>)>,
    stop: CancellationToken,
    /// How long the server last took to answer.
    round_trip: Arc<Mutex<Duration>>,
}

enum Request {
    /// This namespace of the stack exists.
    Settle(String),
    /// These are about to be deleted.
    Leave(BTreeSet<String>),
}

struct Task {
    context: Arc<Context>,
    scope: Arc<LockScope>,
    client: Client,
    /// `None` while no namespace has taken it.
    lease: Option<Address>,
    /// The Lease as it was last seen, which an update has to start from.
    last: Value,
    verb: Verb,
    renew_at: Instant,
    /// They overlap, so that neither a slow reply nor a dead connection delays the next.
    renewals: JoinSet<Renewal>,
    /// Of the places that the Lease has left.
    removals: JoinSet<()>,
    /// When the latest write that the server has taken was sent.
    confirmed: Instant,
    right_to_renew: Right,
    round_trip: Arc<Mutex<Duration>>,
}

struct Renewal {
    address: Address,
    verb: Verb,
    sent: Instant,
    outcome: Outcome,
}

enum Right {
    Unknown,
    /// Both verbs have been refused, and nothing else has happened since.
    RefusedSince(Instant),
    Proven,
}

impl LeaseRenewer {
    /// Returns once the Lease exists, or it is clear that no namespace takes it yet.
    pub(crate) async fn start(context: &Arc<Context>, scope: Arc<LockScope>) -> Result<Self, Diagnostic> {
        let ((requests, mut inbox), (report, started)) = (mpsc::unbounded_channel(), oneshot::channel());
        let renewer = Self { requests, stop: CancellationToken::new(), round_trip: Arc::default() };
        let held = renewer.clone();
        context.on_release(async move { held.release().await });
        let (client, stop) = (scope.client.for_lock(), renewer.stop.clone());
        let mut task = Task {
            context: context.clone(),
            scope,
            client,
            lease: None,
            last: Value::Null,
            verb: Verb::Patch,
            renew_at: Instant::now(),
            renewals: JoinSet::new(),
            removals: JoinSet::new(),
            confirmed: Instant::now(),
            right_to_renew: Right::Unknown,
            round_trip: renewer.round_trip.clone(),
        };
        tokio::spawn(async move {
            let result = task.announce().await;
            let is_started = result.is_ok();
            if report.send(result).is_ok()
                && is_started
                && let Err(cause) = task.serve(&mut inbox, &stop).await
            {
                task.give_up(cause);
            }
            task.withdraw();
            task.removals.join_all().await;
            // This is what `release` waits for.
            drop(inbox);
        });
        let unless_started = renewer.stop.clone().drop_guard();
        started.await.map_err(|_| {
            Diagnostic::coded(ErrorCode::LockLost, "the task that keeps the lock has ended")
        })??;
        unless_started.disarm();
        Ok(renewer)
    }

    /// Where the Lease is, for a record in `namespace` to name. From now on it stays there.
    pub(crate) async fn address(&self, namespace: &str) -> Option<Address> {
        self.ask(Request::Settle(namespace.to_owned())).await
    }

    pub(crate) async fn leave(&self, namespaces: BTreeSet<String>) {
        self.ask(Request::Leave(namespaces)).await;
    }

    async fn ask(&self, request: Request) -> Option<Address> {
        let (reply, answer) = oneshot::channel();
        self.requests.send((request, reply)).ok()?;
        answer.await.ok()?
    }

    /// Has the Lease removed in the background.
    pub(crate) fn dismiss(&self) {
        self.stop.cancel();
    }

    pub(crate) async fn release(&self) {
        self.dismiss();
        // Without the right to delete, giving the Lease up takes four requests.
        let patience = RELEASE_TIMEOUT + *locked(&self.round_trip) * 4;
        timeout(patience, self.requests.closed()).await.ok();
    }
}

impl Task {
    async fn announce(&mut self) -> Result<(), ApiError> {
        self.client.fence().open();
        let refusals = self.move_to(self.scope.places(&BTreeSet::new())).await?;
        // A namespace that does not exist yet may take the Lease later.
        if !refusals.iter().any(ApiError::is_not_found)
            && let Some(refusal) = refusals.into_iter().next()
        {
            self.context
                .events
                .warn(None, super::unlocked(&self.scope).with_note(Diagnostic::from(refusal).to_string()));
        }
        Ok(())
    }

    /// Fails if the lock is lost.
    async fn serve(
        &mut self,
        inbox: &mut mpsc::UnboundedReceiver<(Request, oneshot::Sender<Option<Address>>)>,
        stop: &CancellationToken,
    ) -> Result<(), Diagnostic> {
        loop {
            // An update needs the answer to the one before it.
            let may_renew = self.lease.is_some() && (self.verb == Verb::Patch || self.renewals.is_empty());
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                Some(Ok(renewal)) = self.renewals.join_next(), if !self.renewals.is_empty() => self.conclude(renewal).await?,
                () = sleep_until(self.renew_at), if may_renew => self.renew(),
                Some((request, reply)) = inbox.recv() => {
                    self.relocate(self.destinations(request)).await?;
                    reply.send(self.lease.clone()).ok();
                }
            }
        }
    }

    fn destinations(&self, request: Request) -> Vec<String> {
        let is_in = |names: &BTreeSet<String>| {
            self.lease.as_ref().is_some_and(|lease| names.contains(&lease.namespace))
        };
        match request {
            _ if self.lease.is_none() && matches!(self.right_to_renew, Right::RefusedSince(_)) => Vec::new(),
            Request::Settle(_) if is_in(&self.scope.namespaces) => Vec::new(),
            Request::Settle(_) if self.scope.claim.command == Command::Delete => Vec::new(),
            Request::Settle(namespace) => vec![namespace],
            Request::Leave(doomed) if is_in(&doomed) => self.scope.places(&doomed),
            Request::Leave(_) => Vec::new(),
        }
    }

    /// A run that had no Lease for a time may have been overtaken in it.
    async fn relocate(&mut self, namespaces: Vec<String>) -> Result<(), Diagnostic> {
        let was_unseen = self.lease.is_none();
        self.move_to(namespaces).await?;
        if was_unseen
            && self.lease.is_some()
            && let Some(holder) = self.scope.holders().await?.into_iter().flatten().next()
        {
            return Err(Diagnostic::coded(ErrorCode::LockLost, format!("{} has taken it", holder.holder())));
        }
        Ok(())
    }

    /// Puts the Lease into the first namespace that takes it, and only then removes the old one. If none does,
    /// gives what each said.
    async fn move_to(&mut self, namespaces: Vec<String>) -> Result<Vec<ApiError>, ApiError> {
        let mut refusals = Vec::new();
        for namespace in namespaces {
            let address = Address { namespace, name: self.scope.lease_name.clone() };
            if self.lease.as_ref() == Some(&address) {
                return Ok(Vec::new());
            }
            let lease = self.scope.claim.lease(&address, &self.scope.namespaces, Timestamp::now());
            let sent = Instant::now();
            match self.client.create(&kinds::leases(), &lease, MANAGER).await {
                Err(error) if matches!(error.code(), Some(400 | 403 | 404 | 422)) => refusals.push(error),
                // Nobody else uses the name, so one that exists is our own first try.
                Err(error) if !error.is_already_exists() => return Err(error),
                created => {
                    self.withdraw();
                    self.lease = Some(address);
                    self.last = created.unwrap_or(lease);
                    self.renew_at = sent + self.scope.claim.ttl.renewal_interval();
                    self.confirm(sent);
                    return Ok(Vec::new());
                }
            }
        }
        Ok(refusals)
    }

    fn renew(&mut self) {
        let Some(address) = self.lease.clone() else { return };
        let (claim, verb, last) = (self.scope.claim.clone(), self.verb, self.last.clone());
        // A later reply would open the fence for no time at all.
        let patience = claim.ttl.writing_time().max(RENEWAL_TIMEOUT);
        let once = self.client.with_retry_budget(Duration::ZERO).with_reply_timeout(patience);
        let sent = Instant::now();
        self.renew_at = sent + claim.ttl.renewal_interval();
        self.renewals.spawn(async move {
            let outcome = renewal::renew(&once, &claim, &address, verb, last).await;
            Renewal { address, verb, sent, outcome }
        });
    }

    /// However long the server has been away, a Lease that is still there proves that nobody has taken over.
    async fn conclude(
        &mut self,
        Renewal { address, verb, sent, outcome }: Renewal,
    ) -> Result<(), Diagnostic> {
        if self.lease.as_ref() != Some(&address) {
            return Ok(());
        }
        match outcome {
            Outcome::Renewed(lease) => {
                self.last = lease;
                self.right_to_renew = Right::Proven;
                self.confirm(sent);
            }
            Outcome::Outdated(lease) => {
                self.last = lease;
                self.renew_at = Instant::now();
            }
            Outcome::Removed if self.is_leaving(&address.namespace).await => {
                self.lease = None;
                self.client.fence().open();
                self.relocate(self.scope.places(&[address.namespace].into())).await?;
            }
            Outcome::Removed | Outcome::Taken => {
                self.lease = None;
                return Err(Diagnostic::coded(
                    ErrorCode::LockLost,
                    format!("someone has taken or removed {address}"),
                ));
            }
            Outcome::Failed(error) if error.is_forbidden() && verb == Verb::Patch => {
                self.verb = Verb::Update;
                self.renew_at = Instant::now();
            }
            Outcome::Failed(error) => self.try_again_soon(error),
        }
        Ok(())
    }

    /// Meanwhile writes stop by themselves.
    fn try_again_soon(&mut self, error: ApiError) {
        self.renew_at = self.renew_at.min(Instant::now() + self.scope.claim.ttl.renewal_interval() / 3);
        let warning = format!("the lock in the cluster `{}` could not be renewed", self.scope.name);
        let mut warning = Diagnostic::coded(ErrorCode::LockLost, warning)
            .with_hint("if that lasts, writes wait until it can be");
        if let Some(status) = error.status().filter(|_| error.is_forbidden()) {
            self.verb = Verb::Patch;
            match self.right_to_renew {
                Right::Proven => warning = warning.with_cause(&status.message),
                Right::RefusedSince(first) if first.elapsed() >= REFUSAL_LASTS => {
                    return self.go_unlocked(error);
                }
                Right::RefusedSince(_) => return,
                Right::Unknown => {
                    self.right_to_renew = Right::RefusedSince(Instant::now());
                    return;
                }
            }
        } else if matches!(self.right_to_renew, Right::RefusedSince(_)) {
            self.right_to_renew = Right::Unknown;
        }
        self.context.events.warn(None, warning);
    }

    /// Credentials that may create a Lease but not keep it are treated as those that may not create one.
    fn go_unlocked(&mut self, refusal: ApiError) {
        self.context
            .events
            .warn(None, super::unlocked(&self.scope).with_note(Diagnostic::from(refusal).to_string()));
        self.withdraw();
        self.client.fence().open();
    }

    async fn is_leaving(&self, namespace: &str) -> bool {
        let found = self.client.get(&kinds::namespaces(), None, namespace).await;
        found.is_ok_and(|found| found.as_ref().is_none_or(is_terminating))
    }

    fn confirm(&mut self, sent: Instant) {
        *locked(&self.round_trip) = sent.elapsed();
        self.confirmed = self.confirmed.max(sent);
        let writing_time = self.scope.claim.ttl.writing_time();
        self.client.fence().open_for(writing_time.saturating_sub(self.confirmed.elapsed()));
    }

    fn give_up(&self, cause: Diagnostic) {
        self.client.fence().close();
        let error = cause.context(format!("this run has lost its lock in the cluster `{}`", self.scope.name));
        self.context.abort(error.with_hint("it has stopped writing; the next run closes what it left open"));
    }

    /// Starts the removal of the Lease from where it is.
    fn withdraw(&mut self) {
        let Some(lease) = self.lease.take() else { return };
        let (client, events) = (self.client.with_retry_budget(RELEASE_TIMEOUT), self.context.events.clone());
        self.removals.spawn(async move {
            if let Err(error) = holder::remove(&client, &lease, None).await {
                events.warn(None, Diagnostic::from(error).context("the lock is left to run out"));
            }
        });
    }
}
