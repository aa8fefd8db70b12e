//! The bootstrap as a stack.

use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::text;
use bowline_template::semver::Version;
use serde_json::{Value, json};

use super::download::{Fault, local_path};
use super::flux::{Manifest, is_namespace};
use super::survey::Survey;
use super::{Bootstrap, FluxInstallation, KRO_VERSION, checks, repair_crd_schema};
use crate::Result;
use crate::stack::{Node, Stack};

const STACK: &str = "bootstrap";
pub(super) const FLUX_NODE: &str = "flux";
pub(super) const KRO_NODE: &str = "kro";
const RIGHTS_NODE: &str = "kro-rbac";
const KRO_CHART: &str = "oci://registry.k8s.io/kro/charts/kro";
/// The first with the gate for `omit()`, and with most of the format.
const OLDEST_FULL_KRO: &str = "0.9.0";

/// The nodes that install Flux and kro in one cluster.
#[derive(Clone, Debug)]
pub struct Runtime {
    bootstrap: Bootstrap,
    nodes: Vec<Node>,
    warnings: Vec<Diagnostic>,
}

impl Runtime {
    /// `flux`, `kro-rbac` and `kro`, for a stack of your own whose other nodes need them.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// What was passed over or repaired.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// The nodes as a stack of their own, to diff or to apply.
    pub fn stack(&self) -> Result<Stack> {
        self.bootstrap.stack_of(self.nodes.clone())
    }
}

impl Bootstrap {
    /// Reads the cluster and Flux's manifest, makes the checks, and writes nothing.
    ///
    /// # Errors
    ///
    /// Among others, if something else installed Flux or kro, or if the download fails and no healthy Flux is there.
    pub async fn runtime(&self) -> Result<Runtime> {
        let (survey, mut warnings) = (self.survey().await?, Vec::new());
        checks::role(&survey).await?;
        checks::claim(&survey.kro, &survey.choices.kro_namespace, self.takes_ownership)?;
        let flux = self.flux_node(&survey, &mut warnings).await?;
        let of_stacks = self.rights_of_stacks(&survey, &mut warnings).await?;
        let kro = self.kro_nodes(&survey, of_stacks, &mut warnings)?;
        let with_options = |node: Node| {
            // Undoing a failure would hide it from the status, and could bring back rights that were to go.
            let node = self.timeout.into_iter().fold(node, Node::timeout).key("apply.atomic", false);
            node.key("apply.takeOwnership", self.takes_ownership)
                .key("apply.forceConflicts", self.takes_ownership)
        };
        Ok(Runtime {
            bootstrap: self.clone(),
            nodes: flux.into_iter().chain(kro).map(with_options).collect(),
            warnings,
        })
    }

    /// A stack to [delete](Stack::delete), with what a bootstrap installed and nothing else. It needs no download.
    ///
    /// # Errors
    ///
    /// Refuses while kro has definitions, whose instances could not be deleted without it. It also refuses options
    /// that describe only a part of what is installed.
    pub async fn removal(&self) -> Result<Stack> {
        let survey = self.survey().await?;
        checks::whole_removal(&survey, self.flux_installation)?;
        if survey.kro.is_own {
            checks::kro_is_idle(&survey).await?;
        }
        self.installed(&survey)
    }

    /// Names the nodes, which is all that it takes to read or delete them.
    pub(super) fn installed(&self, survey: &Survey) -> Result<Stack> {
        let named = |name: &str, namespace: &str| Node::objects(name, [(); 0]).namespace(namespace);
        let (choices, may_be_own) = (&survey.choices, survey.kro.is_own || survey.kro.deployments.is_empty());
        let kro = Node::release(KRO_NODE, KRO_CHART).namespace(&choices.kro_namespace).needs(RIGHTS_NODE);
        let nodes = [named(FLUX_NODE, &choices.namespace), named(RIGHTS_NODE, &choices.kro_namespace)];
        let with_timeout = |node: Node| match self.timeout {
            Some(timeout) => node.key("delete.timeout", bowline_core::duration::format(timeout)),
            None => node,
        };
        self.stack_of(
            nodes.into_iter().chain((survey.record.is_some() && may_be_own).then_some(kro)).map(with_timeout),
        )
    }

    fn stack_of(&self, nodes: impl IntoIterator<Item = Node>) -> Result<Stack> {
        // In the working directory, another stack's lockfile would count.
        let builder =
            nodes.into_iter().fold(Stack::builder(STACK).folder("/"), |builder, node| builder.node(node));
        let stack = self.target.kubeconfig.iter().fold(builder.build()?, Stack::kubeconfig);
        let stack = self.target.context.iter().fold(stack, Stack::context);
        Ok(if self.is_offline { stack.offline() } else { stack })
    }

    async fn flux_node(
        &self,
        survey: &Survey,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Option<Node>, Diagnostic> {
        let choices = &survey.choices;
        if choices.flux != FluxInstallation::Managed {
            self.refuse_flux_options(choices.flux)?;
            if self.rbac.is_some() && !survey.flux.deployments.is_empty() {
                warnings.push(
                    Diagnostic::coded(
                        ErrorCode::BootstrapConflict,
                        format!("`{}` holds for kro alone: Flux keeps the rights that it has", choices.rbac),
                    )
                    .with_hint("Flux's are set only with --flux-installation managed"),
                );
            }
            return if choices.flux == FluxInstallation::External {
                checks::health(&survey.flux)
            } else {
                Ok(())
            }
            .map(|()| None);
        }
        let mut manifest = match self.fetch_flux().await {
            Ok(manifest) => manifest,
            Err(Fault::Wrong(error)) => return Err(error),
            Err(Fault::Unreachable(error)) => {
                if let Err(why) = checks::installed_flux_suffices(survey, self.flux_tag()?.as_deref()).await {
                    let error =
                        [&why.message].into_iter().chain(&why.notes).fold(error, Diagnostic::with_note);
                    return Err(error.with_hint("give a local install.yaml with --flux-manifest"));
                }
                warnings.push(error.context("the cluster's Flux is healthy, and is left as it is"));
                return Ok(None);
            }
        };
        checks::claim(&survey.flux, &choices.namespace, self.takes_ownership)?;
        checks::other_grants(survey).await?;
        if self.flux_version.is_none() && self.flux_manifest.is_none() {
            checks::flux_downgrade(survey, &manifest)?;
        }
        manifest.move_to(&choices.namespace);
        let Manifest { mut objects } = manifest;
        choices.rbac.confine_flux(&mut objects);
        if survey.has_foreign_namespace().await? {
            objects.retain(|object| !is_namespace(object, &choices.namespace));
        }
        if self.repairs_crd_schemas {
            warnings.extend(objects.iter_mut().filter_map(repaired));
        }
        Ok(Some(
            Node::objects(FLUX_NODE, objects)
                .namespace(&choices.namespace)
                .key("apply.createNamespace", true),
        ))
    }

    fn refuse_flux_options(&self, installation: FluxInstallation) -> Result<(), Diagnostic> {
        let sources = [&self.flux_version, &self.flux_releases, &self.flux_manifest, &self.flux_digest];
        if sources.iter().all(|option| option.is_none()) && !self.repairs_crd_schemas {
            return Ok(());
        }
        Err(Diagnostic::coded(
            ErrorCode::Usage,
            format!("an option says how to install Flux, but its installation is {}", json!(installation)),
        )
        .with_hint("leave the option out, or pass --flux-installation managed"))
    }

    /// `of_stacks` are the roles and bindings that were derived from stacks.
    fn kro_nodes(
        &self,
        survey: &Survey,
        of_stacks: Vec<Value>,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<[Node; 2], Diagnostic> {
        let (choices, chart) = (&survey.choices, self.kro_chart.as_deref().unwrap_or(KRO_CHART));
        let path = local_path(chart);
        let mut version = self.kro_version.as_deref().map(|version| version.trim_start_matches('v'));
        // Only a registry has versions to choose from; a file is what it is.
        if version.is_none() && chart.strip_prefix("oci://").is_some_and(|rest| !names_version(rest)) {
            checks::kro_downgrade(survey)?;
            version = Some(KRO_VERSION);
        }
        let mut values =
            json!({"rbac": {"mode": choices.rbac.mode_of_chart()}, "serviceAccount": {"name": KRO_NODE}});
        match version.filter(|asked| {
            Version::parse(asked).is_ok_and(|it| Some(it) < Version::parse(OLDEST_FULL_KRO).ok())
        }) {
            Some(old) => warnings.push(Diagnostic::coded(
                ErrorCode::KroIncompatible,
                format!("kro {old} lacks much that definitions may use, `omit()` included"),
            )),
            None => values["config"] = json!({"featureGates": {"CELOmitFunction": true}}),
        }
        let release =
            Node::release(KRO_NODE, path.as_deref().unwrap_or(chart)).inputs(values).needs(RIGHTS_NODE);
        let release = version.into_iter().fold(release, Node::version);
        let files = self.kro_values.iter().map(|file| local_path(file).unwrap_or_else(|| file.clone()));
        let release = files.fold(release, Node::values_file);
        let release = self.kro_settings.iter().fold(release, |release, (key, value)| release.set(key, value));
        let rights = choices.rbac.for_kro(KRO_NODE, &choices.kro_namespace, choices.as_annotations());
        let nodes = [Node::objects(RIGHTS_NODE, [rights, of_stacks].concat()), release];
        Ok(nodes.map(|node| node.namespace(&choices.kro_namespace).key("apply.createNamespace", true)))
    }
}

/// Whether a reference into a registry has a tag or a digest.
fn names_version(reference: &str) -> bool {
    reference.rsplit('/').next().is_some_and(|name| name.contains([':', '@']))
}

fn repaired(object: &mut Value) -> Option<Diagnostic> {
    let paths = repair_crd_schema(object);
    let warning = Diagnostic::coded(
        ErrorCode::BootstrapConflict,
        format!("the schema of {} is repaired", text(&object["metadata"]["name"])),
    );
    (!paths.is_empty()).then(|| warning.with_note(format!("at {}", paths.join(", "))))
}
