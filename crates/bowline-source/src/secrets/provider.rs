//! The kinds of provider, and the three that need no server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Secret, duration, text};
use bowline_net::OnceMap;
use serde_json::Value as Json;
use tokio::sync::Semaphore;

use super::SecretOptions;
use super::block::Block;
use super::vault::{Logins, Vault};
use crate::task::{Result, blocking};
use crate::{files, program, settings};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_COMMANDS_AT_ONCE: usize = 8;

pub(super) enum Provider {
    File(File),
    Vault(Box<Vault>),
    Env { prefix: String },
    Command(Command),
}

impl Provider {
    /// Relative paths start from `base`.
    pub fn read(mut block: Block, base: &Path, options: &SecretOptions) -> Result<Self> {
        match block.text("type")?.unwrap_or_default().as_str() {
            "file" => File::read(block, base).map(Self::File),
            "vault" => Vault::read(block, base, options).map(|vault| Self::Vault(Box::new(vault))),
            "env" => {
                let prefix = block.text("prefix")?.unwrap_or_default();
                block.finish().map(|()| Self::Env { prefix })
            }
            "command" => Command::read(block, base).map(Self::Command),
            _ => Err(block.error(Some("type"), "must be file, vault, env or command")),
        }
    }

    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(&file.path),
            _ => None,
        }
    }

    pub async fn get(&self, path: &str, options: &SecretOptions, logins: &Logins) -> Result<Secret> {
        match self {
            Self::File(file) => file.get(path, options).await,
            Self::Vault(vault) => vault.get(path, options, logins).await,
            Self::Env { prefix } => {
                let name = format!("{prefix}{path}");
                let fault = |complaint| {
                    Diagnostic::coded(
                        ErrorCode::SecretUnavailable,
                        format!("the variable {name} {complaint}"),
                    )
                };
                // CI systems give an empty variable for a secret that they do not have.
                let value = options.environment.raw(&name).filter(|value| !value.is_empty());
                let value = value.ok_or_else(|| fault("is not set, or is empty"))?;
                value.to_str().map(Secret::new).ok_or_else(|| fault("is not UTF-8"))
            }
            Self::Command(command) => command.get(path, options).await,
        }
    }
}

pub(super) struct File {
    path: PathBuf,
    content: OnceMap<(), Arc<Json>>,
}

impl File {
    fn read(mut block: Block, base: &Path) -> Result<Self> {
        let path = block.text("path")?;
        block.finish()?;
        let path = path.ok_or_else(|| block.error(None, "needs a `path`"))?;
        Ok(Self { path: base.join(path), content: OnceMap::default() })
    }

    async fn get(&self, path: &str, options: &SecretOptions) -> Result<Secret> {
        let (file, limits) = (self.path.clone(), options.limits);
        let load =
            move || settings::parse_secrets(&files::read_text(&file, &limits)?, &file, &limits).map(Arc::new);
        let content = self.content.get((), blocking(load)).await?;
        let file = self.path.display();
        if super::sops::has_metadata(&content) {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                format!("{file} is encrypted with SOPS"),
            )
            .with_hint(
                "list it among a release's `values`, where it is decrypted, or write ref+sops://FILE#/KEY",
            ));
        }
        let found = path.split('/').filter(|key| !key.is_empty()).try_fold(&*content, |map, key| {
            map.get(key).ok_or_else(|| missing_key(&file.to_string(), key, map))
        })?;
        match found {
            Json::String(value) => Ok(Secret::new(value)),
            Json::Bool(_) | Json::Number(_) => Err(Diagnostic::coded(
                ErrorCode::SecretUnavailable,
                format!("`{path}` in {file} is not text"),
            )
            .with_hint("put it in quotes, so that it is read exactly as it is written")),
            _ => Err(Diagnostic::coded(
                ErrorCode::SecretUnavailable,
                format!("`{path}` in {file} is not text"),
            )),
        }
    }
}

pub(super) fn missing_key(holder: &str, key: &str, map: &Json) -> Diagnostic {
    let keys = map.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str));
    let error = Diagnostic::coded(ErrorCode::SecretUnavailable, format!("{holder} has no key `{key}`"));
    text::did_you_mean(text::closest(key, keys)).into_iter().fold(error, Diagnostic::with_hint)
}

pub(super) struct Command {
    program: PathBuf,
    arguments: Vec<String>,
    folder: PathBuf,
    timeout: Duration,
    slots: Semaphore,
}

impl Command {
    fn read(mut block: Block, base: &Path) -> Result<Self> {
        let (mut words, timeout) = (block.texts("command")?.into_iter(), block.text("timeout")?);
        block.finish()?;
        let program = words.next().ok_or_else(|| block.error(None, "needs a `command`"))?;
        let timeout = timeout.map_or(Ok(COMMAND_TIMEOUT), |text| duration::parse(&text));
        Ok(Self {
            program: if program.contains('/') { base.join(program) } else { program.into() },
            arguments: words.collect(),
            folder: base.to_owned(),
            timeout: timeout.map_err(|_| block.error(Some("timeout"), "must be a duration such as `30s`"))?,
            slots: Semaphore::new(MOST_COMMANDS_AT_ONCE),
        })
    }

    async fn get(&self, path: &str, options: &SecretOptions) -> Result<Secret> {
        let name = self.program.display();
        if path.starts_with('-') {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                format!("`{name}` would read a path that starts with `-` as an option"),
            ));
        }
        let _slot = self.slots.acquire().await;
        let mut command = program::command(&self.program, &options.environment);
        command.args(&self.arguments).arg(path).current_dir(&self.folder);
        let output = program::run(&mut command, b"", self.timeout, &options.limits).await?;
        if !output.status.success() {
            return Err(Diagnostic::coded(
                ErrorCode::ProgramFailed,
                format!("`{name}` failed ({})", output.status),
            )
            .with_hint("run it yourself to see why; its output is not shown because it may be secret"));
        }
        let printed = text::decode(&output.stdout).map_err(|_| {
            Diagnostic::coded(ErrorCode::SecretUnavailable, format!("`{name}` did not print text"))
        })?;
        match printed.strip_suffix("\r\n").or_else(|| printed.strip_suffix('\n')).unwrap_or(&printed) {
            "" => Err(Diagnostic::coded(ErrorCode::SecretUnavailable, format!("`{name}` printed nothing"))),
            value => Ok(Secret::new(value)),
        }
    }
}
