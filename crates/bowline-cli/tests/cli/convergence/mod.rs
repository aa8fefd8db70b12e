//! After an upgrade the objects equal those of a fresh install, and a rollback gives the first ones again.

mod charts;
mod edits;
mod fresh;
mod steps;

fn setting(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
