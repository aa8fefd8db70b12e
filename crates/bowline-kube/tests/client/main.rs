//! The client against a scripted API server in the same process.

mod creation;
mod discovery;
mod requests;
mod script;
mod watches;
