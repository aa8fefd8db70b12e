//! Compares bowline's rendering with that of the pinned Helm 4.2.0.

mod corpus;
mod codecs;
mod harness;
mod manifest;
mod objects;
mod values;
