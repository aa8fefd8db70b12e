//! Compares bowline's rendering with that of the pinned Helm 4.2.0.

mod codecs;
mod collections;
mod corpus;
mod functions;
mod harness;
mod language;
mod manifest;
mod objects;
mod release;
mod values;
