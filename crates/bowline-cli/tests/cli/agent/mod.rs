//! `bowline agent`, and the commands that go through one.

mod chart;
mod logins;
mod outages;
mod refusing;
mod same_as_local;
