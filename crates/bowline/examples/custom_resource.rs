//! A composition over a custom resource, whose fields the compiler checks as it does Kubernetes' own.
//!
//! It prints its ResourceGraphDefinition. `--deploy` installs the CRD and an instance in the cluster in `KUBECONFIG`.

#![expect(clippy::print_stdout)]

use bowline::kube::{CustomResource, CustomResourceExt};
use bowline::prelude::*;
use bowline::stack::{Apply, Node, Stack};

#[schema]
#[derive(CustomResource, Clone, Debug)]
#[kube(group = "storage.example.com", version = "v1", kind = "Backup", namespaced, status = "BackupStatus")]
// A crate that depends on these itself can leave this out.
#[kube(crates(
    kube_core = "bowline::kube::core",
    k8s_openapi = "bowline::k8s_openapi",
    schemars = "bowline::schemars",
    serde = "bowline::serde",
    serde_json = "bowline::serde_json"
))]
struct BackupSpec {
    claim_name: String,
    schedule: String,
    keep_last: Option<i32>,
}

#[schema]
#[derive(Clone, Debug)]
struct BackupStatus {
    last_snapshot: Option<String>,
}

#[schema]
#[derive(Clone, Copy)]
enum Importance {
    Scratch,
    Normal,
    Critical,
}

#[schema]
struct Volume {
    #[schema(default = "1Gi", pattern = "^[0-9]+[MGT]i$")]
    size: String,
    #[schema(default = Importance::Normal)]
    importance: Importance,
}

#[schema]
#[derive(Debug)]
struct VolumeStatus {
    /// These two are unset for a scratch volume, which has no backup.
    schedule: Option<String>,
    last_snapshot: Option<String>,
}

fn volume(graph: &mut Graph, spec: Expr<Volume>) -> Expr<VolumeStatus> {
    let claim = graph.add(simple::pvc(graph.name(), cel!(spec.size)));
    let backup = resource!(Backup {
        metadata: { name: graph.name() },
        spec: {
            claim_name: claim.metadata.name,
            schedule: match spec.importance {
                Importance::Critical => "@hourly",
                Importance::Normal | Importance::Scratch => "@daily",
            },
            keep_last: if spec.importance == Importance::Critical { 48 } else { 7 },
        },
    });
    let backup = graph.add(backup.include_when(cel!(spec.importance != Importance::Scratch)));
    cel!(VolumeStatus {
        schedule: backup.spec.schedule,
        last_snapshot: backup.status.last_snapshot.unwrap_or("none yet"),
    })
}

#[tokio::main]
async fn main() -> bowline::Result<()> {
    let composition = Composition::new("ProtectedVolume", volume).group("storage.example.com");
    if std::env::args().any(|argument| argument == "--deploy") {
        let crd = Node::objects("backup-crd", [Backup::crd()]);
        Stack::builder("backups")
            .namespace("volumes")
            .create_namespaces()
            .node(crd)
            .build()?
            .apply(Apply::new())
            .await?;
        let spec = Volume { size: "1Gi".to_owned(), importance: Importance::Critical };
        println!("{:#?}", composition.direct()?.namespace("volumes").deploy("uploads", &spec).await?.status);
    } else {
        print!("{}", composition.to_yaml()?);
    }
    Ok(())
}
