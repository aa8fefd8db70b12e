//! `bowline history`.

use bowline::stack::Revision;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_stack::{Flags, Output};

use super::open_for_reading;
use super::sandbox::Reach;
use crate::args::{ClusterArgs, Format, GlobalArgs, SourceArgs};
use crate::{output, table};

pub async fn history(
    global: &GlobalArgs,
    reference: &str,
    format: Option<Format>,
    cluster: &ClusterArgs,
    source: SourceArgs,
) -> Result<(), Error> {
    let flags = Flags { output: format.map(Into::into), ..Flags::default() };
    let (stack, settings) = open_for_reading(global, source.open_options(global, flags))?;
    let revisions = Reach::new(cluster, |_| {})?.direct(stack).history(reference).await?;
    if revisions.is_empty() {
        return Err(
            Diagnostic::coded(ErrorCode::NotInstalled, format!("`{reference}` is not installed")).into()
        );
    }
    if settings.output == Output::Json {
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
