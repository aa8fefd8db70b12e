//! Reads that callers share, though each needs an answer from after it asked.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use bowline_core::sync::locked;

/// One read of a key is under way at a time. All who ask meanwhile share the next.
pub struct SharedReads<K, V> {
    /// For each key, the read that has not begun.
    next: Mutex<HashMap<K, Arc<Slot<V>>>>,
}

struct Slot<V> {
    answer: tokio::sync::Mutex<Option<V>>,
    /// Held while a read of the key is under way.
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl<V> Slot<V> {
    fn new(turn: Arc<tokio::sync::Mutex<()>>) -> Arc<Self> {
        Arc::new(Self { answer: tokio::sync::Mutex::new(None), turn })
    }
}

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self { next: Mutex::default() }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> SharedReads<K, V> {
    /// A failure is not shared: the next caller tries its own `read`.
    pub async fn get<E>(&self, key: &K, read: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let slot = locked(&self.next).entry(key.clone()).or_insert_with(|| Slot::new(Arc::default())).clone();
        let mut answer = slot.answer.lock().await;
        if let Some(answer) = &*answer {
            return Ok(answer.clone());
        }
        let _turn = slot.turn.lock().await;
        locked(&self.next).insert(key.clone(), Slot::new(slot.turn.clone()));
        Ok(answer.insert(read.await?).clone())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_read_share_the_next_one() {
        let (reads, begun) = (SharedReads::default(), Cell::new(0));
        let ask = |fails: bool| {
            let begun = &begun;
            reads.get(&"key", async move {
                begun.set(begun.get() + 1);
                tokio::task::yield_now().await;
                if fails { Err(()) } else { Ok(begun.get()) }
            })
        };
        assert_eq!(join_all([false; 4].map(ask)).await, [Ok(1), Ok(2), Ok(2), Ok(2)]);
        assert_eq!(join_all([false, true, false, false].map(ask)).await, [Ok(3), Err(()), Ok(5), Ok(5)]);
    }
}
