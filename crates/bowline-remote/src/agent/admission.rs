//! Starting a request, or joining the one that it repeats.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bowline_core::{Diagnostic, Digest, ErrorCode};
use bowline_journal::{Journal, new_run_id};
use jiff::Timestamp;
use serde_json::json;

use super::access::Caller;
use super::store::{FORMAT, Key, Outcome, Record};
use super::upload::Upload;
use super::{Shared, worker};
use crate::Result;
use crate::http::{Refusal, blocking};
use crate::protocol::{Request, Ticket};

const LONGEST_ID: usize = 200;

/// Refuses what is wrong whatever the bundle is, before that is read.
pub(super) fn check(shared: &Shared, request: &Request) -> Result<()> {
    let is_fit = |id: &String| (1..=LONGEST_ID).contains(&id.len()) && !id.contains(char::is_control);
    if !request.run_id.iter().chain([&request.nonce]).all(is_fit) {
        return Err(Diagnostic::coded(
            ErrorCode::Usage,
            format!("an id is one line of 1 to {LONGEST_ID} bytes"),
        ));
    }
    match request.variables.keys().find(|name| !(shared.options.is_run_variable)(name) || name.contains('='))
    {
        Some(name) => Err(Diagnostic::coded(ErrorCode::NotAllowed, format!("a request may not set {name}"))),
        None => Ok(()),
    }
}

pub(super) async fn admit(
    shared: &Arc<Shared>,
    caller: &Caller,
    request: Request,
    upload: Upload,
) -> Result<Ticket, Refusal> {
    caller.require(&upload.stack)?;
    let stack = upload.stack.clone();
    let key_of = |record: &Record| Key { stack: stack.clone(), number: record.number };
    let _turn = shared.admitting.lock().await;
    let (reader, name) = (shared.clone(), stack.clone());
    let records = blocking(move || reader.store.records(&name)).await?;
    let clusters =
        (upload.grant.kubeconfig.as_ref().map(|file| file.to_string_lossy()), &upload.grant.context);
    let mut same = json!([
        upload.plan_hash,
        clusters,
        request.order,
        request.variables,
        request.run_id,
        request.is_preview
    ]);
    same.sort_all_objects();
    let work = Digest::of(same.to_string());

    let is_running = |record: &Record| shared.worker(&key_of(record)).is_some();
    if let Some(record) = repeated(&records, &request, &upload, work, is_running) {
        shared
            .log("request-joined", json!({"stack": stack, "runId": record.run_id, "by": caller.to_string()}));
        return Ok(Ticket { is_joined: record.nonce != request.nonce, ..shared.ticket(&stack, record) });
    }
    if shared.is_draining.load(Ordering::Relaxed) {
        return Err(Refusal::busy("the agent is shutting down"));
    }
    if shared.workers.borrow().len() >= shared.limits.runs.get().into() {
        return Err(Refusal::busy(format!("the agent is at its limit of {} runs", shared.limits.runs)));
    }
    let record = Record {
        format: FORMAT,
        number: records.first().map_or(1, |latest| latest.number + 1),
        profile: upload.profile.clone(),
        run_id: free_run_id(shared, &stack, &request, work, &records).await?,
        nonce: request.nonce.clone(),
        work,
        is_preview: request.is_preview,
        signed_at: upload.signed_at,
        received_at: Timestamp::now(),
        requested_by: format!(
            "{caller}, with a bundle that {} signed at {:.0}",
            upload.key, upload.signed_at
        ),
        outcome: None,
    };
    let (writer, name, saved) = (shared.clone(), stack.clone(), record.clone());
    blocking(move || writer.store.save(&name, &saved)).await?;
    let started = json!({
        "stack": stack,
        "profile": record.profile,
        "runId": record.run_id,
        "by": record.requested_by,
        "planHash": upload.plan_hash,
        "order": request.order,
    });
    worker::start(shared, record.clone(), request, upload)
        .inspect_err(|_| shared.store.forget(&key_of(&record)))?;
    shared.log("request-started", started);
    let old = records.iter().skip(usize::from(shared.limits.kept_logs.get()) - 1);
    old.filter(|record| !is_running(record)).for_each(|record| shared.store.forget(&key_of(record)));
    Ok(shared.ticket(&stack, &record))
}

/// The earlier request that stands for this one. One that did not succeed is tried afresh, which heals it.
fn repeated<'r>(
    records: &'r [Record],
    request: &Request,
    upload: &Upload,
    work: Digest,
    is_running: impl Fn(&Record) -> bool,
) -> Option<&'r Record> {
    let is_resent = |record: &&Record| {
        record.work == work
            && record.nonce == request.nonce
            && (record.outcome.is_some() || is_running(record))
    };
    if let Some(record) = records.iter().find(is_resent) {
        return Some(record);
    }
    // Only the latest run says what the cluster has.
    let latest = records.iter().find(|record| record.is_run() && record.profile == upload.profile)?;
    let is_same_bundle = latest.signed_at == upload.signed_at || request.run_id.is_some();
    let has_done_it = latest.outcome == Some(Outcome::Succeeded) && is_same_bundle;
    (latest.work == work && (has_done_it || is_running(latest))).then_some(latest)
}

/// A further attempt at a request gets its id with a number behind it.
async fn free_run_id(
    shared: &Shared,
    stack: &str,
    request: &Request,
    work: Digest,
    records: &[Record],
) -> Result<String> {
    let Some(wanted) = request.run_id.clone() else {
        return Ok(new_run_id());
    };
    let folder = shared.store.folder(stack);
    let recorded = blocking(move || Journal::open(&folder)?.runs(usize::MAX)).await?;
    let is_taken = |id: &String| {
        recorded.iter().any(|run| run.run_id == *id)
            || records.iter().any(|record| record.is_run() && record.run_id == *id)
    };
    if request.is_preview || !is_taken(&wanted) {
        return Ok(wanted);
    }
    let attempts: Vec<&Record> = records.iter().filter(|record| record.work == work).collect();
    if attempts.is_empty() || attempts.iter().any(|record| record.outcome == Some(Outcome::Succeeded)) {
        return Err(Diagnostic::coded(
            ErrorCode::Usage,
            format!("the stack `{stack}` already has a run `{wanted}`"),
        )
        .with_hint("choose another --run-id, or leave it out"));
    }
    Ok((2..).map(|attempt: u64| format!("{wanted}-{attempt}")).find(|id| !is_taken(id)).unwrap_or(wanted))
}
