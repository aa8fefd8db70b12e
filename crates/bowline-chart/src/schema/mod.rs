//! Checking each chart's values against its `values.schema.json`.

mod compiled;
mod dialect;
mod formats;

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use bowline_core::sync::locked;
use bowline_core::{Diagnose, Diagnostic, ErrorClass, Location, text};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, Retrieve, Uri, ValidationError};
use serde_json::{Value as Json, json};

use crate::chart::File;
use crate::resolve::Node;
use compiled::{Compiled, MAX_LINKS};
use dialect::{GO_PATTERN, GoPattern, adapt, take_draft};
use formats::FORMATS;

/// The keyword of a schema that could not be fetched, which is an error only if something uses it.
const UNAVAILABLE: &str = "x-unavailable";

/// Fetches what a schema refers to with an `http`, `https` or `file` URL.
pub trait SchemaLoader: Send + Sync {
    fn load(&self, url: &str) -> Result<Vec<u8>, Diagnostic>;
}

#[derive(Debug, thiserror::Error)]
enum SchemaError {
    #[error("the values schema is not JSON")]
    NotJson(Location, #[source] serde_json::Error),
    #[error("the values schema is invalid at `{at}`: {problem}")]
    Invalid { file: String, at: String, problem: String },
    #[error("the values schema exceeds the limit of {MAX_LINKS} references and levels that lead to them")]
    TooManyLinks { file: String },
    #[error("cannot load `{url}`, to which the values schema refers")]
    Reference { file: String, url: String, source: Diagnostic },
    #[error("the values do not meet the chart's schema ({})", text::count(failures.len(), "failure"))]
    Violated { file: String, failures: Vec<String> },
}

impl Diagnose for SchemaError {
    fn class(&self) -> ErrorClass {
        if let Self::Reference { source, .. } = self { source.class } else { ErrorClass::Other }
    }

    fn location(&self) -> Option<Location> {
        Some(match self {
            Self::NotJson(location, _) => location.clone(),
            Self::Invalid { file, .. }
            | Self::TooManyLinks { file }
            | Self::Reference { file, .. }
            | Self::Violated { file, .. } => Location::file(file),
        })
    }

    fn notes(&self) -> Vec<String> {
        if let Self::Violated { failures, .. } = self { failures.clone() } else { Vec::new() }
    }
}

/// A schema file, compiled on first use. A failure is not kept, since a fetch may succeed next time.
#[derive(Clone)]
pub(crate) struct Schema {
    pub file: File,
    validator: Arc<Mutex<Option<Arc<Compiled>>>>,
}

impl From<File> for Schema {
    fn from(file: File) -> Self {
        Self { file, validator: Arc::default() }
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.name.fmt(f)
    }
}

impl Schema {
    /// One that has to fetch what it refers to is left for its first use.
    pub fn compile_ahead(&self) {
        let (mut compiled, retriever) = (locked(&self.validator), Retriever::default());
        if compiled.is_none() {
            let failed_fetch = retriever.failed_fetch.clone();
            let result = compile(&self.file.data, &self.file.name, retriever);
            *compiled = result.ok().filter(|_| failed_fetch.get().is_none()).map(Arc::new);
        }
    }

    fn validator(
        &self,
        path: &str,
        loader: Option<&Arc<dyn SchemaLoader>>,
    ) -> Result<Arc<Compiled>, SchemaError> {
        let mut compiled = locked(&self.validator);
        if let Some(validator) = &*compiled {
            return Ok(validator.clone());
        }
        let retriever = Retriever { loader: loader.cloned(), ..Retriever::default() };
        Ok(compiled.insert(Arc::new(compile(&self.file.data, path, retriever)?)).clone())
    }
}

fn compile(bytes: &[u8], path: &str, retriever: Retriever) -> Result<Compiled, SchemaError> {
    let mut schema: Json = serde_json::from_slice(bytes)
        .map_err(|error| SchemaError::NotJson(Location::at(path, error.line(), error.column()), error))?;
    let draft = take_draft(&mut schema);
    adapt(&mut schema);
    let failed_fetch = retriever.failed_fetch.clone();
    let options = FORMATS
        .into_iter()
        .fold(jsonschema::options(), |options, (name, check)| options.with_format(name, check))
        .with_draft(draft)
        .with_base_uri("file:///values.schema.json")
        .should_validate_formats(matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7))
        .with_keyword(GO_PATTERN, |_, source, _| GoPattern::compile(source))
        .with_keyword(UNAVAILABLE, |_, _, _| Err(ValidationError::schema("unavailable")))
        .with_retriever(retriever);
    let compiled = Compiled::new(&schema, |schema| options.build(schema));
    compiled.ok_or_else(|| SchemaError::TooManyLinks { file: path.into() })?.map_err(|error| {
        match failed_fetch.get().cloned() {
            Some((url, source)) => SchemaError::Reference { file: path.into(), url, source },
            None => SchemaError::Invalid {
                file: path.into(),
                at: error.instance_path().to_string(),
                problem: error.to_string(),
            },
        }
    })
}

#[derive(Default)]
struct Retriever {
    loader: Option<Arc<dyn SchemaLoader>>,
    failed_fetch: Arc<OnceLock<(String, Diagnostic)>>,
}

impl Retriever {
    fn fetch(&self, url: &str) -> Result<Json, Diagnostic> {
        if url.starts_with("urn:") {
            return Ok(Json::Bool(true));
        }
        let loader = self.loader.as_ref().ok_or_else(|| Diagnostic::new("no schema can be fetched here"))?;
        let mut schema = serde_json::from_slice(&loader.load(url)?)
            .map_err(|error| Diagnostic::new("it is not JSON").with_cause(error))?;
        adapt(&mut schema);
        Ok(schema)
    }
}

impl Retrieve for Retriever {
    fn retrieve(&self, url: &Uri<String>) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.fetch(url.as_str()).unwrap_or_else(|error| {
            self.failed_fetch.get_or_init(|| (url.to_string(), error));
            json!({UNAVAILABLE: true})
        }))
    }
}

/// Checks the coalesced values of every enabled chart, and lists all failures.
pub(crate) fn validate(
    root: &Node,
    mut values: Json,
    loader: Option<&Arc<dyn SchemaLoader>>,
) -> Result<(), Diagnostic> {
    whole_floats_to_integers(&mut values);
    let (mut first_file, mut failures) = (None, Vec::new());
    let mut pending = vec![(root, &values, String::new())];
    while let Some((node, values, prefix)) = pending.pop() {
        if let Some(schema) = &node.chart.schema {
            let file = node.chart.path_of(&schema.file.name);
            schema.validator(&file, loader)?.with(|validator| {
                failures.extend(validator.iter_errors(values).map(|error| describe(&error, &prefix)));
            });
            first_file = first_file.or((!failures.is_empty()).then_some(file));
        }
        let children = node.children.iter().rev();
        pending
            .extend(children.map(|child| (child, &values[child.name], format!("{prefix}/{}", child.name))));
    }
    first_file.map_or(Ok(()), |file| Err(SchemaError::Violated { file, failures }.into()))
}

/// Says where and why, but never shows the value, which may be a secret.
fn describe(error: &ValidationError, prefix: &str) -> String {
    let subject = match error.instance().as_ref() {
        Json::Null => "null",
        Json::Bool(_) => "the boolean",
        Json::Number(_) => "the number",
        Json::String(_) => "the string",
        Json::Array(_) => "the list",
        Json::Object(_) => "the map",
    };
    let pointer = format!("{prefix}{}", error.instance_path());
    let place = if pointer.is_empty() { "/" } else { &pointer };
    match error.kind() {
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            let reasons =
                context.iter().filter_map(|errors| errors.first()).map(|error| error.masked_with(subject));
            let reasons: Vec<String> = reasons.map(|reason| reason.to_string()).collect();
            format!("at {place}: no alternative fits: {}", reasons.join("; "))
        }
        _ => format!("at {place}: {}", error.masked_with(subject)),
    }
}

/// Every number in a values file is a float, which the oldest draft would not accept as an `integer`.
fn whole_floats_to_integers(value: &mut Json) {
    match value {
        Json::Number(number) => {
            if let Some(float) =
                number.as_f64().filter(|&float| number.is_f64() && float == float as i64 as f64)
            {
                *value = (float as i64).into();
            }
        }
        Json::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Json::Object(map) => map.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}
