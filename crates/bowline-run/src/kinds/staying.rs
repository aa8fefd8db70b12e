//! Why an object that a node no longer wants is not deleted.

use std::fmt;

use bowline_core::{Diagnostic, ErrorCode, NodeId, ObjectRef};
use bowline_stack::Node;

use crate::cluster::node_context::NodeContext;

#[derive(Clone, Debug)]
pub(crate) struct Staying {
    pub object: ObjectRef,
    pub reason: StayReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StayReason {
    /// It was live before the revision that is being undone.
    NotCreated,
    /// A StatefulSet that would take along claims which were live before it.
    OlderClaims,
    /// By a node outside the run.
    Declared(NodeId),
    BecomesHook,
    /// Of a StatefulSet.
    Claim,
    GeneratedValues,
    ChartCrd,
    Hook,
    CreatedNamespace,
}

impl StayReason {
    /// Whether such an object remains the node's, so that a later run can still move or delete it.
    pub(crate) fn is_leftover(&self) -> bool {
        matches!(self, Self::NotCreated | Self::OlderClaims | Self::Declared(_))
    }

    /// Whether `delete --allow-destroy` removes such an object.
    pub(crate) fn is_retention(&self) -> bool {
        matches!(self, Self::Claim | Self::GeneratedValues | Self::CreatedNamespace)
    }
}

/// Completes "it stays, since …".
impl fmt::Display for StayReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotCreated => {
                f.write_str("the revision that is undone did not create it; it is as that revision left it")
            }
            Self::OlderClaims => f.write_str("it would take along claims that are older than itself"),
            Self::Declared(node) => write!(f, "`{node}` declares it"),
            Self::BecomesHook => f.write_str("it becomes a hook"),
            Self::Claim => f.write_str("a StatefulSet's claims outlive it"),
            Self::GeneratedValues => f.write_str("a claim that stays may need its generated values"),
            Self::ChartCrd => f.write_str("it is in the chart's crds/"),
            Self::Hook => f.write_str("it is a hook's"),
            Self::CreatedNamespace => f.write_str("`createNamespace` made it"),
        }
    }
}

impl Staying {
    /// What the user is told of it. Only for a node that goes does it suggest a command, and that names the node.
    pub(crate) fn notice(&self, cx: &NodeContext<'_>) -> Diagnostic {
        let notice =
            Diagnostic::coded(ErrorCode::ObjectKept, format!("{} stays, since {}", self.object, self.reason));
        if !self.reason.is_retention() || !cx.options.removes || cx.options.removes_retained {
            return notice;
        }
        let Node { cluster, namespace, name, .. } = cx.node;
        let id = NodeId::new(&cluster.name, namespace, name);
        notice.with_hint(format!(
            "to remove it too, run `bowline delete --release {id} --allow-destroy` with the same profile"
        ))
    }
}
