//! The stand-in for a scheduler, a kubelet, a volume provisioner and a load balancer. It runs no container.
//!
//! `rules` decides, `duties` acts on the decisions, and `follow` gives each object its turn.

mod consumers;
mod duties;
mod follow;
mod rules;

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bowline_core::Diagnostic;
use bowline_kube::{ApiError, Client};
use jiff::Timestamp;
use tokio::runtime;
use tokio::sync::oneshot;

use self::consumers::Consumers;
use self::duties::{Claims, LoadBalancers, Namespaces, Pods};
use self::follow::follow;
use self::rules::fixtures;
use crate::control_plane::connect;
use crate::folder::Folder;
use crate::{Error, kinds};

const NAME: &str = "sandbox";
const MANAGER: &str = "bowline-sandbox";

/// Creates the Node and the StorageClasses.
pub async fn register(client: &Client, version: &str) -> Result<(), ApiError> {
    client.create(&kinds::nodes(), &fixtures::node(version, Timestamp::now()), MANAGER).await?;
    for class in fixtures::storage_classes() {
        client.create(&kinds::storage_classes(), &class, MANAGER).await?;
    }
    Ok(())
}

/// Works until it is dropped.
pub struct Node {
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Node {
    pub async fn start(folder: &Folder) -> Result<Self, Error> {
        let failed = || Error::spawn("the stand-in node");
        let (folder, log) = (folder.clone(), Log(Arc::new(folder.open_log("node")?)));
        let (stop, stopped) = oneshot::channel();
        let (report, reported) = oneshot::channel();
        let run = move || {
            // A client's connections belong to the runtime that made it, so the node makes its own.
            let runtime = runtime::Builder::new_current_thread().enable_all().build().map_err(failed());
            let parts = runtime.and_then(|runtime| Ok((runtime.block_on(connect(&folder))?, runtime)));
            match parts {
                Err(error) => drop(report.send(error)),
                Ok((client, runtime)) => {
                    drop(report);
                    runtime.spawn(work(client, log));
                    let _ = runtime.block_on(stopped);
                }
            }
        };
        let thread = thread::Builder::new().name("sandbox-node".to_owned()).spawn(run).map_err(failed())?;
        let node = Self { running: Some((stop, thread)) };
        reported.await.ok().map_or(Ok(node), Err)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn work(client: Client, log: Log) {
    let consumers = Consumers::default();
    tokio::join!(
        follow(Pods { consumers: consumers.clone() }, &client, &log),
        follow(Claims { consumers }, &client, &log),
        follow(LoadBalancers, &client, &log),
        follow(Namespaces, &client, &log),
    );
}

/// Where the node tells of requests that failed.
#[derive(Clone)]
struct Log(Arc<File>);

impl Log {
    fn write(&self, error: &Diagnostic) {
        // There is nowhere else to tell of a log that cannot be written.
        let _ = writeln!(&*self.0, "{} {error}", Timestamp::now());
    }
}
