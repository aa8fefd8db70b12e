//! What every kind of node does to a change set between planning it and carrying it out.

use bowline_core::ObjectRef;
use bowline_kube::ApiError;
use bowline_kube::change::{ChangeSet, Depth, Policy, Replacement, Rules};

use super::node_context::NodeContext;

impl NodeContext<'_> {
    /// Takes in `diff.ignore`, `apply.replace`, the cluster's autoscalers and what its admission has changed.
    pub(crate) async fn follow_rules(
        &self,
        changes: &mut ChangeSet,
        policy: Policy<'_>,
    ) -> Result<(), ApiError> {
        let admitted = self.admitted.known();
        let rules_for = |object: &ObjectRef| {
            let ignoring = self.node.diff.ignore.iter().filter(|rule| rule.objects.covers(object));
            let replacing = self.node.apply.replace.iter().rfind(|rule| rule.objects.covers(object));
            Rules {
                admitted: admitted.clone(),
                is_restored: self.rollout.goes_back(),
                ignored: ignoring.map(|rule| rule.path.clone()).collect(),
                replacement: replacing
                    .map(|rule| if rule.keep_pods { Replacement::KeepingPods } else { Replacement::Whole }),
            }
        };
        self.keep_irreversible(changes, policy);
        changes.follow(&self.cluster, policy, rules_for).await
    }

    /// Leaves only the objects that really differ. A look for dangers alone has no need to know.
    pub(crate) async fn settle(&self, changes: &mut ChangeSet, policy: Policy<'_>) -> Result<(), ApiError> {
        match self.options.dry_run {
            Some(Depth::Local | Depth::Dangers) => Ok(()),
            _ => changes.settle(&self.cluster, policy).await,
        }
    }
}
