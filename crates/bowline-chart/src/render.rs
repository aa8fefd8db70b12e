//! From a chart and values to documents, in the steps that Helm takes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limits, Location};
use bowline_template::{Map, MapType, OnFailure, Renderer, TemplateSet, Value};

use crate::ahead;
use crate::chart::{Chart, File, base_name};
use crate::cluster::Cluster;
use crate::coalesce::{Coalescer, NullRules, Nulls};
use crate::entropy::{Entropy, RenderHost};
use crate::manifest::{self, RenderedFiles};
use crate::metadata::in_range;
use crate::objects::{self, Scope};
use crate::patch::{Patcher, patch};
use crate::post_render::{PostRenderer, post_render};
use crate::rendered::{CrdFile, Rendered};
use crate::resolve::{Node, resolve};
use crate::schema::{self, SchemaLoader};
use crate::values::Values;

const NOTES: &str = "NOTES.txt";

/// What templates see as `.Release`.
#[derive(Clone, Copy, Debug)]
pub struct Release<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub revision: u32,
    /// Otherwise it is an upgrade.
    pub is_install: bool,
}

#[derive(Clone)]
pub struct Options<'a> {
    pub entropy: Entropy,
    pub limits: Limits,
    pub skip_schema_validation: bool,
    /// Without one, a schema that refers to a URL is an error.
    pub schema_loader: Option<Arc<dyn SchemaLoader>>,
    pub post_renderer: Option<&'a PostRenderer<'a>>,
    /// It comes after the post-renderer.
    pub patcher: Option<&'a Patcher<'a>>,
    pub on_failure: OnFailure,
    pub null_rules: NullRules,
    /// What templates get as Helm's version, if not that of the Helm which is followed.
    pub helm_version: Option<&'static str>,
}

impl Options<'_> {
    pub fn new(entropy: Entropy) -> Self {
        Self {
            entropy,
            limits: Limits::default(),
            skip_schema_validation: false,
            schema_loader: None,
            post_renderer: None,
            patcher: None,
            on_failure: OnFailure::Stop,
            null_rules: NullRules::Helm4,
            helm_version: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum RenderError {
    #[error("`{name}` is a library chart, which cannot be installed")]
    Library { file: String, name: String },
    #[error("the chart has `apiVersion: {version}`, but only v1 and v2 are supported")]
    ApiVersion { file: String, version: String },
    #[error("the chart needs Kubernetes `{range}`, but the version is {version}")]
    KubeVersion { file: String, range: String, version: String },
    #[error("this file, or what it renders to, is not UTF-8 text")]
    NotText { file: String },
}

impl Diagnose for RenderError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Library { .. } | Self::ApiVersion { .. } => ErrorCode::InvalidChart,
            Self::KubeVersion { .. } => ErrorCode::IncompatibleCluster,
            Self::NotText { .. } => ErrorCode::RenderFailed,
        }
    }

    fn location(&self) -> Option<Location> {
        let (Self::Library { file, .. }
        | Self::ApiVersion { file, .. }
        | Self::KubeVersion { file, .. }
        | Self::NotText { file }) = self;
        Some(Location::file(file))
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Library { .. } => Some("make it a dependency of an application chart".to_owned()),
            Self::KubeVersion { range, version, .. } if version.contains('-') && !range.contains('-') => {
                Some(
                    "a range admits a version with a suffix only if it has one too, as in `>=1.30.0-0`"
                        .to_owned(),
                )
            }
            Self::ApiVersion { .. } | Self::KubeVersion { .. } => None,
            Self::NotText { .. } => {
                Some("save files as UTF-8, and pass binary data through `b64enc`".to_owned())
            }
        }
    }
}

/// Renders a chart as Helm 4.2.0 does. The same arguments and answers from the cluster give the same result.
pub fn render(
    chart: &Chart,
    values: &Values,
    release: &Release,
    cluster: Arc<dyn Cluster>,
    options: &Options,
) -> Result<Rendered, Diagnostic> {
    let mut warnings = BTreeSet::new();
    check_installable(chart, &*cluster, &mut warnings)?;
    ahead::alongside(chart, options, || {
        render_installable(chart, values, release, cluster, options, warnings)
    })
}

fn render_installable(
    chart: &Chart,
    values: &Values,
    release: &Release,
    cluster: Arc<dyn Cluster>,
    options: &Options,
    mut warnings: BTreeSet<String>,
) -> Result<Rendered, Diagnostic> {
    let top = resolve(chart, values, &mut warnings)?;
    let values = coalesced(&top, values, options.null_rules, &options.limits, &mut warnings)?;
    let has_schema = top.walk().iter().any(|(_, node)| node.chart.schema.is_some());
    let to_validate = (has_schema && !options.skip_schema_validation)
        .then(|| Value::Map(values.clone()).to_json(&options.limits))
        .transpose()?;
    let scopes = objects::scopes(&top, values, release, cluster.clone(), options.helm_version);
    let templates = templates(&scopes);
    // Parsed while the schema is still being compiled, though the schema's errors come first, as in Helm.
    let set = parse(&templates, &options.limits);
    if let Some(values) = to_validate {
        schema::validate(&top, values, options.schema_loader.as_ref())?;
    }
    let set = set?;
    let host = RenderHost::new(&options.entropy, &*cluster);
    let mut renderer = Renderer::new(&set, &host, options.limits).on_failure(options.on_failure);
    let (mut files, notes) = run(&templates, &mut renderer, top.name)?;
    if let Some(post_renderer) = options.post_renderer {
        files = post_render(&files, post_renderer, &options.limits)?;
    }
    if let Some(patcher) = options.patcher {
        patch(&mut files, patcher, &options.limits)?;
    }
    let (documents, hooks) = manifest::sort(&files, &options.limits, &mut warnings).map_err(|error| {
        let template = templates.iter().find(|template| template.name == error.template);
        let path = template.map_or_else(|| error.template.clone(), Template::path);
        Diagnostic::from(error).with_location(Location::file(path))
    })?;
    let warnings = warnings.into_iter().collect();
    Ok(Rendered {
        documents,
        hooks,
        crds: crd_files(&top)?,
        notes,
        generated: renderer.has_generated(),
        warnings,
        known_at_apply: Vec::new(),
    })
}

impl Rendered {
    /// The same render with other objects: the text of each file, by its source. A post-renderer gets these.
    pub fn with_files(
        self,
        mut files: BTreeMap<String, String>,
        options: &Options,
    ) -> Result<Self, Diagnostic> {
        if let Some(post_renderer) = options.post_renderer {
            files = post_render(&files, post_renderer, &options.limits)?;
        }
        let mut warnings = BTreeSet::from_iter(self.warnings);
        let (documents, hooks) = manifest::sort(&files, &options.limits, &mut warnings)?;
        Ok(Self { documents, hooks, warnings: warnings.into_iter().collect(), ..self })
    }
}

impl Chart {
    /// What the top chart's templates see as `.Values`.
    pub fn values_in_force(
        &self,
        values: &Values,
        rules: NullRules,
    ) -> Result<serde_json::Value, Diagnostic> {
        let top = resolve(self, values, &mut BTreeSet::new())?;
        let values = coalesced(&top, values, rules, &self.limits, &mut BTreeSet::new())?;
        Ok(Value::Map(values).to_json(&self.limits)?)
    }

    /// The files under `crds/` of the chart and then of the subcharts that these values enable.
    pub fn crds(&self, values: &Values) -> Result<Vec<CrdFile>, Diagnostic> {
        crd_files(&resolve(self, values, &mut BTreeSet::new())?)
    }
}

fn check_installable(
    chart: &Chart,
    cluster: &dyn Cluster,
    warnings: &mut BTreeSet<String>,
) -> Result<(), RenderError> {
    let (metadata, file) = (&chart.metadata, chart.path_of("Chart.yaml"));
    if !matches!(&*metadata.api_version, "v1" | "v2") {
        return Err(RenderError::ApiVersion { file, version: metadata.api_version.clone() });
    }
    if metadata.is_library() {
        return Err(RenderError::Library { file, name: metadata.name.clone() });
    }
    if metadata.deprecated {
        warnings.insert(format!("the chart `{}` is deprecated", metadata.name));
    }
    if !metadata.kube_version.is_empty() {
        let version = cluster.kube_version().as_str().to_owned();
        if !in_range(&metadata.kube_version, &version) {
            return Err(RenderError::KubeVersion { file, range: metadata.kube_version.clone(), version });
        }
    }
    Ok(())
}

pub(crate) fn coalesced(
    top: &Node,
    values: &Values,
    rules: NullRules,
    limits: &Limits,
    warnings: &mut BTreeSet<String>,
) -> Result<Map, Diagnostic> {
    let values = Map::from(values);
    let mut coalescer = Coalescer::new(limits);
    let nulls = if rules == NullRules::Helm3 { Nulls::DeleteCovered } else { Nulls::Delete };
    coalescer.coalesce(top, &values, nulls)?;
    warnings.append(&mut coalescer.warnings);
    Ok(values)
}

/// A file under `templates/`, in one use of its chart.
struct Template<'a> {
    name: String,
    file: &'a File,
    scope: &'a Scope<'a, 'a>,
}

impl Template<'_> {
    fn is_partial(&self) -> bool {
        base_name(&self.name).starts_with('_')
    }

    fn path(&self) -> String {
        self.scope.node.chart.path_of(&self.file.name)
    }
}

/// The deepest first, and in reverse order of name. Later ones redefine, and see what earlier ones set.
fn templates<'a>(scopes: &'a [Scope<'a, 'a>]) -> Vec<Template<'a>> {
    let mut ordered = BTreeMap::new();
    for scope in scopes {
        for file in &scope.node.chart.templates {
            let template = Template { name: format!("{}/{}", scope.path, file.name), file, scope };
            if template.is_partial() || !scope.node.chart.metadata.is_library() {
                ordered
                    .insert(Reverse((template.name.matches('/').count(), template.name.clone())), template);
            }
        }
    }
    ordered.into_values().collect()
}

fn parse(templates: &[Template], limits: &Limits) -> Result<TemplateSet, Diagnostic> {
    let mut set = TemplateSet::default();
    for template in templates {
        let path = template.path();
        let parsed = template.scope.node.chart.parsed.parse(&path, &template.file.data, limits)?;
        set.add_from(&path, &template.name, &parsed, limits)?;
    }
    Ok(set)
}

/// Gives the files that have output, and the notes of the chart called `top`.
fn run(
    templates: &[Template],
    renderer: &mut Renderer,
    top: &str,
) -> Result<(RenderedFiles, String), Diagnostic> {
    let (mut files, mut notes) = (RenderedFiles::new(), String::new());
    for template in templates.iter().filter(|template| !template.is_partial()) {
        let Template { name, scope, .. } = template;
        let current =
            Map::from_iter([("Name", name.clone()), ("BasePath", format!("{}/templates", scope.path))]);
        scope.root.insert("Template", current.with_type(MapType::Values));
        let output = renderer.render(name, &scope.root.clone().into())?;
        if !name.ends_with(NOTES) {
            let text =
                String::from_utf8(output).map_err(|_| RenderError::NotText { file: template.path() })?;
            files.insert(name.clone(), text);
        } else if *name == format!("{top}/templates/{NOTES}") {
            notes = String::from_utf8_lossy(&output).into_owned();
        }
    }
    Ok((files, notes))
}

fn crd_files(top: &Node) -> Result<Vec<CrdFile>, Diagnostic> {
    let is_crd = |file: &&File| {
        let extension = file.name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        file.name.starts_with("crds/") && matches!(extension.as_deref(), Some("yaml" | "yml" | "json"))
    };
    let mut crds = Vec::new();
    for (path, Node { chart, .. }) in top.walk() {
        for file in chart.files.iter().filter(is_crd) {
            let text = bowline_core::text::decode(&file.data)
                .map_err(|_| RenderError::NotText { file: chart.path_of(&file.name) })?;
            crds.push(CrdFile { source: format!("{path}/{}", file.name), text: text.into_owned() });
        }
    }
    Ok(crds)
}
