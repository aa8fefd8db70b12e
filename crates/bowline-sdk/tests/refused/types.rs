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
    //                             ^ no field `replcas` on type `&DeploymentSpec`; unknown field; replicas
    cel!(spec.imag.len() > 0);
    //        ^ no field `imag` on type `&Spec`; unknown field; image
}

fn a_wrong_type(spec: Expr<Spec>) {
    resource!(Deployment { spec: { replicas: spec.image } });
    //                                       ^ expected `i32`, found `Expr<String>`
    simple::deployment("web", "web:1").replicas("two");
    //                                          ^ expected `i32`, found `&str`
    cel!(spec.replicas > "3");
    //                   ^ expected `i32`, found `Expr<String>`
    cel!(format!("in {}", spec.zones));
    //                    ^ `Vec<String>` has no form as text
}

fn a_bad_status_reference(web: Expr<Deployment>, inner: bowline::Call<Spec, Status>) {
    cel!(Status { ready: web.status.ready_replica });
    //                              ^ no field `ready_replica` on type `&DeploymentStatus`; unknown field; ready_replicas
    cel!(Status { ready: inner.status.url });
    //                                ^ no field `url` on type `&Status`
    cel!(Status { ready: web.metadata.name });
    //                   ^ expected `i32`, found `Expr<String>`
    cel!(Status { redy: 1 });
    //            ^ no field `redy` on type `&Status`; unknown field; ready
}

fn a_condition_that_is_no_bool(spec: Expr<Spec>, web: Resource<Deployment>) {
    cel!(if spec.replicas { 1 } else { 0 });
    //      ^ expected `bool`, found `Expr<i32>`
    cel!(spec.replicas > 1 && spec.image);
    //                        ^ expected `bool`, found `Expr<String>`
    web.clone().include_when(cel!(spec.replicas));
    //                       ^ expected `bool`, found `Expr<i32>`
    web.ready_when(|web| cel!(web.status.ready_replicas));
    //                        ^ mismatched types; expected `Expr<bool>`, found `Expr<i32>`
}

fn a_missing_case(spec: Expr<Spec>) {
    cel!(match spec.tier { Tier::Free => 1 });
    //         ^ non-exhaustive patterns: `Tier::Premium` not covered
}
