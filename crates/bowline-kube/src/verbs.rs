//! The API's verbs, over untyped JSON.

use std::fmt;

use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::client::{Client, Request};
use crate::error::{ApiError, Fault};
use crate::nulls::without_nulls_at;
use crate::resource::{Collection, Resource, escaped};
use crate::snapshot::Snapshot;

const PAGE_SIZE: usize = 2000;
const MAX_LIST_RESTARTS: u32 = 3;

#[derive(Clone, Copy)]
pub enum Patch<'a> {
    /// Server-side apply, with strict field validation.
    Apply {
        object: &'a Value,
        manager: &'a str,
        force: bool,
        dry_run: bool,
    },
    Merge(&'a Value),
    Strategic(&'a Value),
    Json(&'a Value),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Real,
    DryRun,
}

impl Effect {
    fn query(self) -> &'static str {
        if self == Self::DryRun { "&dryRun=All" } else { "" }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerVersion {
    pub git_version: String,
    pub major: String,
    pub minor: String,
}

pub struct Listing {
    pub items: Vec<Snapshot>,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page {
    items: Option<Vec<Snapshot>>,
    #[serde(default)]
    metadata: PageMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(body)
        .map_err(|error| Fault::Malformed(format!("the reply is not what was expected: {error}")))
}

fn absent_if_not_found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

impl Client {
    pub(crate) async fn fetch<T: DeserializeOwned>(
        &self,
        action: impl fmt::Display,
        request: Request,
    ) -> Result<T, ApiError> {
        let body = self.send(&action, request).await?;
        parse(&body).map_err(|fault| ApiError::new(action, fault))
    }

    pub async fn version(&self) -> Result<ServerVersion, ApiError> {
        self.fetch(format!("reach the API server at {}", self.server()), Request::get("/version".to_owned()))
            .await
    }

    /// The JSON at a path such as `/openapi/v3/api/v1`.
    pub async fn document(&self, path: &str) -> Result<Value, ApiError> {
        self.fetch(format!("read {path}"), Request::get(path.to_owned())).await
    }

    /// Whether a path such as `/readyz` answers with success.
    pub async fn probe(&self, path: &str) -> Result<(), ApiError> {
        self.send(format!("read {path}"), Request::get(path.to_owned())).await.map(drop)
    }

    pub async fn get(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Value>, ApiError> {
        let action = format!("read {}", resource.reference(namespace, name));
        absent_if_not_found(self.fetch(action, Request::get(resource.object_path(namespace, name))).await)
    }

    /// As [`Client::get`], in the form that a list gives.
    pub async fn get_snapshot(
        &self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Snapshot>, ApiError> {
        let action = format!("read {}", resource.reference(Some(namespace), name));
        absent_if_not_found(
            self.fetch(action, Request::get(resource.object_path(Some(namespace), name))).await,
        )
    }

    pub async fn list(&self, collection: &Collection) -> Result<Listing, ApiError> {
        self.list_as(collection, "application/json").await
    }

    /// Lists only the `metadata` of each object.
    pub async fn list_metadata(&self, collection: &Collection) -> Result<Listing, ApiError> {
        self.list_as(
            collection,
            "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        )
        .await
    }

    /// Reads page after page. If the server has forgotten the list in between, it starts over.
    async fn list_as(&self, collection: &Collection, accept: &'static str) -> Result<Listing, ApiError> {
        let first_page = format!("limit={PAGE_SIZE}");
        let mut items = Vec::new();
        let mut query = first_page.clone();
        let mut restarts = 0;
        loop {
            let request = Request { accept, ..Request::get(collection.path(&query)) };
            let page: Page = match self.fetch(format!("list {collection}"), request).await {
                Err(error) if error.code() == Some(410) && restarts < MAX_LIST_RESTARTS => {
                    restarts += 1;
                    items.clear();
                    query.clone_from(&first_page);
                    continue;
                }
                page => page?,
            };
            items.extend(page.items.unwrap_or_default());
            if page.metadata.r#continue.is_empty() {
                return Ok(Listing { items, resource_version: page.metadata.resource_version });
            }
            query = format!("{first_page}&continue={}", escaped(&page.metadata.r#continue));
        }
    }

    /// A retry after a lost reply can find its own first try, and fail with `AlreadyExists`.
    pub async fn create(
        &self,
        resource: &Resource,
        object: &Value,
        manager: &str,
    ) -> Result<Value, ApiError> {
        self.insert(resource, object, manager, Effect::Real).await
    }

    pub(crate) async fn insert(
        &self,
        resource: &Resource,
        object: &Value,
        manager: &str,
        effect: Effect,
    ) -> Result<Value, ApiError> {
        let (namespace, name) = identity(object);
        let path = format!(
            "{}?fieldManager={}{}",
            resource.collection_path(namespace),
            escaped(manager),
            effect.query()
        );
        let action = format!("create {}", resource.reference(namespace, name));
        self.fetch(action, Request::with_body(Method::POST, path, object)).await
    }

    /// Posts to a subresource, such as a pod's `binding`.
    pub async fn create_subresource(
        &self,
        resource: &Resource,
        subresource: &str,
        object: &Value,
    ) -> Result<Value, ApiError> {
        let (namespace, name) = identity(object);
        let path = format!("{}/{subresource}", resource.object_path(namespace, name));
        let action = format!("create the {subresource} of {}", resource.reference(namespace, name));
        self.fetch(action, Request::with_body(Method::POST, path, object)).await
    }

    pub async fn replace(
        &self,
        resource: &Resource,
        object: &Value,
        manager: &str,
    ) -> Result<Value, ApiError> {
        self.update(resource, object, manager, Effect::Real).await
    }

    /// Puts to a subresource, such as a namespace's `finalize`.
    pub async fn replace_subresource(
        &self,
        resource: &Resource,
        subresource: &str,
        object: &Value,
    ) -> Result<(), ApiError> {
        let (namespace, name) = identity(object);
        let path = format!("{}/{subresource}", resource.object_path(namespace, name));
        let action = format!("update the {subresource} of {}", resource.reference(namespace, name));
        self.send(action, Request::with_body(Method::PUT, path, object)).await.map(drop)
    }

    pub(crate) async fn update(
        &self,
        resource: &Resource,
        object: &Value,
        manager: &str,
        effect: Effect,
    ) -> Result<Value, ApiError> {
        let (namespace, name) = identity(object);
        let dry_run = effect.query();
        let path =
            format!("{}?fieldManager={}{dry_run}", resource.object_path(namespace, name), escaped(manager));
        let action = format!("update {}", resource.reference(namespace, name));
        self.fetch(action, Request::with_body(Method::PUT, path, object)).await
    }

    pub async fn patch(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
        patch: Patch<'_>,
    ) -> Result<Value, ApiError> {
        let result = self.patch_once(resource, namespace, name, patch).await;
        if let Patch::Apply { object, manager, force, dry_run } = patch
            && let Some(status) = result.as_ref().err().and_then(ApiError::status)
            && let Some(object) = &without_nulls_at(object, &status.mistyped_fields())
        {
            return self
                .patch_once(resource, namespace, name, Patch::Apply { object, manager, force, dry_run })
                .await;
        }
        result
    }

    async fn patch_once(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
        patch: Patch<'_>,
    ) -> Result<Value, ApiError> {
        let (verb, request) = patch_request(resource.object_path(namespace, name), patch);
        self.fetch(format!("{verb} {}", resource.reference(namespace, name)), request).await
    }

    /// A merge patch whose fields belong to `manager`, and not to the one that the user agent implies.
    pub async fn merge_as(
        &self,
        manager: &str,
        resource: &Resource,
        object: &bowline_core::ObjectRef,
        patch: &Value,
    ) -> Result<(), ApiError> {
        let path = resource.object_path(object.namespace.as_deref(), &object.name);
        let (verb, request) =
            patch_request(format!("{path}?fieldManager={}", escaped(manager)), Patch::Merge(patch));
        self.send(format!("{verb} {object}"), request).await.map(drop)
    }

    pub async fn patch_status(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
        patch: Patch<'_>,
    ) -> Result<(), ApiError> {
        let (verb, request) =
            patch_request(format!("{}/status", resource.object_path(namespace, name)), patch);
        self.send(format!("{verb} the status of {}", resource.reference(namespace, name)), request)
            .await
            .map(drop)
    }

    /// Deletes in the background. With a `uid`, a later object of the same name is left alone.
    ///
    /// Gives the object if it lingers, and nothing if it is gone or was not there.
    pub async fn delete(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
        uid: Option<&str>,
    ) -> Result<Option<Value>, ApiError> {
        self.delete_with(
            resource,
            namespace,
            name,
            json!({"propagationPolicy": "Background", "preconditions": {"uid": uid}}),
        )
        .await
    }

    /// Deletes with the given `DeleteOptions`. With a `resourceVersion` among the preconditions, it fails as stale if
    /// the object has changed or has been replaced.
    pub async fn delete_with(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        name: &str,
        options: Value,
    ) -> Result<Option<Value>, ApiError> {
        let preconditions = &options["preconditions"];
        let checks_only_uid = preconditions["uid"].is_string() && preconditions["resourceVersion"].is_null();
        let request = Request::with_body(Method::DELETE, resource.object_path(namespace, name), &options);
        match self.fetch::<Value>(format!("delete {}", resource.reference(namespace, name)), request).await {
            Ok(reply) => Ok(Some(reply).filter(|reply| reply["metadata"]["deletionTimestamp"].is_string())),
            Err(error) if error.is_not_found() || (error.is_stale() && checks_only_uid) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The end of a container's log; with `previous`, that of its last run.
    pub async fn log_tail(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        previous: bool,
        lines: usize,
    ) -> Result<String, ApiError> {
        let path = format!(
            "/api/v1/namespaces/{}/pods/{}/log?container={}&previous={previous}&tailLines={lines}&limitBytes=16384",
            escaped(namespace),
            escaped(pod),
            escaped(container)
        );
        let body = self.send(format!("read the log of Pod {namespace}/{pod}"), Request::get(path)).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }
}

fn identity(object: &Value) -> (Option<&str>, &str) {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
    (metadata["namespace"].as_str(), name.unwrap_or_default())
}

fn patch_request(path: String, patch: Patch<'_>) -> (&'static str, Request) {
    let (verb, content_type, path, body) = match patch {
        Patch::Apply { object, manager, force, dry_run } => {
            let dry_run = if dry_run { "&dryRun=All" } else { "" };
            let path = format!(
                "{path}?fieldManager={}&force={force}&fieldValidation=Strict{dry_run}",
                escaped(manager)
            );
            ("apply", "application/apply-patch+yaml", path, object)
        }
        Patch::Merge(body) => ("patch", "application/merge-patch+json", path, body),
        Patch::Strategic(body) => ("patch", "application/strategic-merge-patch+json", path, body),
        Patch::Json(body) => ("patch", "application/json-patch+json", path, body),
    };
    let mut request = Request { content_type, ..Request::with_body(Method::PATCH, path, body) };
    if matches!(patch, Patch::Apply { .. }) {
        request.body = yaml_safe(request.body);
    }
    (verb, request)
}

/// The server reads an apply patch as YAML, which refuses or folds some characters that JSON allows bare.
fn yaml_safe(json: bytes::Bytes) -> bytes::Bytes {
    let is_unsafe = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    match std::str::from_utf8(&json) {
        Ok(text) if text.contains(is_unsafe) => {
            let escape =
                |c: char| if is_unsafe(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
            text.chars().map(escape).collect::<String>().into()
        }
        _ => json,
    }
}
