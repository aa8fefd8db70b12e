//! Reading the cluster.

use super::Param::String as Text;
use super::{Args, CallResult, Context, Function, Lookup};
use crate::value::{Map, Value};

/// A round trip to a cluster takes as long as a great many steps.
const STEPS_PER_LOOKUP: usize = 200;

pub(super) static FUNCTIONS: &[Function] = &[Function::new("lookup", &[Text; 4], lookup)];

fn lookup(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    cx.spend(STEPS_PER_LOOKUP)?;
    let [api_version, kind, namespace, name] = &[0, 1, 2, 3].map(|index| args.str(index).to_text());
    let object = cx.lookup(Lookup { api_version, kind, namespace, name })?;
    Ok(object.as_ref().map_or_else(|| Map::new().into(), Value::from))
}
