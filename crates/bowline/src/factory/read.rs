//! The calls of a factory that write nothing.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use bowline_core::event::Command;
use bowline_run::{Diff, Records, StoredInstance};
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;

use super::instance::Found;
use super::nodes::step_name;
use super::{Core, Factory, Health, Instance};
use crate::stack::Revision;
use crate::{Diagnostic, ErrorCode, Result};

/// How many instances are read at once.
const READERS: usize = 16;

/// The stack's mark on each inventory in the namespace, by the name of its node.
type Listing = BTreeMap<String, Option<String>>;

/// The nodes that an instance has in the cluster.
pub(super) struct Holdings {
    pub has_graph: bool,
    pub steps: Vec<String>,
}

impl<S, T> Factory<S, T> {
    /// The instances of this kind in the namespace, by name, whichever process or stack deployed them.
    pub async fn instances(&self) -> Result<Vec<Instance<S, T>>> {
        let core = &self.core;
        let read = core.with_records("all", async |records| {
            let listing = records.list().await?;
            let read = async |name: &String| match records.instance(name).await? {
                Some(stored) if core.is_kind_of(&stored) && stored.mode == core.mode => {
                    Ok(Some(found(records, &listing, name, stored.spec).await))
                }
                _ => Ok::<_, Diagnostic>(None),
            };
            let own: Vec<_> = stream::iter(listing.keys()).map(read).buffered(READERS).try_collect().await?;
            let mut all: Vec<Found> =
                own.into_iter().flatten().chain(core.strangers(records).await?).collect();
            all.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(all)
        });
        Ok(read.await?.into_iter().map(|found| Instance { found, types: PhantomData }).collect())
    }

    /// One instance, or `None` if there is none of that name and kind.
    pub async fn instance(&self, name: &str) -> Result<Option<Instance<S, T>>> {
        Ok(self.core.find(name).await?.map(|found| Instance { found, types: PhantomData }))
    }

    /// That of the worst instance, or healthy if there is none. [`Instance::checks`] has the details.
    pub async fn health(&self) -> Result<Health> {
        Ok(self.instances().await?.iter().map(Instance::health).max().unwrap_or(Health::Healthy))
    }

    /// The revisions of an instance's graph, oldest first.
    pub async fn history(&self, name: &str) -> Result<Vec<Revision>> {
        let core = self.core.pooled();
        core.holdings(name).await?;
        core.bare(name)?.history(name).await
    }
}

impl<S: Serialize, T> Factory<S, T> {
    /// What [`deploy`](Self::deploy) would change, as the API server's dry run says. It writes nothing.
    ///
    /// What would stop the deployment is among the diff's dangers, and is no error.
    pub async fn dry_run(&self, name: &str, spec: &S) -> Result<Diff> {
        let core = self.core.pooled();
        let spec = core.spec(spec)?;
        core.holdings(name).await?;
        core.chain(name, spec, core.load_steps(name, true).await?)?.dry_run(core.application()).await
    }

    /// An instance's objects as plain manifests, in the order of their application. It needs no cluster.
    ///
    /// # Errors
    ///
    /// Lists the values that only a cluster can give.
    pub async fn to_yaml(&self, name: &str, spec: &S) -> Result<String> {
        let nodes = self.offline(name, spec).await?.render(&bowline_chart::Offline::default()).await?;
        let unknown = nodes.iter().flat_map(|(_, rendered)| &rendered.known_at_apply);
        let problem = unknown.fold(
            Diagnostic::coded(ErrorCode::ValueUnavailable, "some values are known only at apply"),
            Diagnostic::with_note,
        );
        if problem.notes.is_empty() {
            return nodes.iter().map(|(_, rendered)| crate::stack::as_yaml(rendered)).collect();
        }
        Err(problem.with_hint("`Factory::template` prints their expressions in their place").into())
    }

    /// As [`to_yaml`](Self::to_yaml), but a value that only a cluster can give keeps its `${...}`, under a comment.
    pub async fn template(&self, name: &str, spec: &S) -> Result<String> {
        Ok(self.offline(name, spec).await?.template().await?.into_iter().map(|(_, text)| text).collect())
    }

    /// The stack of an instance, for calls that reach no cluster.
    async fn offline(&self, name: &str, spec: &S) -> Result<crate::stack::Stack> {
        self.core.chain(name, self.core.spec(spec)?, self.core.load_steps(name, false).await?)
    }
}

impl Core {
    /// Does `work` on one connection to the namespace's records, until it is done or cancelled.
    pub(super) async fn with_records<R>(
        &self,
        name: &str,
        work: impl AsyncFnOnce(&Records<'_>) -> Result<R>,
    ) -> Result<R> {
        let stack = self.bare(name)?;
        let call = stack.call(Command::Apply, async |call| {
            let (context, plan) = (call.loaded.context(), call.loaded.declared());
            let read = async {
                work(&Records::connect(context, plan, &plan.nodes()[0], call.access.clone()).await?).await
            };
            context
                .interrupt
                .run_until_cancelled(read)
                .await
                .unwrap_or_else(|| Err(super::write::cancelled()))
        });
        call.await
    }

    fn is_kind_of(&self, stored: &StoredInstance) -> bool {
        stored.group == self.header.group && stored.kind == self.header.kind
    }

    pub(super) async fn find(&self, name: &str) -> Result<Option<Found>> {
        self.with_records(name, async |records| self.find_in(records, name).await).await
    }

    pub(super) async fn find_in(&self, records: &Records<'_>, name: &str) -> Result<Option<Found>> {
        match records.instance(name).await? {
            Some(stored) if self.is_kind_of(&stored) => {
                Ok(Some(found(records, &records.list().await?, name, stored.spec).await))
            }
            _ => Ok(self.strangers(records).await?.into_iter().find(|found| found.name == name)),
        }
    }

    /// Refuses a name that something else has, since writing under it would prune that one's objects.
    pub(super) async fn holdings(&self, name: &str) -> Result<Holdings> {
        self.with_records(name, async |records| {
            let listing = records.list().await?;
            let is_foreign = |node: &str| listing.get(node).is_some_and(|mark| *mark != records.own_digest);
            let is_other_kind = is_foreign(name)
                && !records.instance(name).await?.is_some_and(|stored| self.is_kind_of(&stored));
            let step =
                self.steps.iter().map(|step| step_name(name, &step.name)).find(|node| is_foreign(node));
            if let Some(taken) = is_other_kind.then(|| name.to_owned()).or(step) {
                let (namespace, kind) = (&self.namespace, &self.header.kind);
                let message = format!(
                    "`{taken}` in the namespace `{namespace}` is taken by something that is no {kind}"
                );
                return Err(Diagnostic::coded(ErrorCode::NotOwned, message)
                    .with_hint("give the instance another name")
                    .into());
            }
            let steps = steps_of(&listing, name, &records.own_digest).cloned().collect();
            Ok(Holdings { has_graph: listing.contains_key(name), steps })
        })
        .await
    }
}

fn steps_of<'a>(
    listing: &'a Listing,
    instance: &str,
    mark: &'a Option<String>,
) -> impl Iterator<Item = &'a String> {
    let prefix = step_name(instance, "");
    listing
        .range(prefix.clone()..)
        .take_while(move |(node, _)| node.starts_with(&prefix))
        .filter(move |&(_, other)| other == mark)
        .map(|(node, _)| node)
}

async fn found(records: &Records<'_>, listing: &Listing, name: &str, spec: Value) -> Found {
    let mark = listing.get(name).cloned().flatten();
    let steps = join_all(steps_of(listing, name, &mark).map(|step| records.condition(step))).await;
    Found::new(name.to_owned(), spec, records.condition(name).await, steps)
}
