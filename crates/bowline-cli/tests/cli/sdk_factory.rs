//! The factories of the `bowline` crate.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline::event::{EventKind, Outcome};
use bowline::k8s_openapi::api::apps::v1::Deployment;
use bowline::k8s_openapi::api::core::v1::ConfigMap;
use bowline::prelude::*;
use bowline::stack::Cancel;
use bowline::{ErrorClass, Existing, Factory, Health};
use serde_json::json;

use crate::support::kro::Kro;
use crate::support::{FileServer, Proxy, TestStack, Verdict, eventually};

#[schema]
#[derive(Debug, Default, PartialEq)]
struct Site {
    #[schema(max_length = 40)]
    text: String,
    start_delay: Option<String>,
    #[schema(default)]
    storage: bool,
}

#[schema]
#[derive(Debug)]
struct SiteStatus {
    text: String,
}

fn site(graph: &mut Graph, spec: Expr<Site>) -> Expr<SiteStatus> {
    let page = graph.add(simple::config_map(graph.name()).data("text", cel!(spec.text)));
    let delay = cel!({ "sandbox.bowline.dev/start-delay": spec.start_delay });
    let slow = cel!(Deployment { spec: { template: { metadata: { annotations: delay } } } });
    graph.add(
        simple::deployment(graph.name(), "web:1").merge(slow).include_when(cel!(spec.start_delay.is_some())),
    );
    graph.add(simple::pvc(graph.name(), "1Gi").include_when(cel!(spec.storage)));
    cel!(SiteStatus { text: page.data["text"] })
}

fn saying(text: &str) -> Site {
    Site { text: text.to_owned(), ..Site::default() }
}

fn factory<S, T>(stack: &TestStack, composition: Composition<S, T>) -> Factory<S, T> {
    composition
        .direct()
        .unwrap()
        .kubeconfig(stack.cluster().kubeconfig())
        .namespace(&stack.name)
        .create_namespace()
}

fn sites(stack: &TestStack) -> Factory<Site, SiteStatus> {
    factory(stack, Composition::new("Site", site))
}

/// As a spawned task, since users' calls have to be `Send`.
fn wait<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(runtime.spawn(call)).unwrap()
}

macro_rules! call {
    ($factory:expr, $($call:tt)*) => {{
        let factory = $factory.clone();
        wait(async move { factory.$($call)*.await })
    }};
}

#[test]
fn an_instance_is_deployed_previewed_rolled_back_and_deleted() {
    let stack = TestStack::new("sdk-life");
    let sites = sites(&stack);
    const FIRST: &str = "${outputs.x} $${\"} ${";
    let first = call!(sites, deploy("a", &saying(FIRST))).unwrap();
    assert_eq!((first.outcome, first.status.text.as_str()), (Outcome::Installed { revision: 1 }, FIRST));

    let before = stack.versions();
    assert!(call!(sites, dry_run("a", &saying("two"))).unwrap().has_changes());
    assert!(!call!(sites, dry_run("a", &saying(FIRST))).unwrap().has_changes());
    assert_eq!(
        call!(sites, deploy("a", &saying(FIRST))).unwrap().outcome,
        Outcome::Unchanged { revision: 1 }
    );
    assert!(
        call!(sites, deploy("a", &saying(&"x".repeat(41)))).unwrap_err().to_string().contains("spec.text")
    );
    assert!(
        call!(sites, deploy("a", &saying("secret://env/HOME")))
            .unwrap_err()
            .to_string()
            .contains("resolve_secrets")
    );
    assert_eq!(stack.versions(), before);

    assert_eq!(call!(sites, deploy("a", &saying("two"))).unwrap().status.text, "two");
    assert_eq!(call!(sites, rollback("a")).unwrap().status.text, FIRST);
    assert_eq!(call!(sites, history("a")).unwrap().len(), 3);
    let found = call!(sites, instance("a")).unwrap().unwrap();
    assert_eq!((found.revision(), found.spec().unwrap()), (Some(3), saying(FIRST)));

    assert!(call!(sites, delete("a")).unwrap());
    assert!(!call!(sites, delete("a")).unwrap());
    assert_eq!(stack.names("ConfigMap") + &stack.names("Secret"), "");
}

#[test]
fn neither_data_nor_another_kinds_instance_is_lost() {
    let stack = TestStack::new("sdk-guards");
    let sites = sites(&stack);
    call!(sites, deploy("a", &Site { storage: true, ..saying("one") })).unwrap();
    assert!(
        call!(sites, deploy("a", &saying("one"))).unwrap_err().to_string().contains("PersistentVolumeClaim")
    );
    assert!(call!(sites, delete("a")).unwrap_err().to_string().contains("PersistentVolumeClaim"));

    let others = factory(&stack, Composition::new("Other", |_: &mut Graph, _: Expr<()>| ())).allow_destroy();
    assert!(call!(others, instances()).unwrap().is_empty());
    assert!(call!(others, deploy("a", &())).unwrap_err().to_string().contains("is taken"));
    assert!(call!(others, delete("a")).unwrap_err().to_string().contains("is taken"));
    assert!(call!(others, deploy("a.b", &())).unwrap_err().to_string().contains("cannot name an instance"));
    assert_eq!(stack.names("PersistentVolumeClaim"), "a");
    assert!(call!(sites.clone().allow_destroy(), delete("a")).unwrap());
}

#[test]
fn health_names_what_is_not_ready_and_a_wait_can_be_cancelled() {
    let stack = TestStack::new("sdk-health");
    let slow = || Site { start_delay: Some("1h".to_owned()), ..saying("one") };
    let sites = sites(&stack);
    call!(sites.clone().without_waiting(), deploy("a", &slow())).unwrap();
    assert_eq!(call!(sites, health()).unwrap(), Health::Degraded);
    let found = call!(sites, instance("a")).unwrap().unwrap();
    let unready = found.checks().iter().filter(|check| check.health != Health::Healthy);
    assert_eq!(unready.map(|check| check.object.clone().unwrap().kind).collect::<Vec<_>>(), ["Deployment"]);

    let cancel = Cancel::new();
    let watched = sites.clone().cancelled_by(&cancel).observe(move |event| {
        if matches!(event.kind, EventKind::NodeWaiting { .. }) {
            cancel.cancel();
        }
    });
    assert_eq!(
        call!(watched, deploy("b", &slow())).unwrap_err().problems()[0].class,
        ErrorClass::Interrupted
    );
    let timed_out = call!(sites.clone().timeout(Duration::from_secs(2)), deploy("c", &slow())).unwrap_err();
    assert!(timed_out.to_string().contains("Deployment"), "{timed_out}");
    let names: Vec<_> =
        call!(sites, instances()).unwrap().iter().map(|it| (it.name().to_owned(), it.health())).collect();
    assert_eq!(names, [("a".to_owned(), Health::Degraded), ("b".to_owned(), Health::Failed)]);
}

#[test]
fn the_readiness_of_each_built_in_kind_is_reached() {
    let stack = TestStack::new("sdk-kinds");
    let kinds = Composition::new("Kinds", |graph: &mut Graph, _: Expr<()>| {
        let job = graph.add(simple::job("job", "a:1"));
        graph.add(simple::job("later", "a:1").depends_on(&job));
        graph.add(simple::daemon_set("daemons", "a:1"));
        graph.add(simple::stateful_set("none", "a:1", "none").replicas(0));
        graph.add(simple::cron_job("nightly", "a:1", "@yearly"));
        let pods =
            cel!(bowline::k8s_openapi::api::core::v1::PodSpec { containers: [{ name: "a", image: "a:1" }] });
        graph.add(
            resource!(bowline::k8s_openapi::api::core::v1::Pod { metadata: { name: "pod" }, spec: pods }),
        );
        graph.add(resource!(bowline::k8s_openapi::api::apps::v1::ReplicaSet {
            metadata: { name: "set" },
            spec: { selector: { match_labels: { "a": "b" } }, template: { metadata: { labels: { "a": "b" } }, spec: pods } },
        }));
    });
    let kinds = factory(&stack, kinds).timeout(Duration::from_secs(90));
    call!(kinds, deploy("a", &())).unwrap();
    assert_eq!(stack.get("Job", "job")["status"]["succeeded"], 1);
    assert_eq!(call!(kinds, health()).unwrap(), Health::Healthy);
}

#[test]
fn yaml_is_printed_only_if_it_needs_no_cluster() {
    let sites = Composition::new("Site", site).direct().unwrap();
    assert!(call!(sites, to_yaml("a", &saying("one"))).unwrap().contains("text: one"));
    let live = Composition::new("Live", |graph: &mut Graph, _: Expr<()>| {
        graph.add(simple::config_map("a").data("owner", graph.uid()));
    });
    let live = live.direct().unwrap();
    assert!(call!(live, to_yaml("a", &())).unwrap_err().to_string().contains("data.owner"));
    assert!(call!(live, template("a", &())).unwrap().contains("${schema.metadata.uid}"));
}

#[test]
fn yaml_steps_are_transformed_skipped_pruned_and_deleted() {
    let stack = TestStack::new("sdk-steps");
    let map = |name: &str| {
        format!("---\n{}\n", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}))
    };
    stack.file("served/base.yaml", map("base") + &map("dropped"));
    stack.file("folder/late.yaml", map("late")).file("folder/draft.yaml", map("draft"));
    let server = FileServer::start(stack.path("served"));
    let with_steps = |url: String, has_late: bool| {
        let composition = Composition::new("Steps", |graph: &mut Graph, _: Expr<()>| {
            let base = YamlStep::file("base", url).transform(|mut object| {
                object["data"] = json!({"seen": "yes"});
                (object["metadata"]["name"] != "dropped").then_some(object)
            });
            graph.yaml(base.skip_if_fetch_fails(Existing::of::<ConfigMap>("base")));
            let base = graph.add(Resource::<ConfigMap>::external("base"));
            graph.add(simple::config_map("copy").data("seen", cel!(base.data["seen"])));
            if has_late {
                let folder = stack.path("folder").display().to_string();
                graph.yaml(YamlStep::folder("late", folder).exclude("draft.yaml").after_resources());
            }
        });
        factory(&stack, composition)
    };
    let (served, unreachable) =
        (format!("http://{}", server.address), "http://127.0.0.1:1/base.yaml".to_owned());
    let refused = call!(with_steps(unreachable.clone(), true), deploy("a", &())).unwrap_err();
    assert!(refused.to_string().contains("it is not skipped"), "{refused}");

    let order = Arc::new(Mutex::new(Vec::new()));
    let heard = order.clone();
    let steps = with_steps(format!("{served}/base.yaml"), true).observe(move |event| {
        if let EventKind::ObjectChanged { object, .. } = &event.kind {
            heard.lock().unwrap().extend(Some(object.name.clone()).filter(|_| object.kind == "ConfigMap"));
        }
    });
    call!(steps, deploy("a", &())).unwrap();
    assert_eq!(*order.lock().unwrap(), ["base", "copy", "late"]);
    assert_eq!(stack.get("ConfigMap", "copy")["data"]["seen"], "yes");
    assert_eq!(call!(steps, instance("a")).unwrap().unwrap().checks().len(), 3);

    assert!(
        call!(with_steps(format!("{served}/typo.yaml"), true), deploy("a", &()))
            .unwrap_err()
            .to_string()
            .contains("404")
    );
    call!(with_steps(unreachable.clone(), false), deploy("a", &())).unwrap();
    assert_eq!(stack.names("ConfigMap"), "base copy");
    call!(with_steps(unreachable, false), delete("a")).unwrap();
    assert_eq!(stack.names("ConfigMap") + &stack.names("Secret"), "");
}

#[test]
#[ignore = "needs kro's controller, in BOWLINE_KRO_CONTROLLER"]
fn the_kro_factory_has_the_same_calls_and_sees_the_instances_of_others() {
    let stack = TestStack::on(Kro::shared(), "sdk-kro");
    let sites = Composition::new("Site", site).kro().unwrap();
    let sites = sites.kubeconfig(stack.cluster().kubeconfig()).namespace(&stack.name).create_namespace();
    assert_eq!(call!(sites, definition_status()).unwrap(), None);
    assert!(call!(sites, dry_run("a", &saying("one"))).unwrap().has_changes());

    let slow = Site { start_delay: Some("1s".to_owned()), ..saying("one") };
    assert_eq!(call!(sites, deploy("a", &slow)).unwrap().status.text, "one");
    assert_eq!(stack.get("Deployment", "a")["status"]["availableReplicas"], 1);
    assert_eq!(call!(sites, definition_status()).unwrap().unwrap().health, Health::Healthy);
    assert_eq!(call!(sites, deploy("a", &saying("two"))).unwrap().status.text, "two");
    assert_eq!(call!(sites, rollback("a")).unwrap().status.text, "one");

    stack.put("{apiVersion: kro.run/v1alpha1, kind: Site, metadata: {name: b}, spec: {text: theirs}}");
    eventually("both are healthy", || call!(sites, health()).unwrap() == Health::Healthy);
    let listed = call!(sites, instances()).unwrap();
    let seen: Vec<_> =
        listed.iter().map(|it| (it.name(), it.revision(), it.status().unwrap().text)).collect();
    assert_eq!(seen, [("a", Some(3), "one".to_owned()), ("b", None, "theirs".to_owned())]);
    assert!(listed[0].checks().iter().any(|check| check.to_string().starts_with("Deployment sdk-kro/a")));

    assert!(call!(sites, delete("a")).unwrap() && !call!(sites, delete("b")).unwrap());
    assert_eq!(
        (stack.names("ConfigMap"), stack.has("ResourceGraphDefinition", "site")),
        ("b".to_owned(), true)
    );
}

#[test]
fn a_deploy_waits_for_its_status_without_connecting_again() {
    let stack = TestStack::new("sdk-connection");
    let proxy = Proxy::start(&stack, |_| Verdict::Forward);
    let late = |graph: &mut Graph, spec: Expr<Site>| {
        let page = graph.add(simple::config_map(graph.name()).data("text", cel!(spec.text)));
        cel!(SiteStatus { text: page.data["late"] })
    };
    let sites = factory(&stack, Composition::new("Site", late)).kubeconfig(stack.path("proxy.yaml"));

    let count = |end: &str| proxy.seen().iter().filter(|request| request.path.ends_with(end)).count();
    std::thread::scope(|scope| {
        let deploy = scope.spawn(|| call!(sites, deploy("a", &saying("one"))));
        let await_looks = || {
            let before = count("/configmaps/a");
            eventually("it has looked again", || count("/configmaps/a") >= before + 3);
        };
        eventually("the run has ended", || stack.has("ConfigMap", "a") && stack.list("Lease").is_empty());
        await_looks();
        let contacts = count("/version");
        await_looks();
        stack.patch("ConfigMap", "a", json!({"data": {"late": "here"}}));
        assert_eq!(deploy.join().unwrap().unwrap().status.text, "here");
        assert_eq!(count("/version"), contacts);
    });
}

#[test]
fn a_deploy_logs_in_once() {
    let stack = TestStack::new("sdk-login");
    let mut config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
    let user = config["users"][0]["user"].take();
    let pem = |key: &str| bowline_kube::json::decoded(user[key].as_str().unwrap());
    let status = json!({"clientCertificateData": pem("client-certificate-data"), "clientKeyData": pem("client-key-data")});
    let api = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": status});
    stack.script("login", &format!("echo >> {}; printf %s '{credential}'", stack.path("logins").display()));
    config["users"][0]["user"] =
        json!({"exec": {"apiVersion": api, "command": stack.path("login"), "interactiveMode": "Never"}});
    stack.file("plugin.yaml", config.to_string());

    let page = |graph: &mut Graph, spec: Expr<Site>| {
        let page = graph.add(simple::config_map(graph.name()).data("text", cel!(spec.text)));
        cel!(SiteStatus { text: page.data["text"] })
    };
    let sites = factory(&stack, Composition::new("Site", page)).kubeconfig(stack.path("plugin.yaml"));
    assert_eq!(call!(sites, deploy("a", &saying("one"))).unwrap().status.text, "one");
    assert_eq!(stack.read("logins"), "\n");
}
