//! `bowline handoff flux`.

use bowline::unstable::{Diagnostic, FluxTarget, Output, text};
use serde_json::json;

use super::sandbox::Reach;
use super::{open_for_reading, plan};
use crate::args::{FluxArgs, GlobalArgs};
use crate::console::warning_report;
use crate::exit::Failure;
use crate::output;

pub async fn flux(global: &GlobalArgs, args: FluxArgs) -> Result<(), Failure> {
    let stack = open_for_reading(&plan::options(global, args.plan))?;
    let reach = Reach::new(&stack, &args.cluster, |_| {})?;
    let target = FluxTarget {
        out: args.out.clone(),
        namespace: args.flux_namespace,
        source: args.git_repository.clone(),
        interval: args.interval,
    };
    let result = stack.handoff_flux(target, reach.access()).await;
    reach.close()?;
    let (handoff, way) = result?;
    if stack.settings().output == Output::Json {
        let files = Vec::from_iter(handoff.files.keys());
        return Ok(output::json(
            &json!({"files": files, "clusters": handoff.clusters, "gaps": handoff.gaps}),
        )?);
    }
    for gap in &handoff.gaps {
        let warning = Diagnostic::new(&gap.message).with_hint(&gap.hint);
        output::note(&format!("{}\n", warning_report(gap.node.as_ref(), &warning)));
    }
    let (out, source) = (args.out.display(), args.git_repository);
    output::note(&format!("Wrote {} to {out}.", text::count(handoff.files.len(), "file")));
    output::note(&match way {
        Some(_) => format!("Commit them to the repository of the GitRepository {source}, and then run:"),
        None => format!(
            "It is in no git repository. Make it the root of the GitRepository {source}, and then run:"
        ),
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
