//! A release's values, as the layers that Helmfile would hand to Helm.

use std::path::{Path, PathBuf};

use bowline_chart::values::{self, Values};
use bowline_core::Limits;
use bowline_template::{Map, Value};

use crate::paths::{IfMissing, folder_of, is_template, join};
use crate::place::{FileText, Lines};
use crate::schema::{Data, Item};
use crate::template::{Scope, data};
use crate::yaml::in_source;
use crate::{Place, Reader, Release, Result, StateFile};

/// One `--values` or `--set` flag for Helm. Templates are rendered, secrets decrypted and references resolved.
#[derive(Clone)]
pub struct Layer {
    /// The entry that asks for it.
    pub place: Place,
    pub content: LayerContent,
    pub secrecy: Secrecy,
    /// For the text of a file.
    pub(crate) lines: Option<Lines>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum LayerContent {
    /// YAML for Helm to read. `file` is `None` for a map in the state file.
    Yaml { file: Option<PathBuf>, text: Vec<u8> },
    /// An argument of Helm's `--set`, such as `a.b=1` or `c={x,y}`.
    Set(String),
    /// An argument of Helm's `--set-string`.
    SetString(String),
    /// `key` is in the syntax of `--set`.
    SetFile { key: String, file: PathBuf, content: Vec<u8> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Secrecy {
    Clear,
    /// It holds what a reference gave, or comes from a template that could see a secret and may have encoded it.
    Mixed,
    /// It is an entry of `secrets`.
    Secret,
}

impl Layer {
    /// Lays it over `values`, as Helm would.
    pub fn apply(&self, values: &mut Values, limits: &Limits) -> Result<()> {
        let applied = match &self.content {
            LayerContent::Yaml { text, .. } => {
                let read = values::read(text, self.lines.as_ref().map_or("", Lines::name), limits);
                let read = read.map_err(|error| match &self.lines {
                    Some(lines) => in_source(error, lines),
                    None => error.with_location(self.place.location()),
                });
                values::merge(values, read?);
                Ok(())
            }
            LayerContent::Set(assignments) => values::set(values, assignments),
            LayerContent::SetString(assignments) => values::set_string(values, assignments),
            LayerContent::SetFile { key, content, .. } => {
                values::set_file(values, &format!("{key}=-"), |_| Ok(content.clone()))
            }
        };
        applied.map_err(|error| self.place.blame(error.into()))
    }

    /// A layer of YAML as Helmfile itself would read it. Any other is empty.
    pub(crate) fn parse(&self, reader: &Reader) -> Result<Map> {
        let LayerContent::Yaml { text, .. } = &self.content else { return Ok(Map::new()) };
        reader.parse_map(text, &self.lines.clone().unwrap_or_else(|| Lines::unquoted(self.place.file())))
    }
}

/// What Helm would store as the release's own values.
pub fn merge_layers(layers: &[Layer], limits: &Limits) -> Result<Values> {
    let mut values = Values::new();
    layers.iter().try_for_each(|layer| layer.apply(&mut values, limits))?;
    Ok(values)
}

impl Reader {
    /// The release's values, lowest first. Files are read anew on each call, so a hook may have written them.
    pub fn layers(&self, state: &StateFile, release: &Release) -> Result<Vec<Layer>> {
        let mut layers = self.yaml_layers(state, release)?;
        layers.extend(Sources::new(self, state, release).set_layers()?);
        Ok(layers)
    }

    /// The layers that are YAML, without reading what `set` refers to.
    pub(crate) fn yaml_layers(&self, state: &StateFile, release: &Release) -> Result<Vec<Layer>> {
        let sources = Sources::new(self, state, release);
        Ok([sources.values()?, sources.secrets()?, sources.flag_files()?].into_iter().flatten().collect())
    }

    /// The files and maps under `values` or `secrets`, with nothing decrypted.
    pub(crate) fn entries(&self, state: &StateFile, release: &Release, key: &str) -> Result<Vec<Layer>> {
        Sources::new(self, state, release).entries(key, release.spec.text("valuesPathPrefix"))
    }
}

/// Reads the files and maps of one release.
pub(super) struct Sources<'a> {
    pub reader: &'a Reader,
    pub state: &'a StateFile,
    pub release: &'a Item,
    /// What its templates see.
    pub data: Value,
}

impl<'a> Sources<'a> {
    pub fn new(reader: &'a Reader, state: &'a StateFile, release: &'a Release) -> Self {
        let data = data::of_release(&state.environment, &state.values, &state.spec, &release.spec);
        Self { reader, state, release: &release.spec, data }
    }

    pub fn values(&self) -> Result<Vec<Layer>> {
        self.entries("values", self.release.text("valuesPathPrefix"))
    }

    /// A list of paths and maps.
    pub fn entries(&self, key: &str, prefix: &str) -> Result<Vec<Layer>> {
        let if_missing = IfMissing::of(self.release).or(IfMissing::of(&self.state.spec));
        let mut layers = Vec::new();
        for entry in self.release.list(key) {
            match &entry.data {
                Data::Text(path) => {
                    let path = self.reader.resolve_text(&format!("{prefix}{path}"), &self.state.folder)?;
                    let Some(file) = self.find_one(&path, &entry.place, if_missing)? else { continue };
                    let text = self.reader.read_text(&file).map_err(|error| entry.place.blame(error))?;
                    let lines = Lines::new(FileText::new(self.reader.name_of(&file), &*text), 0);
                    layers.push(self.file(&entry.place, &file, text, lines)?);
                }
                Data::Value(map @ Value::Map(_)) => layers.push(self.inline(&entry.place, map)?),
                _ => return Err(entry.place.invalid(format!("an entry of `{key}` must be a path or a map"))),
            }
        }
        Ok(layers)
    }

    fn secrets(&self) -> Result<Vec<Layer>> {
        let if_missing =
            IfMissing { handler: self.release.get("missingFileHandler"), ..IfMissing::of(&self.state.spec) };
        let mut layers = Vec::new();
        for entry in self.release.list("secrets") {
            let blame = |error| entry.place.blame(error);
            let layer = if let Data::Value(encrypted) = &entry.data {
                let text =
                    self.reader.decrypt(self.reader.to_yaml(encrypted)?.as_bytes(), entry.place.file());
                self.inline(
                    &entry.place,
                    &self.reader.parse_value(text.map_err(blame)?.as_bytes()).map_err(blame)?,
                )?
            } else {
                let path = format!("{}{}", self.release.text("valuesPathPrefix"), entry.as_text());
                let Some(file) = self.find_one(&path, &entry.place, if_missing)? else { continue };
                let name = self.reader.name_of(&file);
                let text = self.reader.read(&file).and_then(|bytes| self.reader.decrypt(&bytes, &name));
                self.file(&entry.place, &file, text.map_err(blame)?, Lines::unquoted(name))?
            };
            layers.push(Layer { secrecy: Secrecy::Secret, ..layer });
        }
        Ok(layers)
    }

    /// `--values`, which goes to Helm untouched.
    fn flag_files(&self) -> Result<Vec<Layer>> {
        let options = self.reader.options();
        let layer = |path| {
            let file = join(&options.folder, path);
            let text = self.reader.read_text(&file)?;
            let lines = Lines::new(FileText::new(self.reader.name_of(&file), &*text), 0);
            let content = LayerContent::Yaml { file: Some(file), text: text.into_bytes() };
            Ok(Layer {
                place: Place::named("--values"),
                content,
                secrecy: Secrecy::Clear,
                lines: Some(lines),
            })
        };
        options.values_files.iter().map(layer).collect()
    }

    fn find_one(&self, path: &str, place: &Place, if_missing: IfMissing) -> Result<Option<PathBuf>> {
        let mut files = self.reader.find(&self.state.folder, path, place, if_missing)?;
        if files.len() > 1 {
            let message =
                format!("`{path}` matches {} files, but in a release a glob must match one", files.len());
            return Err(place.invalid(message).with_hint("list the files one by one"));
        }
        Ok(files.pop())
    }

    pub fn file(&self, place: &Place, file: &Path, text: String, lines: Lines) -> Result<Layer> {
        let secret_uses = self.reader.secret_uses();
        if let Some(warning) = bowline_core::paste::false_space(lines.name(), text.as_bytes()) {
            self.reader.warn(warning);
        }
        let (mut text, mut lines) = if is_template(file) {
            let scope = Scope::new(self.reader, folder_of(file), &self.state.folder);
            scope.render_file(&text, &lines, &self.data).map_err(|error| {
                place.blame(error).with_note(format!("for the release `{}`", self.release.text("name")))
            })?
        } else {
            (text.into_bytes(), lines)
        };
        // Even in a comment, `ref+` makes Helmfile read the file by its own rules and write it again.
        if String::from_utf8_lossy(&text).contains("ref+") {
            let values = self.reader.parse_map(&text, &lines)?.into();
            let resolved =
                self.reader.resolve(&values, &self.state.folder).map_err(|error| place.blame(error))?;
            text = self.reader.to_yaml(&resolved)?.into_bytes();
            lines = Lines::unquoted(lines.name());
        }
        let is_mixed =
            self.reader.secret_uses() > secret_uses || (self.state.has_secrets && is_template(file));
        Ok(Layer {
            place: place.clone(),
            content: LayerContent::Yaml { file: Some(file.to_owned()), text },
            secrecy: if is_mixed { Secrecy::Mixed } else { Secrecy::Clear },
            lines: Some(lines),
        })
    }

    fn inline(&self, place: &Place, values: &Value) -> Result<Layer> {
        self.in_state_file(place, || {
            let text = self.reader.to_yaml(&self.reader.resolve(values, &self.state.folder)?)?;
            Ok(LayerContent::Yaml { file: None, text: text.into_bytes() })
        })
    }

    /// A layer whose content is written in the state file.
    pub fn in_state_file(
        &self,
        place: &Place,
        content: impl FnOnce() -> Result<LayerContent>,
    ) -> Result<Layer> {
        let secret_uses = self.reader.secret_uses();
        let content = content().map_err(|error| place.blame(error))?;
        let is_mixed = self.state.has_secrets || self.reader.secret_uses() > secret_uses;
        let secrecy = if is_mixed { Secrecy::Mixed } else { Secrecy::Clear };
        Ok(Layer { place: place.clone(), content, secrecy, lines: None })
    }
}
