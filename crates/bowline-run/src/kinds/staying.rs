//! Why an object that a node no longer wants is not deleted.

use std::fmt;

use bowline_core::{Diagnostic, ErrorCode, NodeId, ObjectRef};

#[derive(Clone, Debug)]
pub(crate) struct Staying {
    pub object: ObjectRef,
    pub reason: StayReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StayReason {
    /// It was live before the revision that is being undone.
    NotCreated,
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
    /// Whether `delete --allow-destroy` removes such an object.
    pub(crate) fn is_retention(&self) -> bool {
        matches!(self, Self::Claim | Self::GeneratedValues | Self::CreatedNamespace)
    }
}

/// Completes "it stays, since …".
impl fmt::Display for StayReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotCreated => f.write_str("it was there before the revision that is undone"),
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
    /// What the user is told of it.
    pub(crate) fn notice(&self) -> Diagnostic {
        let notice =
            Diagnostic::coded(ErrorCode::ObjectKept, format!("{} stays, since {}", self.object, self.reason));
        if self.reason.is_retention() {
            notice.with_hint("`bowline delete --allow-destroy` removes it too")
        } else {
            notice
        }
    }
}
