//! What a release's files give: its chart and its values.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_chart::{Chart, Values, values};
use bowline_core::{Diagnostic, Digest, ErrorCode, Hasher};
use bowline_source::{ChartRequest, Unsupported};
use bowline_stack::{Node, PostRenderer, Release, SetValue, Source, Templated, ValuesLayer};
use serde_json::Value;

use super::secret_values::SecretValues;
use crate::context::{Context, shown_name};
use crate::kinds::inputs::{ResolvedOutputs, fill};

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
}

pub fn chart_request(release: &Release) -> ChartRequest {
    ChartRequest {
        reference: release.chart.reference.clone(),
        base: release.chart.base.clone(),
        version: release.version.clone(),
        verify: release.chart.verify,
        keyring: release.chart.keyring.clone(),
    }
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
        }))
    }

    /// Of contents only, so that it is the same in every checkout.
    pub(crate) fn digest(&self) -> Digest {
        let values = serde_json::to_vec(&self.values).unwrap_or_default();
        let is_post_rendered = [u8::from(self.post_renderer.is_some())];
        Hasher::default().field(self.chart.digest().as_bytes()).field(values).field(is_post_rendered).finish()
    }
}

/// The node's values with secrets filled in, which are masked from here on, and a pointer to each.
pub(crate) async fn load_values(
    context: &Context,
    node: &Node,
    upstream: Option<&ResolvedOutputs>,
) -> Result<(Values, Vec<String>), Diagnostic> {
    let mut secret = SecretValues::default();
    let mut merged = layer(context, node, upstream, &mut secret, |_, _| {}).await?;
    let pointers = secret.pointers_in(&merged);
    let resolved = context.secrets.resolve(&mut merged).await;
    resolved.map_err(|error| error.or_location(&node.place.location()))?;
    Ok((merged, pointers))
}

/// Reads a values file, decrypting it if SOPS wrote it.
async fn read_values(
    context: &Context,
    reference: &str,
    secret: &mut SecretValues,
) -> Result<Values, Diagnostic> {
    let (bytes, shown) = (context.sources.values(reference).await?, shown_name(reference));
    let Some(decrypted) = context.secrets.decrypt(&bytes, &shown).await? else {
        return bowline_source::read_values(&bytes, &shown, &context.limits);
    };
    decrypted.secrets.iter().for_each(|secret| context.events.conceal(secret.expose()));
    let layer = bowline_source::read_values(decrypted.text.expose().as_bytes(), &shown, &context.limits)?;
    secret.add_decrypted(&layer, &decrypted.secrets);
    Ok(layer)
}

/// Merges a release's layers of values, showing each to `witness` with its origin.
async fn layer(
    context: &Context,
    node: &Node,
    upstream: Option<&ResolvedOutputs>,
    secret: &mut SecretValues,
    mut witness: impl FnMut(&Values, &dyn Fn() -> String),
) -> Result<Values, Diagnostic> {
    let mut merged = Values::new();
    if node.release().is_none() {
        return Ok(merged);
    }
    for source in node.sources() {
        match source {
            Source::Values(file) => {
                let reference = file.source.to_string();
                let layer = read_values(context, &reference, secret)
                    .await
                    .map_err(|error| error.or_location(&file.place.location()))?;
                witness(&layer, &|| shown_name(&reference));
                values::merge(&mut merged, layer);
            }
            Source::Inline(written) => {
                let filled = fill(context, written, upstream)?;
                secret.add_paths(&filled.values, &filled.secret);
                for (key, value) in filled.values {
                    let origin = written.place_of([&key]);
                    let layer = Values::from_iter([(key, value)]);
                    witness(&layer, &|| origin.to_string());
                    values::merge(&mut merged, layer);
                }
            }
            Source::Set(pair) => witness(&assign(&mut merged, pair)?, &|| pair.place.to_string()),
            // The chart has a digest of its own, and a post-renderer runs again each time.
            Source::Chart(_) | Source::Program(_) | Source::Manifests(_) | Source::Definitions(_) => {}
        }
    }
    Ok(merged)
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
                let bytes = context.sources.values(&reference).await.map_err(located)?;
                let layer = context.secrets.read_encrypted(&bytes, &shown_name(&reference)).await;
                values::merge(&mut merged, layer.map_err(located)?);
            }
            ValuesLayer::Inline(written) => values::merge(&mut merged, fill(written)?),
            ValuesLayer::Set(pair) => drop(assign(&mut merged, pair)?),
        }
    }
    Ok(merged)
}

/// Applies one pair as `--set` does, and gives what the pair sets by itself.
fn assign(merged: &mut Values, pair: &SetValue) -> Result<Values, Diagnostic> {
    let assignment = format!("{}={}", pair.key, pair.value);
    let mut alone = Values::new();
    let assigned = values::set(merged, &assignment).and_then(|()| values::set(&mut alone, &assignment));
    assigned.map_err(|error| Diagnostic::from(error).or_location(&pair.place.location()))?;
    match Unsupported::all_in(&alone).into_iter().next() {
        Some(reference) => Err(Diagnostic::from(reference).with_location(pair.place.location())),
        None => Ok(alone),
    }
}

/// For each value that the stack sets, by dotted path, the file that has the last word. No value is shown.
pub async fn value_origins(context: &Context, node: &Node) -> Result<BTreeMap<String, String>, Diagnostic> {
    let mut origins = BTreeMap::new();
    let witness = |layer: &Values, origin: &dyn Fn() -> String| {
        origins.extend(leaf_paths(layer).into_iter().map(|path| (path, origin())))
    };
    let merged = layer(context, node, None, &mut SecretValues::default(), witness).await?;
    Ok(leaf_paths(&merged).into_iter().filter_map(|path| origins.remove_entry(&path)).collect())
}

fn leaf_paths(values: &Values) -> Vec<String> {
    let paths = values.iter().flat_map(|(key, value)| {
        let key = key.replace('.', "\\.");
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                leaf_paths(inner).iter().map(|rest| format!("{key}.{rest}")).collect()
            }
            _ => vec![key],
        }
    });
    paths.collect()
}
