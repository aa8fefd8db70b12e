//! The plan as a drawing, with arrows from each need to what needs it.

use std::collections::BTreeMap;

use super::names::spellings;
use crate::Plan;

impl Plan {
    /// Graphviz source, with one subgraph for each cluster. Edges that no file declares are dashed.
    pub fn to_dot(&self) -> String {
        let id = |node: usize| dot_text(self.nodes[node].id.as_str());
        let mut lines = vec![format!("digraph {} {{", dot_text(&self.stack.name))];
        lines.extend(["  rankdir=LR;", "  node [shape=box];"].map(str::to_owned));
        for (number, (cluster, members)) in self.by_cluster().into_iter().enumerate() {
            lines.push(format!("  subgraph cluster_{number} {{"));
            lines.push(format!("    label={};", dot_text(cluster)));
            lines.extend(
                members
                    .into_iter()
                    .map(|node| format!("    {} [label={}];", id(node), dot_text(self.label(node)))),
            );
            lines.push("  }".to_owned());
        }
        for Arrow { need, dependent, declared } in self.arrows() {
            lines.push(format!(
                "  {} -> {}{};",
                id(need),
                id(dependent),
                if declared { "" } else { " [style=dashed]" }
            ));
        }
        lines.join("\n") + "\n}\n"
    }

    /// The same as a Mermaid flowchart.
    pub fn to_mermaid(&self) -> String {
        let mut lines = vec!["graph LR".to_owned()];
        for (number, (cluster, members)) in self.by_cluster().into_iter().enumerate() {
            lines.push(format!("  subgraph c{number}[{}]", mermaid_text(cluster)));
            lines.extend(
                members.into_iter().map(|node| format!("    n{node}[{}]", mermaid_text(self.label(node)))),
            );
            lines.push("  end".to_owned());
        }
        for Arrow { need, dependent, declared } in self.arrows() {
            lines.push(format!("  n{need} {} n{dependent}", if declared { "-->" } else { "-.->" }));
        }
        lines.join("\n") + "\n"
    }

    fn label(&self, node: usize) -> &str {
        spellings(&self.nodes[node].id)[1]
    }

    fn by_cluster(&self) -> BTreeMap<&str, Vec<usize>> {
        let mut clusters: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        for (index, node) in self.nodes.iter().enumerate() {
            clusters.entry(&node.cluster.name).or_default().push(index);
        }
        clusters
    }

    fn arrows(&self) -> Vec<Arrow> {
        let mut arrows = Vec::new();
        for (dependent, node) in self.nodes.iter().enumerate() {
            arrows.extend(node.needs.iter().filter_map(|need| {
                Some(Arrow { need: self.position(&need.id)?, dependent, declared: need.place().is_some() })
            }));
        }
        arrows.sort_unstable();
        arrows
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Arrow {
    need: usize,
    dependent: usize,
    declared: bool,
}

fn dot_text(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

/// Mermaid reads HTML and Markdown inside quotes, so all but the plainest characters become entities.
fn mermaid_text(text: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || " -./".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
