//! The client against a scripted API server in the same process.

mod requests;
mod script;
mod watches;
