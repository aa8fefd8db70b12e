//! Values that render under Flux as they do under bowline.
//!
//! helm-controller reads `spec.values` as a values file, in which every number is a float. Only what a `targetPath`
//! sets is an integer. Up to Flux 2.7 it also has Helm 3, which keeps the nulls among a chart's defaults.

use bowline_chart::{NullRules, Values, values};
use bowline_core::field::{FieldPath, Step};
use serde_json::Value;

use super::render::{Outcome, Renderer};

/// From here on, Go prints a float with an exponent.
const LEAST_WITH_EXPONENT: u64 = 1_000_000;
/// A float holds each integer up to this one.
const GREATEST_EXACT: u64 = 1 << 53;
const LONGEST_TARGET_PATH: usize = 250;

/// The parts from which helm-controller puts a release's values together.
#[derive(Clone, Debug, Default)]
pub(in crate::handoff) struct FluxValues {
    /// From a Secret.
    pub private: Values,
    /// The HelmRelease's own, which win.
    pub public: Values,
    /// From a ConfigMap, each with a `targetPath`.
    pub integers: Vec<(FieldPath, i64)>,
    /// Whether nulls were added for the sake of Helm 3.
    pub has_added_nulls: bool,
}

impl FluxValues {
    /// With each number of the type that it has in bowline.
    pub(super) fn as_typed(&self) -> Values {
        let mut all = with_floats(&self.private);
        values::merge(&mut all, self.public.clone());
        all
    }

    /// As the templates get them from Flux.
    pub(super) fn merged(&self) -> Values {
        let mut all = Value::Object(with_floats(&self.as_typed()));
        self.integers.iter().for_each(|(path, integer)| path.put(&mut all, Some((*integer).into())));
        into_values(all)
    }

    /// The plainest form of the integers that gives the `wanted` render. With none to go by, the exact one.
    pub(super) fn with_fitting_integers(self, renderer: &Renderer, wanted: Option<&Outcome>) -> Self {
        let mut integers = Vec::new();
        visit(&Value::Object(self.public.clone()), FieldPath::default(), &mut |path, value| {
            integers.extend(value.as_i64().map(|integer| (path, integer)));
        });
        let fits = |values: &Self| wanted.is_some_and(|wanted| renderer.gives(values.merged(), wanted));
        if integers.is_empty() || fits(&self) {
            return self;
        }
        let as_text = Self { public: with_large_integers_as_text(&self.public), ..self.clone() };
        if as_text.public != self.public && fits(&as_text) {
            return as_text;
        }
        let mut public = Value::Object(self.public.clone());
        integers.retain(|(path, _)| target_path(path).is_some());
        // One in a list has to keep its place there, where Flux writes over it.
        for (path, _) in integers.iter().filter(|(path, _)| matches!(path.steps().last(), Some(Step::Key(_))))
        {
            path.put(&mut public, None);
        }
        Self { public: into_values(public), integers, ..self }
    }

    /// With the large integers among the secrets as text, if that leaves fewer `differences`.
    pub(super) fn with_fitting_secrets(self, differences: impl Fn(&Self) -> usize) -> Self {
        let as_text = Self { private: with_large_integers_as_text(&self.private), ..self.clone() };
        if as_text.private != self.private && differences(&as_text) < differences(&self) {
            as_text
        } else {
            self
        }
    }

    /// Each value that helm-controller cannot take, in words.
    pub(super) fn unfit(&self) -> Vec<String> {
        // Read back from the record it is a float, so the release never matches and is upgraded again and again.
        let inexact = self.integers.iter().filter(|(_, integer)| integer.unsigned_abs() > GREATEST_EXACT);
        let mut found: Vec<String> =
            inexact.map(|(path, _)| format!("`{path}`, an integer beyond 2^53")).collect();
        visit(&self.as_typed().into(), FieldPath::default(), &mut |path, value| {
            found.extend(has_next_line(value).then(|| format!("`{path}`, which has the character U+0085")));
        });
        found
    }

    /// With a null over each of the chart's own, if only that has Helm 3 give the `wanted` render.
    pub(super) fn with_fitting_nulls(self, helm_3: &Renderer, wanted: &Outcome) -> Self {
        if helm_3.gives(self.merged(), wanted) {
            return self;
        }
        let in_force = |rules| helm_3.inputs.chart.values_in_force(&self.merged(), rules);
        let (Ok(kept), Ok(dropped)) = (in_force(NullRules::Helm3), in_force(NullRules::Helm4)) else {
            return self;
        };
        let mut fitted = Self { has_added_nulls: true, ..self.clone() };
        visit(&kept, FieldPath::default(), &mut |path, value| {
            if value.is_null() && path.get(&dropped).is_none() && path.keys().len() == path.steps().len() {
                values::merge(&mut fitted.public, nested(&path.keys(), Value::Null));
            }
        });
        if helm_3.gives(fitted.merged(), wanted) { fitted } else { self }
    }
}

/// The path as `--set` spells it, if a HelmRelease can hold that.
pub(in crate::handoff) fn target_path(path: &FieldPath) -> Option<String> {
    let is_plain =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-./".contains(c));
    let mut text = String::new();
    for step in path.steps() {
        match step {
            Step::Key(key) if is_plain(key) => text += &format!(".{}", key.replace('.', "\\.")),
            Step::Index(index) => text += &format!("[{index}]"),
            _ => return None,
        }
    }
    text.strip_prefix('.').filter(|text| text.len() <= LONGEST_TARGET_PATH).map(str::to_owned)
}

/// Values that have nothing but this one.
pub(super) fn nested(keys: &[impl AsRef<str>], value: Value) -> Values {
    into_values(keys.iter().rfold(value, |inner, key| Value::from_iter([(key.as_ref(), inner)])))
}

/// Shows `see` each value that is neither a map nor a list.
pub(super) fn visit(value: &Value, path: FieldPath, see: &mut impl FnMut(FieldPath, &Value)) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| visit(field, path.key(key), see)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| visit(item, path.index(at), see))
        }
        _ => see(path, value),
    }
}

/// Flux reads JSON as YAML, to which this character is a line break that folds into a space.
pub(super) fn has_next_line(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains('\u{85}'))
}

fn with_large_integers_as_text(values: &Values) -> Values {
    let original = Value::Object(values.clone());
    let mut changed = original.clone();
    visit(&original, FieldPath::default(), &mut |path, value| {
        if let Some(integer) = value.as_i64().filter(|it| it.unsigned_abs() >= LEAST_WITH_EXPONENT) {
            path.put(&mut changed, Some(integer.to_string().into()));
        }
    });
    into_values(changed)
}

fn with_floats(values: &Values) -> Values {
    fn convert(value: &Value) -> Value {
        match value {
            Value::Object(fields) => with_floats(fields).into(),
            Value::Array(items) => items.iter().map(convert).collect(),
            Value::Number(number) => number.as_f64().into(),
            other => other.clone(),
        }
    }
    values.iter().map(|(key, value)| (key.clone(), convert(value))).collect()
}

pub(super) fn into_values(value: Value) -> Values {
    if let Value::Object(values) = value { values } else { Values::new() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_target_path_sets_its_own_field(keys in prop::collection::vec("[a-b./_=,\\[ -]{0,3}", 1..4)) {
            if let Some(text) = target_path(&FieldPath::from_keys(&keys)) {
                let mut set = Values::new();
                values::set(&mut set, &format!("{text}=7")).unwrap();
                prop_assert_eq!(set, nested(&keys, 7.into()));
            }
        }
    }
}
