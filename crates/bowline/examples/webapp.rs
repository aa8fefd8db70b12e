//! A web app with a database.
//!
//! It prints its ResourceGraphDefinition. `--deploy`, `--list` and `--delete` act on the cluster in `KUBECONFIG`.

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
    db_password: String,
}

#[schema]
#[derive(Debug)]
struct WebAppStatus {
    url: String,
    available: bool,
}

fn webapp(graph: &mut Graph, spec: Expr<WebApp>) -> Expr<WebAppStatus> {
    let (name, db_name) = (graph.name(), cel!(format!("{}-db", graph.name())));
    let login = graph.add(simple::secret(&db_name).string_data("password", cel!(spec.db_password)));
    let postgres = simple::stateful_set(&db_name, "postgres:17", &db_name).port(5432);
    let postgres = graph.add(postgres.env_secret("POSTGRES_PASSWORD", cel!(login.metadata.name), "password"));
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

#[tokio::main]
async fn main() -> bowline::Result<()> {
    let composition = Composition::new("WebApp", webapp);
    let factory = composition.direct()?.namespace("webapp").create_namespace();
    match std::env::args().nth(1).as_deref() {
        None => print!("{}", composition.to_yaml()?),
        Some("--deploy") => {
            let image = "nginxinc/nginx-unprivileged:1.29".to_owned();
            let spec = WebApp { image, replicas: 2, host: None, db_password: "only-an-example".to_owned() };
            println!("{:#?}", factory.deploy("shop", &spec).await?.status);
        }
        Some("--list") => {
            for instance in factory.instances().await? {
                println!("{} is {:?}: {:?}", instance.name(), instance.health(), instance.status().ok());
                instance.checks().iter().for_each(|check| println!("  {check}"));
            }
        }
        Some("--delete") => {
            for instance in factory.instances().await? {
                factory.delete(instance.name()).await?;
                println!("deleted {}", instance.name());
            }
        }
        Some(_) => return Err(bowline::Diagnostic::new("expected --deploy, --list or --delete").into()),
    }
    Ok(())
}
