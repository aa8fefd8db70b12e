//! Runs the `bowline` binary against a real control plane, beside the pinned Helm 3 and Helm 4.

mod support;

mod first_run;
