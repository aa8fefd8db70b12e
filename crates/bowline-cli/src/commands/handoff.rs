//! `bowline handoff flux`.

use bowline::handoff::Flux;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_core::text;
use bowline_stack::Output;

use super::sandbox::Reach;
use super::{open_for_reading, plan};
use crate::args::{FluxArgs, GlobalArgs};
use crate::console::warning_report;
use crate::output;

pub async fn flux(global: &GlobalArgs, args: FluxArgs) -> Result<(), Error> {
    let (stack, settings) = open_for_reading(global, plan::options(global, args.plan)?)?;
    let reach = Reach::new(&args.cluster, |_| {})?;
    let options = Flux::new(&args.out)
        .namespace(args.flux_namespace)
        .git_repository(&args.git_repository)
        .interval(args.interval);
    let options = if args.dry_run { options.dry_run() } else { options };
    let result = reach.direct(stack).handoff_flux(options).await;
    reach.close()?;
    let handoff = result?;
    if settings.output == Output::Json {
        return Ok(output::json(&handoff)?);
    }
    for gap in &handoff.gaps {
        let warning = Diagnostic::coded(ErrorCode::HandoffGap, &gap.message).with_hint(&gap.hint);
        output::note(&format!("{}\n", warning_report(gap.node.as_ref(), &warning)));
    }
    let (out, source) = (args.out.display(), args.git_repository);
    output::note(&format!("Wrote {} to {out}.", text::count(handoff.files.len(), "file")));
    if !handoff.suspended.is_empty() {
        let names: Vec<&str> = handoff.suspended.iter().map(|node| node.as_str()).collect();
        output::note(&output::printable(&format!("Suspended, for the reasons above: {}.", names.join(", "))));
    }
    if args.dry_run {
        output::note(
            "No cluster was written to. Run this again without --dry-run before Flux gets the files.",
        );
        return Ok(());
    }
    if handoff.transferred > 0 {
        output::note(&format!("Gave Flux the fields of {}.", text::count(handoff.transferred, "object")));
    }
    output::note(&if handoff.is_in_git_repository {
        format!("Commit them to the repository of the GitRepository {source}, and then run:")
    } else {
        format!("It is in no git repository. Make it the root of the GitRepository {source}, and then run:")
    });
    for (cluster, folder) in &handoff.clusters {
        let path = shell_word(&args.out.join(folder).display().to_string());
        let command = format!("  kubectl apply --server-side -k {path}");
        let place = if folder.is_empty() { String::new() } else { format!("   # in {cluster}") };
        output::note(&output::printable(&(command + &place)));
    }
    Ok(())
}

/// The text as one word of a command that is pasted into a shell.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
