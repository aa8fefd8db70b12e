//! What a render asked the cluster, and what it was told.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_chart::KubeVersion;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Digest, ErrorCode, Hasher, ObjectRef};
use bowline_kube::json::{items, text};
use bowline_kube::object::Object;
use bowline_kube::{Catalog, Cluster, Collection, Resource};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::context::events::Events;
use crate::context::mask::is_plainly_a_password;
use crate::context::secrecy::SecretFields;

/// A Secret also holds plain words such as user names; masking those would only garble messages.
const SHORTEST_LOOKED_UP_SECRET: usize = 10;

/// The arguments of a `lookup`: API version, kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Query(String, String, String, String);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Answers {
    #[serde(skip_serializing_if = "Option::is_none")]
    kube_version: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub apis: BTreeMap<String, bool>,
    /// Of the whole list, if a template read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    api_list: Option<Digest>,
    /// `None` for what was not found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lookups: Vec<(Query, Option<Digest>)>,
}

impl Answers {
    /// Whether the render asked for something that an earlier node may yet bring.
    pub(crate) fn may_improve(&self) -> bool {
        let is_open =
            |(Query(.., name), answer): &(Query, Option<Digest>)| answer.is_none() || name.is_empty();
        self.apis.values().any(|served| !served) || self.lookups.iter().any(is_open)
    }

    /// Whether a `lookup` found something that may hold a secret: a Secret, or an object that has secret fields.
    pub(crate) fn found_secrets(&self, deployed: &SecretFields) -> bool {
        let mut found = self.lookups.iter().filter(|(_, answer)| answer.is_some());
        found.any(|(Query(api_version, kind, ..), _)| {
            (api_version == "v1" && kind == "Secret") || deployed.has_kind(kind)
        })
    }

    /// Whether a `lookup` found an object that is no Secret.
    pub(crate) fn found_any_but_secrets(&self) -> bool {
        self.lookups.iter().any(|(Query(_, kind, ..), answer)| answer.is_some() && kind != "Secret")
    }

    pub(crate) fn concern_apis(&self) -> bool {
        !self.apis.is_empty() || self.api_list.is_some()
    }

    /// The API version and kind of each `lookup`.
    pub(crate) fn looked_up_kinds(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lookups.iter().map(|(Query(api_version, kind, ..), _)| (api_version.as_str(), kind.as_str()))
    }

    pub(crate) fn looked_up(&self, secret: &ObjectRef) -> bool {
        let is_it = |Query(_, kind, namespace, name): &Query| {
            *kind == secret.kind
                && Some(namespace) == secret.namespace.as_ref()
                && (name.is_empty() || *name == secret.name)
        };
        self.lookups.iter().any(|(query, _)| is_it(query))
    }

    pub(crate) fn was_absent(&self, query: &Query) -> bool {
        self.lookups.iter().any(|(asked, answer)| asked == query && answer.is_none())
    }

    /// Whether a render that gave these answers would get the same ones from `cluster`. It may block.
    pub(crate) fn hold_in(&self, cluster: &dyn bowline_chart::Cluster) -> bool {
        let looks_the_same =
            |(Query(api_version, kind, namespace, name), answer): &(Query, Option<Digest>)| {
                cluster
                    .lookup(api_version, kind, namespace, name)
                    .is_ok_and(|found| found.as_ref().map(object_digest) == *answer)
            };
        self.kube_version.as_ref().is_none_or(|version| version == cluster.kube_version().as_str())
            && self.apis.iter().all(|(api, served)| cluster.has_api(api) == *served)
            && self.api_list.is_none_or(|digest| digest == list_digest(cluster.api_versions()))
            && self.lookups.iter().all(looks_the_same)
    }
}

fn list_digest(mut apis: Vec<String>) -> Digest {
    apis.sort_unstable();
    let mut hasher = Hasher::default();
    apis.iter().fold(&mut hasher, |hasher, api| hasher.field(api)).finish()
}

/// Leaves out the bookkeeping that changes when nothing else does.
fn object_digest(object: &Value) -> Digest {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|name, _| !matches!(name.as_str(), "resourceVersion" | "managedFields"));
    }
    Digest::of(object.to_string())
}

/// Passes a render's questions on, and notes the answers.
pub(crate) struct AnswerRecorder<C> {
    inner: C,
    answers: Mutex<Answers>,
}

impl<C> AnswerRecorder<C> {
    pub(crate) fn new(inner: C) -> Arc<Self> {
        Arc::new(Self { inner, answers: Mutex::default() })
    }

    pub(crate) fn answers(&self) -> Answers {
        locked(&self.answers).clone()
    }
}

impl<C: bowline_chart::Cluster> bowline_chart::Cluster for AnswerRecorder<C> {
    fn kube_version(&self) -> KubeVersion {
        let version = self.inner.kube_version();
        locked(&self.answers).kube_version = Some(version.as_str().to_owned());
        version
    }

    fn has_api(&self, api: &str) -> bool {
        *locked(&self.answers).apis.entry(api.to_owned()).or_insert_with(|| self.inner.has_api(api))
    }

    fn api_versions(&self) -> Vec<String> {
        let apis = self.inner.api_versions();
        locked(&self.answers).api_list.get_or_insert_with(|| list_digest(apis.clone()));
        apis
    }

    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Diagnostic> {
        let found = self.inner.lookup(api_version, kind, namespace, name);
        let query = Query(api_version.to_owned(), kind.to_owned(), namespace.to_owned(), name.to_owned());
        let lookups = &mut locked(&self.answers).lookups;
        if !lookups.iter().any(|(asked, _)| *asked == query) {
            lookups.push((query, found.as_ref().ok().and_then(Option::as_ref).map(object_digest)));
        }
        found
    }
}

/// Objects of the release that a `lookup` is not to see while they are as the release wrote them.
///
/// A first install finds none of its own objects. To tell whether that render still stands, it has to be
/// repeated under the same conditions: finding what it wrote itself is no news.
#[derive(Clone)]
pub(crate) struct LookupOverlay {
    pub own: Arc<[Object]>,
    /// The answers of that render, if they are known. Only what it did not find is hidden then.
    pub original: Option<Arc<Answers>>,
    /// With no answers known, an upgrade is taken to have found the release's objects.
    pub was_upgrade: bool,
}

impl LookupOverlay {
    fn hides(&self, query: &Query, resource: &Resource, found: &Value) -> bool {
        let reference = resource.reference(Some(&query.2), &query.3);
        self.original.as_ref().is_none_or(|answers| answers.was_absent(query))
            && self.own.iter().any(|object| object.reference == reference && object.is_held_by(found))
    }

    /// An object of the release that has been deleted since that render found it, as the release wrote it.
    fn recalls(&self, query: &Query, resource: &Resource) -> Option<Value> {
        let reference = resource.reference(Some(&query.2), &query.3);
        let own = self.own.iter().find(|object| object.reference == reference)?;
        let was_found = self.original.as_ref().map_or(self.was_upgrade, |answers| !answers.was_absent(query));
        was_found.then(|| own.body.clone())
    }
}

/// A cluster as templates see it. Its methods block, so it is for use off the async threads.
#[derive(Clone)]
pub(crate) struct LiveCluster {
    cluster: Cluster,
    catalog: Arc<Catalog>,
    /// The kinds of the chart's `crds/`, which are installed before anything that it renders.
    coming: Arc<[Resource]>,
    events: Events,
    runtime: Handle,
    overlay: Option<LookupOverlay>,
    /// Shared by clones, so that renders which are compared see the same cluster.
    found: Arc<Mutex<BTreeMap<Query, Option<Value>>>>,
}

impl LiveCluster {
    pub(crate) fn new(cluster: Cluster, coming: Vec<Resource>, events: Events, runtime: Handle) -> Self {
        Self {
            catalog: cluster.catalog(),
            cluster,
            coming: coming.into(),
            events,
            runtime,
            overlay: None,
            found: Arc::default(),
        }
    }

    pub(crate) fn with_overlay(&self, overlay: LookupOverlay) -> Self {
        Self { overlay: Some(overlay), ..self.clone() }
    }

    fn coming_apis(&self) -> impl Iterator<Item = String> {
        self.coming.iter().flat_map(|resource| {
            [resource.api_version.clone(), format!("{}/{}", resource.api_version, resource.kind)]
        })
    }

    async fn fetch(
        &self,
        resource: &Resource,
        Query(api_version, kind, namespace, name): &Query,
    ) -> Result<Option<Value>, Diagnostic> {
        let (client, namespace) =
            (self.cluster.client(), Some(namespace.as_str()).filter(|namespace| !namespace.is_empty()));
        if !name.is_empty() {
            return Ok(client.get(resource, namespace, name).await?);
        }
        let typed = |mut item: Value| {
            (item["apiVersion"], item["kind"]) = (api_version.as_str().into(), kind.as_str().into());
            item
        };
        let listing = client.list(&Collection::new(resource, namespace)).await?;
        let items: Vec<Value> = listing.items.iter().map(|item| typed(item.json())).collect();
        Ok(Some(
            json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items}),
        ))
    }

    fn conceal_secrets(&self, found: &Value) {
        let data = [found]
            .into_iter()
            .chain(items(&found["items"]))
            .filter_map(|secret| secret["data"].as_object())
            .flatten();
        for (key, encoded) in data {
            let bytes = BASE64_STANDARD.decode(text(encoded)).unwrap_or_default();
            let value = String::from_utf8_lossy(&bytes);
            if bytes.len() >= SHORTEST_LOOKED_UP_SECRET || is_plainly_a_password(key, &value) {
                self.events.conceal(&value);
            }
        }
    }
}

impl bowline_chart::Cluster for LiveCluster {
    fn kube_version(&self) -> KubeVersion {
        let version = self.cluster.version();
        KubeVersion::of_server(&version.git_version, &version.major, &version.minor)
    }

    fn has_api(&self, api: &str) -> bool {
        self.catalog.has_api(api) || self.coming_apis().any(|coming| coming == api)
    }

    fn api_versions(&self) -> Vec<String> {
        let mut apis: Vec<String> = self.catalog.apis().iter().cloned().chain(self.coming_apis()).collect();
        apis.sort_unstable();
        apis.dedup();
        apis
    }

    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, Diagnostic> {
        let Some(resource) = self.catalog.find(api_version, kind) else {
            let unknown = || {
                Diagnostic::coded(
                    ErrorCode::KindNotServed,
                    format!("the cluster does not serve {api_version}"),
                )
            };
            return if self.has_api(api_version) { Ok(None) } else { Err(unknown()) };
        };
        let query = Query(api_version.to_owned(), kind.to_owned(), namespace.to_owned(), name.to_owned());
        let known = locked(&self.found).get(&query).cloned();
        let found = known.map_or_else(|| self.runtime.block_on(self.fetch(resource, &query)), Ok)?;
        if let Some(secrets) = found.as_ref().filter(|_| (api_version, kind) == ("v1", "Secret")) {
            self.conceal_secrets(secrets);
        }
        locked(&self.found).insert(query.clone(), found.clone());
        Ok(match (&self.overlay, found) {
            (Some(overlay), Some(found)) if overlay.hides(&query, resource, &found) => None,
            (Some(overlay), None) => overlay.recalls(&query, resource),
            (_, found) => found,
        })
    }
}
