//! `bowline validate`.

use std::path::PathBuf;

use bowline::unstable::text::count;
use bowline::unstable::{Diagnostic, limits, validate_definitions};

use super::{open_for_reading, refuse_stack_flags};
use crate::args::{GlobalArgs, SelectArgs, SourceArgs};
use crate::console::warning_report;
use crate::exit::Failure;
use crate::output;

pub async fn stack(global: &GlobalArgs, select: SelectArgs, source: SourceArgs) -> Result<(), Failure> {
    let plan = open_for_reading(&source.open_options(global, select.flags()))?.validate().await?;
    let verdict = format!("The stack {} is valid: {}.", plan.stack().name, count(plan.nodes().len(), "node"));
    Ok(output::data(&format!("{}\n", output::printable(&verdict)))?)
}

pub fn files(global: &GlobalArgs, paths: &[PathBuf]) -> Result<(), Failure> {
    refuse_stack_flags(global, "validate FILE")?;
    let read = |path: &PathBuf| {
        let unreadable = |error| {
            Diagnostic::new(format!("cannot read `{}`", path.display()))
                .with_cause(error)
                .with_hint("to check a stack, name its folder with --config")
        };
        Ok::<_, Diagnostic>((path.display().to_string(), std::fs::read(path).map_err(unreadable)?))
    };
    let files = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let (definitions, instances, warnings) = validate_definitions(&files, &limits()?)?;
    warnings.iter().for_each(|warning| output::note(&warning_report(None, warning)));
    Ok(output::data(&format!(
        "Valid: {}, {}.\n",
        count(definitions, "definition"),
        count(instances, "instance")
    ))?)
}
