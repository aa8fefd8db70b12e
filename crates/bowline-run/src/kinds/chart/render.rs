//! Giving the chart engine what it may not fetch itself: randomness, time, schemas and programs.

use std::sync::Arc;
use std::time::Duration;

use bowline_chart::{Cluster, Entropy, OnFailure, Options, Rendered, SchemaLoader};
use bowline_core::Diagnostic;
use bowline_source::confinement::{Capability, require};
use bowline_source::program;
use bowline_stack::PostRenderer;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use tokio::runtime::Handle;

use super::frozen::freeze;
use super::inputs::Inputs;
use crate::context::patches::Patching;
use crate::context::{Context, random_bytes};

const POST_RENDER_TIMEOUT: Duration = Duration::from_mins(5);

/// Which revision a render is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RenderContext {
    pub revision: u32,
    pub is_install: bool,
}

impl RenderContext {
    pub const FIRST_INSTALL: Self = Self { revision: 1, is_install: true };
}

/// Renders on the calling thread, which must be one that may block.
pub fn render(
    context: &Arc<Context>,
    inputs: &Inputs,
    render_context: RenderContext,
    cluster: Arc<dyn Cluster>,
) -> Result<Rendered, Diagnostic> {
    render_shifted(context, inputs, render_context, cluster, SignedDuration::ZERO)
}

/// As [`render`], with the clock moved.
pub(crate) fn render_shifted(
    context: &Arc<Context>,
    inputs: &Inputs,
    render_context: RenderContext,
    cluster: Arc<dyn Cluster>,
    shift: SignedDuration,
) -> Result<Rendered, Diagnostic> {
    render_with(context, inputs, render_context, cluster, fresh_entropy(shift)?, OnFailure::Stop)
}

/// New randomness, and the present time moved by `shift`.
pub(crate) fn fresh_entropy(shift: SignedDuration) -> Result<Entropy, Diagnostic> {
    let now = Timestamp::now();
    Ok(Entropy {
        seed: random_bytes()?,
        now: now.checked_add(shift).unwrap_or(now),
        time_zone: TimeZone::system,
    })
}

/// As [`render`], for a render that can be repeated with the same generated values.
pub(crate) fn render_with(
    context: &Arc<Context>,
    inputs: &Inputs,
    render_context: RenderContext,
    cluster: Arc<dyn Cluster>,
    entropy: Entropy,
    on_failure: OnFailure,
) -> Result<Rendered, Diagnostic> {
    let post_render = inputs
        .post_renderer
        .as_ref()
        .map(|renderer| move |manifest: &[u8]| post_render(context, renderer, manifest));
    let patching = Patching::new(context, &inputs.patches);
    let patch = |object: &mut serde_json::Value| patching.apply(object);
    let options = Options {
        limits: context.limits,
        skip_schema_validation: inputs.skip_schema_validation,
        schema_loader: Some(Arc::new(Schemas(context.clone(), Handle::current()))),
        post_renderer: post_render.as_ref().map(|post_render| post_render as _),
        patcher: (!inputs.patches.is_empty()).then_some(&patch),
        on_failure,
        null_rules: inputs.null_rules,
        helm_version: inputs.helm_version,
        ..Options::new(entropy)
    };
    let RenderContext { revision, is_install } =
        if inputs.freezing().is_some() { RenderContext::FIRST_INSTALL } else { render_context };
    let release =
        bowline_chart::Release { name: &inputs.name, namespace: &inputs.namespace, revision, is_install };
    if let Some(build) = inputs.freezing() {
        let plain = Options { post_renderer: None, patcher: None, ..options.clone() };
        let first = bowline_chart::render(&inputs.chart, &inputs.values, &release, cluster, &plain)?;
        return freeze(context, inputs, build, first, &options);
    }
    let rendered = bowline_chart::render(&inputs.chart, &inputs.values, &release, cluster, &options)?;
    drop(options);
    // What a patch is meant for may be among the objects that only the real outputs give.
    if inputs.is_partial {
        context.matched_patches.note(&inputs.patches);
    } else {
        patching.finish()?;
    }
    Ok(rendered)
}

fn post_render(context: &Context, renderer: &PostRenderer, manifest: &[u8]) -> Result<Vec<u8>, Diagnostic> {
    let Some((name, arguments)) = renderer.command.split_first() else { return Ok(manifest.to_vec()) };
    require(&context.environment, Capability::PostRenderers, &format!("the post-renderer `{name}`"))?;
    let mut command = program::command(name, &context.environment);
    command.args(arguments).current_dir(&renderer.work_dir);
    let output = Handle::current().block_on(program::run(
        &mut command,
        manifest,
        POST_RENDER_TIMEOUT,
        &context.limits,
    ))?;
    if !output.status.success() {
        return Err(output.failure(format!("the post-renderer `{name}` failed ({})", output.status)));
    }
    Ok(output.stdout)
}

struct Schemas(Arc<Context>, Handle);

impl SchemaLoader for Schemas {
    fn load(&self, url: &str) -> Result<Vec<u8>, Diagnostic> {
        self.1.block_on(self.0.sources.schema(url)).map(Vec::from)
    }
}
