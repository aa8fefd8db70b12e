#![allow(unused)]

use bowline::k8s_openapi::api::apps::v1::Deployment;
use bowline::prelude::*;

#[schema]
enum Tier {
    Free,
    Premium,
}

#[schema]
struct Spec {
    image: String,
    replicas: i32,
    tier: Tier,
    zones: Vec<String>,
}

#[schema]
struct Status {
    ready: i32,
}

fn a_misspelt_field(spec: Expr<Spec>) {
    resource!(Deployment { spec: { replcas: 1 } });
    cel!(spec.imag.len() > 0);
}

fn a_wrong_type(spec: Expr<Spec>) {
    resource!(Deployment { spec: { replicas: spec.image } });
    simple::deployment("web", "web:1").replicas("two");
    cel!(spec.replicas > "3");
    cel!(format!("in {}", spec.zones));
}

fn a_bad_status_reference(web: Expr<Deployment>, inner: bowline::Call<Spec, Status>) {
    cel!(Status { ready: web.status.ready_replica });
    cel!(Status { ready: inner.status.url });
    cel!(Status { ready: web.metadata.name });
    cel!(Status { redy: 1 });
}

fn a_condition_that_is_no_bool(spec: Expr<Spec>, web: Resource<Deployment>) {
    cel!(if spec.replicas { 1 } else { 0 });
    cel!(spec.replicas > 1 && spec.image);
    web.clone().include_when(cel!(spec.replicas));
    web.ready_when(|web| cel!(web.status.ready_replicas));
}

fn a_missing_case(spec: Expr<Spec>) {
    cel!(match spec.tier { Tier::Free => 1 });
}

fn main() {}
