//! Compares bowline's rendering with that of the pinned Helm 4.2.0.

mod corpus;
mod codecs;
mod functions;
mod collections;
mod harness;
mod language;
mod manifest;
mod objects;
mod release;
mod values;
