//! `bowline history`.

use bowline::unstable::{Diagnostic, Flags, Output, Revision};

use super::open_for_reading;
use super::sandbox::Reach;
use crate::args::{ClusterArgs, Format, GlobalArgs, SourceArgs};
use crate::exit::Failure;
use crate::{output, table};

pub async fn history(
    global: &GlobalArgs,
    reference: &str,
    format: Option<Format>,
    cluster: &ClusterArgs,
    source: SourceArgs,
) -> Result<(), Failure> {
    let stack = open_for_reading(
        &source.open_options(global, Flags { output: format.map(Into::into), ..Flags::default() }),
    )?;
    let node = stack.node(reference)?;
    let reach = Reach::new(&stack, cluster, |_| {})?;
    let revisions = stack.history(node, reach.access()).await?;
    if revisions.is_empty() {
        return Err(Diagnostic::new(format!("`{}` is not installed", node.id)).into());
    }
    if stack.settings().output == Output::Json {
        return Ok(output::json(&revisions)?);
    }
    let row = |revision: Revision| {
        let updated = revision.updated.map(|time| time.strftime("%F %T UTC").to_string()).unwrap_or_default();
        let chart = [revision.chart, revision.chart_version].join("-").trim_matches('-').to_owned();
        [
            revision.revision.to_string(),
            updated,
            revision.status,
            chart,
            revision.app_version,
            revision.description,
        ]
    };
    let headings = ["REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION", "DESCRIPTION"];
    Ok(output::data(&table::render(headings, revisions.into_iter().map(row)))?)
}
