//! `bowline plan` and `bowline graph`.

use bowline::stack::{Edge, Plan, Step};
use bowline::unstable::OpenOptions;
use bowline::{Diagnostic, Error};
use bowline_core::text;
use bowline_stack::{Flags, Output};

use super::open_for_reading;
use crate::args::{GlobalArgs, GraphFormat, PlanArgs};
use crate::{output, table};

pub fn options(global: &GlobalArgs, args: PlanArgs) -> Result<OpenOptions, Diagnostic> {
    let flags = Flags { output: args.output.map(Into::into), ..args.select.flags() };
    Ok(args.source.open_options(global, args.overrides.add_to(flags)?))
}

pub async fn plan(global: &GlobalArgs, args: PlanArgs) -> Result<(), Error> {
    let (stack, settings) = open_for_reading(global, options(global, args)?)?;
    Ok(print(&stack.plan().await?, settings.output)?)
}

pub async fn graph(global: &GlobalArgs, options: OpenOptions, format: GraphFormat) -> Result<(), Error> {
    let (stack, _) = open_for_reading(global, options)?;
    let plan = stack.plan().await?;
    Ok(output::data(&match format {
        GraphFormat::Dot => plan.to_dot(),
        GraphFormat::Mermaid => plan.to_mermaid(),
    })?)
}

pub fn print(plan: &Plan, format: Output) -> Result<(), Diagnostic> {
    output::data(&render(plan, format)?)
}

pub fn render(plan: &Plan, format: Output) -> Result<String, Diagnostic> {
    if format == Output::Json {
        return output::json_text(plan);
    }
    let profile = plan.profile().map(|profile| format!(", profile {profile}")).unwrap_or_default();
    let nodes = text::count(plan.steps().len(), "node");
    let heading = format!("Stack {}{profile}: {nodes}, up to {} at once", plan.name(), plan.concurrency());
    let has_waves = plan.steps().iter().any(|step| step.wave > 0);
    let row = |step: Step| {
        let need =
            |edge: &Edge| format!("{}{}", edge.name, if edge.is_inferred { " (inferred)" } else { "" });
        let reasons: Vec<String> =
            step.selected_by.into_iter().filter(|reason| reason != "default:all").collect();
        [
            step.group.to_string(),
            if has_waves { step.wave.to_string() } else { String::new() },
            step.id.to_string(),
            step.source,
            step.edges.iter().map(need).collect::<Vec<_>>().join(", "),
            step.tags.join(","),
            reasons.join(", "),
        ]
    };
    let rows = plan.groups().into_iter().flatten().map(row);
    let table = table::render(["GROUP", "WAVE", "ID", "SOURCE", "NEEDS", "TAGS", "SELECTED BY"], rows);
    Ok(format!("{}\n\n{table}", output::printable(&heading)))
}
