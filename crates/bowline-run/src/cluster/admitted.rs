//! The changes that admission has made to a node's objects: those that its records know, and those that a pass finds.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bowline_core::Digest;
use bowline_core::sync::locked;

#[derive(Default)]
pub(crate) struct Admitted {
    known: Mutex<Option<Arc<BTreeSet<Digest>>>>,
    found: Mutex<BTreeSet<Digest>>,
}

impl Admitted {
    /// `None` if a record does not say, as Helm's do not.
    pub(crate) fn recall(&self, known: Option<BTreeSet<Digest>>) {
        *locked(&self.known) = known.map(Arc::new);
    }

    pub(crate) fn known(&self) -> Option<Arc<BTreeSet<Digest>>> {
        locked(&self.known).clone()
    }

    pub(crate) fn note(&self, found: impl IntoIterator<Item = Digest>) {
        locked(&self.found).extend(found);
    }

    pub(crate) fn take_found(&self) -> BTreeSet<Digest> {
        std::mem::take(&mut locked(&self.found))
    }
}
