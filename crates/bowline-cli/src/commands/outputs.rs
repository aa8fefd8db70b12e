//! `bowline outputs`.

use bowline::stack::Outputs;
use bowline::{Diagnostic, Error, ErrorCode};
use bowline_stack::{Flags, Output};
use serde_json::{Map, Value, json};

use super::open_for_reading;
use super::sandbox::Reach;
use crate::args::{GlobalArgs, OutputsArgs};
use crate::console::{output_text, warning_report};
use crate::{output, table};

pub async fn outputs(global: &GlobalArgs, args: OutputsArgs) -> Result<(), Error> {
    let flags = Flags { output: args.output.map(Into::into), ..Flags::default() };
    let (stack, settings) = open_for_reading(global, args.source.open_options(global, flags))?;
    let stack = Reach::new(&args.cluster, |_| {})?.direct(stack);
    let nodes = stack.outputs_of(args.node.as_deref().as_slice()).await?;
    if nodes.is_empty() {
        let subject =
            args.node.map_or("no node of the stack has any".to_owned(), |node| format!("`{node}` has no"));
        return Err(Diagnostic::coded(ErrorCode::UnknownOutput, format!("{subject} outputs"))
            .with_hint("declare them under `outputs`")
            .into());
    }
    let mut shown = Vec::new();
    for (id, outputs) in nodes {
        match outputs {
            None if args.node.is_some() => {
                return Err(
                    Diagnostic::coded(ErrorCode::NotInstalled, format!("`{id}` is not deployed")).into()
                );
            }
            None => output::note(&warning_report(
                Some(&id),
                &Diagnostic::coded(ErrorCode::NotInstalled, "it is not deployed, so it has no outputs"),
            )),
            Some(outputs) => {
                for (name, why) in outputs.missing() {
                    output::note(&warning_report(
                        Some(&id),
                        &why.clone().context(format!("the output `{name}` has no value yet")),
                    ));
                }
                shown.push((
                    id.to_string(),
                    if args.reveal { outputs.values().clone() } else { outputs.masked() },
                    outputs,
                ));
            }
        }
    }
    if settings.output == Output::Json {
        return Ok(output::json(
            &shown
                .into_iter()
                .map(|(id, values, outputs)| (id, marked(values, &outputs)))
                .collect::<Map<_, _>>(),
        )?);
    }
    let rows = shown.iter().flat_map(|(id, values, outputs)| {
        values.iter().map(|(name, value)| {
            let secret = if outputs.is_secret(name) { "yes" } else { "" };
            [id.clone(), name.clone(), secret.to_owned(), output_text(name, value)]
        })
    });
    Ok(output::data(&table::render(["NODE", "OUTPUT", "SECRET", "VALUE"], rows))?)
}

fn marked(values: Map<String, Value>, outputs: &Outputs) -> Value {
    values
        .into_iter()
        .map(|(name, value)| (name.clone(), json!({"value": value, "secret": outputs.is_secret(&name)})))
        .collect()
}
