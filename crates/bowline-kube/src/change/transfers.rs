//! Objects that pass from one node to another within a run, whichever of the two goes first.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use bowline_core::ObjectRef;
use bowline_core::sync::locked;
use serde_json::Value;

use super::Owner;

/// Who wants which of one cluster's objects in this run.
#[derive(Debug, Default)]
pub struct Transfers(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    claimants: HashMap<ObjectRef, Vec<Owner>>,
    /// The nodes that give up whatever they do not claim.
    yielding: HashSet<Owner>,
    /// The nodes that are going back to an earlier revision after a failure.
    retreating: HashSet<Owner>,
    /// Objects that a node wants to exist, and does not take from their owner.
    relied_on: HashMap<ObjectRef, Vec<Option<Owner>>>,
}

/// What a node that wants an object has to do about the other nodes of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Passage {
    /// They are not concerned, or will not give it up.
    None,
    /// Take it over from its owner, which has dropped it.
    Take,
    /// Leave it to the node that it was given to.
    Leave,
}

impl Transfers {
    /// Says before the run what a node will want. If that `is_all`, others may take the rest of its objects.
    pub fn announce(&self, owner: &Owner, objects: &[ObjectRef], is_all: bool) {
        let mut state = locked(&self.0);
        objects.iter().for_each(|object| state.claim(owner, object));
        if is_all {
            state.yielding.insert(owner.clone());
        }
    }

    /// Says before the run that the objects must stay, whoever drops them. Only `creator` may still delete them.
    pub fn rely_on(&self, objects: &[ObjectRef], creator: Option<&Owner>) {
        let mut state = locked(&self.0);
        for object in objects {
            state.relied_on.entry(object.clone()).or_default().push(creator.cloned());
        }
    }

    /// From here on the node asks for the objects of an earlier revision, some of which it may have given up.
    pub fn retreat(&self, owner: &Owner) {
        locked(&self.0).retreating.insert(owner.clone());
    }

    /// Notes that `owner` is about to apply the object.
    pub(super) fn want(&self, owner: &Owner, object: &ObjectRef, live: Option<&Value>) -> Passage {
        let mut state = locked(&self.0);
        let has_given_up =
            !state.claimants(object).contains(owner) && state.is_claimed_by_another(owner, object);
        if has_given_up && state.retreating.contains(owner) {
            return Passage::Leave;
        }
        let former: Vec<Owner> = live.into_iter().flat_map(Owner::named_by).collect();
        let has_dropped = |former: &Owner| {
            former != owner && state.yielding.contains(former) && !state.claimants(object).contains(former)
        };
        let is_free = !former.is_empty() && former.iter().all(has_dropped);
        state.claim(owner, object);
        if is_free { Passage::Take } else { Passage::None }
    }

    /// Whether an object that `owner` has dropped must stay, because another node wants it.
    pub(super) fn outlives(&self, owner: &Owner, object: &ObjectRef) -> bool {
        let state = locked(&self.0);
        let mut reliances = state.relied_on.get(object).into_iter().flatten();
        state.is_claimed_by_another(owner, object) || reliances.any(|creator| creator.as_ref() != Some(owner))
    }
}

impl State {
    fn claimants(&self, object: &ObjectRef) -> &[Owner] {
        self.claimants.get(object).map_or(&[], Vec::as_slice)
    }

    fn is_claimed_by_another(&self, owner: &Owner, object: &ObjectRef) -> bool {
        self.claimants(object).iter().any(|claimant| claimant != owner)
    }

    fn claim(&mut self, owner: &Owner, object: &ObjectRef) {
        // One with a generated name is no other node's.
        if !object.name.is_empty() && !self.claimants(object).contains(owner) {
            self.claimants.entry(object.clone()).or_default().push(owner.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn setting() -> (Transfers, Owner, Owner, ObjectRef, Value) {
        let (giver, taker) = (Owner::release("a", "giver"), Owner::inventory("a", "taker"));
        let mut live = json!({});
        giver.stamp(&mut live);
        (Transfers::default(), giver, taker, ObjectRef::new("", "ConfigMap", Some("a"), "x"), live)
    }

    #[test]
    fn an_object_passes_only_from_a_node_that_is_known_to_have_dropped_it() {
        for (keeps, is_all, expected) in
            [(false, true, Passage::Take), (true, true, Passage::None), (false, false, Passage::None)]
        {
            let (transfers, giver, taker, object, live) = setting();
            transfers.announce(&giver, &Vec::from_iter(keeps.then(|| object.clone())), is_all);
            assert_eq!(transfers.want(&taker, &object, Some(&live)), expected);
        }
    }

    #[test]
    fn a_node_that_renders_the_object_after_all_keeps_it() {
        let (transfers, giver, taker, object, live) = setting();
        transfers.announce(&giver, &[], true);
        assert_eq!(transfers.want(&giver, &object, Some(&live)), Passage::None);
        assert_eq!(transfers.want(&taker, &object, Some(&live)), Passage::None);
    }

    #[test]
    fn the_giver_neither_deletes_it_nor_takes_it_back_when_it_fails() {
        let (transfers, giver, taker, object, live) = setting();
        transfers.announce(&giver, &[], true);
        transfers.announce(&taker, std::slice::from_ref(&object), true);
        assert!(transfers.outlives(&giver, &object) && !transfers.outlives(&taker, &object));
        transfers.retreat(&giver);
        assert_eq!(transfers.want(&giver, &object, Some(&live)), Passage::Leave);
        assert_eq!(transfers.want(&taker, &object, Some(&live)), Passage::Take);
    }
}
