//! A loaded chart. It is immutable once shared, and what is costly to derive from it is derived once.

use std::sync::{Arc, OnceLock};

use bowline_core::{Diagnostic, Digest, Hasher, Limits, text};
use bowline_template::ParseCache;

use crate::metadata::{Dependency, Lock, Metadata};
use crate::schema::Schema;
use crate::values::{self, Values};

/// A file of a chart, named with `/` from the chart's root.
#[derive(Clone, Debug)]
pub(crate) struct File {
    pub name: String,
    pub data: Arc<[u8]>,
}

impl File {
    pub fn new(name: String, data: &[u8]) -> Self {
        Self { name, data: text::without_utf8_mark(data).into() }
    }
}

#[derive(Clone, Debug)]
pub struct Chart {
    /// The folder or archive that holds the chart, as the user would name it.
    pub(crate) origin: String,
    /// Its name under its parent's `charts/`, if it was loaded from there.
    pub(crate) entry: Option<String>,
    pub(crate) limits: Limits,
    pub(crate) metadata: Metadata,
    /// Whether there is a `dependencies` list, even an empty one. Helm looks no deeper without it.
    pub(crate) lists_dependencies: bool,
    pub(crate) lock: Option<Lock>,
    /// `Chart.yaml` and the other files that the fields above were read from.
    pub(crate) describing: Vec<File>,
    pub(crate) templates: Vec<File>,
    /// Shared with the subcharts that were loaded along, which often repeat one library.
    pub(crate) parsed: Arc<ParseCache>,
    /// Set by the first render, which fills the caches.
    pub(crate) read_ahead: OnceLock<()>,
    pub(crate) values_file: Option<File>,
    pub(crate) values: OnceLock<Result<Values, Diagnostic>>,
    pub(crate) schema: Option<Schema>,
    /// What templates see as `.Files`.
    pub(crate) files: Vec<File>,
    pub(crate) subcharts: Vec<Arc<Chart>>,
    pub(crate) digest: OnceLock<Digest>,
}

impl Chart {
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    pub fn lock(&self) -> Option<&Lock> {
        self.lock.as_ref()
    }

    /// The name of its folder or archive under its parent's `charts/`, if it was loaded from there.
    pub fn entry(&self) -> Option<&str> {
        self.entry.as_deref()
    }

    /// The charts under `charts/`, and those added.
    pub fn subcharts(&self) -> &[Arc<Chart>] {
        &self.subcharts
    }

    /// The declared dependencies for which there is no subchart of that name. Rendering refuses these.
    pub fn missing_dependencies(&self) -> impl Iterator<Item = &Dependency> {
        let is_present = |name| self.subcharts.iter().any(|chart| &chart.metadata.name == name);
        self.metadata.dependencies.iter().filter(move |dependency| !is_present(&dependency.name))
    }

    /// Adds a chart as if it lay under `charts/`. One that is already there is not added again.
    pub fn add_dependency(&mut self, chart: Arc<Chart>) {
        let same_release = |other: &Metadata| {
            (&other.name, &other.version) == (&chart.metadata.name, &chart.metadata.version)
        };
        if !self
            .subcharts
            .iter()
            .any(|other| same_release(&other.metadata) && other.digest() == chart.digest())
        {
            self.subcharts.push(chart);
            self.digest.take();
        }
    }

    /// The files that [`Chart::from_files`] makes this chart from, but for its subcharts.
    pub fn own_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.describing.iter().chain(self.content()).map(|file| (file.name.as_str(), &*file.data))
    }

    pub fn with_subcharts(self, subcharts: Vec<Arc<Chart>>) -> Self {
        Self { subcharts, digest: OnceLock::new(), ..self }
    }

    /// The chart as templates see it under another version.
    pub fn with_version(mut self, version: String) -> Self {
        self.metadata.version = version;
        Self { digest: OnceLock::new(), ..self }
    }

    /// A digest of all content, subcharts included. It is the same for a folder and for its package.
    pub fn digest(&self) -> Digest {
        *self.digest.get_or_init(|| {
            // Packaging rewrites Chart.yaml and the lock, so they count as data and not as text.
            let lock = self.lock.as_ref().map(|lock| (&lock.digest, &lock.dependencies));
            let mut hasher = Hasher::default();
            hasher.field(serde_json::json!([self.metadata, lock]).to_string());
            let mut files: Vec<&File> = self.content().collect();
            files.sort_by_key(|file| &file.name);
            hasher.field(files.len().to_string());
            for file in files {
                hasher.field(&file.name).field(&file.data);
            }
            let mut subcharts: Vec<Digest> = self.subcharts.iter().map(|chart| chart.digest()).collect();
            subcharts.sort();
            subcharts.iter().for_each(|digest| hasher.update(digest.as_bytes()));
            hasher.finish()
        })
    }

    /// Every file of the chart itself but those that describe it.
    fn content(&self) -> impl Iterator<Item = &File> {
        let schema = self.schema.iter().map(|schema| &schema.file);
        self.templates.iter().chain(&self.files).chain(&self.values_file).chain(schema)
    }

    /// About how many bytes the chart takes without its subcharts.
    pub(crate) fn size(&self) -> usize {
        self.content().map(|file| size_of::<File>() + file.name.len() + file.data.len()).sum()
    }

    /// The content of `values.yaml`, without that of any subchart.
    pub(crate) fn default_values(&self) -> Result<&Values, Diagnostic> {
        let read = |file: &File| values::read(&file.data, &self.path_of(&file.name), &self.limits);
        let values = self.values.get_or_init(|| self.values_file.as_ref().map_or(Ok(Values::new()), read));
        values.as_ref().map_err(Clone::clone)
    }

    /// How errors name a file of this chart.
    pub(crate) fn path_of(&self, name: &str) -> String {
        join(&self.origin, name)
    }
}

pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{}/{name}", folder.trim_end_matches('/')) }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
