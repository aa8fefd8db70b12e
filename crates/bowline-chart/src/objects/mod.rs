//! The built-in objects: what `.` is at the top of a template.

mod capabilities;
mod files;

use std::sync::Arc;

use bowline_template::{List, Map, MapType, Value};

use crate::cluster::Cluster;
use crate::metadata::{Dependency, Maintainer, Metadata};
use crate::render::Release;
use crate::resolve::Node;
use capabilities::{Capabilities, HelmVersion};
use files::Files;

/// The root context of one chart, which all its templates share.
pub(crate) struct Scope<'n, 'c> {
    pub node: &'n Node<'c>,
    /// Such as `top/charts/sub`.
    pub path: String,
    pub root: Map,
}

/// The scope of every enabled chart, subcharts before their parent.
pub(crate) fn scopes<'n, 'c>(
    top: &'n Node<'c>,
    values: Map,
    release: &Release,
    cluster: Arc<dyn Cluster>,
    helm_version: Option<&'static str>,
) -> Vec<Scope<'n, 'c>> {
    let mut builder = Builder {
        release: release_object(release),
        capabilities: Value::object(Capabilities(cluster, HelmVersion(helm_version))),
        scopes: Vec::new(),
    };
    builder.add(top, top.name.to_owned(), values);
    builder.scopes
}

struct Builder<'n, 'c> {
    release: Value,
    capabilities: Value,
    scopes: Vec<Scope<'n, 'c>>,
}

impl<'n, 'c> Builder<'n, 'c> {
    fn add(&mut self, node: &'n Node<'c>, path: String, values: Map) -> Map {
        let subchart = |child: &'n Node<'c>| {
            let section = values.get(child.name).and_then(|section| section.as_map().cloned());
            (
                child.name,
                self.add(child, format!("{path}/charts/{}", child.name), section.unwrap_or_default()),
            )
        };
        let subcharts: Map = node.children.iter().map(subchart).collect();
        let root = Map::from_iter([
            ("Chart", chart_object(&node.metadata(), !path.contains('/'))),
            ("Files", Files::value(&node.chart.files)),
            ("Release", self.release.clone()),
            ("Capabilities", self.capabilities.clone()),
            ("Values", values.with_type(MapType::Values).into()),
            ("Subcharts", subcharts.into()),
        ]);
        self.scopes.push(Scope { node, path, root: root.clone().with_type(MapType::Values) });
        root
    }
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Map::from_iter(fields).into()
}

fn text(text: &str) -> Value {
    text.into()
}

fn list<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    List::from_iter(items.iter().map(convert)).into()
}

fn release_object(release: &Release) -> Value {
    record([
        ("Name", text(release.name)),
        ("Namespace", text(release.namespace)),
        ("Revision", Value::Int(release.revision.into())),
        ("IsInstall", release.is_install.into()),
        ("IsUpgrade", (!release.is_install).into()),
        ("Service", text("Helm")),
    ])
}

fn chart_object(chart: &Metadata, is_root: bool) -> Value {
    let annotations = if chart.annotations.is_empty() {
        Map::nil(MapType::Strings)
    } else {
        Map::from_iter(chart.annotations.iter().map(|(key, value)| (&**key, &**value)))
            .with_type(MapType::Strings)
    };
    let maintainer = |Maintainer { name, email, url }: &Maintainer| {
        record([("Name", text(name)), ("Email", text(email)), ("URL", text(url))])
    };
    record([
        ("Name", text(&chart.name)),
        ("Home", text(&chart.home)),
        ("Sources", list(&chart.sources, |source| text(source))),
        ("Version", text(&chart.version)),
        ("Description", text(&chart.description)),
        ("Keywords", list(&chart.keywords, |keyword| text(keyword))),
        ("Maintainers", list(&chart.maintainers, maintainer)),
        ("Icon", text(&chart.icon)),
        ("APIVersion", text(&chart.api_version)),
        ("Condition", text(&chart.condition)),
        ("Tags", text(&chart.tags)),
        ("AppVersion", text(&chart.app_version)),
        ("Deprecated", chart.deprecated.into()),
        ("Annotations", annotations.into()),
        ("KubeVersion", text(&chart.kube_version)),
        ("Dependencies", list(&chart.dependencies, dependency_object)),
        ("Type", text(&chart.chart_type)),
        ("IsRoot", is_root.into()),
    ])
}

fn dependency_object(dependency: &Dependency) -> Value {
    record([
        ("Name", text(&dependency.name)),
        ("Version", text(&dependency.version)),
        ("Repository", text(&dependency.repository)),
        ("Condition", text(&dependency.condition)),
        ("Tags", list(&dependency.tags, |tag| text(tag))),
        ("Enabled", dependency.enabled.into()),
        ("ImportValues", list(&dependency.import_values, |import| import.into())),
        ("Alias", text(&dependency.alias)),
    ])
}
