//! Helmfile's `ref+BACKEND://` references: those that bowline has a provider for, and the program `vals` for the rest.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_net::OnceMap;
use serde_json::{Value as Json, json};
use tokio::sync::Semaphore;

use super::block::Block;
use super::provider::{Provider, missing_key};
use super::text::{Part, parts};
use super::vault::Vault;
use super::{SecretOptions, Secrets};
use crate::confinement::{Capability, refuse_local, require};
use crate::program::{self, ProgramError};
use crate::task::{Result, blocking};
use crate::{files, settings};

const TIMEOUT: Duration = Duration::from_secs(120);
const MOST_AT_ONCE: usize = 8;

/// A reference that needs no program.
#[derive(Debug, PartialEq)]
enum Native<'a> {
    Echo(&'a str),
    Variable(&'a str),
    /// With no keys, the whole text of the file.
    File {
        path: &'a str,
        keys: Option<&'a str>,
    },
    Sops {
        path: &'a str,
        keys: &'a str,
    },
    /// The settings of a provider, and a reference to it that starts with the mount.
    Vault {
        settings: Json,
        reference: String,
    },
}

impl<'a> Native<'a> {
    /// `None` for another backend, and for any form that `vals` might read otherwise.
    fn parse(reference: &'a str) -> Option<Self> {
        let url = reference.split_once('+')?.1;
        let url = url.strip_suffix('+').unwrap_or(url);
        if url.contains(['+', '%']) {
            return None;
        }
        let (backend, rest) = url.split_once("://")?;
        let (rest, keys) = match rest.split_once('#') {
            Some((rest, keys)) => {
                (rest, Some(keys.strip_prefix('/').unwrap_or(keys)).filter(|it| !it.is_empty()))
            }
            None => (rest, None),
        };
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let path = path.trim_end_matches('/');
        match (backend, keys) {
            ("vault", _) => Self::of_vault(path, query, keys),
            _ if !query.is_empty() => None,
            ("echo", None) => Some(Self::Echo(path)),
            ("envsubst", None) => {
                let name = path.strip_prefix('$')?;
                let name = name.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(name);
                let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                is_name.then_some(Self::Variable(name))
            }
            ("file", _) => Some(Self::File { path, keys }),
            ("sops", Some(keys)) => Some(Self::Sops { path, keys }),
            _ => None,
        }
    }

    /// With no `#/KEY`, the last segment is the key.
    fn of_vault(path: &str, query: &str, key: Option<&str>) -> Option<Self> {
        let (path, key) = match key {
            Some(key) => (path, key),
            None => path.rsplit_once('/')?,
        };
        let path = Some(path.trim_start_matches('/')).filter(|path| path.contains('/'))?;
        let mut settings = json!({});
        let (mut scheme, mut host) = ("https", None);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=')? {
                (name @ ("address" | "namespace"), value) => settings[name] = value.into(),
                ("proto", value) => scheme = value,
                ("host", value) => host = Some(value),
                _ => return None,
            }
        }
        if let (Some(host), None) = (host, settings.get("address")) {
            settings["address"] = format!("{scheme}://{host}").into();
        }
        (!key.contains('/')).then(|| Self::Vault { settings, reference: format!("{path}#{key}") })
    }
}

/// Whether the reference could read a file or a variable, run a program, or send a login to a server of its choice.
/// Backends keep gaining options, so this lists what is known to be harmless.
fn reaches_into_machine(reference: &str) -> bool {
    const SERVICES: [&str; 7] = ["echo", "vault", "openbao", "awsssm", "awssecrets", "gcpsecrets", "doppler"];
    const OPTIONS: [&str; 5] = ["namespace", "region", "version", "version_id", "version_stage"];
    let url = reference.split_once('+').map_or(reference, |(_, url)| url);
    let Some((backend, rest)) = url.split_once("://") else { return true };
    let query = rest.split_once('?').map_or("", |(_, query)| query.split('#').next().unwrap_or(query));
    let mut names = query.split(['&', ';']).filter_map(|option| option.split('=').next());
    !SERVICES.contains(&backend)
        || rest.contains("://")
        || names.any(|name| !name.is_empty() && !OPTIONS.contains(&name))
}

/// The files of this machine that the text's references read, as they are written.
pub fn files_named_in(text: &str) -> Vec<&str> {
    let file = |part| match part {
        Part::Vals(reference) => match Native::parse(reference)? {
            Native::File { path, .. } | Native::Sops { path, .. } => Some(path),
            _ => None,
        },
        _ => None,
    };
    parts(text).into_iter().filter_map(file).collect()
}

/// What a run has learnt through these references.
pub(super) struct Vals {
    values: OnceMap<String, Json>,
    /// By their settings, so that each secret is read once.
    vaults: OnceMap<String, Arc<Vault>>,
    /// Those that hold secrets in clear.
    clear_files: Mutex<BTreeSet<PathBuf>>,
    slots: Semaphore,
}

impl Default for Vals {
    fn default() -> Self {
        Self {
            values: OnceMap::default(),
            vaults: OnceMap::default(),
            clear_files: Mutex::default(),
            slots: Semaphore::new(MOST_AT_ONCE),
        }
    }
}

impl Vals {
    /// As in Helmfile, a reference into a document may give a number, a list or a map.
    pub async fn get(&self, reference: &str, secrets: &Secrets) -> Result<Json> {
        self.values.get(reference.to_owned(), self.resolve(reference, secrets)).await
    }

    pub fn clear_files(&self) -> BTreeSet<PathBuf> {
        locked(&self.clear_files).clone()
    }

    async fn resolve(&self, reference: &str, secrets: &Secrets) -> Result<Json> {
        let options = &*secrets.0.options;
        if reaches_into_machine(reference) {
            let what = "a reference to its own files, variables or programs, or with an address of its own";
            let hint = "write secret://PROVIDER/PATH, with a provider from the agent's configuration";
            refuse_local(&options.environment, what, hint)?;
        }
        match Native::parse(reference) {
            None => self.ask_program(reference, options).await,
            Some(Native::Echo(text)) => Ok(text.into()),
            Some(Native::Variable(name)) => Ok(Provider::Env { prefix: String::new() }
                .get(name, options, &secrets.0.logins)
                .await?
                .expose()
                .into()),
            Some(Native::File { path, keys }) => {
                let file = options.root.join(path);
                let text = read(&file, options).await?;
                locked(&self.clear_files).insert(file);
                let Some(keys) = keys else { return Ok(text.into()) };
                let document = settings::parse_secrets(&text, path.as_ref(), &options.limits)?;
                if super::sops::has_metadata(&document) {
                    let message = format!("{path} is encrypted with SOPS");
                    return Err(Diagnostic::coded(ErrorCode::InvalidSecretReference, message)
                        .with_hint("write ref+sops:// for ref+file://"));
                }
                select(&document, path, keys)
            }
            Some(Native::Sops { path, keys }) => {
                let text = read(&options.root.join(path), options).await?;
                let decrypted = secrets.decrypt(text.as_bytes(), path).await?.ok_or_else(|| {
                    Diagnostic::coded(
                        ErrorCode::InvalidSecretReference,
                        format!("{path} is not encrypted with SOPS"),
                    )
                })?;
                select(
                    &settings::parse_secrets(decrypted.text.expose(), path.as_ref(), &options.limits)?,
                    path,
                    keys,
                )
            }
            Some(Native::Vault { settings, reference: inner }) => {
                match self.ask_vault(settings, &inner, secrets).await {
                    // `vals` has further logins.
                    Err(error) if !options.offline => {
                        self.ask_program(reference, options).await.map_err(|_| {
                            error.with_note(
                                "the program `vals`, which is tried next, is missing or failed too",
                            )
                        })
                    }
                    result => result,
                }
            }
        }
    }

    async fn ask_vault(&self, settings: Json, reference: &str, secrets: &Secrets) -> Result<Json> {
        let (key, options) = (settings.to_string(), &*secrets.0.options);
        let configure = async {
            let block = Block::root(Path::new("ref+vault://"), "", settings)?;
            Vault::read(block, &options.root, options).map(|vault| Arc::new(vault.without_mount()))
        };
        let vault = self.vaults.get(key, configure).await?;
        Ok(vault.get(reference, options, &secrets.0.logins).await?.expose().into())
    }

    async fn ask_program(&self, reference: &str, options: &SecretOptions) -> Result<Json> {
        require(&options.environment, Capability::Vals, "references that need the program `vals`")?;
        if options.offline {
            return Err(Diagnostic::coded(ErrorCode::Offline, "`vals` is not run in an offline run"));
        }
        let _slot = self.slots.acquire().await;
        let mut command = program::command("vals", &options.environment);
        command.args(["eval", "-f", "-", "-o", "json"]).current_dir(options.root.join("."));
        let question = json!({"value": reference}).to_string();
        let output = program::run(&mut command, question.as_bytes(), TIMEOUT, &options.limits).await;
        let output = output.map_err(|error| match error {
            ProgramError::NotFound(_) => Diagnostic::from(error).with_hint(
                "install `vals`, or write secret://PROVIDER/PATH; if this very text is meant, put literal:// in front of the value",
            ),
            _ => error.into(),
        })?;
        if !output.status.success() {
            return Err(Diagnostic::coded(ErrorCode::ProgramFailed, format!("`vals` failed ({})", output.status))
                .with_hint("run `vals get` with the reference to see why; its output is not shown because it may be secret"));
        }
        let answer: Json = serde_json::from_slice(&output.stdout).unwrap_or_default();
        match answer.get("value") {
            Some(value) if !value.is_null() && value != reference => Ok(value.clone()),
            _ => Err(Diagnostic::coded(ErrorCode::SecretUnavailable, "`vals` gave no value for it")),
        }
    }
}

async fn read(file: &Path, options: &SecretOptions) -> Result<String> {
    let (file, limits) = (file.to_owned(), options.limits);
    blocking(move || files::read_text(&file, &limits)).await
}

/// `keys` are separated by slashes.
fn select(document: &Json, file: &str, keys: &str) -> Result<Json> {
    let mut found = document;
    for key in keys.split('/') {
        found =
            found.get(key).filter(|value| !value.is_null()).ok_or_else(|| missing_key(file, key, found))?;
    }
    Ok(found.clone())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn only_forms_with_one_meaning_are_resolved_here() {
        let vault = |settings: Json| Some(Native::Vault { settings, reference: "kv/shop/db#key".into() });
        for (reference, expected) in [
            ("secretref+file://a/b.txt+", Some(Native::File { path: "a/b.txt", keys: None })),
            ("ref+sops:///a.yaml#/b/c", Some(Native::Sops { path: "/a.yaml", keys: "b/c" })),
            ("ref+envsubst://${A_1}", Some(Native::Variable("A_1"))),
            ("ref+vault://kv/shop/db/key", vault(json!({}))),
            ("ref+vault://kv/shop/db?host=v:1&proto=http#/key", vault(json!({"address": "http://v:1"}))),
            ("ref+vault://kv/shop?auth_method=userpass#/key", None),
            ("ref+file://a?encode=base64", None),
            ("ref+envsubst://$A/$B", None),
            ("ref+echo://ref+envsubst://$A", None),
            ("ref+awsssm://a", None),
        ] {
            assert_eq!(Native::parse(reference), expected, "{reference}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_file_and_its_keys_read_back(path in "/?[aé.]{1,3}(/[aé]{1,3}){0,2}", keys in "[aé]{1,2}(/[aé])?", tail in ".{0,12}") {
            let reference = format!("ref+file://{path}#/{keys}+");
            prop_assert_eq!(Native::parse(&reference), Some(Native::File { path: &path, keys: Some(&keys) }));
            prop_assert_eq!(files_named_in(&format!("a{reference}b")).len(), 1);
            Native::parse(&format!("ref+vault://{tail}"));
        }
    }

    #[test]
    fn only_a_known_service_at_its_configured_address_is_apart_from_the_machine() {
        for reference in ["ref+vault://kv/db#/password", "ref+awsssm://a/b?region=eu-west-1", "ref+echo://x+"]
        {
            assert!(!reaches_into_machine(reference), "{reference}");
        }
        for reference in [
            "ref+file://key.txt",
            "ref+file://%2Fetc/key",
            "ref+sops://a.yaml#/b",
            "ref+envsubst://$TOKEN",
            "ref+exec://cat",
            "ref+tfstate://state/output.a",
            "ref+vault://kv/db?host=other#/password",
            "ref+vault://kv/db?namespace=a&token_file=key#/password",
            "ref+echo://ref+file://key.txt",
        ] {
            assert!(reaches_into_machine(reference), "{reference}");
        }
    }
}
