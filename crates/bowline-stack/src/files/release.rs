//! One release: an entry of `releases`, or a whole `release.yaml`.

use bowline_core::NodeId;

use super::defaults::Defaults;
use super::error::FileError;
use super::field::{Block, Field};
use super::{hooks, names};
use crate::plan::Declaration;
use crate::{Chart, Node, NodeKind, Release};

pub(super) fn read(block: &mut Block<'_>, mut merged: Defaults) -> Option<Declaration> {
    let name = block.required("name").and_then(|field| Some((names::release(field)?, field)));
    let chart = block.required("chart").and_then(read_chart);
    let version = block.text("chartVersion");
    let needs =
        block.items("needs").filter_map(|need| Some((need.word()?.to_owned(), need.place()))).collect();
    let wave = block.field("wave").and_then(read_wave).unwrap_or(0);
    let critical = block.get("critical").unwrap_or(false);
    let parallelism_group = block.text("parallelismGroup");
    merged.read(block);
    hooks::read(block, &mut merged.hooks, None);

    let (name, name_field) = name?;
    let Defaults { cluster, namespace, values, set, tags, apply, delete, verify, hooks } = merged;
    let namespace = namespace.unwrap_or_else(|| "default".to_owned());
    let node = Node {
        id: NodeId::new(&cluster.name, &namespace, &name),
        name,
        namespace,
        cluster,
        dir: name_field.dir(),
        place: name_field.place(),
        kind: NodeKind::Release(Release { chart: chart?, version, values, set }),
        tags,
        wave,
        effective_wave: wave,
        critical,
        parallelism_group,
        needs: Vec::new(),
        apply,
        delete,
        verify,
        hooks,
        selected_by: Vec::new(),
        role: None,
        primary_kind: None,
        execution_group: 0,
    };
    Some(Declaration { node, needs })
}

fn read_chart(field: Field<'_>) -> Option<Chart> {
    Some(Chart { reference: field.word()?.to_owned(), base: field.dir(), place: field.place() })
}

fn read_wave(field: Field<'_>) -> Option<u32> {
    let wave: i32 = field.parse("a whole number", |text| text.parse().ok())?;
    u32::try_from(wave).map_err(|_| field.warn(FileError::NegativeWave)).ok()
}
