use bowline::k8s_openapi::api::core::v1::Service;
use bowline::prelude::*;

#[schema]
struct Spec {
    #[schema(min = 1)]
    //       ^ expected one of: default, minimum, maximum
    replicas: i32,
}

fn what_has_no_cel(count: Expr<i32>) {
    cel!(count << 2);
    //         ^ CEL has no `<<`
    cel!(format!("{count:>4}"));
    //           ^ `{count:>4}` is not supported
    cel!(loop {});
    //   ^ this cannot become CEL
    resource!(Service { spec: { type: "NodePort" } });
    //                          ^ fields have their Rust names: write `type_`
}
