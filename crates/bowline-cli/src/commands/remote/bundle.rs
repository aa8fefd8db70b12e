//! The bundle that goes to an agent: the stack sealed and signed now, or a file that is given.

use std::path::Path;
use std::sync::{Arc, Mutex};

use bowline::event::EventKind;
use bowline::seal::Seal;
use bowline::stack::Cancel;
use bowline::unstable::{OpenOptions, open, seal_for_agent, signing_time};
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_core::sync::locked;
use bowline_seal::{Bundle, PrivateKey};

use super::Submission;
use crate::args::{GlobalArgs, LogLevel};
use crate::commands::{refuse_flags, seal};
use crate::console::{Screen, warning_report};

pub struct Packed {
    pub bytes: Vec<u8>,
    /// Whether flags, variables or files are known to make it a dry run.
    pub is_preview: bool,
    pub warnings: Vec<Diagnostic>,
}

pub async fn pack(
    submission: &Submission,
    global: &GlobalArgs,
    screen: &Screen,
    cancel: &Cancel,
) -> Result<Packed, Error> {
    let Submission { order, open: options, sealed, key, .. } = submission;
    if sealed.sealed_dir.is_some() {
        let error = Diagnostic::coded(
            ErrorCode::Usage,
            "an agent runs only what is signed, which a folder cannot be",
        );
        return Err(error
            .with_hint("write a bundle with `plan --bundle`, and send it with --from-bundle")
            .into());
    }
    if let Some(path) = &sealed.from_bundle {
        let mut bundle = given(path, submission)?;
        if let Some(key) = key {
            bundle.sign(&PrivateKey::read(key)?, &signing_time())?;
        }
        let is_preview = order.dry_run == Some(true) || order.diff == Some(true);
        return Ok(Packed { bytes: bundle.pack()?, is_preview, warnings: Vec::new() });
    }
    let key = match key {
        Some(path) => PrivateKey::read(path)?,
        None => default_key(options)?,
    };
    let (stack, settings) =
        open(OpenOptions { uses_stand_in_secrets: true, ..options.clone() }, &order.operation())?;
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let (heard, screen, level) = (warnings.clone(), screen.clone(), global.log_level());
    let stack = stack.cancelled_by(cancel).observe(move |event| {
        if let EventKind::Warning { node, warning, .. } = &event.kind
            && level >= LogLevel::Warn
        {
            screen.print(&warning_report(node.as_ref(), warning));
            locked(&heard).push(warning.clone());
        }
    });
    let seal = if order.prune { Seal::new().prune() } else { Seal::new() };
    let mut bundle = seal_for_agent(&stack, order.command(), seal).await?;
    bundle.sign(&key, &signing_time())?;
    let warnings = std::mem::take(&mut *locked(&warnings));
    Ok(Packed { bytes: bundle.pack()?, is_preview: settings.is_dry_run(), warnings })
}

fn default_key(options: &OpenOptions) -> Result<PrivateKey, Diagnostic> {
    let path = options.find_state_dir()?.join(seal::DEFAULT_KEY);
    if !path.exists() {
        return Err(Diagnostic::coded(
            ErrorCode::Usage,
            "an agent runs only what is signed, and there is no key",
        )
        .with_hint(
            "name a private key that it trusts with --key, or send a signed bundle with --from-bundle",
        ));
    }
    PrivateKey::read(&path)
}

/// Refuses the flags that would change a sealed plan, which the agent never hears of.
fn given(path: &Path, Submission { open, sealed, .. }: &Submission) -> Result<Bundle, Diagnostic> {
    let (bundle, content) = seal::read_bundle(path, sealed)?;
    let (plan, flags) = (content.plan(), &open.flags);
    let overriding = flags.overrides.first().map(|given| given.flag.to_string());
    let changing = flags.first_selecting().or(overriding.as_deref());
    refuse_flags("a sealed plan runs as it is", &[(changing.unwrap_or_default(), changing.is_some())])?;
    refuse_flags("the agent has the secret providers", &[("--secret-config", open.secret_config.is_some())])?;
    let profile =
        bowline_stack::chosen_profile(flags, &|name| std::env::var(name).ok()).map(|given| given.value);
    for (what, wanted, sealed) in
        [("profile", &profile, &plan.profile), ("stack", &open.helmfile.stack_name, &plan.stack_name)]
    {
        if let Some(wanted) = wanted.as_ref().filter(|wanted| Some(*wanted) != sealed.as_ref()) {
            let error =
                Diagnostic::coded(ErrorCode::Usage, format!("the bundle is not of the {what} `{wanted}`"));
            return Err(error.with_hint("a sealed plan runs as it is; to run another, seal that one"));
        }
    }
    Ok(bundle)
}
