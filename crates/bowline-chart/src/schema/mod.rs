//! Checking each chart's values against its `values.schema.json`.

mod budget;
mod compiled;
mod cost;
mod dialect;
mod formats;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use bowline_core::sync::locked;
use bowline_core::{Diagnose, Diagnostic, ErrorClass, ErrorCode, LimitExceeded, Limits, Location, text};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, Registry, Retrieve, Uri, ValidationError, Validator};
use serde_json::{Value as Json, json};

use crate::chart::File;
use crate::resolve::Node;
use budget::Budget;
use compiled::{BASE_URL, Compiled, Documents, MAX_LINKS, links, with_stack_for};
use cost::Cost;
use dialect::{GO_PATTERN, GoPattern, adapt, take_draft};
use formats::FORMATS;

/// The keyword of a schema that could not be fetched, which is an error only if something uses it.
const UNAVAILABLE: &str = "x-unavailable";
/// The validator gathers all failures before it gives any, so it is asked for them only if they must fit in this.
const MAX_FAILURE_BYTES: usize = 128 << 20;
const MAX_LISTED_FAILURES: usize = 100;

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
    #[error("the values schema is too costly to check")]
    TooCostly { file: String, source: LimitExceeded },
    #[error("cannot load `{url}`, to which the values schema refers")]
    Reference { file: String, url: String, source: Diagnostic },
    #[error("the values do not meet the chart's schema ({})", text::count(failures.count, "failure"))]
    Violated { file: String, failures: Failures },
}

impl Diagnose for SchemaError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotJson { .. } | Self::Invalid { .. } => ErrorCode::InvalidChart,
            Self::TooManyLinks { .. } | Self::TooCostly { .. } => ErrorCode::LimitExceeded,
            Self::Reference { source, .. } => source.code,
            Self::Violated { .. } => ErrorCode::ValuesSchema,
        }
    }

    fn class(&self) -> ErrorClass {
        if let Self::Reference { source, .. } = self { source.class } else { ErrorClass::Other }
    }

    fn location(&self) -> Option<Location> {
        Some(match self {
            Self::NotJson(location, _) => location.clone(),
            Self::Invalid { file, .. }
            | Self::TooManyLinks { file }
            | Self::TooCostly { file, .. }
            | Self::Reference { file, .. }
            | Self::Violated { file, .. } => Location::file(file),
        })
    }

    fn notes(&self) -> Vec<String> {
        if let Self::Violated { failures, .. } = self { failures.listed.clone() } else { Vec::new() }
    }

    fn hint(&self) -> Option<String> {
        let Self::TooCostly { source, .. } = self else { return None };
        Some(format!(
            "{}, or skip the check with `apply.skipSchemaValidation` or --skip-schema-validation",
            source.hint()?
        ))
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
    pub fn compile_ahead(&self, limits: &Limits) {
        let mut compiled = locked(&self.validator);
        if compiled.is_none() {
            let retriever = Retriever::new(None, limits);
            let failed_fetch = retriever.failed_fetch.clone();
            let result = compile(&self.file.data, &self.file.name, retriever);
            *compiled = result.ok().filter(|_| failed_fetch.get().is_none()).map(Arc::new);
        }
    }

    fn validator(
        &self,
        path: &str,
        loader: Option<&Arc<dyn SchemaLoader>>,
        limits: &Limits,
    ) -> Result<Arc<Compiled>, SchemaError> {
        let mut compiled = locked(&self.validator);
        if let Some(validator) = &*compiled {
            return Ok(validator.clone());
        }
        let retriever = Retriever::new(loader.cloned(), limits);
        Ok(compiled.insert(Arc::new(compile(&self.file.data, path, retriever)?)).clone())
    }
}

fn compile(bytes: &[u8], path: &str, retriever: Retriever) -> Result<Compiled, SchemaError> {
    let mut schema: Json = serde_json::from_slice(bytes)
        .map_err(|error| SchemaError::NotJson(Location::at(path, error.line(), error.column()), error))?;
    let draft = take_draft(&mut schema);
    let too_costly = |source| SchemaError::TooCostly { file: path.into(), source };
    locked(&retriever.budget).add_document(adapt(&mut schema)).map_err(too_costly)?;
    let links = links(&schema);
    if links > MAX_LINKS {
        return Err(SchemaError::TooManyLinks { file: path.into() });
    }
    let invalid = |at: String, problem: String| {
        if let Err(limit) = locked(&retriever.budget).check() {
            return too_costly(limit);
        }
        match retriever.failed_fetch.get().cloned() {
            Some((url, source)) => SchemaError::Reference { file: path.into(), url, source },
            None => SchemaError::Invalid { file: path.into(), at, problem },
        }
    };
    let budget = retriever.budget.clone();
    let options = FORMATS
        .into_iter()
        .fold(jsonschema::options(), |options, (name, check)| options.with_format(name, check))
        .with_draft(draft)
        .with_base_uri(BASE_URL)
        .should_validate_formats(matches!(draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7))
        // As in Go, no pattern can backtrack.
        .with_pattern_options(PatternOptions::regex())
        .with_keyword(GO_PATTERN, move |_, source, _| GoPattern::compile(source, &budget))
        .with_keyword(UNAVAILABLE, |_, _, _| Err(ValidationError::schema("unavailable")))
        .with_retriever(retriever.clone());
    with_stack_for(links, || {
        let validator = options.build(&schema);
        let validator = validator.map_err(|error| {
            // A chart can name any file as a schema, and must not have it printed that way.
            let problem = if locked(&retriever.fetched).is_empty() {
                error.to_string()
            } else {
                error.masked().to_string()
            };
            invalid(error.instance_path().to_string(), problem)
        })?;
        let steps = locked(&retriever.budget).steps();
        let pattern_weights = locked(&retriever.budget).pattern_weights();
        let documents = if links == 0 {
            Documents::Single(schema)
        } else {
            let registry = retriever.register(schema, draft);
            Documents::Linked(Box::new(registry.map_err(|error| invalid(String::new(), error.to_string()))?))
        };
        Ok(Compiled { validator: Some(validator), documents, draft, links, steps, pattern_weights })
    })
}

/// Fetches the documents that a schema refers to, each once.
#[derive(Clone)]
struct Retriever {
    loader: Option<Arc<dyn SchemaLoader>>,
    budget: Arc<Mutex<Budget>>,
    fetched: Arc<Mutex<HashMap<String, Json>>>,
    failed_fetch: Arc<OnceLock<(String, Diagnostic)>>,
}

impl Retriever {
    fn new(loader: Option<Arc<dyn SchemaLoader>>, limits: &Limits) -> Self {
        let budget = Arc::new(Mutex::new(Budget::new(*limits)));
        Self { loader, budget, fetched: Arc::default(), failed_fetch: Arc::default() }
    }

    fn fetch(&self, url: &str) -> Result<Json, Diagnostic> {
        if url.starts_with("urn:") {
            return Ok(Json::Bool(true));
        }
        locked(&self.budget).check()?;
        let loader = self
            .loader
            .as_ref()
            .ok_or_else(|| Diagnostic::coded(ErrorCode::Offline, "no schema can be fetched here"))?;
        let mut schema = serde_json::from_slice(&loader.load(url)?).map_err(|error| {
            Diagnostic::coded(ErrorCode::InvalidChart, "it is not JSON").with_cause(error)
        })?;
        locked(&self.budget).add_document(adapt(&mut schema))?;
        Ok(schema)
    }

    /// The schema with all that it refers to, as the validator has them.
    fn register(&self, schema: Json, draft: Draft) -> Result<Registry<'static>, referencing::Error> {
        Registry::new()
            .retriever(self.clone())
            .draft(draft)
            .skip_ignored_conditionals()
            .add(BASE_URL, draft.create_resource(schema))?
            .prepare()
    }
}

impl Retrieve for Retriever {
    fn retrieve(&self, url: &Uri<String>) -> Result<Json, Box<dyn std::error::Error + Send + Sync>> {
        let fetch = || {
            self.fetch(url.as_str()).unwrap_or_else(|error| {
                self.failed_fetch.get_or_init(|| (url.to_string(), error));
                json!({UNAVAILABLE: true})
            })
        };
        Ok(locked(&self.fetched).entry(url.to_string()).or_insert_with(fetch).clone())
    }
}

/// Checks the coalesced values of every enabled chart, and lists the failures. All charts share one limit on work.
pub(crate) fn validate(
    root: &Node,
    mut values: Json,
    loader: Option<&Arc<dyn SchemaLoader>>,
) -> Result<(), Diagnostic> {
    whole_floats_to_integers(&mut values);
    let limits = &root.chart.limits;
    let mut first_file = None;
    let mut failures = Failures::default();
    let mut steps = 0;
    let mut seen = HashSet::new();
    let mut pending = vec![(root, &values, String::new())];
    while let Some((node, values, prefix)) = pending.pop() {
        if let Some(schema) = &node.chart.schema {
            let file = node.chart.path_of(&schema.file.name);
            let compiled = schema.validator(&file, loader, limits)?;
            if seen.insert(Arc::as_ptr(&compiled)) {
                steps += compiled.steps;
            }
            let cost = compiled.cost(values, limits, steps);
            let cost = cost.map_err(|source| SchemaError::TooCostly { file: file.clone(), source })?;
            if cost.depth > MAX_LINKS {
                return Err(SchemaError::TooManyLinks { file }.into());
            }
            steps = cost.steps;
            compiled.with(cost.depth, |validator| failures.add(validator, values, &cost, &prefix));
            if failures.count > 0 {
                first_file.get_or_insert(file);
            }
        }
        let children = node.children.iter().rev();
        pending
            .extend(children.map(|child| (child, &values[child.name], format!("{prefix}/{}", child.name))));
    }
    first_file.map_or(Ok(()), |file| Err(SchemaError::Violated { file, failures }.into()))
}

/// The ways in which values fail their schemas.
#[derive(Debug, Default)]
struct Failures {
    count: usize,
    listed: Vec<String>,
}

impl Failures {
    /// Checks one chart's values. Where all failures might not fit in memory, only the first is sought.
    fn add(&mut self, validator: &Validator, values: &Json, cost: &Cost, prefix: &str) {
        if validator.is_valid(values) {
            return;
        }
        if cost.failure_bytes <= MAX_FAILURE_BYTES {
            validator.iter_errors(values).for_each(|error| self.push(|| describe(&error, prefix)));
        } else if cost.largest_failure_bytes <= MAX_FAILURE_BYTES
            && let Err(error) = validator.validate(values)
        {
            self.push(|| format!("{}; no further failure was looked for", describe(&error, prefix)));
        } else {
            self.push(|| format!("at {prefix}/: the schema has too many alternatives to say why"));
        }
    }

    fn push(&mut self, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.listed.len() < MAX_LISTED_FAILURES {
            self.listed.push(describe());
        }
    }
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
