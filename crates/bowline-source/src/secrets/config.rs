//! Finding and reading the configuration of secret providers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, text};

use super::SecretOptions;
use super::block::Block;
use super::provider::Provider;
use crate::task::Result;
use crate::{files, settings};

const TORQUE_FILE: &str = ".torque.yaml";
const OWN_FILE: &str = ".bowline.yaml";
const REPOSITORY_MARKERS: [&str; 4] = [".git", "go.mod", TORQUE_FILE, OWN_FILE];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// The block is under `secrets`, among another program's settings.
    Shared,
    /// The block is under `secrets`, and there is nothing else.
    Own,
    /// The block is under `secrets` or is the whole file.
    Named,
}

#[derive(Default)]
pub(super) struct Config {
    default: Option<String>,
    providers: BTreeMap<String, Provider>,
    searched: Vec<PathBuf>,
}

impl Config {
    pub fn load(options: &SecretOptions) -> Result<Self> {
        let mut config = Self::default();
        if let Some(file) = &options.config {
            let text = files::read_text(file, &options.limits)?;
            config.overlay(file, &text, Layout::Named, file.parent().unwrap_or(Path::new("")), options)?;
            config.searched.push(file.clone());
        } else {
            let repository = repository_of(&options.root);
            let in_repository = |name| repository.as_ref().map(|folder| folder.join(name));
            let candidates = [
                (options.environment.in_home(".torque/config.yaml"), Layout::Shared),
                (options.environment.in_config_home("bowline/config.yaml"), Layout::Own),
                (in_repository(TORQUE_FILE), Layout::Shared),
                (in_repository(OWN_FILE), Layout::Own),
            ];
            for (file, layout) in candidates.into_iter().filter_map(|(file, layout)| Some((file?, layout))) {
                if let Some(text) = files::read_text_if_present(&file, &options.limits)? {
                    config.overlay(
                        &file,
                        &text,
                        layout,
                        repository.as_deref().unwrap_or(Path::new("")),
                        options,
                    )?;
                }
                config.searched.push(file);
            }
        }
        config.default = options.provider.clone().or(config.default);
        if config.default.is_some() {
            config.provider(None)?;
        }
        Ok(config)
    }

    fn overlay(
        &mut self,
        file: &Path,
        text: &str,
        layout: Layout,
        base: &Path,
        options: &SecretOptions,
    ) -> Result<()> {
        let mut root = Block::root(file, text, settings::parse(text, file, &options.limits)?)?;
        let mut block = if layout == Layout::Named && !root.keys().iter().any(|key| key == "secrets") {
            root
        } else {
            let block = root.block("secrets")?;
            if layout == Layout::Own {
                root.finish()?;
            }
            block
        };
        self.default = block.text("defaultProvider")?.or(self.default.take());
        let mut providers = block.block("providers")?;
        block.finish()?;
        let base =
            std::path::absolute(base.join(".")).map_err(|error| files::FileError::reading(base, error))?;
        for name in providers.keys() {
            let block = providers.block(&name)?;
            // Its name may be a token that lacks the space after its colon.
            if block.keys().is_empty() {
                return Err(providers.error(None, "has an entry with no `type`"));
            }
            let provider = Provider::read(block, &base, options)?;
            self.providers.insert(name, provider);
        }
        Ok(())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.providers.values().filter_map(Provider::file)
    }

    /// The provider of that name, or the default one, with its name.
    pub fn provider(&self, name: Option<&str>) -> Result<(&String, &Provider)> {
        let name = name.or(self.default.as_deref()).ok_or_else(|| {
            Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                "it names no provider, and there is no default",
            )
            .with_hint("write secret://PROVIDER/PATH, set `defaultProvider`, or pass --secret-provider")
        })?;
        self.providers.get_key_value(name).ok_or_else(|| {
            let closest = text::closest(name, self.providers.keys().map(String::as_str));
            let hint = text::did_you_mean(closest).unwrap_or_else(|| {
                format!("define `secrets.providers.{name}` in .bowline.yaml, or pass --secret-config")
            });
            let error = Diagnostic::coded(
                ErrorCode::InvalidSecretReference,
                format!("there is no secret provider `{name}`"),
            )
            .with_hint(hint);
            self.searched
                .iter()
                .fold(error, |error, file| error.with_note(format!("looked in {}", file.display())))
        })
    }
}

/// The files in the stack's repository that may configure providers, whether they exist or not.
pub(super) fn own_files(options: &SecretOptions) -> Vec<PathBuf> {
    match (&options.config, repository_of(&options.root)) {
        (Some(file), _) => vec![file.clone()],
        (None, Some(repository)) => vec![repository.join(TORQUE_FILE), repository.join(OWN_FILE)],
        (None, None) => Vec::new(),
    }
}

fn repository_of(root: &Path) -> Option<PathBuf> {
    let root = root.join(".").canonicalize().ok()?;
    let is_marked = |folder: &&Path| REPOSITORY_MARKERS.iter().any(|marker| folder.join(marker).exists());
    root.ancestors().find(is_marked).map(Path::to_owned)
}
