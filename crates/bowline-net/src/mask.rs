//! Hiding secrets in the trace of a request.

use std::fmt;
use std::sync::Arc;

type Rewrite = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// Rewrites a path or a URL before it is traced. The default is for callers that know no secret, and hides nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Rewrite>);

impl Mask {
    pub fn new(rewrite: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(rewrite)))
    }

    pub fn apply(&self, text: impl fmt::Display) -> String {
        let text = text.to_string();
        match &self.0 {
            Some(rewrite) => rewrite(&text),
            None => text,
        }
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mask")
    }
}
