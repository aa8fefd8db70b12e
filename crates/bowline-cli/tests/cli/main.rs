//! Runs the `bowline` binary against a real control plane, beside the pinned Helm 3 and Helm 4.

mod support;

mod access;
mod api_faults;
mod bundles;
mod clusters;
mod compositions;
mod crash;
mod crds;
mod dangers;
mod diff;
mod example_definitions;
mod example_stacks;
mod failing_early;
mod false_diffs;
mod first_run;
mod handoff;
mod healing;
mod helm;
mod journal;
mod kro_checks;
mod kro_mode;
mod kro_parity;
mod locks;
mod manifests;
mod offline;
mod ordering;
mod outputs;
mod platform;
mod protection;
mod refusals;
mod resuming;
mod revisions;
mod secrets;
mod stack_hooks;
