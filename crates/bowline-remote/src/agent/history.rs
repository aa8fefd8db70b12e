//! Finding runs and requests among the stacks that a client may read.

use std::cmp::Reverse;

use bowline_journal::{Journal, RawRun, RunEntry};

use super::Shared;
use super::access::Caller;
use crate::Result;
use crate::protocol::{Search, Ticket};

fn stacks(shared: &Shared, caller: &Caller, search: &Search) -> Result<Vec<String>> {
    match &search.stack {
        Some(stack) => caller.require(stack).map(|()| vec![stack.clone()]),
        None => Ok(shared.store.stacks()?.into_iter().filter(|stack| caller.may_use(stack)).collect()),
    }
}

/// Newest first.
pub(super) fn runs(shared: &Shared, caller: &Caller, search: &Search) -> Result<Vec<RunEntry>> {
    let mut found = Vec::new();
    // A stack's journal has no other's runs.
    let within = Search { stack: None, ..search.clone() };
    for stack in stacks(shared, caller, search)? {
        found.extend(within.in_journal(&Journal::open(&shared.store.folder(&stack))?)?);
    }
    found.sort_by_key(|run| Reverse(run.started_at));
    found.truncate(search.limit.unwrap_or(usize::MAX));
    Ok(found)
}

pub(super) fn latest_run(shared: &Shared, caller: &Caller, search: &Search) -> Result<RawRun> {
    let latest = runs(shared, caller, &Search { limit: Some(1), ..search.clone() })?.pop();
    let run = latest.ok_or_else(|| search.not_found("the agent"))?;
    Journal::open(&shared.store.folder(&run.stack_name))?.raw(Some(&run.run_id))
}

/// It may still be making its checks, and so be in no journal.
pub(super) fn latest_request(shared: &Shared, caller: &Caller, search: &Search) -> Result<Option<Ticket>> {
    let mut found = Vec::new();
    for stack in stacks(shared, caller, search)? {
        let records = shared.store.records(&stack)?.into_iter();
        let mut fitting =
            records.filter(|record| record.is_run() && search.fits(record.profile.as_ref(), &record.run_id));
        found.extend(fitting.next().map(|record| (record.received_at, shared.ticket(&stack, &record))));
    }
    Ok(found.into_iter().max_by_key(|(received_at, _)| *received_at).map(|(_, ticket)| ticket))
}
