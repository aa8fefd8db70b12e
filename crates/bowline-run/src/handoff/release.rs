//! A release as a HelmRelease.

use bowline_core::{Diagnostic, duration};
use bowline_stack::{CrdPolicy, Node};
use serde_json::{Map, Value, json};

use super::check::Findings;
use super::check::release::{CheckedRelease, VALUES_KEY};
use super::check::values::target_path;
use super::destination::HELM_API;
use super::layout::Layout;
use super::patches;

/// Has helm-controller act on a change to a Secret or ConfigMap at once.
pub(super) const WATCH_LABEL: (&str, &str) = ("reconcile.fluxcd.io/watch", "Enabled");

impl Layout<'_> {
    /// The HelmRelease, after the ConfigMap that it may read. `after` names other HelmReleases.
    pub(super) async fn helm_release(
        &mut self,
        node: &Node,
        name: &str,
        release: &CheckedRelease,
        findings: &Findings,
        after: &[String],
    ) -> Result<Vec<Value>, Diagnostic> {
        let mut spec = self.chart_spec(node, release).await?;
        add_settings(&mut spec, node);
        let mut objects = Vec::from_iter(self.add_values(&mut spec, node, name, release, findings));
        let own = node.patches.iter().filter(|patch| !patches::is_secret(node, patch));
        let dropping = findings.objects.iter().filter_map(patches::dropping_fields);
        let mut patches: Vec<Value> =
            own.map(|it| patches::for_kustomize(&it.patch)).chain(dropping).collect();
        for checksum in &release.checksums {
            patches.extend(patches::holding(checksum, &findings.objects));
            let message = format!(
                "three patches keep `{}` of {} as it is, so that its pods do not restart",
                checksum.path, checksum.object
            );
            self.gap(
                node,
                message,
                "they have no effect once what it sums up has changed; take them out then",
            );
        }
        if !patches.is_empty() {
            spec["postRenderers"] = json!([{"kustomize": {"patches": patches}}]);
        }
        if findings.is_suspended() {
            spec["suspend"] = true.into();
        }
        objects.push(self.object(HELM_API, "HelmRelease", name, spec, after));
        Ok(objects)
    }

    /// Gives the ConfigMap of the integers, if it takes one.
    fn add_values(
        &mut self,
        spec: &mut Value,
        node: &Node,
        name: &str,
        CheckedRelease { values, unwritten, .. }: &CheckedRelease,
        findings: &Findings,
    ) -> Option<Value> {
        let namespace = &self.destination.options.namespace;
        if !values.public.is_empty() {
            spec["values"] = values.public.clone().into();
        }
        if values.has_added_nulls {
            let message =
                "its values repeat the chart's nulls, which the Helm 3 of Flux 2.7 would otherwise print";
            self.gap(node, message, "take them out when you move to a later Flux, or install that first");
        }
        let mut references = Vec::new();
        if !unwritten.is_empty() {
            let secret = format!("{name}-values");
            let hint = format!("Flux takes them from `{VALUES_KEY}` of the Secret {namespace}/{secret}");
            self.gap(node, format!("these values are not written: {}", unwritten.join(", ")), hint);
            self.values_secret(node, &secret, findings.secret.clone());
            references.push(json!({"kind": "Secret", "name": secret, "valuesKey": VALUES_KEY}));
        }
        let (config_map, mut data) = (format!("{name}-integers"), Map::new());
        for (path, integer) in values.integers.iter().filter_map(|(path, it)| Some((target_path(path)?, it)))
        {
            let mut key = path.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            if data.contains_key(&key) {
                key = format!("{}.{key}", data.len());
            }
            references
                .push(json!({"kind": "ConfigMap", "name": config_map, "valuesKey": key, "targetPath": path}));
            data.insert(key, integer.to_string().into());
        }
        if !references.is_empty() {
            spec["valuesFrom"] = references.into();
        }
        if data.is_empty() {
            return None;
        }
        let message = format!(
            "its integers are in the ConfigMap {config_map}, since `values` would make floats of them"
        );
        self.gap(node, message, "change them there");
        let metadata =
            json!({"name": config_map, "namespace": namespace, "labels": {WATCH_LABEL.0: WATCH_LABEL.1}});
        Some(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
    }
}

fn add_settings(spec: &mut Value, node: &Node) {
    let apply = &node.apply;
    let crds = match apply.crds {
        CrdPolicy::Upgrade => "CreateReplace",
        CrdPolicy::Create => "Create",
        CrdPolicy::Skip => "Skip",
    };
    let mut install = json!({"crds": crds});
    for (key, is_on) in [
        ("disableWait", !apply.wait && !apply.atomic),
        ("disableWaitForJobs", apply.wait_for_jobs == Some(false)),
        ("disableSchemaValidation", apply.skip_schema_validation),
        ("disableTakeOwnership", !apply.take_ownership),
    ] {
        if is_on {
            install[key] = true.into();
        }
    }
    let mut upgrade = install.clone();
    if apply.create_namespace {
        install["createNamespace"] = true.into();
    }
    if apply.atomic {
        upgrade["remediation"] = json!({"strategy": "rollback", "remediateLastFailure": true});
    }
    spec["releaseName"] = node.name.as_str().into();
    spec["targetNamespace"] = node.namespace.as_str().into();
    spec["storageNamespace"] = node.namespace.as_str().into();
    spec["timeout"] = duration::format(apply.timeout).into();
    spec["maxHistory"] = apply.history_max.into();
    spec["install"] = install;
    spec["upgrade"] = upgrade;
    spec["uninstall"] = json!({"timeout": duration::format(node.delete.timeout)});
}
