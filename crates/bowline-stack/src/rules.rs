//! Rules for single objects of a node: `diff.ignore` and `apply.replace`.

use bowline_core::field::{FieldPath, matches_pattern};
use bowline_core::{Diagnostic, ErrorCode, ObjectRef};
use serde::Serialize;

use crate::files::{Block, Field};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DiffOptions {
    /// Outermost file first.
    pub ignore: Vec<IgnoreRule>,
}

/// A field that is left to whoever else sets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IgnoreRule {
    #[serde(flatten)]
    pub objects: ObjectFilter,
    pub path: FieldPath,
}

/// An object that may be deleted and created again, when a field that cannot change has to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplaceRule {
    #[serde(flatten)]
    pub objects: ObjectFilter,
    pub keep_pods: bool,
}

/// What is left out matches anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ObjectFilter {
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl DiffOptions {
    pub fn is_empty(&self) -> bool {
        self.ignore.is_empty()
    }

    pub(crate) fn read(&mut self, block: &mut Block<'_>) {
        self.ignore.extend(block.items("ignore").filter_map(|field| field.block(IgnoreRule::read)?));
    }
}

impl IgnoreRule {
    fn read(block: &mut Block<'_>) -> Option<Self> {
        let objects = ObjectFilter::read(block, Block::field);
        let expected = r#"a path such as `spec.ports[name=http].port` or `metadata.labels["a.b/c"]`"#;
        Some(Self { objects, path: block.required("path")?.parse(expected, |text| text.parse().ok())? })
    }
}

impl ReplaceRule {
    pub(crate) fn read(block: &mut Block<'_>) -> Self {
        let objects = ObjectFilter::read(block, Block::required);
        let keep_pods = block.field("keepPods").filter(|field| field.read::<bool>() == Some(true));
        if let Some(field) = keep_pods.filter(|_| objects.kind.as_deref() != Some("StatefulSet")) {
            field.error(
                Diagnostic::coded(ErrorCode::InvalidStack, "only a StatefulSet can keep its pods")
                    .with_hint("remove `keepPods`"),
            );
        }
        Self { objects, keep_pods: keep_pods.is_some() }
    }
}

impl ObjectFilter {
    fn read<'a>(block: &mut Block<'a>, take: fn(&mut Block<'a>, &'static str) -> Option<Field<'a>>) -> Self {
        let [kind, name] =
            ["kind", "name"].map(|key| take(block, key).and_then(Field::word).map(str::to_owned));
        Self { group: block.get("group"), kind, name }
    }

    pub fn covers(&self, object: &ObjectRef) -> bool {
        [(&self.group, &object.group), (&self.kind, &object.kind), (&self.name, &object.name)]
            .into_iter()
            .all(|(pattern, own)| pattern.as_ref().is_none_or(|pattern| matches_pattern(pattern, own)))
    }
}
