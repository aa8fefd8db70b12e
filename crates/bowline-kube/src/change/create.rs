//! Creating an object exactly once, where sending the request again could make a second one.
//!
//! That is so if the server generates the name, and for a Job whose TTL may free its name between two tries.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::Policy;
use crate::client::Client;
use crate::error::ApiError;
use crate::json::text;
use crate::object::{Live, Object, expires};
use crate::resource::Collection;
use crate::retry::Retries;
use crate::verbs::Patch;
use crate::watch::{Change, Watch};

/// The server's own rule for generated names.
const NAME_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const SUFFIX_LENGTH: usize = 5;
const MAX_PREFIX_LENGTH: usize = 58;
/// A watch sends what it has missed at once, so this much silence means that nothing has happened.
const REPLAY_TIME: Duration = Duration::from_secs(2);

/// Whether the object has to be made by [`create_once`].
pub(super) fn could_be_created_twice(object: &Object) -> bool {
    object.reference.name.is_empty() || expires(&object.body)
}

/// Creates the object, and gives it as the server has it or, if it has expired already, as it last was.
pub(super) async fn create_once(
    client: &Client,
    object: &Object,
    policy: Policy<'_>,
) -> Result<Value, ApiError> {
    if !object.reference.name.is_empty() {
        return create_named(client, object, policy).await;
    }
    // An apply would write over another object that has the same name by chance.
    let policy = Policy { server_side: false, ..policy };
    match create_named(client, &with_generated_name(object), policy).await {
        Err(error) if error.is_already_exists() => {
            create_named(client, &with_generated_name(object), policy).await
        }
        result => result,
    }
}

async fn create_named(client: &Client, object: &Object, policy: Policy<'_>) -> Result<Value, ApiError> {
    let Object { resource, reference, body } = object;
    let namespace = reference.namespace.as_deref();
    let mut watch = None;
    if expires(body) {
        let itself = Collection::new(resource, namespace).with_field("metadata.name", &reference.name);
        // Only the list is sent now. It sets the point from which the watch would replay.
        watch.insert(Watch::new(client.clone(), itself)).next().await;
    }
    let single_try = client.with_retry_budget(Duration::ZERO);
    let mut retries = Retries::new(client);
    let mut may_exist = false;
    loop {
        let error = match send(&single_try, object, policy).await {
            Ok(state) => return Ok(state),
            // An earlier try was slow to be stored.
            Err(error) if may_exist && error.is_already_exists() => {
                return client.get(resource, namespace, &reference.name).await?.ok_or(error);
            }
            Err(error) => error,
        };
        may_exist |= error.fault().may_have_taken_effect();
        retries.pause_after(error.clone()).await?;
        if !may_exist {
            continue;
        }
        if let Some(state) = client.get(resource, namespace, &reference.name).await? {
            return Ok(state);
        }
        let Some(watch) = &mut watch else { continue };
        match replay(watch, object).await {
            Replay::Nothing => {}
            Replay::Seen(state) => return Ok(state),
            Replay::Unavailable if error.status().is_some() => {}
            Replay::Unavailable => return Err(error),
        }
    }
}

async fn send(client: &Client, object: &Object, policy: Policy<'_>) -> Result<Value, ApiError> {
    let Object { resource, reference, body } = object;
    if !policy.server_side {
        return client.create(resource, body, policy.manager).await;
    }
    let apply =
        Patch::Apply { object: body, manager: policy.manager, force: policy.force_conflicts, dry_run: false };
    client.patch(resource, reference.namespace.as_deref(), &reference.name, apply).await
}

/// What a watch shows of an object that does not exist now.
enum Replay {
    Nothing,
    /// Its last state.
    Seen(Value),
    Unavailable,
}

async fn replay(watch: &mut Watch, object: &Object) -> Replay {
    let mut found = Replay::Nothing;
    while let Ok(change) = timeout(REPLAY_TIME, watch.next()).await {
        match change {
            Change::Put(item) => found = Replay::Seen(Live::listed(&object.resource, &item).state),
            Change::Gone(item) => return Replay::Seen(Live::listed(&object.resource, &item).state),
            Change::Resumed => {}
            Change::Listed(_) | Change::Failed(_) if matches!(found, Replay::Seen(_)) => break,
            Change::Listed(_) | Change::Failed(_) => return Replay::Unavailable,
        }
    }
    // Silence counts only on a watch that the server has taken.
    if matches!(found, Replay::Nothing) && !watch.is_open() {
        return Replay::Unavailable;
    }
    found
}

/// The object with a name such as the server would generate. It keeps its `generateName`.
fn with_generated_name(object: &Object) -> Object {
    let prefix = text(&object.body["metadata"]["generateName"]).chars().take(MAX_PREFIX_LENGTH);
    let random = RandomState::new();
    let letter = |place| char::from(NAME_ALPHABET[random.hash_one(place) as usize % NAME_ALPHABET.len()]);
    let mut named = object.clone();
    named.reference.name = prefix.chain((0..SUFFIX_LENGTH).map(letter)).collect();
    named.body["metadata"]["name"] = named.reference.name.as_str().into();
    named
}
