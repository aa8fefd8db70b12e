//! The task that creates a run's Lease in one cluster, renews it, and removes it.
//!
//! All writes of the Lease are this task's, so an interrupt cannot fall between one and the knowledge of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bowline_core::event::Command;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::is_terminating;
use bowline_kube::{ApiError, Client, Patch, kinds};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::holder;
use super::lease::Address;
use super::scope::LockScope;
use crate::cluster::labels::MANAGER;
use crate::context::Context;

/// A Lease that cannot be removed runs out by itself, so a cluster that has gone away is not waited for.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
/// A renewal on a dead connection must leave time for another.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(4);

/// A handle on the task.
#[derive(Clone)]
pub(crate) struct LeaseRenewer {
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<Option<Address>>)>,
    stop: CancellationToken,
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
    renew_at: Instant,
}

impl LeaseRenewer {
    /// Returns once the Lease exists, or it is clear that no namespace takes it yet.
    pub(crate) async fn start(context: &Arc<Context>, scope: Arc<LockScope>) -> Result<Self, Diagnostic> {
        let ((requests, mut inbox), (report, started)) = (mpsc::unbounded_channel(), oneshot::channel());
        let renewer = Self { requests, stop: CancellationToken::new() };
        let held = renewer.clone();
        context.on_release(async move { held.release().await });
        let (client, stop) = (scope.client.for_lock(), renewer.stop.clone());
        let mut task =
            Task { context: context.clone(), scope, client, lease: None, renew_at: Instant::now() };
        tokio::spawn(async move {
            let result = task.announce().await;
            let is_started = result.is_ok();
            if report.send(result).is_ok()
                && is_started
                && let Err(cause) = task.serve(&mut inbox, &stop).await
            {
                task.give_up(cause);
            }
            task.withdraw().await;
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
        timeout(RELEASE_TIMEOUT, self.requests.closed()).await.ok();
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
            tokio::select! {
                biased;
                () = stop.cancelled() => return Ok(()),
                () = sleep_until(self.renew_at), if self.lease.is_some() => self.renew().await?,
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
                _ => {
                    self.withdraw().await;
                    self.lease = Some(address);
                    self.confirm(sent);
                    return Ok(Vec::new());
                }
            }
        }
        Ok(refusals)
    }

    /// However long the server has been away, a Lease that is still there proves that nobody has taken over.
    async fn renew(&mut self) -> Result<(), Diagnostic> {
        let Some(lease) = self.lease.clone() else { return Ok(()) };
        let (claim, sent) = (&self.scope.claim, Instant::now());
        let (renewal, interval) = (claim.renewal(Timestamp::now()), claim.ttl.renewal_interval());
        let once = self.client.with_retry_budget(Duration::ZERO).with_reply_timeout(RENEWAL_TIMEOUT);
        match once.patch(&kinds::leases(), Some(&lease.namespace), &lease.name, Patch::Json(&renewal)).await {
            Ok(_) => self.confirm(sent),
            Err(error) if error.is_not_found() && self.is_leaving(&lease.namespace).await => {
                self.lease = None;
                self.client.fence().open();
                self.relocate(self.scope.places(&[lease.namespace].into())).await?;
            }
            Err(error) if matches!(error.code(), Some(404 | 422)) => {
                self.lease = None;
                return Err(Diagnostic::coded(
                    ErrorCode::LockLost,
                    format!("someone has taken or removed {lease}"),
                ));
            }
            // Writes stop by themselves. A server that has just started refuses even what it will allow.
            Err(error) => {
                self.renew_at = Instant::now() + interval / 3;
                let warning = format!("the lock in the cluster `{}` could not be renewed", self.scope.name);
                let cause =
                    error.status().filter(|_| error.is_forbidden()).map(|status| status.message.clone());
                let warning = cause
                    .into_iter()
                    .fold(Diagnostic::coded(ErrorCode::LockLost, warning), Diagnostic::with_cause);
                self.context
                    .events
                    .warn(None, warning.with_hint("if that lasts, writes wait until it can be"));
            }
        }
        Ok(())
    }

    async fn is_leaving(&self, namespace: &str) -> bool {
        let found = self.client.get(&kinds::namespaces(), None, namespace).await;
        found.is_ok_and(|found| found.as_ref().is_none_or(is_terminating))
    }

    fn confirm(&mut self, sent: Instant) {
        let ttl = self.scope.claim.ttl;
        self.client.fence().open_for(ttl.writing_time().saturating_sub(sent.elapsed()));
        self.renew_at = sent + ttl.renewal_interval();
    }

    fn give_up(&self, cause: Diagnostic) {
        self.client.fence().close();
        let error = cause.context(format!("this run has lost its lock in the cluster `{}`", self.scope.name));
        self.context.abort(error.with_hint("it has stopped writing; the next run closes what it left open"));
    }

    async fn withdraw(&mut self) {
        if let Some(lease) = self.lease.take()
            && let Err(error) =
                holder::remove(&self.client.with_retry_budget(RELEASE_TIMEOUT), &lease, None).await
        {
            self.context.events.warn(None, Diagnostic::from(error).context("the lock is left to run out"));
        }
    }
}
