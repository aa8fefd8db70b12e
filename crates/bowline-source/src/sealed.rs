//! Sources that were loaded once and sealed. A run that has them reads no others.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::Arc;

use bowline_chart::Chart;
use bowline_core::{Diagnostic, ErrorCode};
use bytes::Bytes;

use crate::task::Result;
use crate::{ChartRequest, ManifestsRequest, redact};

/// The answer to each call of [`Sources`](crate::Sources), by its arguments.
#[derive(Debug, Default)]
pub struct SealedSources {
    pub charts: HashMap<ChartRequest, Arc<Chart>>,
    pub values: HashMap<String, Bytes>,
    pub manifests: HashMap<ManifestsRequest, Vec<(String, Bytes)>>,
    pub printed: HashMap<(Vec<String>, PathBuf), Bytes>,
    pub schemas: HashMap<String, Bytes>,
}

pub(crate) fn answer<K: Eq + Hash, V: Clone>(answers: &HashMap<K, V>, key: &K, name: &str) -> Result<V> {
    let missing = || {
        Diagnostic::coded(ErrorCode::NotSealed, format!("`{}` was not sealed with the plan", redact(name)))
    };
    answers.get(key).cloned().ok_or_else(missing)
}
