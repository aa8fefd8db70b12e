//! `bowline runs`, `status`, `audit` and `export`.

use bowline::event::Event;
use bowline::stack::{Apply, Operation};
use bowline::unstable::{self, OpenOptions};
use bowline::{Diagnostic, Error, ErrorCode, NodeId};
use bowline_core::duration::brief;
use bowline_core::text::count;
use bowline_journal::{Audit, AuditOptions, Retention, RunEntry, Summary, Tags};
use bowline_remote::protocol::Search;
use bowline_stack::{Flags, Output};
use jiff::Timestamp;
use serde::Serialize;

use super::records::Records;
use super::{refuse_flags, remote, warn_unused, watch};
use crate::args::{
    AuditArgs, AuditFormat, ExportArgs, Format, GlobalArgs, RemoteArgs, RunsArgs, RunsCommand, SourceArgs,
    StatusArgs, StatusFormat, View,
};
use crate::console::{Console, Style};
use crate::output::printable;
use crate::signals::StopSignals;
use crate::{output, table};

const DEFAULT_TAIL: usize = 50;
/// The whole of a failure is in `audit`, and would make a table unreadable.
const LONGEST_DETAIL: usize = 100;

pub async fn runs(global: &GlobalArgs, args: RunsArgs) -> Result<(), Error> {
    if let Some(RunsCommand::Trim { keep, older_than }) = args.command {
        refuse_flags("the runs of every profile are trimmed", &global.reading_flags())?;
        let since = older_than.map(|age| Timestamp::now().checked_sub(age).unwrap_or(Timestamp::MIN));
        let removed = open_options(global).journal()?.trim(Retention { latest: keep.unwrap_or(0), since })?;
        output::note(&format!("Removed {}.", count(removed.len(), "run")));
        return Ok(());
    }
    let (records, search) = open(global, &args.remote, None)?;
    let entries = records.list(&Search { limit: Some(args.limit), ..search }).await?;
    if args.output.map_or_else(|| prefers_json(global), |format| format == Format::Json) {
        return Ok(output::json(&entries)?);
    }
    if entries.is_empty() {
        output::note(&match records {
            Records::Local(options) => {
                format!("No run is recorded in {}.", options.journal()?.path().display())
            }
            Records::Remote(_) => "No run is recorded on the agent.".to_owned(),
        });
        return Ok(());
    }
    let row = |entry: &RunEntry| {
        [
            entry.run_id.clone(),
            entry.command.to_string(),
            entry.stack_name.clone(),
            entry.profile.clone().unwrap_or_default(),
            entry.status.to_string(),
            entry.started_at.strftime("%F %T UTC").to_string(),
            brief(entry.elapsed()),
            entry.totals.to_string(),
        ]
    };
    let headings = ["RUN", "COMMAND", "STACK", "PROFILE", "STATUS", "STARTED", "TIME", "NODES"];
    Ok(output::data(&table::render(headings, entries.iter().map(row)))?)
}

pub async fn status(global: &GlobalArgs, args: StatusArgs) -> Result<(), Error> {
    if args.serve.or(args.listen.listen).or(args.listen.ws_listen).is_some() {
        return serve(global, args).await;
    }
    let format = args.output.unwrap_or_else(|| match (args.follow, prefers_json(global)) {
        (false, false) => StatusFormat::Table,
        (false, true) => StatusFormat::Json,
        (true, false) => StatusFormat::Tty,
        (true, true) => StatusFormat::Raw,
    });
    let (is_raw, is_tty) = (format == StatusFormat::Raw, format == StatusFormat::Tty);
    refuse_flags("--output is neither tty nor raw", &[("--follow", args.follow && !is_tty && !is_raw)])?;
    refuse_flags("--output is not raw", &[("--tail", args.tail.is_some() && !is_raw)])?;
    refuse_flags("--output is not tty", &[("--console-details", args.view.console_details && !is_tty)])?;
    warn_unused(global, &[("a flag of the console", args.view != View::default() && !is_tty)]);
    let (records, search) = open(global, &args.remote, args.run_id)?;
    let found = records.find(&search, args.follow).await?;
    let run = &found.run;
    match format {
        StatusFormat::Table => {
            output::data(&format!("{}\n\n{}", headline(&run.summary), nodes(&run.summary)))?
        }
        StatusFormat::Json => output::json(&run.summary)?,
        StatusFormat::Raw => {
            json_line(&run.summary.entry)?;
            let last_skipped = run.events.iter().nth_back(args.tail.unwrap_or(DEFAULT_TAIL));
            records.replay(&found, last_skipped.map_or(0, |event| event.seq), args.follow, json_line).await?;
        }
        StatusFormat::Tty => {
            let console = Console::open(global.log_level(), Style::Text(args.view));
            let observer = console.observer();
            let show = |event: &Event| {
                observer(event);
                Ok(())
            };
            let replayed = records.replay(&found, 0, args.follow, show).await;
            console.close();
            replayed?;
            // The console sums up only a run that has ended.
            let summary = records.reload(run).await?.summary;
            if !summary.entry.status.has_ended() {
                output::note(&format!("\n{}", headline(&summary)));
            }
        }
    }
    Ok(run.verify()?)
}

/// Goes on after the run has ended, until a signal.
async fn serve(global: &GlobalArgs, args: StatusArgs) -> Result<(), Error> {
    let flags = [
        ("--output", args.output.is_some()),
        ("--tail", args.tail.is_some()),
        ("a flag of the console", args.view != View::default()),
    ];
    refuse_flags("the run is served and not printed", &flags)?;
    let (records, search) = open(global, &args.remote, args.run_id)?;
    let found = records.find(&search, true).await?;
    let mut stops = StopSignals::listen()?;
    let Some(live) = watch::serve(args.serve, &args.listen, &records)? else { return Ok(()) };
    let observer = live.observer();
    let show = |event: &Event| {
        observer(event);
        Ok(())
    };
    tokio::select! {
        replayed = records.replay(&found, 0, true, show) => replayed?,
        () = stops.next() => return Ok(()),
    }
    live.end();
    output::note("The run has ended. Its page is served until Ctrl-C.");
    stops.next().await;
    Ok(())
}

pub async fn audit(global: &GlobalArgs, args: AuditArgs) -> Result<(), Error> {
    let preferred = || if prefers_json(global) { AuditFormat::Json } else { AuditFormat::Table };
    let format = args.output.unwrap_or_else(preferred);
    if format == AuditFormat::Table {
        let flags = [
            ("--include-plan", args.include_plan.is_some()),
            ("--include-events", args.include_events.is_some()),
            ("--events", args.events.is_some()),
        ];
        refuse_flags("a table shows neither the plan nor events", &flags)?;
    }
    let usual = AuditOptions::default();
    let events = if args.include_events == Some(false) {
        refuse_flags("--include-events is false", &[("--events", args.events.is_some())])?;
        0
    } else {
        args.events.map_or(usual.events, |events| usize::try_from(events).unwrap_or(usize::MAX))
    };
    let options = AuditOptions {
        verify: args.verify.unwrap_or(usual.verify),
        include_plan: args.include_plan.unwrap_or(usual.include_plan),
        events,
    };
    let (records, search) = open(global, &args.remote, args.run_id)?;
    let raw = records.raw(&search).await?;
    let run = raw.read()?;
    let audit = Audit::new(&run, raw.path(), options);
    match format {
        AuditFormat::Html => output::data(&audit.to_html())?,
        AuditFormat::Json => output::json(&audit)?,
        AuditFormat::Table => output::data(&audit_text(&audit))?,
    }
    Ok(if options.verify { run.verify() } else { Ok(()) }?)
}

pub async fn export(global: &GlobalArgs, args: ExportArgs) -> Result<(), Error> {
    let (records, search) = open(global, &args.remote, args.run_id)?;
    let out = match (args.out, &records) {
        (None, Records::Remote(_)) => {
            let error = Diagnostic::coded(ErrorCode::Usage, "a run from an agent has no folder here");
            return Err(error.with_hint("name a file with --out").into());
        }
        (out, _) => out,
    };
    let raw = records.raw(&search).await?;
    let out = out.unwrap_or_else(|| raw.export_path());
    raw.export(&out, &Tags::new())?;
    Ok(output::data(&format!("{}\n", out.display()))?)
}

/// The records, and which of their runs the flags mean. On an agent, that is this folder's stack if it has one.
fn open(
    global: &GlobalArgs,
    remote: &RemoteArgs,
    run_id: Option<String>,
) -> Result<(Records, Search), Diagnostic> {
    let variables = [("--var", !global.var.is_empty()), ("--var-file", !global.var_file.is_empty())];
    refuse_flags("a recorded run is only read", &variables)?;
    let search =
        Search { stack: global.stack_name.clone(), profile: global.profile.clone(), run_id, limit: None };
    let Some(agent) = remote::connect(remote)? else { return Ok((Records::local(global), search)) };
    let stack = match search.stack {
        Some(name) => Some(name),
        None => own_name(global)?,
    };
    Ok((Records::Remote(agent), Search { stack, ..search }))
}

fn own_name(global: &GlobalArgs) -> Result<Option<String>, Diagnostic> {
    match unstable::name_of(&open_options(global)) {
        Ok(name) => Ok(name),
        Err(error) if error.code() == ErrorCode::StackNotFound && global.config.is_none() => Ok(None),
        // Showing another stack's run in its place would mislead.
        Err(error) => Err(error.problems()[0]
            .clone()
            .context("cannot tell which stack is meant")
            .with_hint("name it with --stack-name")),
    }
}

fn open_options(global: &GlobalArgs) -> OpenOptions {
    SourceArgs::default().open_options(global, Flags::default())
}

/// The stack's `cli.output`, if its files can be read. The journal can be without them.
fn prefers_json(global: &GlobalArgs) -> bool {
    super::open(open_options(global), &Operation::apply(Apply::new()))
        .is_ok_and(|(_, settings)| settings.output == Output::Json)
}

fn json_line(value: &impl Serialize) -> Result<(), Diagnostic> {
    output::data(&(serde_json::to_string(value).unwrap_or_default() + "\n"))
}

fn headline(Summary { entry, error, .. }: &Summary) -> String {
    let (heading, time) = (entry.heading(), brief(entry.elapsed()));
    let line = format!("{heading}, run {}: {} after {time}; {}", entry.run_id, entry.status, entry.totals);
    let lines = [line].into_iter().chain(error.iter().map(|error| format!("error: {error}")));
    lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

/// In the order in which they started.
fn nodes(summary: &Summary) -> String {
    let mut nodes: Vec<_> = summary.nodes.iter().collect();
    nodes.sort_by_key(|(_, node)| (node.started_at.is_none(), node.started_at));
    let rows = nodes.into_iter().map(|(id, node)| {
        [
            id.to_string(),
            node.status.to_string(),
            node.started_at.map(|_| node.attempt.to_string()).unwrap_or_default(),
            summary.time_of(node).map(brief).unwrap_or_default(),
            console::truncate_str(&printable(&node.detail()), LONGEST_DETAIL, "…").into_owned(),
        ]
    });
    table::render(["NODE", "STATUS", "ATTEMPT", "TIME", "DETAIL"], rows)
}

fn audit_text(audit: &Audit<'_>) -> String {
    let joined = |ids: &mut dyn Iterator<Item = &NodeId>, separator| {
        ids.map(NodeId::as_str).collect::<Vec<_>>().join(separator)
    };
    let mut facts = audit.facts();
    facts.push(("Record", audit.verdict()));
    facts.extend(
        (audit.critical_path.len() > 1)
            .then(|| ("Critical path", joined(&mut audit.critical_path.iter().copied(), " → "))),
    );
    let mut text = format!("{}\n\n", headline(audit.summary));
    text.extend(facts.iter().map(|(heading, fact)| format!("{heading:<15}{}\n", printable(fact))));
    for cluster in &audit.failure_clusters {
        let (nodes, attempts) = (cluster.affected_nodes, count(cluster.failed_events, "attempt"));
        let more = if nodes > cluster.example_node_ids.len() { ", …" } else { "" };
        text += &format!(
            "\nFailed in {} ({attempts}, {}): {}{more}\n  {}\n",
            count(nodes, "node"),
            cluster.error_class,
            printable(&joined(&mut cluster.example_node_ids.iter(), ", ")),
            printable(&cluster.error.to_string()),
        );
    }
    format!("{text}\n{}", nodes(audit.summary))
}
