//! The decisions, from tables. A history is written as for [`History::of`].

use super::*;
use crate::cluster::labels::STACK_LABEL;
use crate::cluster::ownership::OwnerNames;
use crate::store::details::RevisionDetails;

fn decided(
    history: &str,
    intent: Intent,
    freshness: Freshness,
    rollout: Rollout,
    has_survivors: bool,
) -> String {
    let history = &History::of(history);
    let target = intent.target(history).unwrap();
    let facts = Facts { intent, target, history, freshness, rollout, has_survivors };
    let steps: Vec<String> = facts.steps().iter().map(|step| format!("{step:?}")).collect();
    format!("{:?}: {}", facts.action(), steps.join(" "))
}

#[test]
fn an_apply_installs_upgrades_or_keeps() {
    use Freshness::{Current, New};
    for (history, freshness, action) in [
        ("", New, "Revise(Install)"),
        ("deployed", Current, "Keep(1)"),
        ("superseded deployed", New, "Revise(Upgrade)"),
        ("deployed failed", Current, "Revise(Upgrade)"),
        ("failed", New, "Revise(Install)"),
        ("failed!", New, "Revise(Upgrade)"),
        ("pending-install!", New, "Revise(Install)"),
        ("superseded uninstalled", New, "Revise(Install)"),
        ("superseded uninstalling", New, "Revise(Install)"),
    ] {
        for rollout in [Rollout::Helm, Rollout::List, Rollout::Graph] {
            let plan = decided(history, Intent::Apply, freshness, rollout, false);
            assert!(plan.starts_with(&format!("{action}:")), "{history}: {plan}");
        }
    }
}

#[test]
fn each_rollout_has_its_order() {
    use Freshness::{Current, New};
    use Rollout::{Graph, Helm, List};
    for (history, freshness, rollout, steps) in [
        (
            "",
            New,
            Helm,
            "Crds Begin(Install) Hooks(PreInstall) Apply Wait Hooks(PostInstall) RetireAdopted Commit",
        ),
        ("deployed", New, List, "Begin(Upgrade) Apply Wait Prune RetireAdopted Commit"),
        (
            "deployed pending",
            New,
            Graph,
            "CloseAbandoned(Upgrade) Begin(Upgrade) Graph Prune RetireAdopted Commit",
        ),
        ("deployed", Current, Helm, "Crds Apply Wait Relabel"),
        ("deployed deployed", Current, Helm, "Tidy Crds Apply Wait Relabel"),
        ("deployed", Current, List, "Apply Wait Prune Relabel"),
        ("deployed", Current, Graph, "Graph Prune Relabel"),
    ] {
        let plan = decided(history, Intent::Apply, freshness, rollout, false);
        assert_eq!(plan.split_once(": ").unwrap().1, steps, "{history}");
    }
}

#[test]
fn a_rollback_finds_its_revision() {
    for (history, to, target) in [
        ("superseded deployed", None, Ok(Target::Copy(1))),
        ("superseded superseded failed deployed", None, Ok(Target::Copy(2))),
        ("deployed failed", None, Ok(Target::Copy(1))),
        ("superseded superseded deployed<1", None, Ok(Target::Copy(2))),
        // These were killed, before and after the new revision was marked as deployed.
        ("superseded deployed pending-rollback<1", None, Ok(Target::Copy(1))),
        ("superseded deployed deployed<1", None, Ok(Target::Current(3))),
        ("superseded superseded deployed<1", Some(1), Ok(Target::Current(3))),
        ("failed deployed", Some(1), Ok(Target::Copy(1))),
        ("", None, Err("the node is not installed")),
        ("failed deployed", None, Err("no earlier revision was deployed")),
        ("deployed", Some(7), Err("there is no revision 7")),
    ] {
        let found = Intent::Rollback { to }.target(&History::of(history));
        assert_eq!(found.map_err(|error| error.message.clone()), target.map_err(str::to_owned), "{history}");
    }
}

#[test]
fn an_undo_is_the_plan_of_a_rollback() {
    let plan = |intent| decided("deployed failed", intent, Freshness::New, Rollout::Helm, false);
    assert_eq!(plan(Intent::Undo { since: 2, to: Some(1) }), plan(Intent::Rollback { to: Some(1) }));
}

#[test]
fn a_node_goes_with_its_hooks_unless_it_has_survivors() {
    let undo = Intent::Undo { since: 1, to: None };
    for (history, intent, has_survivors, plan) in [
        ("", Intent::Delete, false, "Absent: Remove"),
        (
            "deployed",
            Intent::Delete,
            false,
            "Remove: Hooks(PreDelete) BeginUninstall Remove Hooks(PostDelete) Purge",
        ),
        (
            "uninstalling",
            Intent::Delete,
            false,
            "Remove: CloseAbandoned(Uninstall) BeginUninstall Remove Hooks(PostDelete) Purge",
        ),
        ("failed", undo, false, "Remove: Hooks(PreDelete) BeginUninstall Remove Hooks(PostDelete) Purge"),
        ("failed", undo, true, "Withdraw: Withdraw Remove"),
    ] {
        assert_eq!(decided(history, intent, Freshness::Current, Rollout::Helm, has_survivors), plan);
    }
}

#[test]
fn a_failure_is_undone_unless_an_earlier_attempt_left_objects() {
    for (before, undo) in [
        ("", Some(Intent::Undo { since: 1, to: None })),
        ("superseded deployed failed", Some(Intent::Undo { since: 4, to: Some(2) })),
        ("superseded uninstalled", Some(Intent::Undo { since: 3, to: None })),
        ("failed", None),
    ] {
        assert_eq!(undo_of_failure(&History::of(before)), undo, "{before}");
    }
    let mut withdrawn = History::of("failed");
    withdrawn.revisions[0].details.insert(RevisionDetails::default()).withdrawn = true;
    assert_eq!(undo_of_failure(&withdrawn), Some(Intent::Undo { since: 2, to: None }));
}

#[test]
fn a_node_is_the_stacks_own_or_nobodys() {
    // Each is `stack profile cluster`, with `-` for none, and `old` in front for a record without the names.
    let labels = |text: &str| {
        let words: Vec<_> =
            text.trim_start_matches("old ").split(' ').map(|word| (word != "-").then_some(word)).collect();
        let names =
            serde_json::json!({"format": 1, "stack": words[0], "profile": words[1], "cluster": words[2]});
        let owner: OwnerNames = serde_json::from_value(names).unwrap();
        let digest = owner.digest().map(|digest| (STACK_LABEL.to_owned(), digest));
        StackLabels::among(&digest.into_iter().collect(), (!text.starts_with("old ")).then_some(owner))
    };
    for (found, own, refusal) in [
        ("shop prod eu", "shop prod eu", None),
        ("shop prod eu", "shop prod renamed", None),
        ("- - eu", "shop - eu", None),
        ("old - - eu", "shop prod eu", None),
        ("old shop prod eu", "shop prod eu", None),
        ("shop prod eu", "shop dev eu", Some("the stack `shop`, profile `prod`")),
        ("shop - eu", "blog - eu", Some("the stack `shop`")),
        ("shop - eu", "- - eu", Some("the stack `shop`")),
        ("- prod eu", "- dev eu", Some("a stack with no name, profile `prod`")),
        ("old shop prod eu", "shop dev eu", Some("another stack, profile or cluster name")),
    ] {
        let history = History { labels: Some(labels(found)), ..History::of("deployed") };
        let error = check_owner(&history, &labels(own), None).err().map(|error| error.message.clone());
        assert_eq!(error, refusal.map(|owner| format!("the node belongs to {owner}")), "{found}");
    }
    let error = check_owner(&History::of("deployed!"), &labels("shop - eu"), Some("redis")).unwrap_err();
    assert!(error.message.contains("the chart `redis`"));
}
