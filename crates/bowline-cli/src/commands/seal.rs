//! `bowline seal`, `plan --bundle`, `keygen`, `sign` and `verify`, and the flags that run a sealed plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline::unstable::event::Command;
use bowline::unstable::seal::{self, Bundle, FileNames, PLAN_BUNDLE, PrivateKey, PublicKey, Sealed, Trust};
use bowline::unstable::{Diagnostic, OpenOptions, Output, Stack, Target, limits, text};
use serde_json::{Value, json};

use super::sandbox::Reach;
use super::{open_for, open_for_reading, plan, refuse_flags, refuse_stack_flags};
use crate::args::{FailMode, Format, GlobalArgs, PlanCommandArgs, SealArgs, SealedArgs, SealedCommand};
use crate::exit::Failure;
use crate::{diff, output};

pub async fn seal(global: &GlobalArgs, args: SealArgs) -> Result<(), Failure> {
    let packs_inputs = args.bundle.unwrap_or(true);
    if args.bundle_file.is_some() && !packs_inputs {
        return Err(Diagnostic::new("--bundle-file has no effect with --bundle=false").into());
    }
    let usual = FileNames::default();
    let names = FileNames {
        plan: args.plan_file.unwrap_or(usual.plan),
        inputs: args.bundle_file.or(usual.inputs).filter(|_| packs_inputs),
        attestation: args.attestation_file.unwrap_or(usual.attestation),
    };
    let mut options = plan::options(global, args.plan);
    options.flags.concurrency = args.concurrency;
    options.flags.fail_fast = args.fail_mode.map(|mode| mode == FailMode::FailFast);
    let command = match args.command {
        SealedCommand::Apply => Command::Apply,
        SealedCommand::Delete => Command::Delete,
    };
    let stack = open_for(&options, command)?;
    let sealed = stack.seal().await?;
    let folder = match args.out {
        Some(folder) => folder,
        None => own_folder(global, "sealed")?.join(&sealed.hash().hex()[..16]),
    };
    sealed.write_folder(&folder, &names)?;
    note_hook_files(&sealed);
    output::note(&format!("Sealed {}", summary(&sealed)));
    Ok(match stack.settings().output {
        Output::Json => output::json(&json!({"path": folder, "planHash": sealed.hash()})),
        Output::Table => output::data(&format!("{}\n", folder.display())),
    }?)
}

/// `bowline plan`, which seals if it is given a bundle to write.
pub async fn plan(global: &GlobalArgs, args: PlanCommandArgs) -> Result<(), Failure> {
    if !args.bundle_diff_summary && (args.cluster.sandbox || args.cluster.target() != Target::default()) {
        let error = Diagnostic::new("`plan` reaches a cluster only with --bundle-diff-summary");
        return Err(error.with_hint("leave out --sandbox, --kubeconfig and --context").into());
    }
    let Some(path) = &args.bundle else { return plan::plan(global, args.plan).await };
    let stack = open_for_reading(&plan::options(global, args.plan))?;
    let (sealed, found) = if args.bundle_diff_summary {
        let reach = Reach::new(&stack, &args.cluster, |_| {})?;
        let bound = stack.seal_bound(|| reach.access(), args.prune).await;
        if reach.close()? && bound.is_ok() {
            let error = Diagnostic::new("the plan would be bound to a sandbox that is gone");
            return Err(error.with_hint("start one that lasts with `bowline sandbox up`").into());
        }
        bound.map(|(sealed, found)| (sealed, Some(found)))?
    } else {
        (stack.seal().await?, None)
    };
    sealed.to_bundle()?.write(path)?;
    let placements = sealed.plan().nodes.iter().map(|node| &node.placement);
    plan::print(&stack.declared().placed(placements)?, stack.settings().output)?;
    if let Some(found) = found.filter(|_| stack.settings().output == Output::Table) {
        output::data(&format!("\n{}", diff::text(&found, false)))?;
    }
    note_hook_files(&sealed);
    output::note(&format!("Wrote {}: {}", path.display(), summary(&sealed)));
    Ok(())
}

pub fn keygen(global: &GlobalArgs, out: Option<PathBuf>) -> Result<(), Failure> {
    refuse_flags("a key is for every profile", &[("--profile", global.profile.is_some())])?;
    let path = match out {
        Some(path) => refuse_stack_flags(global, "keygen --out").map(|()| path)?,
        None => own_folder(global, "keys")?.join("ed25519.json"),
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

pub fn sign(global: &GlobalArgs, path: &Path, key: &Path) -> Result<(), Failure> {
    refuse_stack_flags(global, "sign")?;
    let key = PrivateKey::read(key)?;
    let mut bundle = Bundle::read(path, &limits()?)?;
    let (content, _) = examine(&bundle, path)?;
    bundle.sign(&key, &seal::now())?;
    bundle.write(path)?;
    output::note(&format!("Signed {} with the key {}: {content}", path.display(), key.public()));
    Ok(())
}

pub fn verify(global: &GlobalArgs, path: &Path, key: &Path, format: Format) -> Result<(), Failure> {
    refuse_stack_flags(global, "verify")?;
    let key = PublicKey::read(key)?;
    let bundle = Bundle::read_unchecked(path, &limits()?)?;
    let time = bundle.verify(&key).map_err(|error| seal::unusable(path, error))?;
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

/// Says what the bundle holds, once that is known to be usable, and gives the hash of a plan.
fn examine(bundle: &Bundle, path: &Path) -> Result<(String, Value), Diagnostic> {
    if bundle.kind() != PLAN_BUNDLE {
        let run = bundle.field("runId").and_then(Value::as_str).unwrap_or_default();
        return Ok((output::printable(&format!("the record of the run {run}")), Value::Null));
    }
    let sealed = Sealed::from_bundle(bundle, &limits()?).map_err(|error| seal::unusable(path, error))?;
    Ok((summary(&sealed), sealed.hash().to_string().into()))
}

/// Has the stack opened from the sealed plan that the flags name, if they name one.
pub async fn choose(args: &SealedArgs, options: &mut OpenOptions) -> Result<(), Failure> {
    let sealed = match (&args.from_bundle, &args.sealed_dir) {
        (Some(path), _) => seal::read_bundle(path, trust(args)?)?,
        (None, Some(folder)) => Stack::complete(Sealed::read_folder(folder, &limits()?)?, options).await?,
        (None, None) => return Ok(()),
    };
    options.sealed = Some(Arc::new(sealed));
    Ok(())
}

fn trust(args: &SealedArgs) -> Result<Trust, Diagnostic> {
    let contradiction = |flag| Err(Diagnostic::new(format!("{flag}=false contradicts --bundle-pub")));
    match (&args.bundle_pub, args.require_signed, args.verify_bundle) {
        (Some(_), Some(false), _) => contradiction("--require-signed"),
        (Some(_), _, Some(false)) => contradiction("--verify-bundle"),
        (Some(path), ..) => PublicKey::read(path).map(Trust::SignedBy),
        (None, Some(true), _) => Err(Diagnostic::new("--require-signed needs the key to trust")
            .with_note("anyone can sign a bundle, so the key inside it proves nothing")
            .with_hint("give the signer's public key with --bundle-pub")),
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
    bowline::unstable::journal::make_folder(&folder)
        .map_err(|error| Diagnostic::new(format!("cannot create {}", folder.display())).with_cause(error))?;
    Ok(folder.join(name))
}
