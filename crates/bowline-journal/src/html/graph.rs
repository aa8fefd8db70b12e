//! The graph, in columns: each node stands to the right of all that it waited for.

use std::fmt::{self, Formatter};

use bowline_core::Dag;

use super::Page;
use super::markup::Text;

const BOX_HEIGHT: usize = 24;
const ROW_PITCH: usize = 32;
const LETTER_WIDTH: usize = 7;
const LONGEST_LABEL: usize = 28;
/// The columns spread out to fill this, as far as the gaps between them allow.
const PAGE_WIDTH: usize = 1120;
const GAPS: (usize, usize) = (48, 200);
const MARGIN: usize = 4;

impl Page<'_> {
    pub(super) fn graph(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let before = |ids: &[_]| ids.iter().filter_map(|id| self.positions.get(id).copied()).collect();
        // Only an altered record can hold a cycle, and the page says so at its top.
        let Ok(dag) = Dag::new(self.nodes.iter().map(|node| before(&node.summary.after)).collect()) else {
            return Ok(());
        };
        let (cells, columns, rows) = arrange(&dag);
        let letters = self.nodes.iter().map(|node| node.label.chars().count()).max().unwrap_or(0);
        let width = (letters.min(LONGEST_LABEL) + 2) * LETTER_WIDTH + 22;
        let room = PAGE_WIDTH.saturating_sub(columns * width) / columns.saturating_sub(1).max(1);
        let gap = room.clamp(GAPS.0, GAPS.1);
        let corner =
            |node: usize| (MARGIN + cells[node].0 * (width + gap), MARGIN + cells[node].1 * ROW_PITCH / 2);

        write!(
            f,
            r#"<h2>Graph <small>from left to right; the critical path is in bold</small></h2><div class="card scroll"><svg role="img" aria-label="The graph" width="{}" height="{}">"#,
            (columns * (width + gap)).saturating_sub(gap) + 2 * MARGIN,
            rows * ROW_PITCH,
        )?;
        let is_critical = |&(from, to): &(usize, usize)| {
            self.nodes[from].critical.is_some_and(|place| self.nodes[to].critical == Some(place + 1))
        };
        let mut edges: Vec<_> =
            (0..dag.len()).flat_map(|to| dag.needs(to).iter().map(move |&from| (from, to))).collect();
        edges.sort_by_key(is_critical);
        for edge @ (from, to) in edges {
            let blocks = self.nodes[to].summary.blocked_by.as_ref() == Some(self.nodes[from].id);
            let class = if is_critical(&edge) {
                "critical"
            } else if blocks {
                "blocking"
            } else {
                ""
            };
            let ((x1, y1), (x2, y2)) = (corner(from), corner(to));
            let (x1, y1, y2) = (x1 + width, y1 + BOX_HEIGHT / 2, y2 + BOX_HEIGHT / 2);
            let middle = usize::midpoint(x1, x2);
            writeln!(f, r#"<path class="{class}" d="M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}"/>"#)?;
        }
        for (position, node) in self.nodes.iter().enumerate() {
            let (x, y) = corner(position);
            writeln!(
                f,
                r##"<a href="#n{position}" class="{}"><title>{}</title><rect x="{x}" y="{y}" width="{width}" height="{BOX_HEIGHT}" rx="6"/><text x="{}" y="{}">{} {}</text></a>"##,
                node.classes(),
                node.tooltip(),
                x + 9,
                y + 16,
                node.mark(),
                Text(shortened(&node.label)),
            )?;
        }
        f.write_str("</svg></div>")
    }
}

fn shortened(label: &str) -> String {
    if label.chars().count() <= LONGEST_LABEL {
        return label.to_owned();
    }
    label.chars().take(LONGEST_LABEL - 1).chain(['…']).collect()
}

/// Each node's column and its height in half rows, and then the numbers of columns and of rows.
///
/// A column is centred, and sorted by the mean height of each node's needs, so that few edges cross.
fn arrange(dag: &Dag) -> (Vec<(usize, usize)>, usize, usize) {
    let depths = dag.depths();
    let mut columns = vec![Vec::new(); depths.iter().max().map_or(0, |deepest| deepest + 1)];
    depths.iter().enumerate().for_each(|(node, &depth)| columns[depth].push(node));
    let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
    let mut cells = vec![(0, 0); dag.len()];
    for (column, nodes) in columns.iter_mut().enumerate() {
        nodes.sort_by_cached_key(|&node| {
            let needs = dag.needs(node);
            (needs.iter().map(|&need| cells[need].1 * 16).sum::<usize>()).checked_div(needs.len())
        });
        let top = rows - nodes.len();
        nodes.iter().enumerate().for_each(|(row, &node)| cells[node] = (column, top + 2 * row));
    }
    (cells, columns.len(), rows)
}
