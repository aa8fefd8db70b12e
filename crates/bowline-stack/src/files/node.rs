//! One node: an entry of `releases`, `manifests` or `compositions`, or a whole `release.yaml`.

use super::defaults::Defaults;
use super::error::FileError;
use super::field::{Block, Field};
use super::{hooks, names, paths};
use crate::input::DEFAULT_NAMESPACE;
use crate::{
    Chart, Composition, DeclaredOutput, Manifests, Mode, NeedInput, NodeInput, NodeKind, Release, SourcePath,
    Strategy, Templated, ValuesLayer,
};

/// The kind of node that a block declares.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Release,
    Manifests,
    Composition,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Manifests => "manifests node",
            Self::Composition => "composition",
        }
    }

    /// Reports a key that only other kinds have.
    pub fn refuse(self, block: &mut Block<'_>, key: &'static str, hint: &'static str) {
        if let Some(field) = block.refused(key) {
            field.error(FileError::NotForKind { key, noun: self.noun(), hint });
        }
    }
}

pub(super) fn read(block: &mut Block<'_>, kind: Kind, mut merged: Defaults) -> Option<NodeInput> {
    let name = block.required("name").and_then(|field| Some((names::node(field, kind)?, field)));
    merged.read(block, kind);
    let Defaults { cluster, namespace, values, set, tags, apply, delete, verify, diff, mut hooks } = merged;
    let namespace = namespace.unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned());
    let content = match kind {
        Kind::Release => {
            let chart = read_chart(block);
            let version = block.text("chartVersion");
            let inputs = Templated::read(block.field("inputs"), block.whole());
            let mut layers: Vec<_> = values.into_iter().map(ValuesLayer::File).collect();
            if !inputs.is_empty() {
                layers.push(ValuesLayer::Inline(inputs));
            }
            layers.extend(set.into_values().map(ValuesLayer::Set));
            chart.map(|chart| NodeKind::Release(Release { chart, version, layers }))
        }
        Kind::Manifests => read_manifests(block).map(NodeKind::Manifests),
        Kind::Composition => read_composition(block).map(NodeKind::Composition),
    };
    let outputs = (kind != Kind::Composition).then(|| block.field("outputs")).flatten();
    let outputs = outputs.map(|field| DeclaredOutput::read_all(field, &namespace)).unwrap_or_default();
    let needs = block.items("needs").filter_map(read_need).collect();
    let wave = block.field("wave").and_then(read_wave).unwrap_or(0);
    let critical = block.get("critical").unwrap_or(false);
    let parallelism_group = block.text("parallelismGroup");
    hooks::read(block, &mut hooks, None);

    let (name, name_field) = name?;
    Some(NodeInput {
        name,
        namespace,
        cluster,
        dir: name_field.dir(),
        place: name_field.place(),
        kind: content?,
        outputs,
        tags,
        wave,
        critical,
        parallelism_group,
        needs,
        apply,
        delete,
        verify,
        diff,
        hooks,
    })
}

fn read_need(field: Field<'_>) -> Option<NeedInput> {
    Some(NeedInput { reference: field.word()?.to_owned(), place: field.place() })
}

fn read_chart(block: &mut Block<'_>) -> Option<Chart> {
    let chart = block.required("chart");
    let verify = block.get("chartVerify");
    let keyring =
        block.field("chartKeyring").and_then(|field| Some(paths::join(&field.dir(), &field.home_path()?)));
    let chart = chart?;
    Some(Chart {
        reference: chart.word()?.to_owned(),
        base: chart.dir(),
        verify: verify.or(keyring.is_some().then_some(true)),
        keyring,
        place: chart.place(),
    })
}

fn read_manifests(block: &mut Block<'_>) -> Option<Manifests> {
    let path = block.required("path").and_then(read_source);
    let recursive = block.get("recursive").unwrap_or(true);
    let (include, exclude) = (block.words("include"), block.words("exclude"));
    let kustomize_args = block.words("kustomizeArgs");
    let strategy = block.field("strategy").and_then(|field| {
        field.choice(&[
            ("serverSideApply", Strategy::ServerSideApply),
            ("replace", Strategy::Replace),
            ("skipIfExists", Strategy::SkipIfExists),
            ("fail", Strategy::Fail),
        ])
    });
    let field_manager = block.field("fieldManager").and_then(names::field_manager);
    Kind::Manifests.refuse(
        block,
        "inputs",
        "manifests are applied as written; a composition can take values",
    );
    Some(Manifests {
        path: path?,
        recursive,
        include,
        exclude,
        kustomize_args,
        strategy: strategy.unwrap_or(Strategy::ServerSideApply),
        field_manager: field_manager.unwrap_or_else(|| "bowline".to_owned()),
    })
}

fn read_composition(block: &mut Block<'_>) -> Option<Composition> {
    let definition = block.required("definition").and_then(read_definition);
    let mode =
        block.field("mode").and_then(|mode| mode.choice(&[("direct", Mode::Direct), ("kro", Mode::Kro)]));
    let spec = Templated::read(block.field("spec"), block.whole());
    Kind::Composition.refuse(block, "inputs", "write its values under `spec`");
    Kind::Composition.refuse(block, "outputs", "its outputs are the `status` fields of its definition");
    let uses = block.items("uses").filter_map(read_definition).collect();
    let allow_secrets_in_spec = block.get("allowSecretsInSpec").unwrap_or(false);
    Some(Composition {
        definition: definition?,
        uses,
        spec,
        mode: mode.unwrap_or_default(),
        allow_secrets_in_spec,
    })
}

fn read_source(field: Field<'_>) -> Option<SourcePath> {
    let reference = field.word()?;
    let local = (!paths::is_remote(reference)).then(|| field.resolve(reference));
    let (base, place) = (field.dir(), field.place());
    Some(SourcePath { reference: reference.to_owned(), base, local, command: Vec::new(), place })
}

fn read_definition(field: Field<'_>) -> Option<SourcePath> {
    if !field.is_mapping() {
        return read_source(field);
    }
    let words = field.block(|block| block.required("command"))??;
    let command = hooks::non_empty(words, hooks::read_command(words))?;
    let reference = words.items().filter_map(Field::scalar).collect::<Vec<_>>().join(" ");
    Some(SourcePath { reference, base: field.dir(), local: None, command, place: field.place() })
}

fn read_wave(field: Field<'_>) -> Option<u32> {
    let wave: i32 = field.parse("a whole number", |text| text.parse().ok())?;
    u32::try_from(wave).map_err(|_| field.ineffective(FileError::NegativeWave)).ok()
}
