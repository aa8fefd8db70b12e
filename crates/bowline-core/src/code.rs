//! The codes by which programs tell one error from another.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares [`ErrorCode`]. The manual's table is generated from the descriptions.
macro_rules! codes {
    ($($(#[doc = $about:literal])+ $name:ident,)*) => {
        /// What went wrong, in a word that later releases keep. Expect new ones.
        ///
        /// It prints and serialises in kebab case, as in `lock-held`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum ErrorCode {
            $($(#[doc = $about])+ $name,)*
            /// No code was given, as in an error of your own executor or in a journal from before there were codes.
            #[default]
            #[serde(other)]
            Other,
        }
    };
}

codes! {
    /// The run was stopped by a signal, or cancelled.
    Interrupted,
    /// A reader of the events is so far behind that it misses some.
    SlowReader,
    /// The system gives no thread, signal handler or random numbers.
    System,
    /// A flag, an argument or a call is wrong, or does not fit the others.
    Usage,
    /// Data would be lost, and that was not allowed.
    DataLoss,
    /// A bug in bowline.
    Internal,
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
