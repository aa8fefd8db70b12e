//! Helm's getter plugins, which serve schemes such as `s3://` and `gs://`. Helm itself is not needed to run one.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::secret::MASK;
use bowline_core::{Diagnostic, ErrorCode, Limits};
use bowline_net::OnceMap;
use bytes::Bytes;
use serde::Deserialize;
use tokio::sync::Semaphore;

use crate::http::Address;
use crate::remote::Access;
use crate::task::{Result, blocking};
use crate::{Environment, Options, files, program, settings};

const TIMEOUT: Duration = Duration::from_mins(10);
const MOST_AT_ONCE: usize = 8;

/// A `plugin.yaml`, in the form of Helm 3 or that of Helm 4.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    downloaders: Vec<Handler>,
    config: Handler,
    runtime: String,
    runtime_config: RuntimeConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RuntimeConfig {
    protocol_commands: Vec<Handler>,
}

/// The command for some schemes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Handler {
    protocols: Vec<String>,
    command: String,
    platform_command: Vec<PlatformCommand>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlatformCommand {
    os: String,
    arch: String,
    command: String,
    args: Vec<String>,
}

/// The plugin that serves a scheme.
struct Getter {
    name: String,
    folder: PathBuf,
    /// The program, relative to the folder, and its first arguments. They may hold variables.
    words: Vec<String>,
}

pub(crate) struct Plugins {
    options: Arc<Options>,
    by_scheme: OnceMap<String, Arc<Getter>>,
    slots: Semaphore,
}

impl Plugins {
    pub fn new(options: Arc<Options>) -> Self {
        Self { options, by_scheme: OnceMap::default(), slots: Semaphore::new(MOST_AT_ONCE) }
    }

    /// What the plugin for the address's scheme prints.
    pub async fn get(&self, address: &Address, access: &Access) -> Result<Bytes> {
        let scheme = address.url().scheme().to_owned();
        let (wanted, options) = (scheme.clone(), Arc::clone(&self.options));
        let search = blocking(move || find(&wanted, &options.environment, &options.limits).map(Arc::new));
        let getter = self.by_scheme.get(scheme, search).await;
        let getter = getter.map_err(|error| error.context(format!("cannot fetch {address}")))?;

        let environment = getter.environment(&self.options.environment, access);
        let mut words = getter.words.iter().map(|word| expand(word, &environment));
        let mut command =
            program::command(getter.folder.join(words.next().unwrap_or_default()), &environment);
        let tls_files = [&access.tls.cert_file, &access.tls.key_file, &access.tls.ca_file];
        command.args(words).args(tls_files.map(|file| file.clone().unwrap_or_default()));
        let _slot = self.slots.acquire().await;
        let output =
            program::run(command.arg(address.url().as_str()), b"", TIMEOUT, &self.options.limits).await?;
        if output.status.success() {
            return Ok(output.stdout.into());
        }
        let password = access.login.as_ref().map(|login| login.password.expose());
        let secrets = [password, address.url().password(), address.url().query()];
        let mask = |text: &str| {
            let secrets = secrets.iter().flatten().filter(|secret| !secret.is_empty());
            secrets.fold(text.to_owned(), |text, secret| text.replace(secret, MASK))
        };
        let message = format!("the plugin `{}` cannot fetch {address} ({})", getter.name, output.status);
        Err(output.failure(message).with_code(ErrorCode::SourceFailed).map_text(mask))
    }
}

impl Getter {
    /// With the variables that Helm gives a plugin.
    fn environment(&self, outer: &Environment, access: &Access) -> Environment {
        let cache = helm_home(outer, "CACHE", ".cache", "Library/Caches");
        let defaults = [
            ("HELM_BIN", Some("helm".into())),
            ("HELM_CONFIG_HOME", helm_home(outer, "CONFIG", ".config", "Library/Preferences")),
            ("HELM_DATA_HOME", data_home(outer)),
            ("HELM_PLUGINS", data_home(outer).map(|home| home.join("plugins"))),
            ("HELM_REGISTRY_CONFIG", outer.helm_file("HELM_REGISTRY_CONFIG", "registry/config.json")),
            ("HELM_REPOSITORY_CONFIG", outer.helm_file("HELM_REPOSITORY_CONFIG", "repositories.yaml")),
            ("HELM_REPOSITORY_CACHE", cache.as_ref().map(|home| home.join("repository"))),
            ("HELM_CACHE_HOME", cache),
        ];
        let mut environment = outer.clone();
        for (name, default) in defaults {
            if let Some(path) = outer.path(name).or(default) {
                environment = environment.with(name, path);
            }
        }
        let login = access.login.as_ref();
        environment
            .with("HELM_PLUGIN_NAME", &self.name)
            .with("HELM_PLUGIN_DIR", &self.folder)
            .with("HELM_PLUGIN_USERNAME", login.map_or("", |login| &login.username))
            .with("HELM_PLUGIN_PASSWORD", login.map_or("", |login| login.password.expose()))
            .with("HELM_PLUGIN_PASS_CREDENTIALS_ALL", access.pass_credentials.to_string())
    }
}

fn helm_home(environment: &Environment, kind: &str, on_linux: &str, on_macos: &str) -> Option<PathBuf> {
    let default = if cfg!(target_os = "macos") { on_macos } else { on_linux };
    let base = environment.path(&format!("XDG_{kind}_HOME")).or_else(|| environment.in_home(default));
    environment.path(&format!("HELM_{kind}_HOME")).or(base.map(|base| base.join("helm")))
}

fn data_home(environment: &Environment) -> Option<PathBuf> {
    helm_home(environment, "DATA", ".local/share", "Library")
}

/// A plugin that cannot be read stands in the way of no other.
fn find(scheme: &str, environment: &Environment, limits: &Limits) -> Result<Getter> {
    let homes: Vec<PathBuf> = match environment.path("HELM_PLUGINS") {
        Some(list) => std::env::split_paths(&list).collect(),
        None => data_home(environment).map(|home| home.join("plugins")).into_iter().collect(),
    };
    let mut absent =
        Diagnostic::coded(ErrorCode::InvalidSource, format!("no plugin of Helm's serves {scheme}://"))
            .with_hint("use https://, oci:// for a chart, or git+https://; or unpack a getter plugin into a folder of HELM_PLUGINS");
    for home in homes {
        absent = absent.with_note(format!("looked in {}", home.display()));
        let listing = fs::read_dir(&home).into_iter().flatten().flatten();
        let mut folders: Vec<PathBuf> = listing.map(|entry| entry.path()).collect();
        folders.sort_unstable();
        for folder in folders {
            match read(&folder, limits) {
                Ok(metadata) => {
                    if let Some(getter) = metadata.getter(scheme, &folder)? {
                        return Ok(getter);
                    }
                }
                Err(error) => {
                    absent =
                        absent.with_note(format!("{} was passed over: {}", folder.display(), error.gist()));
                }
            }
        }
    }
    Err(absent)
}

fn read(folder: &Path, limits: &Limits) -> Result<Metadata> {
    let file = folder.join("plugin.yaml");
    settings::deserialize(&files::read_text_if_present(&file, limits)?.unwrap_or_default(), &file, limits)
}

impl Metadata {
    fn getter(&self, scheme: &str, folder: &Path) -> Result<Option<Getter>> {
        let serves = |handler: &&Handler| handler.protocols.iter().any(|protocol| protocol == scheme);
        let handler = self.downloaders.iter().chain(&self.runtime_config.protocol_commands).find(serves);
        if handler.is_none() && !serves(&&self.config) {
            return Ok(None);
        }
        let words = handler.map(Handler::words).unwrap_or_default();
        if words.is_empty() {
            let message = format!("the plugin `{}` has no command for {scheme}:// on this system", self.name);
            let mut error = Diagnostic::coded(ErrorCode::Unsupported, message);
            if !matches!(self.runtime.as_str(), "" | "subprocess") {
                error = error
                    .with_note(format!("its runtime is `{}`, and bowline runs only programs", self.runtime));
            }
            return Err(error);
        }
        let folder = std::path::absolute(folder).map_err(|error| files::FileError::reading(folder, error))?;
        Ok(Some(Getter { name: self.name.clone(), folder, words }))
    }
}

impl Handler {
    /// Of the command that names this system most exactly.
    fn words(&self) -> Vec<String> {
        let os = std::env::consts::OS.replace("macos", "darwin");
        let arch = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
        let fits = |named: &str, own: &str| named.is_empty() || named.eq_ignore_ascii_case(own);
        let fitting = self.platform_command.iter().filter(|it| fits(&it.os, &os) && fits(&it.arch, &arch));
        let (command, more) = match fitting.min_by_key(|it| (it.os.is_empty(), it.arch.is_empty())) {
            Some(chosen) => (&chosen.command, chosen.args.as_slice()),
            None => (&self.command, &[][..]),
        };
        command.split_whitespace().map(str::to_owned).chain(more.iter().cloned()).collect()
    }
}

/// Replaces `$NAME` and `${NAME}`.
fn expand(word: &str, environment: &Environment) -> OsString {
    let mut pieces = word.split('$');
    let mut expanded = OsString::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = braced.unwrap_or(piece.split_at(end));
        expanded.push(if name.is_empty() { "$".as_ref() } else { environment.raw(name).unwrap_or_default() });
        expanded.push(rest);
    }
    expanded
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn variables_are_replaced_and_other_text_stays(before in "[a/é{}]{0,4}", after in "([/é-][a/é{}]{0,3})?") {
            let environment = Environment::default().with("DIR", "/p");
            for (written, expected) in [("$DIR", "/p"), ("${DIR}", "/p"), ("$UNSET", ""), ("$", "$")] {
                let expanded = expand(&format!("{before}{written}{after}"), &environment);
                prop_assert_eq!(expanded, OsString::from(format!("{before}{expected}{after}")));
            }
        }
    }
}
