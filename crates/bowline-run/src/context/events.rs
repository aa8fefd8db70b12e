//! The source of a run's event stream. Nothing leaves it unmasked.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bowline_core::event::{Event, EventKind, facts};
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, NodeId};
use bowline_kube::json::decoded;
use jiff::Timestamp;

use super::mask::Masker;
use crate::kinds::inputs::strings_in;

/// Hears each event, in order. It must not block for long, nor call back into the run.
pub type Observer = Box<dyn FnMut(&Event) + Send>;

#[derive(Clone, Default)]
pub struct Events(Arc<Shared>);

#[derive(Default)]
struct Shared {
    masker: Mutex<Masker>,
    stream: Mutex<Stream>,
}

#[derive(Default)]
struct Stream {
    last_seq: u64,
    observers: Vec<Observer>,
    warned: HashMap<Option<NodeId>, Vec<Diagnostic>>,
    warnings: Vec<Event>,
}

impl Events {
    pub fn observe(&self, observer: Observer) {
        locked(&self.0.stream).observers.push(observer);
    }

    /// For an observer that joins once the checks are over.
    pub(crate) fn observe_with_earlier_warnings(&self, mut observer: Observer) {
        let mut stream = locked(&self.0.stream);
        stream.warnings.iter().for_each(&mut observer);
        stream.observers.push(observer);
    }

    /// From now on, the value is masked in every event and error.
    pub(crate) fn conceal(&self, secret: &str) {
        locked(&self.0.masker).add(secret);
    }

    /// As [`Events::conceal`], for each string in the value, and for the text inside those that are base64.
    pub(crate) fn conceal_all(&self, value: &serde_json::Value) {
        for text in strings_in(value) {
            self.conceal(text);
            if let Some(decoded) = decoded(text) {
                self.conceal(&decoded);
            }
        }
    }

    pub fn masked(&self, diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.map_text(|text| self.mask(text))
    }

    pub fn mask(&self, text: &str) -> String {
        locked(&self.0.masker).mask(text)
    }

    /// Each warning is given once, however often it arises.
    pub fn warn(&self, node: Option<&NodeId>, warning: impl Into<Diagnostic>) {
        let (node, warning) = (node.cloned(), warning.into());
        {
            let mut stream = locked(&self.0.stream);
            let given = stream.warned.entry(node.clone()).or_default();
            if given.contains(&warning) {
                return;
            }
            given.push(warning.clone());
        }
        self.emit(facts::Warning { node, warning });
    }

    pub(crate) fn emit(&self, kind: impl Into<EventKind>) {
        let mut kind = kind.into();
        kind.map_text(|text| self.mask(text));
        let mut stream = locked(&self.0.stream);
        stream.last_seq += 1;
        let event = Event::new(stream.last_seq, Timestamp::now(), kind);
        stream.observers.iter_mut().for_each(|observer| observer(&event));
        if matches!(event.kind, EventKind::Warning { .. }) {
            stream.warnings.push(event);
        }
    }
}
