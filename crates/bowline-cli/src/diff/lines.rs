//! One node's changes as lines, each with a mark in the manner of a patch.

use std::collections::BTreeSet;

use bowline::diff::{FieldDiff, FieldFlag, NodeAction, NodeDiff, ObjectAction, ObjectDiff};
use bowline::unstable::GENERATED;
use bowline_core::Limits;
use bowline_core::secret::MASK;
use bowline_core::text::count;
use bowline_template::yaml::{self, Dialect};
use serde_json::Value;
use similar::ChangeTag;
use similar::algorithms::{Capture, Compact, Replace, myers};

use super::words;
use crate::output::printable;

const CONTEXT_LINES: usize = 3;
const CONTEXT_CHARACTERS: usize = 60;
/// Two values that are longer than this together go on lines of their own.
const SHORT_VALUES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Plain,
    Add,
    Change,
    Remove,
    Attention,
}

pub struct Line {
    pub mark: Mark,
    /// Starts with the mark's sign, and holds no control character.
    pub text: String,
}

/// With `is_full`, every new object is shown whole.
pub fn lines_of(node: &NodeDiff, is_full: bool) -> Vec<Line> {
    let mut page = Page(Vec::new());
    node.chart.iter().for_each(|chart| page.push(Mark::Change, 1, &words::chart(chart)));
    let own = node.objects.iter().map(|object| (object, ""));
    for (object, prefix) in own.chain(node.hook_changes.iter().map(|hook| (hook, "hook "))) {
        let intended: Vec<&FieldDiff> = object.fields.iter().filter(|field| !field.drift).collect();
        let is_told_elsewhere = match object.action {
            ObjectAction::Add => object.drift,
            ObjectAction::Change => {
                intended.is_empty()
                    && !object.adopted
                    && object.moved_from.is_none()
                    && (object.drift || !object.version_labels.is_empty())
            }
            _ => false,
        };
        if is_told_elsewhere {
            continue;
        }
        page.heading(prefix, object);
        // A first install, or a CRD, would bury everything else.
        let is_brief = node.action == NodeAction::Install || object.object.kind == "CustomResourceDefinition";
        let body = object.body.as_ref().filter(|_| is_full || !is_brief);
        body.into_iter().for_each(|body| page.block(Mark::Add, 2, body));
        let is_news = |field: &&FieldDiff| body.is_none() || field.flag != Some(FieldFlag::Secret);
        intended.into_iter().filter(is_news).for_each(|field| page.field(field));
    }
    page.version_labels(&node.objects);
    if node.totals.drift > 0 {
        page.push(Mark::Attention, 1, "drift, to be put back:");
    }
    for object in node.objects.iter().filter(|object| object.drift) {
        if object.action == ObjectAction::Add {
            page.push(Mark::Add, 1, &format!("{} (deleted outside the stack)", object.object));
        } else {
            page.push(Mark::Change, 1, &object.object.to_string());
        }
        object.fields.iter().filter(|field| field.drift).for_each(|field| page.field(field));
    }
    words::hooks(&node.hooks).iter().for_each(|stage| page.push(Mark::Plain, 1, stage));
    if !node.risky.is_empty() {
        page.push(Mark::Attention, 1, &format!("risky kinds: {}", words::risky(node)));
    }
    node.notes.iter().for_each(|note| page.push(Mark::Plain, 1, &format!("note: {note}")));
    page.0
}

struct Page(Vec<Line>);

impl Page {
    fn push(&mut self, mark: Mark, depth: usize, text: &str) {
        let sign = match mark {
            Mark::Plain => ' ',
            Mark::Add => '+',
            Mark::Change => '~',
            Mark::Remove => '-',
            Mark::Attention => '!',
        };
        let text = format!("{sign}{}{}", " ".repeat(depth * 4 - 3), printable(&revealed(text)));
        self.0.push(Line { mark, text });
    }

    fn heading(&mut self, prefix: &str, diff: &ObjectDiff) {
        let (mark, remark) = match diff.action {
            ObjectAction::Add => (Mark::Add, None),
            ObjectAction::Destroy => (Mark::Remove, None),
            ObjectAction::Replace if diff.keeps_pods => (Mark::Attention, Some("replaced, keeping its pods")),
            ObjectAction::Replace => (Mark::Attention, Some("replaced: deleted and created again")),
            ObjectAction::Keep => (Mark::Plain, Some("left as it is")),
            ObjectAction::Hook => (Mark::Change, Some("becomes a hook")),
            _ => (Mark::Change, diff.adopted.then_some("adopted")),
        };
        let moved = diff.moved_from.as_ref().map(|node| format!("moved from {node}"));
        let ignored = (diff.ignored > 0).then(|| count(diff.ignored, "ignored change"));
        let remarks = [remark.map(str::to_owned), diff.reason.clone(), moved, ignored].into_iter().flatten();
        self.push(mark, 1, &with_remarks(format!("{prefix}{}", diff.object), remarks));
    }

    fn field(&mut self, field: &FieldDiff) {
        let says_so = field.after.as_ref().is_some_and(|after| after == GENERATED);
        let flag = field.flag.filter(|_| !says_so).map(|flag| match flag {
            FieldFlag::Generated => "generated",
            FieldFlag::KnownAtApply => "known at apply",
            FieldFlag::Order => "order",
            _ => "secret",
        });
        let origin = match (&field.managers[..], &field.before) {
            ([], None) if field.drift => Some("removed outside the stack".to_owned()),
            ([], _) => None,
            (managers, _) => Some(format!("set by {}", managers.join(", "))),
        };
        let line = |rest: &str| {
            with_remarks(
                format!("{}:{rest}", field.path),
                flag.map(str::to_owned).into_iter().chain(origin.clone()),
            )
        };
        match (&field.before, &field.after) {
            (Some(before), Some(after)) => match (inline(before), inline(after)) {
                (Some(old), Some(new)) if old.len() + new.len() <= SHORT_VALUES => {
                    self.push(Mark::Change, 2, &line(&format!(" {old} -> {new}")))
                }
                _ => {
                    self.push(Mark::Change, 2, &line(""));
                    let [old, new] = around_the_change([before, after].map(spelt_out));
                    self.patch(&old, &new);
                }
            },
            (before, after) => {
                let mark = if after.is_some() { Mark::Add } else { Mark::Remove };
                let Some(value) = after.as_ref().or(before.as_ref()) else { return };
                let short = inline(value).filter(|text| value.is_string() || text.len() <= SHORT_VALUES);
                self.push(mark, 2, &line(&short.as_ref().map(|text| format!(" {text}")).unwrap_or_default()));
                if short.is_none() {
                    self.block(mark, 3, value);
                }
            }
        }
    }

    fn block(&mut self, mark: Mark, depth: usize, value: &Value) {
        spelt_out(value).lines().for_each(|line| self.push(mark, depth, line));
    }

    fn patch(&mut self, before: &str, after: &str) {
        let [before, after] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
        // `TextDiff` would compile each of the library's algorithms, which come to 2 MB.
        let mut edits = Compact::new(Replace::new(Capture::new()), &before, &after);
        let Ok(()) = myers::diff(&mut edits, &before, 0..before.len(), &after, 0..after.len());
        let edits = edits.into_inner().into_inner().into_ops();
        for (index, hunk) in similar::group_diff_ops(edits, CONTEXT_LINES).iter().enumerate() {
            if index > 0 {
                self.push(Mark::Plain, 3, "...");
            }
            for change in hunk.iter().flat_map(|operation| operation.iter_changes(&before, &after)) {
                let mark = match change.tag() {
                    ChangeTag::Equal => Mark::Plain,
                    ChangeTag::Delete => Mark::Remove,
                    ChangeTag::Insert => Mark::Add,
                };
                // Spaces at the end may be all that the two lines differ in.
                let line = change.value().trim_end_matches('\n');
                let text = line.trim_end_matches([' ', '\t']);
                let spaces = if mark == Mark::Plain { 0 } else { line.len() - text.len() };
                self.push(mark, 3, &format!("{text}{}", "·".repeat(spaces)));
            }
        }
    }

    fn version_labels(&mut self, objects: &[ObjectDiff]) {
        let relabelled: Vec<&ObjectDiff> =
            objects.iter().filter(|object| !object.version_labels.is_empty()).collect();
        if relabelled.is_empty() {
            return;
        }
        let text =
            |value: &Option<Value>| value.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned();
        let fields = relabelled.iter().flat_map(|object| &object.version_labels);
        let steps: BTreeSet<String> =
            fields.map(|field| format!("{} -> {}", text(&field.before), text(&field.after))).collect();
        let rolls = |object: &&&ObjectDiff| {
            object.version_labels.iter().any(|field| field.path.starts_with("spec.template."))
        };
        let restarts = Some(relabelled.iter().filter(rolls).count()).filter(|&workloads| workloads > 0);
        let line = format!(
            "version labels on {}: {}",
            count(relabelled.len(), "object"),
            Vec::from_iter(steps).join(", ")
        );
        let remark =
            restarts.map(|workloads| format!("restarts the pods of {}", count(workloads, "workload")));
        self.push(Mark::Change, 1, &with_remarks(line, remark.into_iter()));
    }
}

/// Spells out what a terminal would act on or leave out, so that no part of a value escapes review.
fn revealed(text: &str) -> String {
    let reveal = |c: char| {
        let steers_text = matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
        match c {
            '\t' | '\n' => c.to_string(),
            _ if c.is_control() || steers_text => c.escape_default().to_string(),
            _ => c.to_string(),
        }
    };
    text.chars().map(reveal).collect()
}

fn with_remarks(line: String, remarks: impl Iterator<Item = String>) -> String {
    match remarks.collect::<Vec<_>>().join("; ") {
        remarks if remarks.is_empty() => line,
        remarks => format!("{line} ({remarks})"),
    }
}

/// `None` for a value that reads better on several lines.
fn inline(value: &Value) -> Option<String> {
    let is_nested = |item: &Value| item.is_object() || item.is_array();
    match value {
        Value::String(text) if text.trim_end().contains('\n') => None,
        Value::String(text) if text == MASK || text == GENERATED => Some(text.clone()),
        Value::Array(items) if items.iter().any(is_nested) => None,
        Value::Object(fields) if !fields.is_empty() => None,
        _ => Some(value.to_string()),
    }
}

fn spelt_out(value: &Value) -> String {
    value.as_str().map_or_else(|| yaml_text(value), str::to_owned)
}

/// Of two texts that are one long line each, such as JSON, only the part in which they differ.
fn around_the_change(texts: [String; 2]) -> [String; 2] {
    if texts.iter().any(|text| text.trim_end().contains('\n')) {
        return texts;
    }
    let [old, new] = texts.map(|text| text.chars().collect::<Vec<_>>());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let [start, end] = [start, end].map(|shared| shared.saturating_sub(CONTEXT_CHARACTERS));
    let [before, after] = [start, end].map(|left_out| if left_out > 0 { "…" } else { "" });
    [old, new].map(|text| format!("{before}{}{after}", String::from_iter(&text[start..text.len() - end])))
}

/// JSON for a value that is beyond the limits on YAML.
fn yaml_text(value: &Value) -> String {
    yaml::to_string(&value.into(), Dialect::Pretty, &Limits::default())
        .unwrap_or_else(|_| format!("{value:#}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_changed_line_is_invisible() {
        let mut page = Page(Vec::new());
        page.patch("a\nb\n", "a  \n\u{1b}]0;rm x\u{7}b\u{202e}\r\n");
        let added = page.0.iter().filter(|line| line.mark == Mark::Add).map(|line| line.text[1..].trim());
        assert_eq!(added.collect::<Vec<_>>(), ["a··", r"\u{1b}]0;rm x\u{7}b\u{202e}\r"]);
    }

    #[test]
    fn a_change_in_the_middle_of_a_long_line_is_shown_with_its_surroundings() {
        let line = |middle, reach| format!("{}{middle}{}", "é".repeat(reach), "z".repeat(reach));
        let cut = |middle| format!("…{}…", line(middle, CONTEXT_CHARACTERS));
        assert_eq!(around_the_change([line("old", 900), line("", 900)]), [cut("old"), cut("")]);
        assert_eq!(around_the_change(["aa", "aaa"].map(str::to_owned)), ["aa", "aaa"]);
    }
}
