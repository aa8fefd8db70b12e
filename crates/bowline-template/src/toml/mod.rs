//! TOML as Helm's `fromToml` and `toToml` read and write it.

mod moment;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::write;
