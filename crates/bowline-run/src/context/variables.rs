//! The variables of Helm and torque that say where and how to deploy. Each is obeyed or refused.

use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::Target;
use bowline_source::Environment;

const HELM_PREFIX: &str = "HELM_KUBE";
const HELM_CONTEXT: &str = "HELM_KUBECONTEXT";
const HELM_INSECURE: &str = "HELM_KUBEINSECURE_SKIP_TLS_VERIFY";

/// Helm's variables that replace a part of the kubeconfig, each with that part.
const HELM_OVERRIDES: [(&str, &str); 7] = [
    ("HELM_KUBEAPISERVER", "the cluster's `server`"),
    ("HELM_KUBECAFILE", "the cluster's `certificate-authority`"),
    (HELM_INSECURE, "the cluster's `insecure-skip-tls-verify`"),
    ("HELM_KUBETLS_SERVER_NAME", "the cluster's `tls-server-name`"),
    ("HELM_KUBETOKEN", "the user's `token`"),
    ("HELM_KUBEASUSER", "the user's `as`"),
    ("HELM_KUBEASGROUPS", "the user's `as-groups`"),
];

/// The flags of `torque stack` that bear on what a run does, or where.
const TORQUE_FLAGS: &str = "\
    config root profile kubeconfig context remote-agent remote-token secret-config secret-provider \
    cluster tag from-path release git-range include-deps include-dependents git-include-deps git-include-dependents \
    allow-missing-deps infer-deps infer-config-refs \
    dry-run diff plan-only continue-on-error fail-fast retry run-id resume replan allow-drift rerun-failed cache-apply \
    delete-confirm-threshold lock takeover lock-ttl lock-owner \
    sealed-dir from-bundle verify-bundle require-signed bundle-pub ws-listen capture capture-tag \
    concurrency progressive-concurrency kube-qps kube-burst max-parallel-per-namespace max-parallel-kind \
    parallelism-group-limit adaptive-min adaptive-window adaptive-ramp-successes adaptive-ramp-max-failure-rate \
    adaptive-cooldown-severe";

/// These look like a flag's, but `TORQUE_YES` is obeyed and hooks are given `TORQUE_RELEASE_NAME`.
const NOT_REFUSED: [&str; 2] = ["TORQUE_YES", "TORQUE_RELEASE_NAME"];

/// The target, with the context of `HELM_KUBECONTEXT` if it names none.
///
/// # Errors
///
/// Any other `HELM_KUBE` variable is refused. It would send one token to every cluster of a stack, and a `kubectl`
/// hook would not see it.
pub fn with_helm_variables(target: Target, environment: &Environment) -> Result<Target, Diagnostic> {
    for name in environment.names().filter(|name| name.starts_with(HELM_PREFIX) && *name != HELM_CONTEXT) {
        // `helm env` prints this one as `false` when it is not set.
        let is_off = |value: &str| ["0", "f", "false"].contains(&value.to_lowercase().as_str());
        if name == HELM_INSECURE && environment.text(name).is_some_and(is_off) {
            continue;
        }
        let hint = match HELM_OVERRIDES.iter().find(|(known, _)| *known == name) {
            Some((_, part)) => format!("unset it, and set {part} in the kubeconfig"),
            None => format!("unset it; {HELM_CONTEXT} and KUBECONFIG choose the cluster"),
        };
        return Err(not_obeyed(name).with_hint(hint));
    }
    let from_variable = || environment.text(HELM_CONTEXT).map(str::to_owned);
    Ok(Target { context: target.context.or_else(from_variable), ..target })
}

/// Refuses the variables by which torque lets a pipeline set the flags of a stack's commands.
pub fn refuse_torque_variables(environment: &Environment) -> Result<(), Diagnostic> {
    refuse_flag_variables(TORQUE_FLAGS.split_whitespace(), environment)
}

/// Refuses `TORQUE_<FLAG>` for each of these long flags.
pub fn refuse_flag_variables<'f>(
    flags: impl IntoIterator<Item = &'f str>,
    environment: &Environment,
) -> Result<(), Diagnostic> {
    for flag in flags {
        let name = format!("TORQUE_{}", flag.to_uppercase().replace('-', "_"));
        if environment.text(&name).is_some() && !NOT_REFUSED.contains(&name.as_str()) {
            let hint = format!(
                "torque takes it for --{flag}; unset it, and say the same with a flag or in the stack's files"
            );
            return Err(not_obeyed(&name).with_hint(hint));
        }
    }
    Ok(())
}

fn not_obeyed(name: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidSetting, format!("{name} is set, and bowline does not obey it"))
}
