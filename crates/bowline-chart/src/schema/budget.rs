//! The work that compiling one schema may take, with the documents that it refers to.

use std::collections::HashMap;
use std::sync::Arc;

use bowline_core::{Limit, LimitExceeded, Limits};
use bowline_template::regexp::{Pattern, PatternError};

/// For each unit of [`Pattern::weight`], which is 4 KiB of memory.
pub(super) const STEPS_PER_PATTERN_WEIGHT: usize = 256;
const STEPS_PER_DOCUMENT: usize = 10_000;

/// What a schema document holds that makes it costly to compile.
#[derive(Default)]
pub(super) struct Contents {
    pub subschemas: usize,
    /// The keys of every `patternProperties`.
    pub key_patterns: Vec<String>,
    pub dynamic_anchors: Vec<String>,
}

/// The steps that compiling has taken so far.
pub(super) struct Budget {
    limits: Limits,
    steps: usize,
    subschemas: usize,
    /// How often each `$dynamicAnchor` is declared.
    dynamic_anchors: HashMap<String, usize>,
    patterns: HashMap<String, Arc<Pattern>>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self { limits, steps: 0, subschemas: 0, dynamic_anchors: HashMap::new(), patterns: HashMap::new() }
    }

    pub fn steps(&self) -> usize {
        // A subschema is compiled once for each way in which the dynamic anchors can be bound.
        let bindings = self.dynamic_anchors.values().map(|count| count + 1).fold(1, usize::saturating_mul);
        self.steps.saturating_add(self.subschemas.saturating_mul(bindings).saturating_mul(16))
    }

    pub fn check(&self) -> Result<(), LimitExceeded> {
        self.limits.check(Limit::SchemaSteps, self.steps())
    }

    /// Charges for a document, before it is compiled.
    pub fn add_document(&mut self, contents: Contents) -> Result<(), LimitExceeded> {
        self.steps += STEPS_PER_DOCUMENT;
        self.subschemas += contents.subschemas;
        for source in contents.key_patterns {
            self.limits.check(Limit::SchemaSteps, self.steps)?;
            // The validator compiles these itself, so Go's reading of one only measures it.
            if self.pattern(&source).is_err() {
                self.steps += STEPS_PER_DOCUMENT * 50;
            }
        }
        for name in contents.dynamic_anchors {
            *self.dynamic_anchors.entry(name).or_default() += 1;
        }
        self.check()
    }

    /// Compiles a pattern, and charges for it the first time.
    pub fn pattern(&mut self, source: &str) -> Result<Arc<Pattern>, PatternError> {
        if let Some(pattern) = self.patterns.get(source) {
            return Ok(pattern.clone());
        }
        let pattern = Pattern::cached(source.as_bytes())?;
        self.steps += pattern.weight() * STEPS_PER_PATTERN_WEIGHT;
        self.patterns.insert(source.to_owned(), pattern.clone());
        Ok(pattern)
    }

    /// The steps that a search with each pattern takes for a byte of text.
    pub fn pattern_weights(&self) -> HashMap<String, usize> {
        self.patterns.iter().map(|(source, pattern)| (source.clone(), pattern.weight())).collect()
    }
}
