//! Locking that does not pass a panic on.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No critical section in bowline leaves its data half changed, so a poisoned lock is as good as any.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
