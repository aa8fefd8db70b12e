//! Compositions for bowline: kro's ResourceGraphDefinition, checked and evaluated without any I/O.
//!
//! 1. [`Definition::parse_all`] reads a file, and [`Definition::spec`] defaults and validates a spec.
//! 2. [`compile`] checks the definition against [`Schemas`] and gives a [`Graph`].
//! 3. An [`Evaluation`] says what to apply or read next, as a driver feeds it live objects, and gives the
//!    status. [`render_partial`] renders what is known without a cluster.
//!
//! No error quotes a value of an instance or of a live object, since it may be a secret.
//!
//! This crate is internal to bowline: its interface may change in any release.

mod compile;
mod definition;
mod evaluate;
mod json;
pub mod kro;
mod place;
mod problems;
mod schemas;
mod simple;
mod template;

pub use bowline_core::field::{FieldPath, Step};
pub use compile::{Graph, compile, compile_all};
pub use definition::{Definition, Resource, Role, is_reserved};
pub use evaluate::{
    Awaited, Deferral, Deferred, Evaluation, External, Instance, Lookup, Pending, Preview, Readiness,
    Rendered, Resolution, Skip, State, Status, render_partial, secret_status,
};
pub use schemas::{BuiltinSchemas, KindSchema, SchemaSet, Schemas};
pub use simple::{SpecSchema, Violation};
