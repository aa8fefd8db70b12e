#![allow(unused)]

use bowline::k8s_openapi::api::core::v1::Service;
use bowline::prelude::*;

#[schema]
struct Spec {
    #[schema(min = 1)]
    replicas: i32,
}

fn what_has_no_cel(count: Expr<i32>) {
    cel!(count << 2);
    cel!(format!("{count:>4}"));
    cel!(loop {});
    resource!(Service { spec: { type: "NodePort" } });
}

fn main() {}
