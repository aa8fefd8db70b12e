//! Keeping track of child processes, so that none outlives the run.

use std::collections::HashSet;
use std::sync::Mutex;

use bowline_core::sync::locked;
use rustix::process::{Pid, Signal, kill_process_group};

/// The process groups of the hooks that are running. A terminal's Ctrl-C does not reach them.
#[derive(Default)]
pub(crate) struct Groups(Mutex<HashSet<Pid>>);

impl Groups {
    pub(crate) fn kill_all(&self) {
        locked(&self.0).drain().for_each(kill);
    }

    pub(crate) fn enter(&self, leader: Pid) -> Group<'_> {
        locked(&self.0).insert(leader);
        Group(self, leader)
    }
}

/// Kills the whole group when a timeout or an interrupt drops it.
pub(crate) struct Group<'a>(&'a Groups, Pid);

impl Group<'_> {
    /// Says whether it was still among those running.
    pub(crate) fn leave(&self) -> bool {
        locked(&self.0.0).remove(&self.1)
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        if self.leave() {
            kill(self.1);
        }
    }
}

fn kill(leader: Pid) {
    // It fails only if all of the group have ended already.
    kill_process_group(leader, Signal::KILL).ok();
}
