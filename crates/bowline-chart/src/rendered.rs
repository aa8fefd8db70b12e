//! The result of a render, and the forms in which `helm template` prints it.

use std::collections::BTreeMap;

use bowline_core::{Diagnose, ErrorCode, text};

use crate::glob::{Dialect, Glob};
use crate::manifest::{self, Document, Hook, HookEvent, SOURCE_COMMENT, write_document};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rendered {
    /// In install order.
    pub documents: Vec<Document>,
    /// In install order, which only breaks ties of weight and name when they run.
    pub hooks: Vec<Hook>,
    pub crds: Vec<CrdFile>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// Whether any template drew on randomness or the clock.
    pub generated: bool,
    pub warnings: Vec<String>,
    /// The values that only a cluster can give, where an offline render has left expressions in their place.
    pub known_at_apply: Vec<String>,
}

/// A file under `crds/`. It is no template, and may hold several documents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CrdFile {
    /// Such as `top/charts/sub/crds/widget.yaml`.
    pub source: String,
    pub text: String,
}

/// The flags of `helm template` that choose what it prints.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub include_crds: bool,
    pub no_hooks: bool,
    pub skip_tests: bool,
    /// Globs over paths such as `templates/a.yaml`. If there are any, nothing else is printed.
    pub show_only: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the chart gives no output for `{pattern}`")]
pub struct NoSuchTemplate {
    pattern: String,
    closest: Option<String>,
}

impl Diagnose for NoSuchTemplate {
    fn code(&self) -> ErrorCode {
        ErrorCode::Usage
    }

    fn hint(&self) -> Option<String> {
        Some(match &self.closest {
            Some(path) => format!("did you mean `{path}`?"),
            None => "give a path such as templates/service.yaml, of a template that these values enable"
                .to_owned(),
        })
    }
}

impl Rendered {
    /// The manifest as a release record stores it.
    pub fn manifest(&self) -> String {
        manifest::join_manifest(&self.documents)
    }

    /// What `helm template` prints.
    pub fn template_output(&self, output: &Output) -> Result<String, NoSuchTemplate> {
        let parts = self.resources(output).chain(self.shown_hooks(output));
        let mut all = String::with_capacity(parts.map(manifest::written_length).sum());
        self.resources(output).for_each(|(source, text)| write_document(&mut all, source, text));
        all.truncate(all.trim_end().len());
        all.push('\n');
        self.shown_hooks(output).for_each(|(source, text)| write_document(&mut all, source, text));
        if output.show_only.is_empty() { Ok(all) } else { select(&all, &output.show_only) }
    }

    /// What `helm template --output-dir` writes, by path. As in Helm, `show_only` has no part in it.
    pub fn output_files(&self, output: &Output) -> BTreeMap<&str, String> {
        let mut files = BTreeMap::new();
        for (source, text) in self.resources(output).chain(self.shown_hooks(output)) {
            write_document(files.entry(source).or_default(), source, text);
        }
        files
    }

    fn resources(&self, output: &Output) -> impl Iterator<Item = (&str, &str)> {
        let crds = self.crds.iter().filter(|_| output.include_crds).map(|crd| (&*crd.source, &*crd.text));
        crds.chain(self.documents.iter().map(|document| (&*document.source, &*document.text)))
    }

    fn shown_hooks(&self, output: &Output) -> impl Iterator<Item = (&str, &str)> {
        let is_hidden =
            |hook: &Hook| output.no_hooks || (output.skip_tests && hook.events.contains(&HookEvent::Test));
        self.hooks.iter().filter(move |hook| !is_hidden(hook)).map(|hook| (&*hook.path, &*hook.manifest))
    }
}

/// The documents of the whole output whose source, less the chart's name, matches each pattern in turn.
fn select(all: &str, patterns: &[String]) -> Result<String, NoSuchTemplate> {
    let documents: Vec<(&str, &str)> = manifest::split(all)
        .filter_map(|text| {
            Some((text.split_once(SOURCE_COMMENT)?.1.split_once('/')?.1.lines().next()?, text))
        })
        .collect();
    let mut selected = String::new();
    for pattern in patterns {
        let glob = Glob::new(pattern, Dialect::Shell);
        let before = selected.len();
        for (_, text) in
            documents.iter().filter(|(path, _)| glob.as_ref().is_some_and(|glob| glob.matches(path)))
        {
            selected.extend(["---\n", text, "\n"]);
        }
        if selected.len() == before {
            let closest = text::closest(pattern, documents.iter().map(|&(path, _)| path));
            return Err(NoSuchTemplate { pattern: pattern.clone(), closest: closest.map(str::to_owned) });
        }
    }
    Ok(selected)
}
