//! What stops a bootstrap before it writes.

use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::{image_tag, items, label};
use bowline_template::semver::Version;
use serde_json::Value;

use super::flux::{CONTROLLERS, Manifest, VERSION_LABEL};
use super::rbac::{ADMIN, grants};
use super::survey::{Controllers, Survey};
use super::{FLUX_VERSION, FluxInstallation, KRO_VERSION, Rbac};

/// Whether the bootstrap may write to these controllers, in that namespace.
pub(super) fn claim(
    controllers: &Controllers,
    namespace: &str,
    takes_ownership: bool,
) -> Result<(), Diagnostic> {
    let (name, Some(found)) = (controllers.name, controllers.namespace()) else { return Ok(()) };
    if !controllers.is_own && !takes_ownership {
        let other_way =
            if name == "Flux" { "--flux-installation external to use it as it is, or " } else { "" };
        return Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            format!("{name} is installed in `{found}` already, by something else"),
        )
        .with_hint(format!("pass {other_way}--take-ownership to manage it with bowline")));
    }
    if found != namespace {
        return Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            format!("{name} runs in `{found}`, and cannot move to `{namespace}`"),
        )
        .with_hint("keep its namespace, or remove it first"));
    }
    Ok(())
}

pub(super) fn health(controllers: &Controllers) -> Result<(), Diagnostic> {
    let problems = controllers.problems();
    if problems.is_empty() {
        return Ok(());
    }
    let error = Diagnostic::coded(
        ErrorCode::BootstrapConflict,
        format!("the cluster has no healthy {}", controllers.name),
    );
    Err(problems.into_iter().fold(error, Diagnostic::with_note))
}

pub(super) async fn role(survey: &Survey) -> Result<(), Diagnostic> {
    match &survey.choices.rbac {
        Rbac::ClusterRole(name) if name.is_empty() || !survey.has_role(name).await? => Err(
            Diagnostic::coded(ErrorCode::ObjectNotFound, format!("the cluster has no ClusterRole `{name}`"))
                .with_hint("create it first, or choose `cluster-admin` or `scoped`"),
        ),
        _ => Ok(()),
    }
}

/// A binding that is not the bootstrap's, such as the `flux` command's, would leave Flux its admin rights unnoticed.
pub(super) async fn other_grants(survey: &Survey) -> Result<(), Diagnostic> {
    if survey.choices.rbac == Rbac::ClusterAdmin {
        return Ok(());
    }
    let is_flux = |subject: &Value| {
        subject["namespace"] == survey.choices.namespace
            && CONTROLLERS.iter().any(|name| subject["name"] == *name)
    };
    let mut others = survey.bindings().await?.into_iter().filter(|it| !survey.flux_owner().owns(&it.state));
    match others.find(|it| grants(&it.state, ADMIN) && items(&it.state["subjects"]).iter().any(is_flux)) {
        Some(binding) => Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            format!("{} would leave Flux its admin rights", binding.reference),
        )
        .with_hint(format!("delete it first: kubectl delete clusterrolebinding {}", binding.reference.name))),
        None => Ok(()),
    }
}

/// Whether the Flux that is there is all that was asked for, so that a failed download can be passed over.
pub(super) async fn installed_flux_suffices(survey: &Survey, tag: Option<&str>) -> Result<(), Diagnostic> {
    health(&survey.flux)?;
    claim(&survey.flux, &survey.choices.namespace, true)?;
    other_grants(survey).await?;
    let installed = survey.flux.deployments.iter().find_map(|it| label(&it.state, VERSION_LABEL));
    if let Some(tag) = tag.filter(|&tag| installed != Some(tag)) {
        return Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            format!("the cluster's Flux is not known to be {tag}"),
        ));
    }
    let rbac = &survey.choices.rbac;
    let bindings = survey.bindings().await?;
    let mut own = bindings.iter().filter(|it| survey.flux_owner().owns(&it.state));
    let has_rights = match survey.flux.is_own {
        true => own.any(|binding| grants(&binding.state, rbac.role_for_flux())),
        false => *rbac == Rbac::ClusterAdmin,
    };
    if has_rights {
        Ok(())
    } else {
        Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            format!("the cluster's Flux would not become `{rbac}`"),
        ))
    }
}

/// For a run that names no release of Flux.
pub(super) fn flux_downgrade(survey: &Survey, manifest: &Manifest) -> Result<(), Diagnostic> {
    let installed = survey.flux.deployments.iter().find(|it| it.reference.name == CONTROLLERS[0]);
    let wanted = manifest.source_controller().and_then(version_of);
    downgrade(installed.and_then(|it| version_of(&it.state)), wanted, "Flux", FLUX_VERSION)
}

/// For a run that names no version of kro.
pub(super) fn kro_downgrade(survey: &Survey) -> Result<(), Diagnostic> {
    let installed = survey.kro.deployments.first().and_then(|it| version_of(&it.state));
    downgrade(installed, Version::parse(KRO_VERSION).ok(), "kro", KRO_VERSION)
}

fn downgrade(
    installed: Option<Version>,
    wanted: Option<Version>,
    name: &str,
    default: &str,
) -> Result<(), Diagnostic> {
    if installed.zip(wanted).is_none_or(|(installed, wanted)| installed <= wanted) {
        return Ok(());
    }
    Err(Diagnostic::coded(
        ErrorCode::BootstrapConflict,
        format!("the cluster's {name} is newer than the default, {default}"),
    )
    .with_hint(format!("name the version that you want, with --{}-version", name.to_lowercase())))
}

fn version_of(deployment: &Value) -> Option<Version> {
    Version::parse(image_tag(deployment)?).ok()
}

/// The record of the chosen rights goes with kro, so neither controller can be removed without the other.
pub(super) fn whole_removal(survey: &Survey, asked: Option<FluxInstallation>) -> Result<(), Diagnostic> {
    if survey.flux.is_own && asked.is_some_and(|asked| asked != FluxInstallation::Managed) {
        return Err(Diagnostic::coded(
            ErrorCode::BootstrapConflict,
            "a bootstrap installed this Flux, and it would be removed along with kro",
        )
        .with_hint("to remove both, leave out --kro-only and --flux-installation"));
    }
    let choices = &survey.choices;
    for (controllers, named) in [(&survey.flux, &choices.namespace), (&survey.kro, &choices.kro_namespace)] {
        if let Some(found) =
            controllers.namespace().filter(|&found| controllers.is_own && found != named.as_str())
        {
            return Err(Diagnostic::coded(
                ErrorCode::BootstrapConflict,
                format!("{} runs in `{found}`, and not in `{named}`", controllers.name),
            )
            .with_hint("leave the namespace out"));
        }
    }
    Ok(())
}

/// Without kro's controller, nothing would take the finalizers off its definitions and their instances.
pub(super) async fn kro_is_idle(survey: &Survey) -> Result<(), Diagnostic> {
    let definitions = survey.definitions().await?;
    if definitions.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::coded(
        ErrorCode::StillNeeded,
        format!("kro still runs the definitions {}", definitions.join(", ")),
    )
    .with_hint("delete their instances and then them, as `bowline delete` does, while kro is there to do it"))
}
