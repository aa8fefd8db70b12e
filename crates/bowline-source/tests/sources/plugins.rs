//! Helm's getter plugins, beside Helm running the same ones.

use bowline_source::{LockRequest, Options, Sources};

use crate::local::{depending_on, subcharts};
use crate::lockfile::relock;
use crate::logins::at;
use crate::support::{Home, keeps_quiet, says};

const PLUGINS: &str = ".local/share/helm/plugins";
const OF_HELM_3: &str = "downloaders: [{command: get first, protocols: [other, bucket]}]";
const OF_HELM_4: &str = "apiVersion: v1\ntype: getter/v1\nruntime: subprocess\nconfig: {protocols: [bucket]}
runtimeConfig:
  protocolCommands:
    - protocols: [bucket]
      platformCommand: [{os: plan9, command: absent}, {command: get, args: [first]}]";

/// It serves `site/` as `bucket://charts`, and logs how it is called.
fn install(home: &Home, metadata: &str) {
    home.write(
        &format!("{PLUGINS}/bucket/plugin.yaml"),
        format!("name: bucket\nversion: 1.0.0\n{metadata}\n"),
    );
    home.script(
        "get",
        r#"echo "$# $1 $5 $HELM_PLUGIN_NAME $HELM_PLUGIN_DIR $HELM_PLUGIN_USERNAME:$HELM_PLUGIN_PASSWORD $HELM_REPOSITORY_CACHE" >>"$HOME/calls"
cat "$HOME/site/${5#bucket://charts/}" || { echo "denied to $HELM_PLUGIN_PASSWORD" >&2; exit 3; }"#,
    );
    home.run("cp", &["bin/get", &format!("{PLUGINS}/bucket/get")]);
}

#[tokio::test]
async fn a_plugin_is_called_as_helm_calls_it() {
    for metadata in [OF_HELM_3, OF_HELM_4] {
        let home = Home::new();
        home.package("web", &["1.0.0"], "first");
        install(&home, metadata);
        home.helm("pull bucket://charts/web-1.0.0.tgz");
        let by_helm = home.read("calls");
        home.load(home.options(), "bucket://charts/web-1.0.0.tgz", "").await.unwrap();
        assert_eq!(home.read("calls"), by_helm.repeat(2));
    }
}

#[tokio::test]
async fn a_plugin_serves_repositories_dependencies_and_values() {
    let home = Home::new();
    home.publish("web", &["1.0.0", "1.1.0"], "first");
    home.write("site/values.yaml", "a: 1");
    home.write(&format!("{PLUGINS}/a-broken-one/plugin.yaml"), "[");
    install(&home, OF_HELM_3);
    home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "~1.0", "bucket://charts")]));
    let options =
        home.with_repository(at("bucket://charts"), &[("SHOP_USERNAME", "me"), ("SHOP_PASSWORD", "HUSH")]);
    let values = "bucket://charts/values.yaml";
    let charts = vec![home.request("shop/web", ""), home.request("parent", "")];
    let request = LockRequest { charts, values: vec![values.to_owned()], ..LockRequest::default() };
    assert_eq!(relock(&options, &request).await, ["added"; 3]);
    assert_eq!(home.read("calls").matches("me:HUSH").count(), 3, "{}", home.read("calls"));

    let failed =
        home.load(Options { lockfile: None, ..options.clone() }, "bucket://charts/gone.tgz", "").await;
    says(&failed, "the plugin `bucket` cannot fetch bucket://charts/gone.tgz");
    says(&failed, "denied to ***");
    keeps_quiet(&failed);
    let sources = Sources::new(options.clone());
    says(&sources.schema(values).await, "a schema cannot refer to");
    says(&sources.values("secrets://values.yaml").await, "name the encrypted file itself");

    std::fs::remove_dir_all(home.path(&format!("{PLUGINS}/bucket"))).unwrap();
    assert_eq!(sources.values(values).await.unwrap(), "a: 1");
    assert_eq!(subcharts(&home.load(options.clone(), "parent", "").await.unwrap()), ["web-1.0.0"]);
    home.clear_cache();
    let absent = home.load(options.clone(), "shop/web", "").await;
    says(&absent, "no plugin of Helm's serves bucket://");
    says(&absent, "a-broken-one was passed over");
    install(&home, "runtime: extism/v1\nconfig: {protocols: [bucket]}");
    says(&home.load(options, "shop/web", "").await, "its runtime is `extism/v1`");
}
