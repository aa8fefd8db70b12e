//! From rendered files to sorted documents and hooks, and from a stored manifest back to documents.

mod hook;
mod order;

use std::collections::{BTreeMap, BTreeSet};

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits};
use bowline_template::yaml::{self, Head, Numbers};
use memchr::memmem;

pub use hook::{Hook, HookEvent};
pub use order::{KindRank, install_rank, uninstall_rank};

pub(crate) const SOURCE_COMMENT: &str = "# Source: ";

/// The text of each rendered file, by a name such as `top/charts/sub/templates/a.yaml`.
pub(crate) type RenderedFiles = BTreeMap<String, String>;

/// One document of a manifest. It may hold nothing but comments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// The template that it came from, such as `top/templates/service.yaml`.
    pub source: String,
    pub text: String,
    pub kind: String,
}

impl Document {
    /// The object as Helm would send it, or null for a document of comments.
    pub fn parse(&self, limits: &Limits) -> Result<serde_json::Value, Diagnostic> {
        // A line break follows each document in a manifest, and a final block scalar takes it in.
        yaml::read(format!("{}\n", self.text).as_bytes(), Numbers::Integers, limits)
            .map_err(|error| InvalidDocument::new(&self.source, &self.text, &self.text, error).into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the output of {template} is not a valid YAML object")]
pub(crate) struct InvalidDocument {
    pub template: String,
    /// The offending line of the output and the few before it, each with its number.
    context: Vec<String>,
    source: Box<yaml::Error>,
}

impl InvalidDocument {
    /// `document` is a slice of `output`.
    pub fn new(template: &str, output: &str, document: &str, source: yaml::Error) -> Self {
        let start = document.as_ptr().addr().saturating_sub(output.as_ptr().addr());
        let line = output.bytes().take(start).filter(|&byte| byte == b'\n').count() + source.line();
        // What a Secret holds must not reach a log.
        let is_secret = document.lines().any(|line| line.contains("kind") && line.contains("Secret"));
        let lines = output.lines().zip(1..=line).skip(line.saturating_sub(3));
        let context = if is_secret {
            vec![format!("at line {line} of the output")]
        } else {
            lines.map(|(text, number)| format!("output line {number}: {text:.120}")).collect()
        };
        Self { template: template.to_owned(), context, source: Box::new(source) }
    }
}

impl Diagnose for InvalidDocument {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidManifest
    }

    fn notes(&self) -> Vec<String> {
        self.context.clone()
    }

    fn hint(&self) -> Option<String> {
        self.source.hint()
    }
}

/// Splits text where `---` starts a line, without regard to YAML's syntax, and leaves out blank parts.
///
/// The white space around a separator goes with it, so a `---` right after another stays in its document.
pub(crate) fn split(text: &str) -> impl Iterator<Item = &str> {
    let is_space = |character: char| character.is_ascii_whitespace();
    let text = text.trim_start();
    let mut rest = Some(text.strip_prefix("---").map_or(text, |rest| rest.trim_start_matches(is_space)));
    let parts = std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some(at) = memmem::find(text.as_bytes(), b"\n---") else { return Some(text) };
        rest = Some(text[at + "\n---".len()..].trim_start_matches(is_space));
        Some(text[..at].trim_end_matches(is_space))
    });
    parts.map(str::trim_start).filter(|part| !part.is_empty())
}

fn read_head(source: &str, output: &str, document: &str, limits: &Limits) -> Result<Head, InvalidDocument> {
    yaml::read_head(document.as_bytes(), limits)
        .map_err(|error| InvalidDocument::new(source, output, document, error))
}

/// The documents and the hooks of the files, each in install order.
pub(crate) fn sort(
    files: &RenderedFiles,
    limits: &Limits,
    warnings: &mut BTreeSet<String>,
) -> Result<(Vec<Document>, Vec<Hook>), InvalidDocument> {
    let (mut documents, mut hooks) = (Vec::new(), Vec::new());
    for (source, output) in files {
        for text in split(output) {
            let head = read_head(source, output, text, limits)?;
            if !head.metadata.annotations.contains_key(hook::HOOK_ANNOTATION) {
                documents.push(Document { source: source.clone(), text: text.to_owned(), kind: head.kind });
                continue;
            }
            match Hook::new(source, text, &head) {
                Ok(hook) => hooks.push(hook),
                Err(event) => {
                    warnings
                        .insert(format!("a hook in {source} is left out, as `{event}` is not a hook event"));
                }
            }
        }
    }
    documents.sort_by(|a, b| install_rank(&a.kind).cmp(&install_rank(&b.kind)));
    hooks.sort_by(|a, b| install_rank(&a.kind).cmp(&install_rank(&b.kind)));
    Ok((documents, hooks))
}

fn written<'a>(source: &'a str, text: &'a str) -> [&'a str; 6] {
    ["---\n", SOURCE_COMMENT, source, "\n", text, "\n"]
}

pub(crate) fn written_length((source, text): (&str, &str)) -> usize {
    written(source, text).map(str::len).iter().sum()
}

pub(crate) fn write_document(out: &mut String, source: &str, text: &str) {
    out.extend(written(source, text));
}

/// The manifest as a release record stores it.
pub fn join_manifest(documents: &[Document]) -> String {
    let mut manifest = String::new();
    documents.iter().for_each(|document| write_document(&mut manifest, &document.source, &document.text));
    manifest
}

/// The documents of a stored manifest.
pub fn split_manifest(manifest: &str, limits: &Limits) -> Result<Vec<Document>, Diagnostic> {
    let starts = memmem::find_iter(manifest.as_bytes(), b"\n---").map(|at| at + 1);
    let (mut documents, mut source, mut start) = (Vec::new(), "", 0);
    for end in starts.chain([manifest.len()]) {
        let part = &manifest[std::mem::replace(&mut start, end)..end];
        let part = part.strip_suffix('\n').unwrap_or(part);
        let mut text = part.strip_prefix("---").unwrap_or(part).trim_start();
        if let Some(named) = text.strip_prefix(SOURCE_COMMENT) {
            (source, text) = named.split_once('\n').unwrap_or((named, ""));
        }
        if !text.trim().is_empty() {
            let kind = read_head(source, text, text, limits)?.kind;
            documents.push(Document { source: source.to_owned(), text: text.to_owned(), kind });
        }
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sorted(output: &str) -> Result<(Vec<Document>, Vec<Hook>), Diagnostic> {
        let files = RenderedFiles::from([("c/templates/a.yaml".to_owned(), output.to_owned())]);
        Ok(sort(&files, &Limits::default(), &mut BTreeSet::new())?)
    }

    #[test]
    fn a_stored_manifest_splits_into_what_it_was_joined_from() {
        let (documents, _) = sorted("kind: B\n---\n---\nkind: A\ndata: |\n  x\n---\n# comment").unwrap();
        let stored = split_manifest(&join_manifest(&documents), &Limits::default()).unwrap();
        assert_eq!(stored.iter().map(|document| &*document.kind).collect::<Vec<_>>(), ["", "A", "B"]);
        assert!(stored.iter().all(|document| document.source == "c/templates/a.yaml"));
        for (stored, rendered) in stored.iter().zip(&documents) {
            assert_eq!(stored.parse(&Limits::default()), rendered.parse(&Limits::default()));
        }
        assert_eq!(documents[1].parse(&Limits::default()).unwrap()["data"], "x\n");
    }

    #[test]
    fn hook_annotations_are_read_leniently() {
        let (documents, hooks) = sorted(
            "metadata: {name: a, annotations: {helm.sh/hook: 'Pre-Install, test-success', helm.sh/hook-weight: -5, \
             helm.sh/hook-delete-policy: 'Hook-Failed ,x'}}\n---\nmetadata: {annotations: {helm.sh/hook: crd-install}}",
        )
        .unwrap();
        let [hook] = &hooks[..] else { panic!("{hooks:?}") };
        assert_eq!((&hook.events[..], hook.weight), (&[HookEvent::PreInstall, HookEvent::Test][..], -5));
        assert_eq!(hook.delete_policies, ["hook-failed", "x"]);
        assert!(documents.is_empty());
    }

    #[test]
    fn invalid_output_is_quoted_unless_it_is_a_secret() {
        let notes = |kind| sorted(&format!("a: 1\n---\nkind: {kind}\nb: c: d")).unwrap_err().notes.clone();
        assert_eq!(notes("Pod").last().unwrap(), "output line 4: b: c: d");
        assert_eq!(notes("Secret"), ["at line 4 of the output"]);
    }

    proptest! {
        #![proptest_config(crate::property_config())]

        #[test]
        fn splitting_loses_only_separators_and_space(text in "(---|[ \n\n\r\u{a0}aé-]){0,16}") {
            let content = |text: &str| text.replace(|character: char| !character.is_alphabetic(), "");
            prop_assert_eq!(content(&split(&text).collect::<String>()), content(&text));
            prop_assert!(split(&text).all(|part| !part.contains("\n---")));
        }
    }
}
