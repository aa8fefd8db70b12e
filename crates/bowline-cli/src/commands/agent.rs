//! `bowline agent`.

use bowline::unstable::is_run_variable;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_remote::agent::{Agent, Options};

use super::refuse_flags;
use crate::args::{AgentArgs, GlobalArgs};
use crate::output;
use crate::signals::StopSignals;

pub async fn agent(global: &GlobalArgs, args: AgentArgs) -> Result<(), Error> {
    refuse_flags("each bundle says how its stack is read", &global.reading_flags())?;
    let config = global.config.clone().ok_or_else(|| {
        Diagnostic::coded(ErrorCode::Usage, "the agent needs a configuration, which says whom it trusts")
            .with_hint("name the file with --config; docs/agent.md describes it")
    })?;
    let program = std::env::current_exe().map_err(|error| {
        Diagnostic::coded(ErrorCode::System, "cannot find bowline's own program").with_cause(error)
    })?;
    let mut stops = StopSignals::listen()?;
    let worker = (program, vec!["agent-worker".into()]);
    let agent =
        Agent::open(Options { config, listen: args.listen, worker, is_run_variable, log: output::note })?;
    Ok(agent.serve(async || stops.next().await).await?)
}
