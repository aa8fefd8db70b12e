//! A local Kubernetes control plane for bowline.
//!
//! This crate is internal to bowline: its interface may change in any release.
