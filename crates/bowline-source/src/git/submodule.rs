//! Where a submodule is fetched from. Its URL was written by whoever wrote the repository.

use bowline_core::{Diagnostic, ErrorCode};

use super::Reference;
use crate::http::{Address, redact};
use crate::task::Result;

/// `written` is the URL in the `.gitmodules` of the repository at `parent`.
pub(super) fn address(parent: &Address, written: &str) -> Result<Address> {
    let refuse = |why: &str| {
        Diagnostic::coded(ErrorCode::InvalidSource, format!("its URL, `{}`, {why}", redact(written)))
    };
    let url = if written.starts_with("./") || written.starts_with("../") {
        parent.below(written)?.url().to_string()
    } else if written.contains("://") {
        written.to_owned()
    } else if written.starts_with('/') {
        format!("file://{written}")
    } else if let Some((host, path)) = written.split_once(':') {
        // The short form of SSH. Git hosts take its path with or without a slash in front.
        format!("ssh://{host}/{}", path.trim_start_matches('/'))
    } else {
        return Err(refuse("is neither a URL nor relative to the repository"));
    };
    let Reference { repository, path, revision } = Reference::parse(&url)?;
    if !path.is_empty() || !revision.is_empty() {
        return Err(refuse("names more than a repository"));
    }
    if repository.url().scheme() == "file" && parent.url().scheme() != "file" {
        return Err(refuse("leads from a server to this machine"));
    }
    Ok(repository)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn resolved(written: &str) -> Option<Address> {
        address(&Address::parse("https://me:pw@a.example/team/ops.git").unwrap(), written).ok()
    }

    #[test]
    fn reads_the_forms_of_gitmodules() {
        for (written, expected) in [
            ("../lib.git", Some("https://me:pw@a.example/team/lib.git")),
            ("https://b.example/lib.git", Some("https://b.example/lib.git")),
            ("git@b.example:team/lib.git", Some("ssh://git@b.example/team/lib.git")),
            ("/srv/lib", None),
            ("file:///srv/lib", None),
            ("-v:lib", None),
            ("lib", None),
        ] {
            assert_eq!(resolved(written).as_ref().map(|it| it.url().as_str()), expected, "{written}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_url_leads_to_this_machine_or_takes_the_login_elsewhere(written in r"(\.\./|\./|/|file|ssh|:|@|b|-|\\){0,7}") {
            if let Some(address) = resolved(&written) {
                let url = address.url();
                prop_assert!(url.scheme() != "file" && !url.authority().starts_with('-'));
                prop_assert!(url.password() != Some("pw") || url.host_str() == Some("a.example"));
            }
        }
    }
}
