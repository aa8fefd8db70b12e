//! SimpleSchema, kro's notation for the fields of a spec.

mod defaults;
mod error;
mod field;
mod markers;
mod read;
mod syntax;
mod validate;

use bowline_cel::Type;
use bowline_core::Limits;
use serde_json::{Value as Json, json};

use self::field::{Field, Shape};
pub use self::validate::Violation;
use crate::FieldPath;
use crate::place::Entry;
use crate::problems::Problems;

/// The fields that an instance of a definition may set.
#[derive(Debug)]
pub struct SpecSchema {
    root: Field,
    limits: Limits,
}

impl SpecSchema {
    pub(crate) fn read(spec: &Entry<'_>, types: &Entry<'_>, problems: &mut Problems) -> Self {
        Self { root: read::read(spec, types, problems).unwrap_or_default(), limits: *spec.place.limits() }
    }

    /// The schema of `spec` in the CRD that kro generates.
    pub fn to_openapi(&self) -> Json {
        self.root.to_openapi()
    }

    /// Fills in the defaults of a spec and validates it, as the API server would. Null is an empty spec.
    ///
    /// `previous` is the deployed spec, which immutable fields are compared with. The `unknown` paths, from
    /// the spec down, hold stand-ins for values that come later; they and the rules that read them are skipped.
    pub fn admit(
        &self,
        spec: &Json,
        previous: Option<&Json>,
        unknown: &[FieldPath],
    ) -> Result<Json, Vec<Violation>> {
        let spec = self.defaulted(spec)?;
        let previous = previous.map(|previous| self.defaulted(previous)).transpose()?;
        let name = FieldPath::from_keys(["spec"]);
        let violations = validate::validate(&self.root, &spec, previous.as_ref(), unknown, &name);
        if violations.is_empty() { Ok(spec) } else { Err(violations) }
    }

    fn defaulted(&self, spec: &Json) -> Result<Json, Vec<Violation>> {
        let mut spec = if spec.is_null() { json!({}) } else { spec.clone() };
        match defaults::apply(&self.root, &mut spec, &self.limits) {
            Ok(()) => Ok(spec),
            Err(limit) => Err(vec![Violation { path: FieldPath::default(), error: limit.into() }]),
        }
    }

    pub(crate) fn to_type(&self, name: &str) -> Type {
        match &self.root.shape {
            // A schema that lists no field would allow any.
            Shape::Record(fields) if fields.is_empty() => Type::object(name, []),
            _ => Type::from_schema(name, &self.to_openapi()),
        }
    }
}
