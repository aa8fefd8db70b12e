//! Services, Ingresses and NetworkPolicies.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::{
    Ingress, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{APP, labelled};
use crate::{Fits, Resource, untyped};

/// A Service for the pods of the workload that has the same name. The cluster chooses its IP families.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(simple::service("shop").port(80, 8080).port(443, "https").type_("LoadBalancer"));
/// graph.add(simple::service("peers").selector(cel!({ "app": "db" })).headless());
/// # }).to_yaml().unwrap();
/// ```
pub fn service(name: impl Fits<String>) -> Resource<Service> {
    let name = name.fit();
    labelled(&name).entry("spec.selector", APP, name)
}

setters!(Service {
    /// The labels of its pods, in place of `app: NAME`.
    selector: BTreeMap<String, String> => "spec.selector",
    /// `ClusterIP`, `NodePort` or `LoadBalancer`.
    type_: String => "spec.type",
});

impl Resource<Service> {
    /// Adds a TCP port, called `tcp-PORT`, that leads to a port of the pods.
    pub fn port(self, port: impl Fits<i32>, target: impl Fits<IntOrString>) -> Self {
        let port = port.fit();
        self.push(
            "spec.ports",
            untyped!({ "name": format!("tcp-{port}"), "port": port, "targetPort": target.fit() }).node,
        )
    }

    /// Gives it no address of its own.
    pub fn headless(self) -> Self {
        self.set("spec.clusterIP", "None")
    }
}

/// An Ingress.
///
/// ```
/// # use bowline::prelude::*;
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// let edge = simple::ingress("shop").class("nginx").rule("shop.example.com", "/", "shop", 80);
/// graph.add(edge.tls("shop.example.com", "shop-certificate"));
/// # }).to_yaml().unwrap();
/// ```
pub fn ingress(name: impl Fits<String>) -> Resource<Ingress> {
    labelled(&name.fit())
}

setters!(Ingress {
    /// The name of its IngressClass.
    class: String => "spec.ingressClassName",
});

impl Resource<Ingress> {
    /// Sends a host's requests under a path prefix to a port of a Service.
    pub fn rule(
        self,
        host: impl Fits<String>,
        prefix: impl Fits<String>,
        service: impl Fits<String>,
        port: impl Fits<i32>,
    ) -> Self {
        let backend = untyped!({ "service": { "name": service.fit(), "port": { "number": port.fit() } } });
        let paths = untyped!([{ "path": prefix.fit(), "pathType": "Prefix", "backend": backend }]);
        self.push("spec.rules", untyped!({ "host": host.fit(), "http": { "paths": paths } }).node)
    }

    /// Serves a host with the certificate in a Secret.
    pub fn tls(self, host: impl Fits<String>, secret: impl Fits<String>) -> Self {
        self.push("spec.tls", untyped!({ "hosts": [host.fit()], "secretName": secret.fit() }).node)
    }
}

/// A NetworkPolicy for the pods with these labels. With no rule, it lets nothing in.
///
/// ```
/// # use bowline::prelude::*;
/// use bowline::k8s_openapi::api::networking::v1::{NetworkPolicyEgressRule, NetworkPolicyIngressRule};
///
/// # Composition::new("Example", |graph: &mut Graph, _: Expr<()>| {
/// graph.add(
///     simple::network_policy("db", cel!({ "app": "db" }))
///         .policy_types(["Ingress", "Egress"])
///         .ingress(cel!(NetworkPolicyIngressRule { ports: [{ port: 5432 }] }))
///         .egress(cel!(NetworkPolicyEgressRule { ports: [{ port: 53, protocol: "UDP" }] })),
/// );
/// # }).to_yaml().unwrap();
/// ```
pub fn network_policy(
    name: impl Fits<String>,
    pods: impl Fits<BTreeMap<String, String>>,
) -> Resource<NetworkPolicy> {
    labelled(&name.fit()).set("spec.podSelector.matchLabels", pods.fit())
}

setters!(NetworkPolicy {
    /// The directions that it restricts: `Ingress`, `Egress` or both.
    policy_types: Vec<String> => "spec.policyTypes",
});

impl Resource<NetworkPolicy> {
    /// Adds traffic that may come in.
    pub fn ingress(self, rule: impl Fits<NetworkPolicyIngressRule>) -> Self {
        self.push("spec.ingress", rule.fit().node)
    }

    /// Adds traffic that may go out.
    pub fn egress(self, rule: impl Fits<NetworkPolicyEgressRule>) -> Self {
        self.push("spec.egress", rule.fit().node)
    }
}
