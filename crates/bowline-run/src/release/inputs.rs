//! What a release's files give: its chart and its values.

use std::collections::BTreeMap;
use std::sync::Arc;

use bowline_chart::{Chart, Values, values};
use bowline_core::{Diagnostic, Digest, Hasher};
use bowline_source::{ChartRequest, redact};
use bowline_stack::{Node, NodeKind, PostRenderer, Release};
use serde_json::Value;

use crate::context::Context;

/// All that a render needs besides the cluster.
pub struct Inputs {
    pub name: String,
    pub namespace: String,
    pub chart: Arc<Chart>,
    pub values: Values,
    pub skip_schema_validation: bool,
    pub post_renderer: Option<PostRenderer>,
}

pub(crate) fn spec(node: &Node) -> &Release {
    let NodeKind::Release(release) = &node.kind;
    release
}

pub fn chart_request(node: &Node) -> ChartRequest {
    let release = spec(node);
    ChartRequest {
        reference: release.chart.reference.clone(),
        base: release.chart.base.clone(),
        version: release.version.clone(),
    }
}

impl Inputs {
    pub(crate) async fn load(context: &Context, node: &Node) -> Result<Arc<Self>, Diagnostic> {
        let chart = async {
            let loaded = context.sources.chart(&chart_request(node)).await;
            loaded.map_err(|error| error.or_location(&spec(node).chart.place.location()))
        };
        let (loaded, values) = tokio::try_join!(chart, load_values(context, node))?;
        Ok(Arc::new(Self {
            name: node.name.clone(),
            namespace: node.namespace.clone(),
            chart: loaded.chart,
            values,
            skip_schema_validation: node.apply.skip_schema_validation,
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

/// The node's values with secrets filled in, which are masked from here on.
async fn load_values(context: &Context, node: &Node) -> Result<Values, Diagnostic> {
    let mut merged = layer(context, node, |_, _| {}).await?;
    let resolved = context.secrets.resolve(&mut merged).await;
    let secrets = resolved.map_err(|error| error.or_location(&node.place.location()))?;
    secrets.values().for_each(|secret| context.events.conceal(secret.expose()));
    Ok(merged)
}

/// Has the node's secrets masked by a command that does not need its values, and so goes on without them.
pub(crate) async fn conceal_secrets(context: &Context, node: &Node) {
    load_values(context, node).await.ok();
}

/// Reads a values file, decrypting it if SOPS wrote it.
async fn read_values(context: &Context, reference: &str) -> Result<Values, Diagnostic> {
    let (bytes, shown) = (context.sources.values(reference).await?, shown_name(reference));
    let Some(decrypted) = context.secrets.decrypt(&bytes, &shown).await? else {
        return values::read(&bytes, &shown, &context.limits);
    };
    decrypted.secrets.iter().for_each(|secret| context.events.conceal(secret.expose()));
    values::read(decrypted.text.expose().as_bytes(), &shown, &context.limits)
}

fn shown_name(reference: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    std::path::Path::new(reference)
        .strip_prefix(here)
        .map_or_else(|_| redact(reference), |path| path.display().to_string())
}

/// Merges the values files and then the `set` pairs, showing each layer to `witness` with its origin.
async fn layer(
    context: &Context,
    node: &Node,
    mut witness: impl FnMut(&Values, &dyn Fn() -> String),
) -> Result<Values, Diagnostic> {
    let mut merged = Values::new();
    for file in &spec(node).values {
        let reference = file.source.to_string();
        let layer = read_values(context, &reference)
            .await
            .map_err(|error| error.or_location(&file.place.location()))?;
        witness(&layer, &|| shown_name(&reference));
        values::merge(&mut merged, layer);
    }
    for (key, pair) in &spec(node).set {
        let assignment = format!("{key}={}", pair.value);
        let mut alone = Values::new();
        let assigned =
            values::set(&mut merged, &assignment).and_then(|()| values::set(&mut alone, &assignment));
        assigned.map_err(|error| Diagnostic::from(error).or_location(&pair.place.location()))?;
        witness(&alone, &|| pair.place.to_string());
    }
    Ok(merged)
}

/// For each value that the stack sets, by dotted path, the file that has the last word. No value is shown.
pub async fn value_origins(context: &Context, node: &Node) -> Result<BTreeMap<String, String>, Diagnostic> {
    let mut origins = BTreeMap::new();
    let witness = |layer: &Values, origin: &dyn Fn() -> String| {
        origins.extend(leaf_paths(layer).into_iter().map(|path| (path, origin())))
    };
    let merged = layer(context, node, witness).await?;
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
