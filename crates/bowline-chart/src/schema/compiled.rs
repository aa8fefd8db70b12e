//! A validator, and the stack that it needs: it recurses along `$ref` when it is built, used and dropped.

use jsonschema::Validator;
use serde_json::Value as Json;

/// Enough for any nesting of JSON, and for the schemas that one refers to by URL.
const BASE_STACK: usize = 16 << 20;
const STACK_PER_LINK: usize = 16 << 10;
pub(super) const MAX_LINKS: usize = 50_000;

pub(super) struct Compiled {
    /// Present until it is dropped.
    validator: Option<Validator>,
    stack: usize,
}

impl Compiled {
    /// `None` if the schema has more than [`MAX_LINKS`] references and levels that lead to them.
    pub fn new<E>(
        schema: &Json,
        build: impl FnOnce(&Json) -> Result<Validator, E>,
    ) -> Option<Result<Self, E>> {
        let links = Some(links(schema)).filter(|&links| links <= MAX_LINKS)?;
        let stack = BASE_STACK + links * STACK_PER_LINK;
        Some(
            stacker::grow(stack, || build(schema))
                .map(|validator| Self { validator: Some(validator), stack }),
        )
    }

    pub fn with<T>(&self, work: impl FnOnce(&Validator) -> T) -> T {
        stacker::grow(self.stack, || work(self.validator.as_ref().expect("not yet dropped")))
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        stacker::grow(self.stack, || self.validator = None);
    }
}

/// How many objects are or contain a reference, which bounds the length of any chain of them.
fn links(value: &Json) -> usize {
    match value {
        Json::Array(items) => items.iter().map(links).sum(),
        Json::Object(map) => {
            let below: usize = map.values().map(links).sum();
            below + usize::from(below > 0 || map.keys().any(|key| key == "$ref" || key == "$dynamicRef"))
        }
        _ => 0,
    }
}
