//! A web app with a database. Prints its ResourceGraphDefinition; with `--deploy`, deploys an instance.

#![expect(clippy::print_stdout)]

use bowline::k8s_openapi::api::core::v1::Service;
use bowline::prelude::*;

#[schema]
struct WebApp {
    /// The image to run.
    image: String,
    #[schema(default = 2, minimum = 0, maximum = 20)]
    replicas: i32,
    /// Where to serve it from outside the cluster.
    host: Option<String>,
}

#[schema]
#[derive(Debug)]
struct WebAppStatus {
    url: String,
    available: bool,
}

fn webapp(graph: &mut Graph, spec: Expr<WebApp>) -> Expr<WebAppStatus> {
    let (name, db_name) = (graph.name(), cel!(format!("{}-db", graph.name())));
    let postgres = simple::stateful_set(&db_name, "postgres:17", &db_name).port(5432);
    let postgres = graph.add(postgres.env_secret("POSTGRES_PASSWORD", &db_name, "password"));
    let db = graph.add(resource!(Service {
        metadata: { name: db_name },
        spec: { selector: postgres.spec.selector.match_labels, ports: [{ port: 5432 }] },
    }));
    let web = graph.add(
        simple::deployment(&name, cel!(spec.image))
            .replicas(cel!(spec.replicas))
            .port(8080)
            .env("DATABASE_URL", cel!(format!("postgres://{}:5432", db.spec.cluster_ip))),
    );
    let service = graph.add(simple::service(&name).port(80, 8080));
    graph.add(
        simple::ingress(&name).rule(cel!(spec.host), "/", &name, 80).include_when(cel!(spec.host.is_some())),
    );
    cel!(WebAppStatus {
        url: format!("http://{}", spec.host.unwrap_or(service.spec.cluster_ip)),
        available: web.status.available_replicas.unwrap_or(0) >= spec.replicas,
    })
}

fn main() -> bowline::Result<()> {
    print!("{}", Composition::new("WebApp", webapp).to_yaml()?);
    Ok(())
}
