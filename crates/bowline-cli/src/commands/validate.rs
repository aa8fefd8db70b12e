//! `bowline validate`.

use std::path::PathBuf;

use bowline::unstable::validate_definitions;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_core::text::count;

use super::{open_for_reading, refuse_stack_flags};
use crate::args::{GlobalArgs, SelectArgs, SourceArgs};
use crate::console::warning_report;
use crate::output;

pub async fn stack(global: &GlobalArgs, select: SelectArgs, source: SourceArgs) -> Result<(), Error> {
    let (stack, _) = open_for_reading(global, source.open_options(global, select.flags()))?;
    let plan = stack.validated_plan().await?;
    let verdict = format!("The stack {} is valid: {}.", plan.name(), count(plan.steps().len(), "node"));
    Ok(output::data(&format!("{}\n", output::printable(&verdict)))?)
}

pub fn files(global: &GlobalArgs, paths: &[PathBuf]) -> Result<(), Error> {
    refuse_stack_flags(global, "validate FILE")?;
    let read = |path: &PathBuf| {
        let unreadable = |error| {
            Diagnostic::coded(ErrorCode::FileUnreadable, format!("cannot read `{}`", path.display()))
                .with_cause(error)
                .with_hint("to check a stack, name its folder with --config")
        };
        Ok::<_, Diagnostic>((path.display().to_string(), std::fs::read(path).map_err(unreadable)?))
    };
    let files = paths.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let (definitions, instances, warnings) = validate_definitions(&files)?;
    warnings.iter().for_each(|warning| output::note(&warning_report(None, warning)));
    Ok(output::data(&format!(
        "Valid: {}, {}.\n",
        count(definitions, "definition"),
        count(instances, "instance")
    ))?)
}
