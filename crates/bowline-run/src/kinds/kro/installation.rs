//! Finding out which kro a cluster runs.

use bowline_compose::kro::{Installation, Version};
use bowline_core::{Diagnostic, ErrorCode};
use bowline_kube::json::{image_tag, items, label, text};
use bowline_kube::{Collection, Resource, kro};
use serde_json::Value;

use crate::cluster::node_context::NodeContext;
use crate::kinds::composition::schemas::unless_withheld;

const GATES: &str = "--feature-gates";

/// A controller that runs outside the cluster, as a managed one does, or that these credentials may not see, gives
/// an installation of which nothing is known.
pub(crate) async fn find(cx: &NodeContext<'_>) -> Result<Installation, Diagnostic> {
    let definitions = kro::definitions();
    if super::served(cx, &definitions.api_version, &definitions.kind).await?.is_none() {
        return Err(Diagnostic::coded(
            ErrorCode::KroUnavailable,
            "`mode: kro` needs kro, which is not installed in the cluster",
        )
        .with_location(cx.node.place.location())
        .with_hint("install it with `bowline bootstrap`, or use `mode: direct`"));
    }
    let deployments = Resource::namespaced("apps/v1", "Deployment", "deployments");
    let controllers = Collection::new(&deployments, None).with_labels(kro::CONTROLLER_LABELS);
    let listing = unless_withheld(cx.cluster.client().list(&controllers).await)?;
    let controllers: Vec<Value> = listing.iter().flat_map(|it| &it.items).map(|item| item.json()).collect();
    let running = controllers.iter().find(|controller| controller["spec"]["replicas"] != 0);
    match (running, controllers.first().map(|stopped| &stopped["metadata"])) {
        (None, Some(stopped)) => {
            let stopped = deployments.reference(stopped["namespace"].as_str(), text(&stopped["name"]));
            Err(Diagnostic::coded(
                ErrorCode::KroUnavailable,
                format!("kro is not running: {stopped} is scaled to zero"),
            )
            .with_hint("scale it up again"))
        }
        (running, _) => Ok(running.map(described).unwrap_or_default()),
    }
}

fn described(deployment: &Value) -> Installation {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    let tagged = image_tag(deployment).and_then(Version::parse);
    let arguments: Vec<&str> = items(&container["args"]).iter().map(text).collect();
    let arguments = arguments.join(" ").replace(&format!("{GATES}="), &format!("{GATES} "));
    let lists = arguments.split(GATES).skip(1).filter_map(|rest| rest.split_whitespace().next());
    let settings: Vec<&str> = lists.flat_map(|list| list.split(',')).collect();
    let on = settings.iter().filter_map(|setting| setting.strip_suffix("=true")).map(str::to_owned);
    Installation {
        version: tagged.or_else(|| Version::parse(label(deployment, "app.kubernetes.io/version")?)),
        // Gates that come from the container's environment cannot be read here.
        gates: settings.iter().all(|setting| !setting.contains("$(")).then(|| on.collect()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(image: &str, arguments: &[&str]) -> (Option<String>, Option<Vec<String>>) {
        let Installation { version, gates } = described(&json!({
            "metadata": {"labels": {"app.kubernetes.io/version": "0.9.1"}},
            "spec": {"template": {"spec": {"containers": [{"image": image, "args": arguments}]}}},
        }));
        (version.map(|version| version.to_string()), gates)
    }

    #[test]
    fn the_tag_counts_before_the_label() {
        assert_eq!(read("mirror:5000/kro:v0.9.3@sha256:ab", &[]).0.unwrap(), "0.9.3");
        assert_eq!(read("mirror:5000/kro@sha256:ab", &[]).0.unwrap(), "0.9.1");
    }

    #[test]
    fn gates_are_read_in_both_forms() {
        assert_eq!(
            read("", &["--feature-gates", "A=true,B=false", "--feature-gates=C=true"]).1.unwrap(),
            ["A", "C"]
        );
        assert_eq!(read("", &["--leader-elect"]).1.unwrap(), [""; 0]);
        assert_eq!(read("", &["--feature-gates", "$(GATES)"]).1, None);
    }
}
