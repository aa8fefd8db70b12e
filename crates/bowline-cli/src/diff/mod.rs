//! How a diff looks, on a terminal and in a pull request.

mod lines;
mod markdown;
mod text;
mod words;

pub use self::markdown::markdown;
pub use self::text::text;
