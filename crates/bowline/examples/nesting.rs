//! One composition called twice inside another, which reads the status of both.
//!
//! It prints its ResourceGraphDefinition. `--deploy` deploys to the cluster in `KUBECONFIG`.

#![expect(clippy::print_stdout)]

use bowline::prelude::*;

#[schema]
struct Cache {
    #[schema(default = 1, minimum = 1)]
    replicas: i32,
    #[schema(default = 6379)]
    port: i32,
}

#[schema]
#[derive(Debug)]
struct CacheStatus {
    address: String,
    ready_replicas: i32,
}

fn cache(graph: &mut Graph, spec: Expr<Cache>) -> Expr<CacheStatus> {
    let name = graph.name();
    let servers = simple::deployment(&name, "valkey/valkey:8").replicas(cel!(spec.replicas)).port(6379);
    let servers = graph.add(servers);
    let service = graph.add(simple::service(&name).port(cel!(spec.port), 6379));
    cel!(CacheStatus {
        address: format!("{}:{}", service.spec.cluster_ip, spec.port),
        ready_replicas: servers.status.ready_replicas.unwrap_or(0),
    })
}

#[schema]
struct Shop {
    /// Each gets its own settings.
    regions: Vec<String>,
}

#[schema]
#[derive(Debug)]
struct ShopStatus {
    sessions: CacheStatus,
    settings: Vec<String>,
}

fn shop(graph: &mut Graph, spec: Expr<Shop>) -> Expr<ShopStatus> {
    let name = graph.name();
    let sessions = graph.call("sessions", cache, cel!(Cache {}));
    let pages = graph.call("pages", cache, cel!(Cache { replicas: spec.regions.len().max(1), port: 7000 }));
    let settings = graph.for_each(cel!(spec.regions), |region| {
        simple::config_map(cel!(format!("{name}-{region}")))
            .data("sessions", cel!(sessions.status.address))
            .data("pages", cel!(pages.status.address))
            .depends_on(&pages)
    });
    cel!(ShopStatus { sessions: sessions.status, settings: settings.iter().map(|map| map.metadata.name) })
}

#[tokio::main]
async fn main() -> bowline::Result<()> {
    let composition = Composition::new("Shop", shop);
    if std::env::args().any(|argument| argument == "--deploy") {
        let spec = Shop { regions: vec!["north".to_owned(), "south".to_owned()] };
        let factory = composition.direct()?.namespace("nesting").create_namespace();
        println!("{:#?}", factory.deploy("shop", &spec).await?.status);
    } else {
        print!("{}", composition.to_yaml()?);
    }
    Ok(())
}
