//! An audit as one page. Everything that comes from the journal goes in through `Text`.

mod graph;
mod markup;
mod timeline;

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use bowline_core::duration::brief;
use bowline_core::id::short_labels;
use bowline_core::text::count;
use bowline_core::{Diagnostic, NodeId};

use self::markup::Text;
use crate::{Audit, NodeStatus, NodeSummary, Status, causes};

/// A second line of defence: whatever got into the page, it could load nothing and run nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

const SCRIPT_POLICY: &str = "; script-src 'self'; connect-src 'self'";

pub(crate) struct Page<'a> {
    audit: &'a Audit<'a>,
    /// Sorted by id. A node's position is its anchor in the page.
    nodes: Vec<Shown<'a>>,
    positions: HashMap<&'a NodeId, usize>,
}

struct Shown<'a> {
    id: &'a NodeId,
    label: String,
    summary: &'a NodeSummary,
    /// Its place on the critical path.
    critical: Option<usize>,
}

impl Shown<'_> {
    /// Status is never told by colour alone.
    fn mark(&self) -> char {
        match self.summary.status {
            NodeStatus::Planned => '·',
            NodeStatus::Running => '…',
            NodeStatus::Succeeded => '✓',
            NodeStatus::Failed => '✕',
            NodeStatus::Blocked => '‖',
        }
    }

    fn classes(&self) -> String {
        format!("{}{}", self.summary.status, if self.critical.is_some() { " critical" } else { "" })
    }

    fn tooltip(&self) -> Text<String> {
        Text(format!("{} {}\n{}", self.id, self.summary.status, self.summary.detail()))
    }
}

impl<'a> Page<'a> {
    pub(crate) fn new(audit: &'a Audit<'a>) -> Self {
        let ids: Vec<&NodeId> = audit.summary.nodes.keys().collect();
        let path: HashMap<&NodeId, usize> = audit.critical_path.iter().copied().zip(0..).collect();
        let nodes = audit.summary.nodes.iter().zip(short_labels(&ids));
        let shown = |((id, summary), label)| Shown { id, label, summary, critical: path.get(id).copied() };
        Self { audit, nodes: nodes.map(shown).collect(), positions: ids.into_iter().zip(0..).collect() }
    }

    fn link(&self, f: &mut Formatter<'_>, id: &NodeId) -> fmt::Result {
        let Some(&position) = self.positions.get(id) else { return Text(id).fmt(f) };
        let node = &self.nodes[position];
        write!(
            f,
            r##"<a class="chip {}" href="#n{position}">{}</a>"##,
            node.summary.status,
            Text(&node.label)
        )
    }

    fn header(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (audit, entry) = (self.audit, &self.audit.summary.entry);
        let (status, totals) = (entry.status, entry.totals);
        write!(
            f,
            r#"<header><h1>{} <span class="badge {status}">{status}</span></h1>"#,
            Text(entry.heading())
        )?;
        let tone = match audit.integrity.map(|integrity| integrity.fault()) {
            None => "planned",
            Some(None) => "succeeded",
            Some(Some(_)) => "failed",
        };
        write!(f, r#"<p class="verdict {tone}">Record: {}</p></header>"#, Text(audit.verdict()))?;
        f.write_str(r#"<div class="tiles">"#)?;
        let tiles = [
            (NodeStatus::Succeeded, totals.succeeded, "succeeded"),
            (NodeStatus::Failed, totals.failed, "failed"),
            (NodeStatus::Blocked, totals.blocked, "blocked"),
            (
                NodeStatus::Running,
                totals.running,
                if status == Status::Running { "running" } else { "unfinished" },
            ),
            (NodeStatus::Planned, totals.not_started(), "not started"),
        ];
        for (class, number, word) in tiles.into_iter().filter(|(_, number, _)| *number > 0) {
            write!(f, r#"<div class="{class}"><b>{number}</b>{word}</div>"#)?;
        }
        write!(f, "<div><b>{}</b>for {}</div></div>", brief(entry.elapsed()), count(totals.planned, "node"))?;
        f.write_str(r#"<dl class="card">"#)?;
        for (heading, fact) in audit.facts() {
            write!(f, "<dt>{heading}</dt><dd>{}</dd>", Text(fact))?;
        }
        f.write_str("</dl>\n")
    }

    fn failures(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (clusters, own) = (causes::clusters(self.audit.run), &self.audit.summary.error);
        if clusters.is_empty() && own.is_none() {
            return Ok(());
        }
        f.write_str("<h2>Failures by cause</h2>")?;
        if let Some(error) = own {
            f.write_str(r#"<div class="card cause"><h3>The run itself</h3>"#)?;
            explain(f, error)?;
            f.write_str("</div>")?;
        }
        for cluster in &clusters {
            write!(
                f,
                r#"<div class="card cause"><h3>{} <small>{} · {} · {}</small></h3>"#,
                count(cluster.affected_nodes, "node"),
                count(cluster.failed_events, "failed attempt"),
                cluster.error_class,
                &cluster.error_digest.hex()[..12],
            )?;
            explain(f, &cluster.error)?;
            cluster.nodes.iter().try_for_each(|id| self.link(f, id))?;
            f.write_str("</div>\n")?;
        }
        Ok(())
    }

    fn table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let planned = self.audit.plan.iter().flat_map(|plan| &plan.nodes);
        let planned: HashMap<_, _> = planned.map(|node| (&node.id, node)).collect();
        f.write_str(r#"<h2>Nodes</h2><div class="card scroll"><table><tr><th>Node<th>Status<th>Attempt<th>Time<th>Result"#)?;
        f.write_str(if planned.is_empty() { "" } else { "<th>Source<th>Input" })?;
        for (position, node @ Shown { id, summary, .. }) in self.nodes.iter().enumerate() {
            let time = self.audit.summary.time_of(summary).map(brief).unwrap_or_default();
            let attempt = if summary.attempt > 0 { summary.attempt.to_string() } else { String::new() };
            write!(
                f,
                r#"<tr id="n{position}"><td>{}<td class="{status} status">{} {status}<td>{attempt}<td>{time}<td class="detail">{}"#,
                Text(id),
                node.mark(),
                Text(summary.detail()),
                status = summary.status,
            )?;
            if let Some(node) = planned.get(id) {
                let hash = node.input_hash.hex();
                write!(f, "<td>{} {}<td><code>{}</code>", Text(&node.kind), Text(&node.source), &hash[..12])?;
            }
            writeln!(f)?;
        }
        f.write_str("</table></div>")
    }

    fn events(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (shown, all) = (self.audit.events, self.audit.run.events.len());
        if shown.is_empty() {
            return Ok(());
        }
        write!(
            f,
            r#"<h2>Events</h2><details class="card"><summary>{} of {all}</summary><pre>"#,
            shown.len()
        )?;
        for event in shown {
            writeln!(f, "{}", Text(serde_json::to_string(event).unwrap_or_default()))?;
        }
        f.write_str("</pre></details>")
    }
}

fn explain(f: &mut Formatter<'_>, error: &Diagnostic) -> fmt::Result {
    write!(f, "<pre>{}</pre>", Text(error))?;
    error.notes.iter().try_for_each(|note| write!(f, r#"<p class="note">note: {}</p>"#, Text(note)))?;
    error.hint.iter().try_for_each(|hint| write!(f, r#"<p class="note">hint: {}</p>"#, Text(hint)))
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.header(f)?;
        self.failures(f)?;
        self.graph(f)?;
        self.timeline(f)?;
        self.table(f)?;
        self.events(f)
    }
}

/// A whole page around `main`, which is markup. With `script`, it runs that file of its own server.
pub fn document(title: &str, main: &str, script: Option<&str>) -> String {
    let (sources, script) = match script {
        Some(path) => (SCRIPT_POLICY, format!(r#"<script src="{}"></script>"#, Text(path))),
        None => ("", String::new()),
    };
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}{sources}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>{}</style></head><body><main>
{main}</main>{script}</body></html>
"#,
        Text(title),
        include_str!("style.css"),
    )
}

/// In the place of an audit, for a run that is not recorded.
pub fn notice(heading: &str, errors: &[Diagnostic]) -> String {
    let cards = fmt::from_fn(|f| {
        for error in errors {
            f.write_str(r#"<div class="card cause">"#)?;
            explain(f, error)?;
            f.write_str("</div>")?;
        }
        Ok(())
    });
    format!("<header><h1>{}</h1></header><p></p>{cards}", Text(heading))
}
