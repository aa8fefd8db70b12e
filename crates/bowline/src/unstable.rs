pub use crate::engine::*;
