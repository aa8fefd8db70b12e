//! A stack built in code: a chart release, and a typed composition that takes the release's address.
//!
//! It prints its plan. `--diff`, `--deploy` and `--delete` act on the cluster in `KUBECONFIG`.

#![expect(clippy::print_stdout)]

use bowline::event::EventKind;
use bowline::prelude::*;
use bowline::stack::{Apply, Delete, Node, Stack};

#[schema]
struct Worker {
    queue: String,
}

fn worker(graph: &mut Graph, spec: Expr<Worker>) {
    graph.add(simple::deployment(graph.name(), "natsio/nats-box:0.18.0").env("NATS_URL", cel!(spec.queue)));
}

fn stack() -> bowline::Result<Stack> {
    let queue = Node::release("queue", "./queue")
        .set("port", 4222)
        .output("host", r#"${object("Service", "queue").spec.clusterIP}"#);
    // The reference is an edge, so the worker needs no `needs`.
    let spec = Worker { queue: "nats://${outputs.queue.host}:4222".to_owned() };
    Stack::builder("jobs")
        .folder(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"))
        .namespace("jobs")
        .create_namespaces()
        .node(queue)
        .node(Composition::new("Worker", worker).to_node("worker", &spec)?)
        .build()
}

#[tokio::main]
async fn main() -> bowline::Result<()> {
    let stack = stack()?.observe(|event| {
        if let EventKind::NodeSucceeded { node, outcome, .. } = &event.kind {
            println!("{node}: {outcome}");
        }
    });
    match std::env::args().nth(1).as_deref() {
        None => {
            stack.plan().await?.steps().iter().for_each(|step| println!("{} needs {:?}", step.id, step.needs))
        }
        Some("--diff") => println!("{:?}", stack.diff(Apply::new()).await?.totals),
        Some("--deploy") => drop(stack.apply(Apply::new().prune()).await?),
        Some("--delete") => drop(stack.delete(Delete::new()).await?),
        Some(_) => return Err(bowline::Diagnostic::new("expected --diff, --deploy or --delete").into()),
    }
    Ok(())
}
