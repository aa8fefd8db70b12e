//! The text of a definition, and the way back from its lines to the Rust that made them.

use bowline_compose::Definition;
use bowline_core::{Diagnostic, ErrorCode, Limits, Location};
use bowline_template::Value;
use bowline_template::yaml::{self, Dialect};
use serde_json::{Value as Json, json};

use super::ids::kebab;
use crate::schema::SimpleSchema;

/// What names a definition and its instances.
#[derive(Clone, Debug)]
pub struct Header {
    pub name: String,
    pub group: String,
    pub version: String,
    pub kind: String,
    pub is_namespaced: bool,
}

impl Header {
    pub fn new(kind: &str) -> Self {
        let (group, version) = ("kro.run".to_owned(), "v1alpha1".to_owned());
        Self { name: kebab(kind), group, version, kind: kind.to_owned(), is_namespaced: true }
    }
}

pub(super) struct Document {
    pub text: String,
    /// The first line of each resource, and where it was added.
    origins: Vec<(usize, Location)>,
}

/// A resource's keys, in the order in which they read best.
pub(super) type Keys = Vec<(&'static str, Json)>;

impl Document {
    pub fn new(
        header: &Header,
        schema: &SimpleSchema,
        status: Option<Json>,
        resources: Vec<(Location, Keys)>,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut document = Self { text: String::new(), origins: Vec::new() };
        let top = vec![
            ("apiVersion", "kro.run/v1alpha1".into()),
            ("kind", "ResourceGraphDefinition".into()),
            ("metadata", json!({"name": header.name})),
        ];
        document.write("", top)?;
        document.text.push_str("spec:\n  schema:\n");
        let schema = vec![
            ("group", header.group.as_str().into()),
            ("apiVersion", header.version.as_str().into()),
            ("kind", header.kind.as_str().into()),
            ("scope", (!header.is_namespaced).then_some("Cluster").into()),
            ("types", schema.types.clone().into()),
            ("spec", schema.spec.clone().into()),
            ("status", status.into()),
        ];
        document.write("    ", schema)?;
        if !resources.is_empty() {
            document.text.push_str("  resources:\n");
        }
        for (location, keys) in resources {
            document.origins.push((document.text.lines().count() + 1, location));
            document.write("    - ", keys)?;
        }
        Ok(document)
    }

    /// Writes the keys that have content. The first line starts with `lead`, and the others with as many spaces.
    fn write(&mut self, lead: &str, keys: Keys) -> Result<(), Vec<Diagnostic>> {
        let (mut lead, indent) = (lead, " ".repeat(lead.len()));
        let is_empty = |value: &Json| [Json::Null, json!([]), json!({})].contains(value);
        for (key, value) in keys.into_iter().filter(|(_, value)| !is_empty(value)) {
            let text =
                yaml::to_string(&Value::from(&json!({key: value})), Dialect::Pretty, &Limits::default());
            for line in text
                .map_err(|error| vec![Diagnostic::coded(ErrorCode::InvalidDefinition, error.to_string())])?
                .split_inclusive('\n')
            {
                self.text.extend([if line == "\n" { "" } else { lead }, line]);
                lead = &indent;
            }
        }
        Ok(())
    }

    pub fn parse(&self) -> Result<Definition, Vec<Diagnostic>> {
        Definition::parse_all("", self.text.as_bytes(), &Limits::default())
            .map(|mut all| all.remove(0))
            .map_err(|problems| self.traced(problems))
    }

    /// Moves problems from the text, which the user has not seen, to the code.
    pub fn traced(&self, problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let trace = |problem: Diagnostic| {
            let line = problem.location.as_ref().and_then(|location| location.line).unwrap_or_default();
            let origin = self.origins.iter().rev().find(|(first, _)| *first <= line);
            let mut traced = Diagnostic::coded(problem.code, &problem.message);
            traced = problem.causes.iter().fold(traced, Diagnostic::with_cause);
            traced = problem.hint.iter().fold(traced, Diagnostic::with_hint);
            let written = self.text.lines().nth(line.wrapping_sub(1));
            let written = written.map(|line| format!("in the definition: {}", line.trim()));
            traced = written.iter().chain(&problem.notes).fold(traced, Diagnostic::with_note);
            origin.into_iter().fold(traced, |traced, (_, location)| traced.with_location(location.clone()))
        };
        problems.into_iter().map(trace).collect()
    }
}
