//! `bowline plan` and `bowline graph`.

use bowline::unstable::{Diagnostic, Flags, Node, OpenOptions, Output, Plan, text};

use super::open_for_reading;
use crate::args::{GlobalArgs, GraphFormat, PlanArgs};
use crate::exit::Failure;
use crate::{output, table};

pub fn options(global: &GlobalArgs, args: PlanArgs) -> OpenOptions {
    args.source.open_options(global, Flags { output: args.output.map(Into::into), ..args.select.flags() })
}

pub async fn plan(global: &GlobalArgs, args: PlanArgs) -> Result<(), Failure> {
    let stack = open_for_reading(&options(global, args))?;
    Ok(print(&stack.plan().await?, stack.settings().output)?)
}

pub async fn graph(options: &OpenOptions, format: GraphFormat) -> Result<(), Failure> {
    let plan = open_for_reading(options)?.plan().await?;
    Ok(output::data(&match format {
        GraphFormat::Dot => plan.to_dot(),
        GraphFormat::Mermaid => plan.to_mermaid(),
    })?)
}

pub fn print(plan: &Plan, format: Output) -> Result<(), Diagnostic> {
    if format == Output::Json {
        return output::json(plan);
    }
    let (stack, nodes) = (plan.stack(), plan.nodes());
    let profile = stack.profile.as_ref().map(|profile| format!(", profile {profile}")).unwrap_or_default();
    let heading = format!(
        "Stack {}{profile}: {}, up to {} at once",
        stack.name,
        text::count(nodes.len(), "node"),
        stack.runner.concurrency
    );
    let has_waves = nodes.iter().any(|node| node.effective_wave > 0);
    let row = |node: &Node| {
        let needs = node.needs.iter().map(|need| {
            format!(
                "{}{}",
                need.name,
                if need.inferred.is_empty() || need.place().is_some() { "" } else { " (inferred)" }
            )
        });
        [
            node.execution_group.to_string(),
            if has_waves { node.effective_wave.to_string() } else { String::new() },
            node.id.to_string(),
            source_of(node),
            needs.collect::<Vec<_>>().join(", "),
            node.tags.join(","),
            node.selected_by
                .iter()
                .filter(|reason| *reason != "default:all")
                .cloned()
                .collect::<Vec<_>>()
                .join(", "),
        ]
    };
    let rows = plan.execution_groups().into_iter().flatten().map(|node| row(&nodes[node]));
    let table = table::render(["GROUP", "WAVE", "ID", "SOURCE", "NEEDS", "TAGS", "SELECTED BY"], rows);
    output::data(&format!("{}\n\n{table}", output::printable(&heading)))
}

pub fn source_of(node: &Node) -> String {
    let source = bowline::unstable::redact(node.source());
    let version = node.release().and_then(|release| release.version.as_ref());
    version.map_or_else(|| source.clone(), |version| format!("{source} {version}"))
}
