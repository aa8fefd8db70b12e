//! `bowline outputs`.

use bowline::unstable::{Diagnostic, Flags, Node, Output, Outputs, has_outputs};
use serde_json::{Map, Value, json};

use super::open_for_reading;
use super::sandbox::Reach;
use crate::args::{GlobalArgs, OutputsArgs};
use crate::console::{output_text, warning_report};
use crate::exit::Failure;
use crate::{output, table};

pub async fn outputs(global: &GlobalArgs, args: OutputsArgs) -> Result<(), Failure> {
    let flags = Flags { output: args.output.map(Into::into), ..Flags::default() };
    let stack = open_for_reading(&args.source.open_options(global, flags))?;
    let nodes: Vec<&Node> = match &args.node {
        Some(reference) => vec![stack.node(reference)?],
        None => stack.declared().nodes().iter().collect(),
    };
    let nodes: Vec<&Node> = nodes.into_iter().filter(|node| has_outputs(node)).collect();
    if nodes.is_empty() {
        let subject =
            args.node.map_or("no node of the stack has any".to_owned(), |node| format!("`{node}` has no"));
        return Err(Diagnostic::new(format!("{subject} outputs"))
            .with_hint("declare them under `outputs`")
            .into());
    }
    let reach = Reach::new(&stack, &args.cluster, |_| {})?;
    let mut shown = Vec::new();
    for (node, outputs) in nodes.iter().zip(stack.outputs(&nodes, reach.access()).await?) {
        match outputs {
            None if args.node.is_some() => {
                return Err(Diagnostic::new(format!("`{}` is not deployed", node.id)).into());
            }
            None => output::note(&warning_report(
                Some(&node.id),
                &Diagnostic::new("it is not deployed, so it has no outputs"),
            )),
            Some(outputs) => {
                for (name, why) in &outputs.missing {
                    output::note(&warning_report(
                        Some(&node.id),
                        &why.clone().context(format!("the output `{name}` has no value yet")),
                    ));
                }
                shown.push((
                    node.id.to_string(),
                    if args.reveal { outputs.values.clone() } else { outputs.masked() },
                    outputs,
                ));
            }
        }
    }
    if stack.settings().output == Output::Json {
        return Ok(output::json(
            &shown
                .into_iter()
                .map(|(id, values, outputs)| (id, marked(values, &outputs)))
                .collect::<Map<_, _>>(),
        )?);
    }
    let rows = shown.iter().flat_map(|(id, values, outputs)| {
        values.iter().map(|(name, value)| {
            let secret = if outputs.secret.contains(name) { "yes" } else { "" };
            [id.clone(), name.clone(), secret.to_owned(), output_text(name, value)]
        })
    });
    Ok(output::data(&table::render(["NODE", "OUTPUT", "SECRET", "VALUE"], rows))?)
}

fn marked(values: Map<String, Value>, outputs: &Outputs) -> Value {
    values
        .into_iter()
        .map(|(name, value)| {
            (name.clone(), json!({"value": value, "secret": outputs.secret.contains(&name)}))
        })
        .collect()
}
