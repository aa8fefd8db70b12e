//! When each node ran, and in which phase it spent its time.

use std::fmt::{self, Formatter};
use std::time::Duration;

use bowline_core::duration::{self, brief};
use bowline_core::event::Phase;
use jiff::Timestamp;

use super::Page;
use super::markup::Text;

const MOST_TICKS: u64 = 8;
/// Round steps for the axis, in milliseconds.
const TICKS: [u64; 18] = [
    5, 20, 50, 100, 250, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000, 60_000, 120_000, 300_000, 600_000,
    1_800_000, 3_600_000,
];

impl Page<'_> {
    pub(super) fn timeline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let summary = self.audit.summary;
        if summary.order.is_empty() {
            return Ok(());
        }
        let whole = u64::try_from(summary.entry.elapsed().as_millis()).unwrap_or(0).max(1);
        let percent = |milliseconds: f64| (milliseconds * 100.0 / whole as f64).clamp(0.0, 100.0);
        let place = |start: Timestamp, end: Timestamp| {
            let [left, right] = [start, end]
                .map(|time| percent(time.duration_since(summary.entry.started_at).as_millis_f64()));
            format!("left:{left:.2}%;width:{:.2}%", (right - left).max(0.0))
        };

        f.write_str(
            r#"<h2>Timeline <small>pale is waiting for readiness; the critical path is in bold</small></h2>"#,
        )?;
        f.write_str(r#"<div class="card"><p class="path">Critical path: "#)?;
        for (index, &id) in self.audit.critical_path.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { " → " })?;
            self.link(f, id)?;
            let time = summary.nodes.get(id).and_then(|node| summary.time_of(node));
            f.write_str(&time.map(brief).unwrap_or_default())?;
        }
        let tick = TICKS.into_iter().find(|tick| whole / tick < MOST_TICKS).unwrap_or(whole / MOST_TICKS);
        write!(f, r#"</p><div class="timeline" style="--tick:{:.3}%">"#, percent(tick as f64))?;
        f.write_str(r#"<div class="axis"><span></span><div>"#)?;
        for at in (0..=whole / tick).map(|step| step * tick) {
            let label = duration::format(Duration::from_millis(at));
            write!(f, r#"<span style="left:{:.2}%">{label}</span>"#, percent(at as f64))?;
        }
        f.write_str("</div><span></span></div>\n")?;

        for &position in summary.order.iter().filter_map(|id| self.positions.get(id)) {
            let node = &self.nodes[position];
            let Some((start, end)) = summary.span_of(node.summary) else { continue };
            write!(
                f,
                r##"<a href="#n{position}" class="{}" title="{}"><span>{} {}</span><div><b style="{}"></b>"##,
                node.classes(),
                node.tooltip(),
                node.mark(),
                Text(&node.label),
                place(start, end),
            )?;
            for step in
                node.summary.steps.iter().filter(|step| matches!(step.phase, Phase::Wait | Phase::Verify))
            {
                write!(f, r#"<i style="{}"></i>"#, place(step.started_at, step.ended_at.unwrap_or(end)))?;
            }
            writeln!(f, "</div><span>{}</span></a>", brief(end.duration_since(start)))?;
        }
        f.write_str("</div></div>")
    }
}
