//! `secret://PROVIDER/PATH`, and for the default provider `secret:///PATH` or `secret://NAME`.

use bowline_core::{Diagnostic, ErrorCode};

use crate::task::Result;

pub(super) const PREFIX: &str = "secret://";

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Reference<'a> {
    pub provider: Option<&'a str>,
    pub path: &'a str,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let rest = text.strip_prefix(PREFIX).unwrap_or(text).trim();
        let (provider, path) = rest.split_once('/').unwrap_or(("", rest));
        match path.trim_matches('/') {
            "" => Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, "it has no path")
                .with_hint("write secret://PROVIDER/PATH")),
            path => Ok(Self { provider: Some(provider).filter(|name| !name.is_empty()), path }),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_path_is_required() {
        for text in ["secret://", "secret:///", "secret://vault/"] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn reads_all_three_forms(provider in "[a-cé]{1,3}", name in "[a-c#é]{1,3}", more in "(/[a-c#]{1,2}){0,3}") {
            let path = format!("{name}{more}");
            for (text, provider, path) in [
                (format!("secret://{provider}/{path}"), Some(provider.as_str()), &path),
                (format!("secret:///{path}"), None, &path),
                (format!("secret://{name}"), None, &name),
            ] {
                prop_assert_eq!(Reference::parse(&text), Ok(Reference { provider, path }));
            }
        }
    }
}
