//! Keeping a client from writing unless its run is known to hold the lock.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use bowline_core::sync::locked;

use crate::error::Fault;

/// Every try of every write passes it just before it is sent.
#[derive(Default)]
pub struct Fence(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Open,
    /// By both clocks, since the steady one stands still while the machine sleeps.
    OpenUntil(Instant, SystemTime),
    Closed,
}

impl Fence {
    /// Writes pass for this long. After that they are tried again until the fence is opened anew.
    pub fn open_for(&self, time: Duration) {
        self.set(State::OpenUntil(Instant::now() + time, SystemTime::now() + time));
    }

    /// For a run that has no lock to lose.
    pub fn open(&self) {
        self.set(State::Open);
    }

    /// For good.
    pub fn close(&self) {
        self.set(State::Closed);
    }

    fn set(&self, new: State) {
        let mut state = locked(&self.0);
        if !matches!(*state, State::Closed) {
            *state = new;
        }
    }

    pub(crate) fn check(&self) -> Result<(), Fault> {
        match *locked(&self.0) {
            State::Open => Ok(()),
            State::OpenUntil(steady, wall) if Instant::now() < steady && SystemTime::now() < wall => Ok(()),
            State::OpenUntil(..) => Err(Fault::LockInDoubt),
            State::Closed => Err(Fault::LockLost),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lapse_can_be_made_good_and_a_loss_cannot() {
        let fence = Fence::default();
        assert!(fence.check().is_ok());
        fence.open_for(Duration::ZERO);
        assert!(fence.check().unwrap_err().is_transient());
        fence.open_for(Duration::from_hours(1));
        assert!(fence.check().is_ok());
        fence.close();
        fence.open();
        assert!(!fence.check().unwrap_err().is_transient());
    }
}
