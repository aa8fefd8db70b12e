//! Sprig's merges, which write into their first argument and share whatever they take from the others.

use super::{Args, CallError, CallResult, Context, Function, Param};
use crate::value::{Map, Value, descend};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("merge", &[Param::Map], Param::Map, keep_existing),
    Function::variadic("mustMerge", &[Param::Map], Param::Map, keep_existing),
    Function::variadic("mergeOverwrite", &[Param::Map], Param::Map, overwrite),
    Function::variadic("mustMergeOverwrite", &[Param::Map], Param::Map, overwrite),
];

fn keep_existing(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Merge { cx, overwrites: false }.all(args)
}

fn overwrite(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    Merge { cx, overwrites: true }.all(args)
}

struct Merge<'a, 'host> {
    cx: &'a mut Context<'host>,
    /// Without this, only what is missing or empty in the target is replaced, and never by nil.
    overwrites: bool,
}

impl Merge<'_, '_> {
    fn all(&mut self, args: Args<'_>) -> CallResult {
        let mut target = args.map(0).clone();
        for source in args.maps(1).filter(|source| !source.is_nil()) {
            if target.is_nil() {
                target = Map::new();
            }
            self.maps(&target, source, 1)?;
        }
        Ok(target.into())
    }

    fn maps(&mut self, target: &Map, source: &Map, depth: usize) -> CallResult<()> {
        // The two may be one map, or hold each other, so the source is read before anything is written.
        let entries = source.flattened();
        self.cx.spend(entries.len())?;
        self.cx.check_memory(0)?;
        for (key, incoming) in entries.chunks_exact(2).filter_map(|pair| Some((pair[0].as_str()?, &pair[1])))
        {
            if !self.replaces(target.get(key), incoming, depth)? {
                continue;
            }
            if !target.go_type().holds_any() && target.go_type() != source.go_type() {
                let (from, into) = (source.go_type().name(), target.go_type().name());
                return Err(CallError::new(format!("cannot merge a {from} into a {into}")));
            }
            target.insert(key, incoming.clone());
        }
        Ok(())
    }

    /// Merges the two if both are maps, and says whether the incoming value is to take the other's place.
    fn replaces(&mut self, existing: Option<Value>, incoming: &Value, depth: usize) -> CallResult<bool> {
        if incoming.is_nil() {
            return Ok(self.overwrites);
        }
        let Some(existing) = existing else { return Ok(true) };
        match (&*existing.underlying(), &*incoming.underlying()) {
            (Value::Map(target), Value::Map(source)) if !target.is_nil() => {
                let limits = *self.cx.limits();
                descend(&limits, depth, || self.maps(target, source, depth + 1))?;
                Ok(target.is_empty())
            }
            _ => Ok(self.overwrites || !existing.is_true()),
        }
    }
}
