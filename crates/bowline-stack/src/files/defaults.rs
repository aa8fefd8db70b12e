//! The keys that a node inherits. Merging is reading a block on top of what the outer files left.

use std::collections::BTreeMap;
use std::time::Duration;

use super::error::FileError;
use super::field::{Block, Field};
use super::node::Kind;
use super::{hooks, names, paths};
use crate::expression::ReadyRule;
use crate::{
    ApplyOptions, Cluster, CrdPolicy, DeleteOptions, DiffOptions, Hooks, PostRenderer, ReplaceRule,
    RequiredCondition, SetValue, Values, ValuesSource, VerifyOptions,
};

#[derive(Clone, Default)]
pub(super) struct Defaults {
    pub cluster: Cluster,
    pub namespace: Option<String>,
    pub values: Vec<Values>,
    pub set: BTreeMap<String, SetValue>,
    pub tags: Vec<String>,
    pub apply: ApplyOptions,
    pub delete: DeleteOptions,
    pub verify: VerifyOptions,
    pub diff: DiffOptions,
    /// Inherited like the rest, but written beside `defaults` rather than in it.
    pub hooks: Hooks,
}

impl Defaults {
    /// Reads a `defaults` block, which has the keys of every kind.
    pub fn read_shared(&mut self, block: &mut Block<'_>) {
        self.read(block, Kind::Release);
        for key in ["inputs", "outputs"] {
            if let Some(field) = block.refused(key) {
                field.error(FileError::NodeOnly(field.subject()));
            }
        }
    }

    /// Reads a node's own keys, and drops what its kind does not inherit.
    pub fn read(&mut self, block: &mut Block<'_>, kind: Kind) {
        block.block("cluster", |block| read_cluster(block, &mut self.cluster));
        block.update_with("namespace", &mut self.namespace, |field| names::namespace(field).map(Some));
        if kind == Kind::Release {
            self.values.extend(block.items("values").filter_map(read_values));
            self.set
                .extend(block.field("set").into_iter().flat_map(Field::entries).filter_map(read_set_pair));
        } else {
            refuse_chart_keys(block, kind, &["values", "set"]);
            self.forget_chart_options();
        }
        self.tags.extend(block.words("tags"));
        block.block("apply", |block| read_apply(block, &mut self.apply, kind));
        block.block("delete", |block| {
            block.update_with("timeout", &mut self.delete.timeout, Field::positive_duration);
        });
        block.block("verify", |block| read_verify(block, &mut self.verify));
        block.block("diff", |block| self.diff.read(block));
    }

    fn forget_chart_options(&mut self) {
        let ApplyOptions { crds, server_side, skip_schema_validation, post_renderer, .. } =
            ApplyOptions::default();
        let kept = std::mem::take(&mut self.apply);
        self.apply = ApplyOptions { crds, server_side, skip_schema_validation, post_renderer, ..kept };
    }
}

fn refuse_chart_keys(block: &mut Block<'_>, kind: Kind, keys: &[&'static str]) {
    keys.iter().for_each(|key| kind.refuse(block, key, "only releases have it; remove it"));
}

fn read_cluster(block: &mut Block<'_>, cluster: &mut Cluster) {
    block.update_with("name", &mut cluster.name, names::label);
    block.update_with("kubeconfig", &mut cluster.kubeconfig, |field| field.home_path().map(Some));
    cluster.context = block.text("context").or(cluster.context.take());
    cluster.uid = block.text("uid").or(cluster.uid.take());
}

fn read_values(field: Field<'_>) -> Option<Values> {
    field.text_or_hint(Some("`values` lists files and URLs; write single values under `set`"))?;
    let text = field.word()?;
    let source = match paths::is_url(text) {
        true => ValuesSource::Url(text.to_owned()),
        false => ValuesSource::Path(field.resolve(text)),
    };
    Some(Values { source, place: field.place() })
}

fn read_set_pair(field: Field<'_>) -> Option<(String, SetValue)> {
    let hint = "nest with dots, as in `image.tag: v1`, and write a list as `\"{a,b}\"`; or use a values file";
    let key = field.key().word()?;
    let text = field.text_or_hint(Some(hint))?;
    // `--set` knows one spelling of null, and YAML has several.
    let value = if field.is_null() && !text.is_empty() { "null" } else { text };
    Some((
        key.to_owned(),
        SetValue { key: key.to_owned(), value: value.to_owned(), place: field.key().place() },
    ))
}

fn read_apply(block: &mut Block<'_>, apply: &mut ApplyOptions, kind: Kind) {
    block.update("atomic", &mut apply.atomic);
    block.update("wait", &mut apply.wait);
    block.update_with("timeout", &mut apply.timeout, Field::positive_duration);
    block.update("createNamespace", &mut apply.create_namespace);
    block.update("forceConflicts", &mut apply.force_conflicts);
    block.update("takeOwnership", &mut apply.take_ownership);
    block.update("historyMax", &mut apply.history_max);
    block.update("failureGrace", &mut apply.failure_grace);
    block.update("crashLoopGrace", &mut apply.crash_loop_grace);
    block.update("statusGrace", &mut apply.status_grace);
    apply.ready_when.0.extend(block.items("readyWhen").filter_map(|field| field.block(ReadyRule::read)?));
    apply.replace.extend(block.items("replace").filter_map(|field| field.block(ReplaceRule::read)));
    match kind {
        Kind::Release => read_chart_options(block, apply),
        _ => refuse_chart_keys(block, kind, &["crds", "serverSide", "skipSchemaValidation", "postRenderer"]),
    }
}

fn read_chart_options(block: &mut Block<'_>, apply: &mut ApplyOptions) {
    block.update_with("crds", &mut apply.crds, |field| {
        field.choice(&[
            ("upgrade", CrdPolicy::Upgrade),
            ("create", CrdPolicy::Create),
            ("skip", CrdPolicy::Skip),
        ])
    });
    block.update("serverSide", &mut apply.server_side);
    block.update("skipSchemaValidation", &mut apply.skip_schema_validation);
    block.update_with("postRenderer", &mut apply.post_renderer, |field| field.block(read_post_renderer));
}

/// An empty command switches an inherited post-renderer off.
fn read_post_renderer(block: &mut Block<'_>) -> Option<PostRenderer> {
    let files = hooks::read_files(block);
    let field = block.required("command")?;
    let command = hooks::read_command(field);
    (!command.is_empty()).then(|| PostRenderer { command, work_dir: field.dir(), files })
}

fn read_verify(block: &mut Block<'_>, verify: &mut VerifyOptions) {
    block.update("enabled", &mut verify.enabled);
    block.update("failOnWarnings", &mut verify.fail_on_warnings);
    block.update("warnOnly", &mut verify.warn_only);
    block.update_with("eventsWindow", &mut verify.events_window, |field| {
        duration_or(field, VerifyOptions::default().events_window)
    });
    block.update_with("timeout", &mut verify.timeout, |field| {
        duration_or(field, VerifyOptions::default().timeout)
    });
    replace_unless_empty(&mut verify.deny_reasons, block.words("denyReasons"));
    replace_unless_empty(&mut verify.allow_reasons, block.words("allowReasons"));
    let conditions = block.items("requireConditions").filter_map(|field| field.block(read_condition)?);
    replace_unless_empty(&mut verify.require_conditions, conditions.collect());
}

/// A duration of zero or less stands for the default.
fn duration_or(field: Field<'_>, default: Duration) -> Option<Duration> {
    if field.text()?.strip_prefix('-').is_some_and(|length| bowline_core::duration::parse(length).is_ok()) {
        return Some(default);
    }
    field.read().map(|duration: Duration| if duration.is_zero() { default } else { duration })
}

fn replace_unless_empty<T>(target: &mut Vec<T>, inner: Vec<T>) {
    if !inner.is_empty() {
        *target = inner;
    }
}

fn read_condition(block: &mut Block<'_>) -> Option<RequiredCondition> {
    let group = block.text("group").unwrap_or_default();
    let kind = block.required("kind").and_then(Field::word);
    let condition = block.required("type").and_then(Field::word);
    let status = block.text("status").unwrap_or_else(|| "True".to_owned());
    let allow_missing = block.get("allowMissing").unwrap_or(false);
    Some(RequiredCondition {
        group,
        kind: kind?.to_owned(),
        condition: condition?.to_owned(),
        status,
        allow_missing,
    })
}
