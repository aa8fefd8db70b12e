//! `inputs.tar.gz`: every file that a sealed plan reads, and a manifest that says what each is for.

use std::collections::{BTreeMap, HashMap};

use bowline_core::{Diagnostic, Digest, ErrorCode, Hasher, Limits, NodeId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Archive, File, document};

const MANIFEST: &str = "manifest.json";
const VERSION: &str = "stack-input-bundle/v1";
const STACK_FOLDER: &str = "stack/";
/// Below it, a file lies in a folder named for how many levels above the stack's root its path starts.
const HOOKS_FOLDER: &str = "hooks/";

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    manifest: Manifest,
    files: Archive,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Manifest {
    /// How many levels above the stack's root its paths reach.
    height: usize,
    nodes: BTreeMap<NodeId, NodeInputs>,
    /// By their folders. Nodes with equal charts share one.
    charts: BTreeMap<String, ChartLayout>,
    /// The documents that values schemas refer to.
    schemas: Vec<Packed>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NodeInputs {
    #[serde(skip_serializing_if = "Option::is_none")]
    chart_dir: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Packed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    manifests: Vec<Packed>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    definitions: Vec<Packed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Packed {
    original_path: String,
    bundle_path: String,
}

/// The archive sorts names, but a chart's own order decides that of its CRDs.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ChartLayout {
    files: Vec<String>,
    subcharts: Vec<ChartLayout>,
}

/// A chart's own files in their order, and its subcharts in theirs.
pub struct ChartFiles<'a> {
    pub files: Vec<(&'a str, &'a [u8])>,
    pub subcharts: Vec<ChartFiles<'a>>,
}

/// The lists of files that a node may have.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Values,
    Manifests,
    Definitions,
}

impl NodeInputs {
    fn list(&self, purpose: Purpose) -> &[Packed] {
        match purpose {
            Purpose::Values => &self.values,
            Purpose::Manifests => &self.manifests,
            Purpose::Definitions => &self.definitions,
        }
    }
}

/// Paths of stack files and hook files start at the stack's root, and may begin with `../`.
impl Inputs {
    pub fn add_stack_file(&mut self, path: &str, bytes: Vec<u8>) -> Result<(), Diagnostic> {
        Ok(self.files.insert(format!("{STACK_FOLDER}{path}"), bytes)?)
    }

    pub fn add_hook_file(&mut self, path: &str, file: File) -> Result<(), Diagnostic> {
        let below = path.trim_start_matches("../");
        Ok(self
            .files
            .insert_file(format!("{HOOKS_FOLDER}{}/{below}", (path.len() - below.len()) / 3), file)?)
    }

    /// Notes that the stack names this path, so that there is room above the root when it is unpacked.
    pub fn reach(&mut self, path: &str) {
        let levels = path.split('/').take_while(|part| *part == "..").count();
        self.manifest.height = self.manifest.height.max(levels);
    }

    pub fn add_schema(&mut self, url: &str, bytes: &[u8]) -> Result<(), Diagnostic> {
        append(&mut self.files, &mut self.manifest.schemas, "schemas", url, bytes)
    }

    /// Appends to one of the node's lists.
    pub fn add(
        &mut self,
        node: &NodeId,
        purpose: Purpose,
        name: &str,
        bytes: &[u8],
    ) -> Result<(), Diagnostic> {
        let inputs = self.manifest.nodes.entry(node.clone()).or_default();
        let (list, folder) = match purpose {
            Purpose::Values => (&mut inputs.values, "values"),
            Purpose::Manifests => (&mut inputs.manifests, "manifests"),
            Purpose::Definitions => (&mut inputs.definitions, "definitions"),
        };
        let folder = format!("nodes/{}/{folder}", node.as_str().replace('/', "__"));
        append(&mut self.files, list, &folder, name, bytes)
    }

    pub fn add_chart(&mut self, nodes: &[&NodeId], name: &str, chart: &ChartFiles) -> Result<(), Diagnostic> {
        let folder = format!("charts/{}-{}", file_name(name), &digest_of(chart).hex()[..20]);
        let layout = self.lay_out(&folder, chart)?;
        for &node in nodes {
            self.manifest.nodes.entry(node.clone()).or_default().chart_dir = Some(folder.clone());
        }
        self.manifest.charts.insert(folder, layout);
        Ok(())
    }

    fn lay_out(&mut self, folder: &str, chart: &ChartFiles) -> Result<ChartLayout, Diagnostic> {
        for &(name, bytes) in &chart.files {
            self.files.insert(format!("{folder}/{name}"), bytes)?;
        }
        let subcharts = chart.subcharts.iter().enumerate();
        let subcharts =
            subcharts.map(|(index, chart)| self.lay_out(&format!("{folder}/charts/{index}"), chart));
        Ok(ChartLayout {
            subcharts: subcharts.collect::<Result<_, _>>()?,
            files: chart.files.iter().map(|&(name, _)| name.to_owned()).collect(),
        })
    }

    pub fn height(&self) -> usize {
        self.manifest.height
    }

    /// By their names in the archive.
    pub fn files(&self) -> impl Iterator<Item = (&str, &File)> {
        self.files.files()
    }

    pub fn stack_files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.files().filter_map(|(name, file)| Some((name.strip_prefix(STACK_FOLDER)?, &*file.bytes)))
    }

    /// None reaches higher than [`Inputs::height`].
    pub fn hook_files(&self) -> impl Iterator<Item = (String, &File)> {
        self.files.files().filter_map(|(name, file)| {
            let (levels, below) = name.strip_prefix(HOOKS_FOLDER)?.split_once('/')?;
            let levels = levels.parse().ok().filter(|&levels| levels <= self.height())?;
            Some(("../".repeat(levels) + below, file))
        })
    }

    pub fn schemas(&self) -> Result<Vec<(&str, &[u8])>, Diagnostic> {
        self.contents(&self.manifest.schemas)
    }

    /// Each file under its original name.
    pub fn list(&self, node: &NodeId, purpose: Purpose) -> Result<Vec<(&str, &[u8])>, Diagnostic> {
        self.contents(self.manifest.nodes.get(node).map_or(&[], |inputs| inputs.list(purpose)))
    }

    /// The folder of the node's chart, for [`Inputs::chart`].
    pub fn chart_of(&self, node: &NodeId) -> Option<&str> {
        self.manifest.nodes.get(node)?.chart_dir.as_deref()
    }

    pub fn chart(&self, folder: &str) -> Result<ChartFiles<'_>, Diagnostic> {
        self.gather(folder, self.manifest.charts.get(folder).ok_or_else(|| missing(folder))?)
    }

    fn gather<'a>(&'a self, folder: &str, layout: &'a ChartLayout) -> Result<ChartFiles<'a>, Diagnostic> {
        let files =
            layout.files.iter().map(|name| Ok((name.as_str(), self.file(&format!("{folder}/{name}"))?)));
        let subcharts = layout.subcharts.iter().enumerate();
        let subcharts =
            subcharts.map(|(index, layout)| self.gather(&format!("{folder}/charts/{index}"), layout));
        Ok(ChartFiles {
            files: files.collect::<Result<_, Diagnostic>>()?,
            subcharts: subcharts.collect::<Result<_, _>>()?,
        })
    }

    fn contents<'a>(&'a self, list: &'a [Packed]) -> Result<Vec<(&'a str, &'a [u8])>, Diagnostic> {
        list.iter()
            .map(|packed| Ok((packed.original_path.as_str(), self.file(&packed.bundle_path)?)))
            .collect()
    }

    fn file(&self, name: &str) -> Result<&[u8], Diagnostic> {
        self.files.get(name).ok_or_else(|| missing(name))
    }

    /// For each node, the digest of its chart, values, manifests and definitions.
    pub fn node_hashes(&self) -> Result<BTreeMap<&NodeId, Digest>, Diagnostic> {
        let mut charts = HashMap::new();
        for folder in self.manifest.charts.keys() {
            charts.insert(folder, digest_of(&self.chart(folder)?));
        }
        let mut hashes = BTreeMap::new();
        for (id, inputs) in &self.manifest.nodes {
            let mut hasher = Hasher::default();
            if let Some(folder) = &inputs.chart_dir {
                hasher.field(charts.get(folder).ok_or_else(|| missing(folder))?.as_bytes());
            }
            for purpose in [Purpose::Values, Purpose::Manifests, Purpose::Definitions] {
                add_files(&mut hasher, &self.list(id, purpose)?);
            }
            hashes.insert(id, hasher.finish());
        }
        Ok(hashes)
    }

    /// Of every file and of the manifest.
    pub fn hash(&self) -> Digest {
        let mut hasher = Hasher::default();
        hasher.field(document::sorted(&self.manifest).to_string());
        for (name, file) in self.files.files() {
            hasher.field(name).field(&file.bytes).field([u8::from(file.is_executable)]);
        }
        hasher.finish()
    }

    pub(crate) fn manifest(&self, plan_hash: Digest) -> Vec<u8> {
        let mut manifest = document::sorted(&self.manifest);
        manifest["planHash"] = plan_hash.to_string().into();
        document::pretty(&document::versioned(&manifest, VERSION))
    }

    pub(crate) fn pack(&self, plan_hash: Digest) -> Result<Vec<u8>, Diagnostic> {
        let mut files = self.files.clone();
        files.insert(MANIFEST, self.manifest(plan_hash))?;
        files.pack().map_err(|error| {
            Diagnostic::coded(ErrorCode::NotSealed, "cannot pack the inputs").with_cause(error)
        })
    }

    /// Also gives the hash of the plan that they were packed for.
    pub(crate) fn unpack(packed: &[u8], limits: &Limits) -> Result<(Self, String), Diagnostic> {
        let mut files = Archive::unpack(packed, limits)?;
        let (name, bytes) = ("the manifest of the inputs", files.remove(MANIFEST));
        let stated: Value = document::read(name, bytes.as_deref(), VERSION)?;
        let manifest: Manifest = document::read(name, bytes.as_deref(), VERSION)?;
        limits.check(bowline_core::Limit::YamlDepth, manifest.height)?;
        Ok((Self { manifest, files }, stated["planHash"].as_str().unwrap_or_default().to_owned()))
    }
}

fn append(
    files: &mut Archive,
    list: &mut Vec<Packed>,
    folder: &str,
    name: &str,
    bytes: &[u8],
) -> Result<(), Diagnostic> {
    let mut bundle_path = format!("{folder}/{:02}_{}", list.len(), file_name(name));
    // Two ids can come to one folder name.
    while files.get(&bundle_path).is_some() {
        bundle_path.push('_');
    }
    files.insert(&bundle_path, bytes)?;
    list.push(Packed { original_path: name.to_owned(), bundle_path });
    Ok(())
}

/// The last part of a path, an address or a command, in characters that any file system takes.
fn file_name(name: &str) -> String {
    let last = name.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    last.chars()
        .take(80)
        .map(|c| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' })
        .collect()
}

fn digest_of(chart: &ChartFiles) -> Digest {
    let mut hasher = Hasher::default();
    add_files(&mut hasher, &chart.files);
    chart.subcharts.iter().for_each(|subchart| hasher.update(digest_of(subchart).as_bytes()));
    hasher.finish()
}

fn add_files(hasher: &mut Hasher, files: &[(&str, &[u8])]) {
    hasher.field(files.len().to_string());
    for (name, bytes) in files {
        hasher.field(name).field(bytes);
    }
}

fn missing(name: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidBundle, format!("the sealed inputs lack `{}`", name.escape_debug()))
}
