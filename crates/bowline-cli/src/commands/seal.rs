//! `bowline seal`, `plan --bundle`, `keygen`, `sign` and `verify`, and the flags that run a sealed plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline::seal::Seal;
use bowline::stack::{Apply, Delete, Operation};
use bowline::unstable::{self, OpenOptions, limits};
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_core::text;
use bowline_seal::{Bundle, FileNames, PLAN_BUNDLE, PrivateKey, PublicKey, Sealed, unusable};
use bowline_stack::Output;
use serde_json::{Value, json};

use super::sandbox::Reach;
use super::{open, open_for_reading, plan, warn_unused, with_warnings};
use crate::args::{FailMode, Format, GlobalArgs, PlanCommandArgs, SealArgs, SealedArgs, SealedCommand};
use crate::{diff, output};

/// In the folder of the stack's state.
pub(super) const DEFAULT_KEY: &str = "keys/ed25519.json";

pub async fn seal(global: &GlobalArgs, args: SealArgs) -> Result<(), Error> {
    let packs_inputs = args.bundle.unwrap_or(true);
    if args.bundle_file.is_some() && !packs_inputs {
        return Err(
            Diagnostic::coded(ErrorCode::Usage, "--bundle-file has no effect with --bundle=false").into()
        );
    }
    let usual = FileNames::default();
    let names = FileNames {
        plan: args.plan_file.unwrap_or(usual.plan),
        inputs: args.bundle_file.or(usual.inputs).filter(|_| packs_inputs),
        attestation: args.attestation_file.unwrap_or(usual.attestation),
    };
    let mut options = plan::options(global, args.plan)?;
    options.flags.concurrency = args.concurrency;
    options.flags.fail_fast = args.fail_mode.map(|mode| mode == FailMode::FailFast);
    let operation = match args.command {
        SealedCommand::Apply => Operation::apply(Apply::new()),
        SealedCommand::Delete => Operation::delete(Delete::new()),
    };
    let (stack, settings) = open(options, &operation)?;
    let stack = with_warnings(global.log_level(), stack);
    let bundle = match args.command {
        SealedCommand::Apply => stack.seal().await?,
        SealedCommand::Delete => stack.seal_deletion().await?,
    };
    let (sealed, _) = unstable::contents(&bundle);
    let folder = match args.out {
        Some(folder) => folder,
        None => own_folder(global, "sealed")?.join(&sealed.hash().hex()[..16]),
    };
    sealed.write_folder(&folder, &names)?;
    note_hook_files(sealed);
    output::note(&format!("Sealed {}", summary(sealed)));
    Ok(match settings.output {
        Output::Json => output::json(&json!({"path": folder, "planHash": sealed.hash()})),
        Output::Table => output::data(&format!("{}\n", folder.display())),
    }?)
}

/// `bowline plan`, which seals if it is given a bundle to write.
pub async fn plan(global: &GlobalArgs, args: PlanCommandArgs) -> Result<(), Error> {
    if !args.bundle_diff_summary && args.cluster.sandbox {
        let error =
            Diagnostic::coded(ErrorCode::Usage, "`plan` reaches a cluster only with --bundle-diff-summary");
        return Err(error.with_hint("leave out --sandbox").into());
    }
    // A Helmfile project takes its default namespace from them.
    if !args.bundle_diff_summary && !unstable::helmfile::is_project(global.config.as_deref()) {
        let cluster = &args.cluster;
        warn_unused(
            global,
            &[("--kubeconfig", cluster.kubeconfig.is_some()), ("--context", cluster.context.is_some())],
        );
    }
    let Some(path) = &args.bundle else { return plan::plan(global, args.plan).await };
    let (stack, settings) = open_for_reading(global, plan::options(global, args.plan)?)?;
    let (bundle, found) = if args.bundle_diff_summary {
        let reach = Reach::new(&args.cluster, |_| {})?;
        let options = if args.prune { Seal::new().prune() } else { Seal::new() };
        let bound = reach.direct(stack).seal_with_diff(options).await;
        if reach.close()? && bound.is_ok() {
            let error =
                Diagnostic::coded(ErrorCode::Usage, "the plan would be bound to a sandbox that is gone");
            return Err(error.with_hint("start one that lasts with `bowline sandbox up`").into());
        }
        bound.map(|(bundle, found)| (bundle, Some(found)))?
    } else {
        (stack.seal().await?, None)
    };
    bundle.write(path)?;
    let (sealed, placed) = unstable::contents(&bundle);
    if let Some(placed) = placed {
        plan::print(placed, settings.output)?;
    }
    if let Some(found) = found.filter(|_| settings.output == Output::Table) {
        output::data(&format!("\n{}", diff::text(&found, false)))?;
    }
    note_hook_files(sealed);
    output::note(&format!("Wrote {}: {}", path.display(), summary(sealed)));
    Ok(())
}

pub fn keygen(global: &GlobalArgs, out: Option<PathBuf>) -> Result<(), Error> {
    warn_unused(global, &global.reading_flags());
    warn_unused(global, &[("--config", global.config.is_some() && out.is_some())]);
    let path = match out {
        Some(path) => path,
        None => own_folder(global, DEFAULT_KEY)?,
    };
    let public_path = match path.extension() {
        Some(ending) if ending == "json" => path.with_extension("pub.json"),
        _ => path.with_added_extension("pub"),
    };
    let key = PrivateKey::generate()?;
    key.write(&path)?;
    key.public().write(&public_path).inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    output::note(&format!(
        "Made the key {}\n  private, for `sign --key`: {}\n  public, for `verify --pub` and `--bundle-pub`: {}",
        key.public(),
        path.display(),
        public_path.display()
    ));
    Ok(())
}

pub fn sign(global: &GlobalArgs, path: &Path, key: &Path) -> Result<(), Error> {
    warn_of_stack_flags(global);
    let key = PrivateKey::read(key)?;
    let mut bundle = Bundle::read(path, &limits()?)?;
    let (content, _) = examine(&bundle, path)?;
    bundle.sign(&key, &unstable::signing_time())?;
    bundle.write(path)?;
    output::note(&format!("Signed {} with the key {}: {content}", path.display(), key.public()));
    Ok(())
}

pub fn verify(global: &GlobalArgs, path: &Path, key: &Path, format: Format) -> Result<(), Error> {
    warn_of_stack_flags(global);
    let key = PublicKey::read(key)?;
    let bundle = Bundle::read_unchecked(path, &limits()?)?;
    let time = bundle.verify(&key).map_err(|error| unusable(path, error))?;
    let (content, plan_hash) = examine(&bundle, path)?;
    Ok(match format {
        Format::Json => output::json(
            &json!({"kind": bundle.kind(), "planHash": plan_hash, "key": key.to_string(), "signedAt": time}),
        ),
        Format::Table => {
            let line = format!("{} is intact, and was signed with the key {key} at {time}", path.display());
            output::data(&format!("{}\n{content}\n", output::printable(&line)))
        }
    }?)
}

/// torque takes them on every command.
fn warn_of_stack_flags(global: &GlobalArgs) {
    warn_unused(global, &[("--config", global.config.is_some())]);
    warn_unused(global, &global.reading_flags());
}

/// Says what the bundle holds, once that is known to be usable, and gives the hash of a plan.
fn examine(bundle: &Bundle, path: &Path) -> Result<(String, Value), Diagnostic> {
    if bundle.kind() != PLAN_BUNDLE {
        let run = bundle.field("runId").and_then(Value::as_str).unwrap_or_default();
        return Ok((output::printable(&format!("the record of the run {run}")), Value::Null));
    }
    let sealed = Sealed::from_bundle(bundle, &limits()?).map_err(|error| unusable(path, error))?;
    Ok((summary(&sealed), sealed.hash().to_string().into()))
}

/// Has the stack opened from the sealed plan that the flags name, if they name one.
pub async fn choose(args: &SealedArgs, options: OpenOptions) -> Result<OpenOptions, Error> {
    let sealed = match (&args.from_bundle, &args.sealed_dir) {
        (Some(path), _) => read_bundle(path, args)?.1,
        (None, Some(folder)) => {
            unstable::with_inputs(Sealed::read_folder(folder, &limits()?)?, &options).await?
        }
        (None, None) => return Ok(options),
    };
    Ok(OpenOptions { sealed: Some(Arc::new(sealed)), ..options })
}

/// How far a bundle is checked before it is used.
#[derive(Clone, Copy, Debug)]
enum Trust {
    /// Only that the plan and its inputs belong together.
    Unchecked,
    /// Also every file against the bundle's manifest, which finds damage but not forgery.
    Intact,
    SignedBy(PublicKey),
}

/// Checks it as far as the flags say.
pub(super) fn read_bundle(path: &Path, args: &SealedArgs) -> Result<(Bundle, Sealed), Diagnostic> {
    let trust = trust(args)?;
    let limits = limits()?;
    let bundle = match trust {
        Trust::Intact => Bundle::read(path, &limits)?,
        _ => Bundle::read_unchecked(path, &limits)?,
    };
    let refused = |error: Diagnostic| unusable(path, error);
    if let Trust::SignedBy(key) = &trust {
        bundle.verify(key).map_err(refused)?;
    }
    let sealed = Sealed::from_bundle(&bundle, &limits).map_err(refused)?;
    Ok((bundle, sealed))
}

fn trust(args: &SealedArgs) -> Result<Trust, Diagnostic> {
    let contradiction =
        |flag| Err(Diagnostic::coded(ErrorCode::Usage, format!("{flag}=false contradicts --bundle-pub")));
    match (&args.bundle_pub, args.require_signed, args.verify_bundle) {
        (Some(_), Some(false), _) => contradiction("--require-signed"),
        (Some(_), _, Some(false)) => contradiction("--verify-bundle"),
        (Some(path), ..) => PublicKey::read(path).map(Trust::SignedBy),
        (None, Some(true), _) => {
            Err(Diagnostic::coded(ErrorCode::Usage, "--require-signed needs the key to trust")
                .with_note("anyone can sign a bundle, so the key inside it proves nothing")
                .with_hint("give the signer's public key with --bundle-pub"))
        }
        (None, _, Some(false)) => Ok(Trust::Unchecked),
        (None, ..) => Ok(Trust::Intact),
    }
}

/// They are found by looking at arguments, so the user should see what was taken.
fn note_hook_files(sealed: &Sealed) {
    const MOST_LISTED: usize = 20;
    let names: Vec<String> =
        sealed.inputs().iter().flat_map(|inputs| inputs.hook_files()).map(|(name, _)| name).collect();
    let (listed, rest) = names.split_at(names.len().min(MOST_LISTED));
    if !listed.is_empty() {
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        output::note(&output::printable(&format!(
            "Sealed for hooks and post-renderers: {}{more}",
            listed.join(", ")
        )));
    }
}

fn summary(sealed: &Sealed) -> String {
    let plan = sealed.plan();
    let stack = plan.stack_name.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
    let profile = plan.profile.as_ref().map(|name| format!(", profile {name}")).unwrap_or_default();
    let bound = match plan.binding.as_ref().map(|binding| &binding.prune) {
        Some(Some(pruning)) => format!(", pruning {}, bound to its diff", pruning.nodes.len()),
        Some(None) => ", bound to its diff".to_owned(),
        None => String::new(),
    };
    let nodes = text::count(plan.nodes.len(), "node");
    output::printable(&format!(
        "a plan to {} {nodes}{stack}{profile}{bound}, {}",
        plan.command,
        sealed.hash()
    ))
}

/// A folder among the stack's state, which git is told to ignore.
fn own_folder(global: &GlobalArgs, name: &str) -> Result<PathBuf, Diagnostic> {
    let folder = OpenOptions { config: global.config.clone(), ..OpenOptions::default() }.find_state_dir()?;
    bowline_journal::make_folder(&folder).map_err(|error| {
        Diagnostic::coded(ErrorCode::FileUnwritable, format!("cannot create {}", folder.display()))
            .with_cause(error)
    })?;
    Ok(folder.join(name))
}
