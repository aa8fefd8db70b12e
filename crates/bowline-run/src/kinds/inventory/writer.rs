//! Applying objects while keeping the inventory true: an object is listed before it is written, and
//! until it is gone.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Digest, Hasher, ObjectRef};
use bowline_kube::change::{ChangeSet, Owner, Policy};
use bowline_kube::object::{Live, Object};
use bowline_stack::Strategy;
use futures::future::try_join_all;

use crate::cluster::node_context::NodeContext;
use crate::context::mask::Masker;
use crate::store::inventory::model::{Entry, Inventory, Rank};
use crate::store::inventory::{InventoryStore, StoredInventory};

/// An object to apply, and its place in the order of deletion.
#[derive(Clone, Debug)]
pub(crate) struct Ranked {
    pub object: Object,
    pub rank: Rank,
}

pub(crate) struct InventoryWriter<'a> {
    pub(crate) cx: &'a NodeContext<'a>,
    pub(crate) owner: Owner,
    pub(crate) policy: Policy<'a>,
    strategy: Strategy,
    pub(crate) stored: tokio::sync::Mutex<StoredInventory>,
    /// The objects that this pass has applied or found as they should be.
    pub(crate) wanted: Mutex<HashMap<ObjectRef, Entry>>,
    /// Those, and the ones that it is at work on.
    claimed: Mutex<HashSet<ObjectRef>>,
    writes: AtomicUsize,
    /// Each write holds this for reading.
    is_halted: tokio::sync::RwLock<bool>,
    /// The values of the node's Secrets. Some are ordinary words, so they are masked in its own errors only.
    secrets: Mutex<Masker>,
    /// For a rehearsal: the objects of the deployed revision, and those that it has planned itself.
    earlier: HashMap<ObjectRef, Object>,
    planned: Mutex<HashMap<ObjectRef, Object>>,
}

impl<'a> InventoryWriter<'a> {
    pub(crate) fn new(
        cx: &'a NodeContext<'a>,
        stored: StoredInventory,
        policy: Policy<'a>,
        strategy: Strategy,
    ) -> Self {
        let owner = Owner::inventory(&cx.node.namespace, &cx.node.name);
        Self {
            cx,
            owner,
            policy,
            strategy,
            stored: stored.into(),
            wanted: Mutex::default(),
            claimed: Mutex::default(),
            writes: AtomicUsize::new(0),
            is_halted: false.into(),
            secrets: Mutex::default(),
            earlier: HashMap::new(),
            planned: Mutex::default(),
        }
    }

    pub(crate) fn into_stored(self) -> StoredInventory {
        self.stored.into_inner()
    }

    pub(crate) fn selector(&self) -> &'static str {
        self.owner.selector()
    }

    /// How many objects have been written or deleted.
    pub(crate) fn writes(&self) -> usize {
        self.writes.load(Ordering::Relaxed)
    }

    pub(crate) fn count_writes(&self, count: usize) {
        self.writes.fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn has_put(&self, object: &ObjectRef) -> bool {
        locked(&self.wanted).contains_key(object)
    }

    /// Lets the writes in flight finish and no other begin, so that none lands after a rollback has looked.
    pub(crate) async fn halt(&self) {
        *self.is_halted.write().await = true;
    }

    pub(crate) fn masked(&self, error: Diagnostic) -> Diagnostic {
        locked(&self.secrets).masked(error)
    }

    pub(crate) fn recall(&mut self, earlier: HashMap<ObjectRef, Object>) {
        self.earlier = earlier;
    }

    /// The objects that [`InventoryWriter::plan_put`] was given.
    pub(crate) fn planned(&self) -> MutexGuard<'_, HashMap<ObjectRef, Object>> {
        locked(&self.planned)
    }

    /// What [`InventoryWriter::put`] would carry out.
    pub(crate) async fn plan_put(
        &self,
        objects: Vec<Ranked>,
        peers: &[Object],
    ) -> Result<ChangeSet, Diagnostic> {
        self.claim(&objects)?;
        let objects = self.without_passed_over(objects).await?;
        let changes = self.plan(&objects, peers).await?;
        self.planned()
            .extend(objects.into_iter().map(|Ranked { object, .. }| (object.reference.clone(), object)));
        Ok(changes)
    }

    /// Makes the checks that applying `objects` would make, and those of pruning if they are all that is wanted.
    pub(crate) async fn check(&self, objects: Vec<Ranked>, are_all: bool) -> Result<(), Diagnostic> {
        let objects = self.without_passed_over(objects).await?;
        if are_all {
            let wanted: HashSet<&ObjectRef> = objects.iter().map(|ranked| &ranked.object.reference).collect();
            self.plan_removal(|object| !wanted.contains(object)).await?;
        }
        self.cx.check_dangers(&self.plan(&objects, &[]).await?, self.policy).await
    }

    /// Applies what differs, and gives the objects as the server has them. A Job that has expired is left out.
    /// `peers` are the node's objects that other calls apply.
    pub(crate) async fn put(&self, objects: Vec<Ranked>, peers: &[Object]) -> Result<Vec<Live>, Diagnostic> {
        let Some(_writing) = Some(self.is_halted.read().await).filter(|is_halted| !**is_halted) else {
            return std::future::pending().await;
        };
        self.claim(&objects)?;
        let objects = self.without_passed_over(objects).await?;
        let changes = self.plan(&objects, peers).await?;
        let to_write: HashSet<&ObjectRef> = changes.unsettled().collect();
        self.count_writes(to_write.len());
        self.list(objects.iter().filter(|ranked| to_write.contains(&ranked.object.reference))).await?;
        self.cx.report_spared(&changes);
        let live = self.cx.execute(changes, self.policy, Some(self.selector())).await?.objects;
        let entries =
            objects.iter().map(|ranked| (ranked.object.reference.clone(), self.entry(ranked, true)));
        locked(&self.wanted).extend(entries);
        Ok(live)
    }

    /// Creates the node's own Namespace, which has to come before the inventory that is kept in it.
    pub(crate) async fn put_unlisted(&self, namespace: &Ranked) -> Result<(), Diagnostic> {
        let mut changes = self.plan(&self.without_passed_over(vec![namespace.clone()]).await?, &[]).await?;
        changes.create_only();
        self.cx.execute(changes, self.policy, Some(self.selector())).await.map(drop)
    }

    /// Changes the inventory, and saves it with `objects` listed as about to be written.
    pub(crate) async fn open(
        &self,
        objects: &[Ranked],
        change: impl FnOnce(&mut Inventory),
    ) -> Result<(), Diagnostic> {
        let objects = self.without_passed_over(objects.to_vec()).await?;
        let mut stored = self.stored.lock().await;
        change(&mut stored.inventory);
        for ranked in objects {
            let entry = stored
                .inventory
                .objects
                .entry(ranked.object.reference.clone())
                .or_insert_with(|| self.entry(&ranked, false));
            entry.applied.take_if(|applied| *applied != self.digest(&ranked.object));
        }
        self.store().save(self.cx.cluster.client(), &mut stored).await
    }

    /// Two nested instances can render the same object, and would then undo each other's writes in every run.
    fn claim(&self, objects: &[Ranked]) -> Result<(), Diagnostic> {
        let mut claimed = locked(&self.claimed);
        let mut references = objects.iter().map(|ranked| &ranked.object.reference);
        references.find(|&object| !claimed.insert(object.clone())).map_or(Ok(()), |object| {
            Err(Diagnostic::new(format!("{object} is rendered twice"))
                .with_hint("give one of them another name"))
        })
    }

    async fn plan(&self, objects: &[Ranked], peers: &[Object]) -> Result<ChangeSet, Diagnostic> {
        for secret in objects.iter().filter(|ranked| ranked.object.reference.is("", "Secret")) {
            locked(&self.secrets).add_contents(&secret.object.body);
        }
        let (mut previous, mut all_unchanged) = (Vec::new(), true);
        {
            let listed = &self.stored.lock().await.inventory.objects;
            for Ranked { object, .. } in objects {
                let entry = listed.get(&object.reference);
                let is_unchanged = entry.is_some_and(|entry| entry.applied == Some(self.digest(object)));
                let body = entry.map(|entry| {
                    let was_applied = |earlier: &&Object| entry.applied == Some(self.digest(earlier));
                    let known = is_unchanged.then_some(object);
                    let known = known.or_else(|| self.earlier.get(&object.reference).filter(was_applied));
                    known.map_or_else(|| entry.stub(&object.reference), |known| known.body.clone())
                });
                previous.extend(body.map(|body| Object {
                    body,
                    resource: object.resource.clone(),
                    reference: object.reference.clone(),
                }));
                all_unchanged &= is_unchanged;
            }
        }
        let (cluster, desired) =
            (&self.cx.cluster, objects.iter().map(|ranked| ranked.object.clone()).collect());
        let mut changes = ChangeSet::plan(cluster, desired, previous, Some(&self.owner), self.policy).await?;
        changes.leave_replicas_to(peers);
        self.cx.follow_rules(&mut changes, self.policy).await?;
        if all_unchanged {
            self.cx.settle(&mut changes, self.policy).await?;
        }
        match self.strategy {
            Strategy::ServerSideApply => {}
            Strategy::Replace => changes.replace_whole(),
            Strategy::SkipIfExists => changes.create_only(),
            Strategy::Fail => {
                changes.settle(cluster, self.policy).await?;
                if let Some(object) = changes.updates().next() {
                    return Err(Diagnostic::new(format!(
                        "{object} exists and differs, and the strategy `fail` only creates"
                    ))
                    .with_hint("delete the object, or choose another `strategy`"));
                }
            }
        }
        Ok(changes)
    }

    /// Under `skipIfExists`, someone else's object is neither written nor listed.
    async fn without_passed_over(&self, objects: Vec<Ranked>) -> Result<Vec<Ranked>, Diagnostic> {
        if self.strategy != Strategy::SkipIfExists {
            return Ok(objects);
        }
        let keep = |ranked: Ranked| async move {
            let live = self.cx.read(&ranked.object).await?;
            Ok::<_, Diagnostic>(live.is_none_or(|live| self.owner.owns(&live.state)).then_some(ranked))
        };
        Ok(try_join_all(objects.into_iter().map(keep)).await?.into_iter().flatten().collect())
    }

    async fn list(&self, objects: impl Iterator<Item = &Ranked>) -> Result<(), Diagnostic> {
        let entries: Vec<_> =
            objects.map(|ranked| (ranked.object.reference.clone(), self.entry(ranked, false))).collect();
        let mut stored = self.stored.lock().await;
        stored.inventory.objects.extend(entries);
        self.store().save(self.cx.cluster.client(), &mut stored).await
    }

    fn entry(&self, Ranked { object, rank }: &Ranked, is_applied: bool) -> Entry {
        Entry {
            api_version: object.resource.api_version.clone(),
            rank: rank.clone(),
            applied: is_applied.then(|| self.digest(object)),
            spared: false,
        }
    }

    fn digest(&self, object: &Object) -> Digest {
        Hasher::default().field(self.policy.manager).field(object.body.to_string()).finish()
    }

    fn store(&self) -> InventoryStore<'a> {
        InventoryStore { cx: self.cx }
    }
}
