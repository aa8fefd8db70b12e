//! What a release's files give: its chart and its values.

use std::sync::Arc;

use bowline_chart::{Chart, NullRules, Values, values};
use bowline_core::{Diagnostic, Digest, ErrorCode, Hasher, paste};
use bowline_source::{CIPHERTEXT, ChartRequest, LITERAL, Unsupported, may_hold_reference};
use bowline_stack::{
    ChartBuild, ComputedValues, DeclaredPatch, Node, Place, PostRenderer, Release, SetValue, Templated,
    ValuesLayer, ValuesPart,
};
use serde_json::Value;

use super::secret_values::SecretValues;
use crate::context::{Context, patches, shown_name};
use crate::kinds::inputs::{ResolvedOutputs, fill, pointer, value_at};

/// Stands for a value that the reader has computed from a secret.
pub(crate) const COMPUTED_SECRET: &str = "secret://(computed)";

/// All that a render needs besides the cluster.
#[derive(Clone)]
pub struct Inputs {
    pub name: String,
    pub namespace: String,
    pub chart: Arc<Chart>,
    pub values: Values,
    /// A JSON pointer to each secret among the values.
    pub secret: Vec<String>,
    /// Whether expressions stand in for the outputs of other nodes.
    pub is_partial: bool,
    pub skip_schema_validation: bool,
    pub post_renderer: Option<PostRenderer>,
    pub patches: Vec<DeclaredPatch>,
    pub build: Option<Arc<ChartBuild>>,
    /// Helm 3's only to foresee what a Flux that has it renders.
    pub null_rules: NullRules,
    /// Likewise, in place of the version that bowline renders as.
    pub helm_version: Option<&'static str>,
}

pub fn chart_request(release: &Release) -> ChartRequest {
    let request = |chart: &bowline_stack::Chart, version: &Option<String>| ChartRequest {
        reference: chart.reference.clone(),
        repository: chart.repository.clone(),
        base: chart.base.clone(),
        version: version.clone(),
        verify: chart.verify,
        keyring: chart.keyring.clone(),
        ..ChartRequest::default()
    };
    let added = release.build.iter().flat_map(|build| &build.dependencies);
    ChartRequest {
        is_empty: release.build.as_ref().is_some_and(|build| build.manifests.is_some()),
        added: added.map(|it| (request(&it.chart, &it.version), it.alias.clone())).collect(),
        ..request(&release.chart, &release.version)
    }
}

/// Of all that a build adds to the chart and the patches.
pub(crate) fn build_digest(build: &ChartBuild) -> Digest {
    Digest::of(serde_json::json!([build.manifests, build.namespace, build.transformers]).to_string())
}

impl Inputs {
    /// With no `upstream`, the expressions of `inputs` stand in for their values, and the result is only for looking at.
    pub(crate) async fn load(
        context: &Context,
        node: &Node,
        upstream: Option<&ResolvedOutputs>,
    ) -> Result<Arc<Self>, Diagnostic> {
        let release = node
            .release()
            .ok_or_else(|| Diagnostic::coded(ErrorCode::Usage, format!("`{}` is not a release", node.id)))?;
        let chart = async {
            let loaded = context.sources.chart(&chart_request(release)).await;
            loaded.map_err(|error| error.or_location(&release.chart.place.location()))
        };
        let (loaded, (values, secret)) = tokio::try_join!(chart, load_values(context, node, upstream))?;
        loaded.warnings.into_iter().for_each(|warning| context.events.warn(Some(&node.id), warning));
        let is_partial = upstream.is_none() && !node.references.is_empty();
        Ok(Arc::new(Self {
            name: node.name.clone(),
            namespace: node.namespace.clone(),
            chart: loaded.chart,
            values,
            secret,
            is_partial,
            skip_schema_validation: node.apply.skip_schema_validation || is_partial,
            post_renderer: node.apply.post_renderer.clone(),
            patches: node.patches.clone(),
            build: release.build.clone(),
            null_rules: NullRules::Helm4,
            helm_version: None,
        }))
    }

    /// Of contents only, so that it is the same in every checkout.
    pub(crate) fn digest(&self) -> Digest {
        let values = serde_json::to_vec(&self.values).unwrap_or_default();
        let is_post_rendered = [u8::from(self.post_renderer.is_some())];
        let mut hasher = Hasher::default();
        hasher.field(self.chart.digest().as_bytes()).field(values).field(is_post_rendered);
        if let Some(patches) = patches::digest(&self.patches) {
            hasher.field(patches.as_bytes());
        }
        if let Some(build) = &self.build {
            hasher.field(build_digest(build).as_bytes());
        }
        hasher.finish()
    }
}

/// The node's values with secrets filled in, which are masked from here on, and a pointer to each.
pub(crate) async fn load_values(
    context: &Context,
    node: &Node,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(Values, Vec<String>), Diagnostic> {
    let mut secret = SecretValues::default();
    let mut merged = layer(context, node, upstream, &mut secret, &mut |_| {}).await?;
    let pointers = secret.pointers_in(&merged);
    let resolved = context.secrets.resolve(&mut merged).await;
    resolved.map_err(|error| error.or_location(&node.place.location()))?;
    Ok((merged, pointers))
}

/// Reads a values file, decrypting it if SOPS wrote it.
async fn read_values(
    context: &Context,
    node: &Node,
    reference: &str,
    secret: &mut SecretValues,
) -> Result<Values, Diagnostic> {
    let (bytes, shown) = (context.sources.values(reference).await?, shown_name(reference));
    paste::false_space(&shown, &bytes).into_iter().for_each(|it| context.events.warn(Some(&node.id), it));
    let Some(decrypted) = context.secrets.decrypt(&bytes, &shown).await? else {
        return bowline_source::read_values(&bytes, &shown, &context.limits);
    };
    decrypted.secrets.iter().for_each(|secret| context.events.conceal(secret.expose()));
    let layer = bowline_source::read_values(decrypted.text.expose().as_bytes(), &shown, &context.limits)?;
    secret.add_decrypted(&layer, &decrypted.secrets);
    Ok(layer)
}

/// What a layer sets by itself, its position, and where that is written.
pub(crate) struct Seen<'a> {
    pub values: &'a Values,
    pub position: usize,
    pub place: &'a Place,
    /// The values file, if it is one.
    pub file: Option<&'a str>,
}

/// Merges a release's layers of values, showing each to `witness`.
async fn layer(
    context: &Context,
    node: &Node,
    upstream: Option<&ResolvedOutputs>,
    secret: &mut SecretValues,
    witness: &mut (dyn FnMut(Seen<'_>) + Send),
) -> Result<Values, Diagnostic> {
    let mut merged = Values::new();
    let layers = node.release().map_or(&[][..], |release| &release.layers);
    for (position, layer) in layers.iter().enumerate() {
        match layer {
            ValuesLayer::File(file) => {
                let reference = file.source.to_string();
                let located = |error: Diagnostic| error.or_location(&file.place.location());
                let values = match &file.key {
                    None => read_values(context, node, &reference, secret).await.map_err(located)?,
                    Some(key) => assign_file(context, &mut merged, key, &reference).await.map_err(located)?,
                };
                witness(Seen { values: &values, position, place: &file.place, file: Some(&reference) });
                if file.key.is_none() {
                    values::merge(&mut merged, values);
                }
            }
            ValuesLayer::Inline(written) => {
                let filled = fill(context, written, upstream)?;
                secret.add_paths(&filled.values, &filled.secret);
                for (key, value) in filled.values {
                    let place = written.place_of([&key]);
                    let values = Values::from_iter([(key, value)]);
                    witness(Seen { values: &values, position, place, file: None });
                    values::merge(&mut merged, values);
                }
            }
            ValuesLayer::Set(pair) => {
                witness(Seen {
                    values: &assign(&mut merged, pair)?,
                    position,
                    place: &pair.place,
                    file: None,
                });
            }
            ValuesLayer::Computed(computed) => {
                for ValuesPart { values, place, file } in &computed.parts {
                    let file = file.as_ref().map(|file| file.to_string_lossy());
                    witness(Seen { values, position, place, file: file.as_deref() });
                }
                let secrets = computed.secret.iter().filter_map(|path| value_at(&computed.values, path));
                secrets.for_each(|value| context.events.conceal_all(value));
                let values = escaped(computed);
                secret.add_paths(&values, &computed.secret);
                values::merge(&mut merged, values);
            }
        }
    }
    Ok(merged)
}

/// The values in a form in which nothing is taken for a reference.
fn escaped(computed: &ComputedValues) -> Values {
    let mut values = computed.values.clone();
    bowline_source::escape_all(values.values_mut());
    values
}

/// As [`escaped`], with [`COMPUTED_SECRET`] for each that depends on a secret.
pub(crate) fn without_secrets(computed: &ComputedValues) -> Values {
    let mut values = Value::Object(escaped(computed));
    for path in &computed.secret {
        values.pointer_mut(&pointer(path)).into_iter().for_each(|value| *value = COMPUTED_SECRET.into());
    }
    values.as_object_mut().map(std::mem::take).unwrap_or_default()
}

/// As [`layer`], with no secret resolved and no output read.
pub(crate) async fn trace_values(
    context: &Context,
    node: &Node,
    witness: &mut (dyn FnMut(Seen<'_>) + Send),
) -> Result<Values, Diagnostic> {
    layer(context, node, None, &mut SecretValues::default(), witness).await
}

/// The merged values, with references unresolved and the values of SOPS files still encrypted.
pub(crate) async fn values_as_written(
    context: &Context,
    release: &Release,
    fill: impl Fn(&Templated) -> Result<Values, Diagnostic>,
) -> Result<Values, Diagnostic> {
    let mut merged = Values::new();
    for layer in &release.layers {
        match layer {
            ValuesLayer::File(file) => {
                let reference = file.source.to_string();
                let located = |error: Diagnostic| error.or_location(&file.place.location());
                if let Some(key) = &file.key {
                    assign_file(context, &mut merged, key, &reference).await.map_err(located)?;
                    continue;
                }
                let bytes = context.sources.values(&reference).await.map_err(located)?;
                let layer = context.secrets.read_encrypted(&bytes, &shown_name(&reference)).await;
                values::merge(&mut merged, layer.map_err(located)?);
            }
            ValuesLayer::Inline(written) => values::merge(&mut merged, fill(written)?),
            ValuesLayer::Set(pair) => drop(assign(&mut merged, pair)?),
            ValuesLayer::Computed(computed) => values::merge(&mut merged, without_secrets(computed)),
        }
    }
    Ok(merged)
}

/// Applies one pair as `--set` does, and gives what the pair sets by itself.
fn assign(merged: &mut Values, pair: &SetValue) -> Result<Values, Diagnostic> {
    let mut alone = Values::new();
    pair.assign(merged)?;
    pair.assign(&mut alone)?;
    match Unsupported::all_in(&alone).into_iter().next() {
        Some(reference) => Err(Diagnostic::from(reference).with_location(pair.place.location())),
        None => Ok(alone),
    }
}

/// As [`assign`], for `--set-file`. Nothing in the file's text is a reference.
async fn assign_file(
    context: &Context,
    merged: &mut Values,
    key: &str,
    reference: &str,
) -> Result<Values, Diagnostic> {
    let mut bytes = context.sources.values(reference).await?.to_vec();
    let text = String::from_utf8_lossy(&bytes);
    if text.contains(CIPHERTEXT) {
        let message =
            format!("`{}` is encrypted, and `setFile` takes a file's text as it is", shown_name(reference));
        return Err(Diagnostic::coded(ErrorCode::InvalidValues, message)
            .with_hint("list it under `values`, or set the key to `ref+sops://FILE`"));
    }
    if text.starts_with(LITERAL) || may_hold_reference(&text) {
        bytes.splice(..0, LITERAL.bytes());
    }
    let mut alone = Values::new();
    for values in [merged, &mut alone] {
        values::set_file(values, &format!("{key}=-"), |_| Ok(bytes.clone()))?;
    }
    Ok(alone)
}
