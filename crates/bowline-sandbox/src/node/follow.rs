//! Gives each object of a collection a task that tends it whenever it changes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorClass};
use bowline_kube::{Change, Client, Collection, Snapshot, Watch};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Log;

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// When to look at an object again although it has not changed.
pub type Revisit = Option<Duration>;

pub trait Duty: Send + Sync + 'static {
    fn collection(&self) -> Collection;

    /// Takes the next step for an object that was first seen `age` ago. A write must be conditional on
    /// the object's version or uid, since the object may have changed meanwhile.
    fn tend(
        &self,
        client: &Client,
        object: &Snapshot,
        age: Duration,
    ) -> impl Future<Output = Result<Revisit, Diagnostic>> + Send;

    /// Hears that an object is gone, with the state in which it was last tended.
    fn forget(&self, _object: &Snapshot) {}
}

pub async fn follow(duty: impl Duty, client: &Client, log: &Log) {
    let mut changes = Watch::new(client.clone(), duty.collection());
    let mut tasks = Tasks { duty: Arc::new(duty), client, log, by_uid: HashMap::new() };
    loop {
        match changes.next().await {
            Change::Put(object) => tasks.update(object),
            Change::Gone(object) => drop(tasks.by_uid.remove(object.uid())),
            Change::Listed(objects) => {
                let present: HashSet<&str> = objects.iter().map(Snapshot::uid).collect();
                tasks.by_uid.retain(|uid, _| present.contains(uid.as_str()));
                objects.into_iter().for_each(|object| tasks.update(object));
            }
            Change::Resumed => {}
            Change::Failed(error) => log.write(&error.into()),
        }
    }
}

struct Tasks<'a, D> {
    duty: Arc<D>,
    client: &'a Client,
    log: &'a Log,
    /// A task sees only the latest state of its object, and ends when its sender is dropped.
    by_uid: HashMap<String, watch::Sender<Snapshot>>,
}

impl<D: Duty> Tasks<'_, D> {
    fn update(&mut self, object: Snapshot) {
        if let Some(task) = self.by_uid.get(object.uid()) {
            task.send_replace(object);
        } else {
            let uid = object.uid().to_owned();
            let (sender, states) = watch::channel(object);
            tokio::spawn(attend(self.duty.clone(), self.client.clone(), self.log.clone(), states));
            self.by_uid.insert(uid, sender);
        }
    }
}

async fn attend(duty: Arc<impl Duty>, client: Client, log: Log, mut states: watch::Receiver<Snapshot>) {
    let first_seen = Instant::now();
    loop {
        let object = states.borrow_and_update().clone();
        // Boxed, so that the thousands of tasks at rest do not each keep room for a request.
        let revisit =
            Box::pin(duty.tend(&client, &object, first_seen.elapsed())).await.unwrap_or_else(|error| {
                if error.class != ErrorClass::Conflict {
                    log.write(&error);
                }
                Some(RETRY_AFTER)
            });
        if let Ok(Err(_gone)) = timeout(revisit.unwrap_or(Duration::MAX), states.changed()).await {
            return duty.forget(&object);
        }
    }
}
