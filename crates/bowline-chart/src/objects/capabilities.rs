//! `.Capabilities`. It asks the cluster only what a template reads, so the caller can tell what mattered.

use std::fmt;
use std::sync::Arc;

use bowline_template::functions::{Function, Param};
use bowline_template::value::JsonForm;
use bowline_template::{List, Object, Value};

use crate::cluster::{Cluster, KubeVersion};

/// Each field of Helm's build information, with its name in JSON.
const HELM_VERSION: [(&str, &str, &str); 5] = [
    ("Version", "version", "v4.2.0"),
    ("GitCommit", "git_commit", "3e5ed4bb52cdc2b6984150f9ae4b97fd441b52f9"),
    ("GitTreeState", "git_tree_state", "clean"),
    ("GoVersion", "go_version", "go1.26.3"),
    ("KubeClientVersion", "kube_client_version", "v1.36"),
];

#[derive(Clone)]
pub(super) struct Capabilities(pub Arc<dyn Cluster>, pub HelmVersion);

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Capabilities")
    }
}

impl Object for Capabilities {
    fn type_name(&self) -> &'static str {
        "*common.Capabilities"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let names = ["KubeVersion", "APIVersions", "HelmVersion"].into_iter();
        names.filter_map(|name| Some((name, self.field(name.as_bytes())?))).collect()
    }

    fn field(&self, name: &[u8]) -> Option<Value> {
        match name {
            b"KubeVersion" => Some(Value::object(self.0.kube_version())),
            b"APIVersions" => Some(Value::object(ApiVersions(self.clone()))),
            b"HelmVersion" => Some(Value::object(self.1)),
            _ => None,
        }
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: [Function; 1] = [Function::new("Copy", &[], |_, args| Ok(args.this().clone()))];
        &METHODS
    }

    fn in_action(&self) -> Option<Value> {
        Some(Value::object(Dereferenced(self.clone())))
    }
}

#[derive(Debug)]
struct Dereferenced(Capabilities);

impl Object for Dereferenced {
    fn type_name(&self) -> &'static str {
        "common.Capabilities"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.0.fields()
    }
}

impl KubeVersion {
    fn exported_fields(&self) -> Vec<(&'static str, Value)> {
        self.fields().into_iter().filter(|(name, _)| name.starts_with(char::is_uppercase)).collect()
    }
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        "common.KubeVersion"
    }

    /// Printing shows the unexported field too.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        let Self { version, normalized, major, minor } = self;
        let fields =
            [("Version", version), ("normalizedVersion", normalized), ("Major", major), ("Minor", minor)];
        fields.into_iter().map(|(name, text)| (name, text.as_str().into())).collect()
    }

    fn field(&self, name: &[u8]) -> Option<Value> {
        self.exported_fields().into_iter().find(|(field, _)| field.as_bytes() == name).map(|(_, value)| value)
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: [Function; 2] = [
            Function::new("GitVersion", &[], |_, args| {
                Ok(args.receiver::<KubeVersion>().version.as_str().into())
            }),
            Function::new("String", &[], |_, args| Ok(args.receiver::<KubeVersion>().as_str().into())),
        ];
        &METHODS
    }

    fn in_action(&self) -> Option<Value> {
        Some(self.as_str().into())
    }

    fn json(&self) -> JsonForm {
        JsonForm::Fields(self.exported_fields())
    }
}

#[derive(Debug)]
struct ApiVersions(Capabilities);

impl Object for ApiVersions {
    fn type_name(&self) -> &'static str {
        "common.VersionSet"
    }

    fn methods(&self) -> &'static [Function] {
        static METHODS: [Function; 1] = [Function::new("Has", &[Param::String], |_, args| {
            let ApiVersions(Capabilities(cluster, _)) = args.receiver();
            Ok(cluster.has_api(&args.str(0).to_text()).into())
        })];
        &METHODS
    }

    fn underlying(&self) -> Option<Value> {
        let Self(Capabilities(cluster, _)) = self;
        Some(List::strings(cluster.api_versions()).into())
    }
}

/// Holds another version than the usual one, if there is any.
#[derive(Clone, Copy, Debug)]
pub(super) struct HelmVersion(pub Option<&'static str>);

impl HelmVersion {
    fn entries(self) -> impl Iterator<Item = (&'static str, &'static str, Value)> {
        let text = move |name, usual| self.0.filter(|_| name == "Version").unwrap_or(usual);
        HELM_VERSION.into_iter().map(move |(name, key, usual)| (name, key, text(name, usual).into()))
    }
}

impl Object for HelmVersion {
    fn type_name(&self) -> &'static str {
        "version.BuildInfo"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        self.entries().map(|(name, _, value)| (name, value)).collect()
    }

    fn json(&self) -> JsonForm {
        JsonForm::Fields(self.entries().map(|(_, key, value)| (key, value)).collect())
    }
}
