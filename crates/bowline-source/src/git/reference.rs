//! `git+SCHEME://HOST/REPOSITORY[//PATH][?ref=REF]`, and `git:github.com/OWNER/REPOSITORY[/PATH][@REF]`.

use bowline_core::{Diagnostic, ErrorCode};
use percent_encoding::percent_decode_str;

use crate::http::{Address, redact};
use crate::task::Result;

pub(crate) const PREFIX: &str = "git+";
pub(crate) const SHORT_PREFIX: &str = "git:";
const SCHEMES: [&str; 5] = ["https", "ssh", "http", "git", "file"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub repository: Address,
    /// Inside the repository; empty for its root.
    pub path: String,
    /// A branch, tag or commit; empty for the default branch.
    pub revision: String,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Diagnostic::coded(
                ErrorCode::InvalidSource,
                format!("`{}` is not a valid git source: {why}", redact(text)),
            )
            .with_hint(
                "write git+https://HOST/REPOSITORY.git//PATH?ref=TAG, or the same with git+ssh://git@HOST/",
            )
        };
        let long = match text.strip_prefix(SHORT_PREFIX) {
            Some(short) => {
                spell_out(short).ok_or_else(|| invalid("`git:` takes github.com/OWNER/REPOSITORY"))?
            }
            None => text.to_owned(),
        };
        let url = long.strip_prefix(PREFIX).unwrap_or(&long);
        let (url, query) = url.split_once('?').unwrap_or((url, "ref="));
        let revision = query.strip_prefix("ref=").filter(|revision| !revision.contains('&'));
        let revision = revision.ok_or_else(|| invalid("`ref` is the only parameter"))?;
        let revision = percent_decode_str(revision).decode_utf8_lossy().into_owned();
        if revision.starts_with(['-', '+'])
            || revision.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        {
            return Err(invalid("its ref is not the name of a branch, tag or commit"));
        }
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        if !SCHEMES.contains(&scheme) {
            return Err(invalid(&format!("its scheme is not one of {}", SCHEMES.join(", "))));
        }
        let (repository, path) = rest.split_once("//").unwrap_or((rest, ""));
        let repository = Address::parse(&format!("{scheme}://{repository}"))
            .map_err(|_| invalid("its URL is malformed"))?;
        // git hands the user and the host to ssh as an argument.
        let parts = [repository.url().username(), repository.url().host_str().unwrap_or_default()];
        if parts.iter().any(|part| percent_decode_str(part).next() == Some(b'-')) {
            return Err(invalid("its user or host starts with `-`"));
        }
        if path.split('/').any(|component| component == "..") {
            return Err(invalid("its path leaves the repository"));
        }
        let names: Vec<&str> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        Ok(Self { repository, path: names.join("/"), revision })
    }
}

/// Only on GitHub is it certain where the name of a repository ends.
fn spell_out(short: &str) -> Option<String> {
    let (place, revision) = short.rsplit_once('@').unwrap_or((short, "main"));
    let mut parts = place.strip_prefix("github.com/")?.splitn(3, '/');
    let mut name = || parts.next().filter(|name| !name.is_empty());
    let (owner, repository, path) = (name()?, name()?, name().unwrap_or_default());
    Some(format!("https://github.com/{owner}/{repository}//{path}?ref={revision}"))
}

pub(crate) fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn splits_repository_path_and_ref() {
        for (text, parts) in [
            (
                "git+https://a.example/r.git//charts/web?ref=v1+b",
                ["https://a.example/r.git", "charts/web", "v1+b"],
            ),
            ("git+ssh://git@a.example:22/r.git", ["ssh://git@a.example:22/r.git", "", ""]),
            ("git:github.com/o/r/a/b.yaml@v1", ["https://github.com/o/r", "a/b.yaml", "v1"]),
            ("git:github.com/o/r", ["https://github.com/o/r", "", "main"]),
            ("git+file:///srv/r//./a//./b/.", ["file:///srv/r", "a/b", ""]),
            ("git+file:///srv/r//.", ["file:///srv/r", "", ""]),
            ("git+file:///srv/r//web/?ref=a%2Fb", ["file:///srv/r", "web", "a/b"]),
        ] {
            let read = Reference::parse(text).unwrap();
            assert_eq!([read.repository.url().as_str(), &read.path, &read.revision], parts);
        }
    }

    #[test]
    fn refuses_what_git_could_misread() {
        for text in [
            "git+https://a.example/r?ref=--help",
            "git+https://a.example/r?ref=a:b",
            "git+https://a.example/r?branch=main",
            "git+https://a.example/r//../x",
            "git+ssh://-v/r",
            "git+ssh://%2Dv@a.example/r",
            "git:github.com/o",
            "git:github.com/o/r/../x",
            "git+ext://a.example/r",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn nothing_read_looks_like_an_option(text in r"git\+(ssh|file)://[a@:/.é-]{0,10}(\?ref=(%2D|[a% -]){0,4})?") {
            if let Ok(read) = Reference::parse(&text) {
                prop_assert!(!read.revision.starts_with('-') && !read.path.starts_with('/'));
                prop_assert!(!read.repository.url().authority().starts_with('-'));
            }
        }
    }
}
