//! The `repositories` of the root file: reading them, and taking their logins out of its text.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use bowline_core::{Limits, Secret};

use super::error::FileError;
use super::field::{Block, Field};
use super::yaml::{self, Content, Document, Item, ItemId};
use super::{names, paths};
use crate::{Repository, json};

const KEY: &str = "repositories";
/// A reference that spells out its value.
const ECHO: &str = "ref+echo://";

pub(super) fn read(root: &mut Block<'_>) -> BTreeMap<String, Repository> {
    let mut repositories = BTreeMap::new();
    for entry in root.field(KEY).map(Field::confidential).into_iter().flat_map(Field::entries) {
        // Its name may be what follows a comma in a password.
        if entry.is_null() {
            entry.key().error(FileError::MissingKey { key: "url", parent: format!("an entry of `{KEY}`") });
            continue;
        }
        let repository = if entry.is_mapping() {
            entry.block(read_keys).flatten()
        } else {
            read_url(entry).map(|url| Repository { url, ..Repository::default() })
        };
        repositories.extend(names::repository(entry.key()).zip(repository));
    }
    repositories
}

fn read_url(field: Field<'_>) -> Option<String> {
    // Plans show the URL, and can take a login only out of a plain one.
    if field.scalar().is_some_and(|url| url.contains(ECHO) && url.contains('@')) {
        return field.reject("a URL", Some("remove `ref+echo://`"));
    }
    field.parse("a URL, such as `https://…` or `oci://…`", |url| {
        (paths::is_url(url) && !runs_into_password(url)).then(|| url.to_owned())
    })
}

/// Without a space after its colon, the next key is part of the text before it.
fn runs_into_password(text: &str) -> bool {
    text.contains(" password:")
}

fn read_keys(block: &mut Block<'_>) -> Option<Repository> {
    let url = block.required("url").and_then(read_url);
    let username = block.text("username").map(Secret::new);
    let password = block.text("password").map(Secret::new);
    // YAML reads a password that starts with `&` or `#` as nothing, and it would stay in the text of a bundle.
    for unread in block.whole().entries().filter(|it| it.is_null() && it.key().scalar() == Some("password")) {
        unread.reject::<()>("a text", Some("put the password in quotes, or remove the key"));
    }
    let ca_file = read_file(block, "caFile");
    let cert_file = read_file(block, "certFile");
    let key_file = read_file(block, "keyFile");
    if cert_file.is_some() != key_file.is_some() {
        let key = if cert_file.is_some() { "keyFile" } else { "certFile" };
        block.whole().key().error(FileError::MissingKey { key, parent: block.whole().subject() });
    }
    let insecure_skip_tls_verify = block.get("insecureSkipTlsVerify").unwrap_or(false);
    let plain_http = block.get("plainHttp").unwrap_or(false);
    let pass_credentials = block.get("passCredentials").unwrap_or(false);
    let verify = block.get("verify");
    let keyring = read_file(block, "keyring");
    Some(Repository {
        url: url?,
        username,
        password,
        ca_file,
        cert_file,
        key_file,
        insecure_skip_tls_verify,
        plain_http,
        pass_credentials,
        verify: verify.unwrap_or(keyring.is_some()),
        keyring,
    })
}

/// A path with `~` expanded, or a reference. A key that is pasted in is refused, since it would be sealed.
fn read_file(block: &mut Block<'_>, key: &'static str) -> Option<String> {
    let field = block.field(key)?;
    let text = field.text()?;
    if text.trim().contains('\n') || runs_into_password(text) {
        return field.reject("a path or a `secret://` reference", None);
    }
    field.home_path().map(|path| path.to_string_lossy().into_owned())
}

/// The text of a root stack file that has `repositories`, with their logins left empty and without the text of its
/// comments, where old logins linger. `None` if that changes nothing.
///
/// A `secret://` stays, and so does a value that an alias also gives to a node: it is part of what is applied.
pub fn without_logins(text: &str, limits: &Limits) -> Option<String> {
    let document = yaml::parse(text, limits).ok()?;
    repositories(&document)?;
    let mut edits: Vec<_> = comments(text, &document).into_iter().map(|comment| (comment, "#")).collect();
    for item in logins(&document, &["username", "password"]) {
        let written = text.get(item.bytes.clone()).unwrap_or_default();
        let start = item.bytes.start + written.len() - written.trim_start().len();
        edits.push((start..start + written.trim().len(), "''"));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut blanked = text.to_owned();
    for (range, replacement) in edits.into_iter().rev() {
        blanked.replace_range(range, replacement);
    }
    (blanked != text).then_some(blanked)
}

/// Whether a root stack file spells out the login of a repository: as a password, in a URL, or in a comment.
pub fn holds_login(text: &str, limits: &Limits) -> bool {
    let Ok(document) = yaml::parse(text, limits) else { return false };
    let Some(repositories) = repositories(&document) else { return false };
    let mut passwords = logins(&document, &["password"]).into_iter().filter_map(Item::text);
    let mut urls = entries(&document, repositories).filter_map(|(_, entry)| {
        let url = entries(&document, entry).find(|(key, _)| *key == "url").map_or(entry, |(_, url)| url);
        document.items[url].text()
    });
    let is_about_login = |comment: Range<usize>| {
        let line = text[..comment.end].rsplit(['\n', '\r']).next().unwrap_or_default();
        line.contains("password:") || line.contains("://") && line.contains('@')
    };
    passwords.any(|password| !password.starts_with("ref+") || password.contains(ECHO))
        || urls.any(|url| url.contains('@') && json::public(url) != url)
        || comments(text, &document).into_iter().any(is_about_login)
}

fn repositories(document: &Document) -> Option<ItemId> {
    entries(document, document.root?).find(|(key, _)| *key == KEY).map(|(_, value)| value)
}

/// The values of these keys of each repository, unless they are empty, a `secret://` or also given to a node.
fn logins<'d>(document: &'d Document, keys: &[&str]) -> Vec<&'d Item> {
    let top = document.root.into_iter().flat_map(|root| entries(document, root));
    let others = top.filter(|(key, _)| *key != KEY && !key.starts_with("x-")).map(|(_, value)| value);
    let applied = reachable(document, others.collect());
    let repositories = repositories(document).into_iter().flat_map(|all| entries(document, all));
    let settings = repositories.flat_map(|(_, entry)| entries(document, entry));
    let ids: BTreeSet<ItemId> =
        settings.filter(|(key, id)| keys.contains(key) && !applied.contains(id)).map(|(_, id)| id).collect();
    let is_login = |text: &str| !text.is_empty() && !text.starts_with("secret://");
    ids.into_iter().map(|id| &document.items[id]).filter(|item| item.text().is_some_and(is_login)).collect()
}

/// Each from its `#` to the end of its line.
fn comments(text: &str, document: &Document) -> Vec<Range<usize>> {
    // Scalars are numbered in the order of the text.
    let mut scalars = document.items.iter().map(|item| &item.bytes).peekable();
    let mut comments: Vec<Range<usize>> = Vec::new();
    for (at, _) in text.match_indices('#') {
        while scalars.next_if(|scalar| scalar.end <= at).is_some() {}
        let is_inside = |range: &Range<usize>| range.contains(&at);
        if !scalars.peek().copied().is_some_and(is_inside)
            && !comments.last().is_some_and(is_inside)
            && text[..at].chars().next_back().is_none_or(char::is_whitespace)
        {
            comments.push(at..text[at..].find(['\n', '\r']).map_or(text.len(), |length| at + length));
        }
    }
    comments
}

/// Nothing, unless the item is a mapping.
fn entries(document: &Document, item: ItemId) -> impl Iterator<Item = (&str, ItemId)> {
    let pairs = match &document.items[item].content {
        Content::Mapping(pairs) => pairs.as_slice(),
        _ => &[],
    };
    pairs.iter().map(|&(key, value)| (document.items[key].text().unwrap_or_default(), value))
}

fn reachable(document: &Document, mut pending: Vec<ItemId>) -> HashSet<ItemId> {
    let mut seen = HashSet::new();
    while let Some(id) = pending.pop() {
        if !seen.insert(id) {
            continue;
        }
        match &document.items[id].content {
            Content::List(items) => pending.extend(items),
            Content::Mapping(pairs) => pending.extend(pairs.iter().flat_map(|&(key, value)| [key, value])),
            Content::Scalar { .. } => {}
        }
    }
    seen
}

#[cfg(test)]
mod tests {
    use bowline_template::yaml::{Numbers, read};
    use serde_json::{Value, json};

    use super::*;

    fn blank(text: &str) -> Option<String> {
        without_logins(text, &Limits::default())
    }

    #[test]
    fn a_password_goes_however_it_is_written() {
        let spellings = [
            "HUSH",
            "'HU''SH é' # note",
            r#""\x48USH""#,
            "!!str HUSH",
            "HUSH\n      HUSH",
            "\"HUSH\n      HUSH\"",
            "|\n      HUSH\n      HUSH\n",
            ">-\n      HUSH",
            "*anchor",
            "ref+echo://HUSH",
            "ref+vault://a/b?token=HUSH#/c",
            "#HUSH",
            "secret://a/b#c # was HUSH",
            "| # HUSH\n      HUSH\n    # password: HUSH",
        ];
        for spelling in spellings {
            for line_end in ["\n", "\r\n"] {
                let anchor = if spelling == "*anchor" { "HUSH" } else { "a" };
                let text = format!(
                    "# é\nx-a: &anchor {anchor}\nrepositories:\n  a:\n    password: {spelling}\n    url: u\n  \
                     b: {{username: HUSH, password: \"HUSH\", url: v}}\nname: shop\n"
                );
                let blanked = blank(&text.replace('\n', line_end)).unwrap();
                assert!(!blanked.contains("SH"), "{blanked}");
                let read: Value = read(blanked.as_bytes(), Numbers::Integers, &Limits::default()).unwrap();
                assert_eq!(read["repositories"]["b"], json!({"username": "", "password": "", "url": "v"}));
                assert_eq!([&read["repositories"]["a"]["url"], &read["name"]], ["u", "shop"], "{blanked}");
                assert_eq!(blank(&blanked), None, "{blanked}");
            }
        }
    }

    #[test]
    fn only_comments_lose_their_text() {
        let text = "# é\nrepositories: {a: 'u # v'} # b # c\nx-a: |+\n  # d\n# e\nx-b: [f#g, # h\n  \"\n  # i\"]\nx-c: # j";
        let expected =
            "#\nrepositories: {a: 'u # v'} #\nx-a: |+\n  # d\n#\nx-b: [f#g, #\n  \"\n  # i\"]\nx-c: #";
        assert_eq!(blank(text).unwrap(), expected);
        assert_eq!(blank("# a\nname: b"), None);
    }

    #[test]
    fn a_login_is_told_from_a_reference_to_one() {
        for (entry, expected) in [
            ("{password: a}", true),
            ("{password: 'ref+echo://a'}", true),
            ("https://a:b@c", true),
            ("{url: 'https://a:b@c'}", true),
            ("https://c\n  # b: {password: a}", true),
            ("https://c # ours", false),
            ("{username: a, password: 'ref+awsssm://a?region=b'}", false),
            ("{password: 'secret://a'}", false),
        ] {
            let text = format!("repositories:\n  a: {entry}");
            assert_eq!(holds_login(&text, &Limits::default()), expected, "{entry}");
        }
    }

    #[test]
    fn references_and_what_nodes_use_stay() {
        let text = "x-login: &login {username: team, password: HUSH}\n\
                    repositories: {a: {<<: *login}, b: {password: 'secret://ci/PW'}, c: https://c}\n\
                    releases: [{inputs: {auth: *login, password: other}}]";
        assert_eq!(blank(text), None);
        assert_eq!(blank(&text.replace("auth: *login", "a: b")).unwrap().matches("''").count(), 2);
    }
}
