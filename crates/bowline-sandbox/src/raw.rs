//! The two requests for which `bowline_kube::Client` has no verb.

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::Error;
use crate::folder::Folder;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub async fn server_version(folder: &Folder) -> Result<String, Error> {
    let request = async { Ok(client(folder).await?.apiserver_version().await?.git_version) };
    request.await.map_err(|source| Error::Request { action: "read the sandbox's version", source })
}

/// The only way to change a namespace's `spec.finalizers`.
pub async fn finalize_namespace(folder: &Folder, name: &str, namespace: &Value) -> Result<(), Error> {
    let request = async {
        let request = http::Request::put(format!("/api/v1/namespaces/{name}/finalize"))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(namespace.to_string().into_bytes())?;
        Ok(client(folder).await?.request_text(request).await.map(drop)?)
    };
    request.await.map_err(|source| Error::Request { action: "finalize a namespace", source })
}

async fn client(folder: &Folder) -> Result<kube::Client, Cause> {
    let kubeconfig = Kubeconfig::read_from(folder.kubeconfig())?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}
