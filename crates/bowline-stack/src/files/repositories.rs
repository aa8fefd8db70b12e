//! The `repositories` of the root file: reading them, and taking their logins out of its text.

use std::collections::{BTreeMap, HashSet};

use bowline_core::{Limits, Secret};

use super::error::FileError;
use super::field::{Block, Field};
use super::yaml::{self, Content, Document, ItemId};
use super::{names, paths};
use crate::Repository;

const KEY: &str = "repositories";

pub(super) fn read(root: &mut Block<'_>) -> BTreeMap<String, Repository> {
    let mut repositories = BTreeMap::new();
    for entry in root.field(KEY).into_iter().flat_map(Field::entries) {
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
    field.parse("a URL, such as `https://…` or `oci://…`", |url| {
        paths::is_url(url).then(|| url.to_owned())
    })
}

fn read_keys(block: &mut Block<'_>) -> Option<Repository> {
    let url = block.required("url").and_then(read_url);
    let username = block.text("username").map(Secret::new);
    let password = block.text("password").map(Secret::new);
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
    if field.text()?.trim().contains('\n') {
        return field.reject("a path or a `secret://` reference", None);
    }
    field.home_path().map(|path| path.to_string_lossy().into_owned())
}

/// The text of a root stack file with these keys of each repository left empty. `None` if it has none to empty.
///
/// A reference to a secret stays, and so does a value that an alias also gives to a node: it is part of what is applied.
pub fn without_logins(text: &str, keys: &[&str], limits: &Limits) -> Option<String> {
    let document = yaml::parse(text, limits).ok()?;
    let (mut logins, mut others) = (Vec::new(), Vec::new());
    for (key, value) in entries(&document, document.root?) {
        if key == KEY {
            let settings = entries(&document, value).flat_map(|(_, entry)| entries(&document, entry));
            logins.extend(settings.filter(|(key, _)| keys.contains(key)).map(|(_, value)| value));
        } else if !key.starts_with("x-") {
            others.push(value);
        }
    }
    let applied = reachable(&document, others);
    logins.sort_unstable();
    logins.dedup();

    let mut blanked = text.to_owned();
    // Scalars are numbered in the order of the text, so no replacement moves an earlier one.
    for id in logins.into_iter().rev().filter(|id| !applied.contains(id)) {
        let item = &document.items[id];
        let value = item.text().unwrap_or_default();
        if value.is_empty() || value.starts_with("secret://") || value.starts_with("ref+") {
            continue;
        }
        let written = text.get(item.bytes.clone()).unwrap_or_default();
        let start = item.bytes.start + written.len() - written.trim_start().len();
        blanked.replace_range(start..start + written.trim().len(), "''");
    }
    (blanked != text).then_some(blanked)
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
        without_logins(text, &["username", "password"], &Limits::default())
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
    fn references_and_what_nodes_use_stay() {
        let text = "x-login: &login {username: team, password: HUSH}\n\
                    repositories: {a: {<<: *login}, b: {password: 'secret://ci/PW'}, c: https://c}\n\
                    releases: [{inputs: {auth: *login, password: other}}]";
        assert_eq!(blank(text), None);
        assert_eq!(blank(&text.replace("auth: *login", "a: b")).unwrap().matches("''").count(), 2);
    }
}
