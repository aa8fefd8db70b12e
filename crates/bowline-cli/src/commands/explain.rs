//! `bowline explain`.

use std::collections::BTreeMap;

use bowline::unstable::{Diagnostic, Node, Output, Plan};
use serde_json::json;

use super::{open_for_reading, plan};
use crate::args::{GlobalArgs, PlanArgs};
use crate::exit::Failure;
use crate::output::{self, printable};

pub async fn explain(
    global: &GlobalArgs,
    reference: &str,
    only_why: bool,
    args: PlanArgs,
) -> Result<(), Failure> {
    let stack = open_for_reading(&plan::options(global, args))?;
    let id = &stack.node(reference)?.id;
    let plan = stack.plan().await?;
    let unselected = || {
        Diagnostic::new(format!("`{id}` is not selected"))
            .with_hint("no selector matches it, and no expansion reaches it")
    };
    let node = &plan.nodes()[plan.position(id).ok_or_else(unselected)?];
    let origins = if only_why { BTreeMap::new() } else { stack.value_origins(node).await? };
    let needs: BTreeMap<&str, Vec<String>> =
        node.needs.iter().map(|need| (need.id.as_str(), need.reasons())).collect();
    let printed = match (stack.settings().output, only_why) {
        (Output::Json, true) => output::json(&json!({"id": id, "selectedBy": node.selected_by})),
        (Output::Json, false) => output::json(
            &json!({"node": node, "needs": needs, "neededBy": dependents(&plan, node), "values": origins}),
        ),
        (Output::Table, true) => {
            output::data(&node.selected_by.iter().map(|reason| printable(reason) + "\n").collect::<String>())
        }
        (Output::Table, false) => output::data(&describe(node, &needs, &dependents(&plan, node), &origins)),
    };
    Ok(printed?)
}

/// Each node that needs this one, with the reasons.
fn dependents<'a>(plan: &'a Plan, node: &Node) -> BTreeMap<&'a str, Vec<String>> {
    let edge = |other: &'a Node| {
        Some((other.id.as_str(), other.needs.iter().find(|need| need.id == node.id)?.reasons()))
    };
    plan.nodes().iter().filter_map(edge).collect()
}

fn describe(
    node: &Node,
    needs: &BTreeMap<&str, Vec<String>>,
    dependents: &BTreeMap<&str, Vec<String>>,
    origins: &BTreeMap<String, String>,
) -> String {
    let edges = |edges: &BTreeMap<&str, Vec<String>>| -> Vec<String> {
        edges
            .iter()
            .flat_map(|(id, reasons)| reasons.iter().map(move |reason| format!("{id}: {reason}")))
            .collect()
    };
    let sections = [
        ("Declared at", vec![node.place.to_string()]),
        ("Source", vec![plan::source_of(node)]),
        ("Tags", node.tags.clone()),
        ("Selected by", node.selected_by.clone()),
        ("Needs", edges(needs)),
        ("Needed by", edges(dependents)),
        ("Values", origins.iter().map(|(path, origin)| format!("{path}: {origin}")).collect()),
    ];
    let mut text = format!("{}\n", node.id);
    for (heading, lines) in sections {
        for (index, line) in lines.iter().enumerate() {
            text.push_str(&format!("  {:<13}{}\n", if index == 0 { heading } else { "" }, printable(line)));
        }
    }
    text
}
