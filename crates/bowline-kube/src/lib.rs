//! The Kubernetes client, shared watches, change sets and readiness of bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.
