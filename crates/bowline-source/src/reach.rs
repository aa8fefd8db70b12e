//! What a local file or folder leads to: symbolic links, a chart's dependencies and a kustomization's files.
//!
//! Nothing is fetched or built here, and a path need not exist, since its deletion is a change too.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path, PathBuf};

use bowline_core::Limits;
use bowline_template::yaml::{self, Numbers};
use serde_json::Value;

use crate::manifests::KUSTOMIZATION_FILES;
use crate::{files, settings};

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;
/// No source reads these, and they can be large.
const SKIPPED_FOLDERS: [&str; 2] = [".git", ".bowline"];

/// The keys of a kustomization that name files or folders. A list stands for each of its items.
const KUSTOMIZATION_KEYS: [&str; 21] = [
    "resources",
    "bases",
    "components",
    "crds",
    "configurations",
    "generators",
    "transformers",
    "validators",
    "openapi.path",
    "patches",
    "patches.path",
    "patchesStrategicMerge",
    "patchesJson6902.path",
    "replacements.path",
    "configMapGenerator.env",
    "configMapGenerator.envs",
    "secretGenerator.env",
    "secretGenerator.envs",
    "helmGlobals.chartHome",
    "helmCharts.valuesFile",
    "helmCharts.additionalValuesFiles",
];
/// Those whose paths may follow `KEY=`.
const GENERATOR_KEYS: [&str; 2] = ["configMapGenerator.files", "secretGenerator.files"];
/// Those that list configurations of plugins: in files, in other kustomizations, or in place.
const PLUGIN_LISTS: [&str; 3] = ["generators", "transformers", "validators"];
/// The keys of such a configuration that name files or folders, besides `files`.
const PLUGIN_KEYS: [&str; 9] = [
    "path",
    "paths",
    "replacements.path",
    "targetFilePath",
    "env",
    "envs",
    "chartHome",
    "valuesFile",
    "additionalValuesFiles",
];

/// All that some paths lead to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// Files and folders with their links resolved, and each link on the way.
    pub paths: BTreeSet<PathBuf>,
    /// Whether a chart among them has a remote dependency, which the lockfile pins.
    pub is_pinned: bool,
}

/// Finds the [`Reach`] of paths, and looks into each folder once. It blocks.
pub struct Follower {
    /// The root of the git repository. No folder outside it is searched for links.
    repository: PathBuf,
    limits: Limits,
    steps: HashMap<PathBuf, Step>,
}

/// What one file or folder refers to directly.
#[derive(Default)]
struct Step {
    leads: Vec<PathBuf>,
    is_pinned: bool,
}

impl Follower {
    pub fn new(repository: PathBuf, limits: Limits) -> Self {
        Self { repository, limits, steps: HashMap::new() }
    }

    /// The paths are absolute.
    pub fn follow(&mut self, mut pending: Vec<PathBuf>) -> Reach {
        let mut reach = Reach::default();
        while let Some(path) = pending.pop() {
            let target = resolve(&path, &mut reach.paths);
            if !reach.paths.insert(target.clone()) {
                continue;
            }
            let step = self
                .steps
                .entry(target)
                .or_insert_with_key(|target| step(target, &self.repository, &self.limits));
            pending.extend(step.leads.iter().cloned());
            reach.is_pinned |= step.is_pinned;
        }
        reach
    }
}

/// Resolves links as the system would, as far as the path exists, and adds each to `links`.
fn resolve(path: &Path, links: &mut BTreeSet<PathBuf>) -> PathBuf {
    let mut resolved = PathBuf::new();
    let mut rest = path.to_owned();
    let mut followed = 0;
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return resolved,
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) => drop(resolved.pop()),
            Some(component) => resolved.push(component),
        }
        rest = components.as_path().to_owned();
        if followed < MOST_LINKS
            && let Ok(target) = fs::read_link(&resolved)
        {
            followed += 1;
            links.insert(resolved.clone());
            resolved.pop();
            rest = target.join(rest);
        }
    }
}

fn step(path: &Path, repository: &Path, limits: &Limits) -> Step {
    let mut step = Step::default();
    if !path.is_dir() {
        // A kustomization that is named by its file is built from its folder.
        if KUSTOMIZATION_FILES.iter().any(|name| path.ends_with(name)) {
            step.leads.extend(path.parent().map(Path::to_owned));
        }
        return step;
    }
    if path.starts_with(repository) {
        step.leads = links_below(path);
    }
    for name in ["Chart.yaml", "requirements.yaml"] {
        let chart = step.read(&path.join(name), repository, limits);
        for address in texts_at(&chart, "dependencies.repository") {
            match address.strip_prefix("file://") {
                Some(relative) => step.leads.push(path.join(relative)),
                None => step.is_pinned |= !address.is_empty(),
            }
        }
    }
    for name in KUSTOMIZATION_FILES {
        let kustomization = step.read(&path.join(name), repository, limits);
        step.leads.extend(files_of(&kustomization).into_iter().map(|relative| path.join(relative)));
        // Wherever a configuration lies, its paths start at the kustomization that uses it.
        for config in plugin_configs(&kustomization, path, limits) {
            step.leads.extend(paths_at(&config, &PLUGIN_KEYS, &["files"]).iter().map(|file| path.join(file)));
        }
    }
    step
}

impl Step {
    /// Null if the file is absent. One that cannot be read may refer to anything in the repository.
    fn read(&mut self, file: &Path, repository: &Path, limits: &Limits) -> Value {
        if !file.is_file() {
            return Value::Null;
        }
        let parsed = files::read_text(file, limits).and_then(|text| settings::parse(&text, file, limits));
        parsed.unwrap_or_else(|_| {
            self.leads.push(repository.to_owned());
            Value::Null
        })
    }
}

/// The symbolic links in and below a folder.
fn links_below(folder: &Path) -> Vec<PathBuf> {
    let mut links = Vec::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            if kind.is_symlink() {
                links.push(entry.path());
            } else if kind.is_dir() && !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name) {
                pending.push(entry.path());
            }
        }
    }
    links
}

/// The paths that a kustomization names, without remote bases and patches that are written in place.
fn files_of(kustomization: &Value) -> Vec<&str> {
    paths_at(kustomization, &KUSTOMIZATION_KEYS, &GENERATOR_KEYS)
}

/// The configurations of a kustomization's plugins, as far as they can be read.
fn plugin_configs(kustomization: &Value, folder: &Path, limits: &Limits) -> Vec<Value> {
    let documents = |text: &str| {
        let documents =
            yaml::read_all::<Value>(text.as_bytes(), Numbers::Integers, limits).unwrap_or_default();
        documents.into_iter().map(|document| document.value).filter(Value::is_object).collect::<Vec<_>>()
    };
    let read = |file: &Path| documents(&files::read_text(file, limits).unwrap_or_default());
    let entries: Vec<&str> = PLUGIN_LISTS.iter().flat_map(|key| texts_at(kustomization, key)).collect();
    let mut configs: Vec<Value> = entries.iter().flat_map(|entry| documents(entry)).collect();
    let mut pending: Vec<PathBuf> = entries.iter().map(|entry| folder.join(entry)).collect();
    let mut seen = BTreeSet::new();
    while let Some(path) = pending.pop() {
        let Ok(path) = path.canonicalize() else { continue };
        if path.is_file() {
            configs.extend(read(&path));
        } else if seen.insert(path.clone()) {
            let files = KUSTOMIZATION_FILES.iter().map(|name| path.join(name)).filter(|file| file.is_file());
            for inner in files.flat_map(|file| read(&file)) {
                let parts = paths_at(&inner, &["resources", "bases", "components"], &[]);
                pending.extend(parts.iter().map(|part| path.join(part)));
            }
        }
    }
    configs
}

/// The local paths at these keys. Those at `keyed` may follow `KEY=`.
fn paths_at<'a>(value: &'a Value, plain: &[&str], keyed: &[&str]) -> Vec<&'a str> {
    let plain = plain.iter().flat_map(|key| texts_at(value, key));
    let keyed = keyed.iter().flat_map(|key| texts_at(value, key));
    let all = plain.chain(keyed.map(|entry| entry.split_once('=').map_or(entry, |(_, path)| path)));
    all.filter(|text| !text.contains('\n') && !text.contains("://")).collect()
}

/// The strings at a dotted path, through any lists on the way. As in Go, the case of a key does not count.
fn texts_at<'a>(value: &'a Value, path: &str) -> Vec<&'a str> {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::String(text) if path.is_empty() => vec![text],
        Value::Array(items) => items.iter().flat_map(|item| texts_at(item, path)).collect(),
        Value::Object(fields) if !path.is_empty() => {
            let named = fields.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key));
            named.flat_map(|(_, field)| texts_at(field, rest)).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_kustomization_names_its_local_files() {
        let kustomization = json!({
            "Resources": ["../base", "https://example.com/a.yaml"],
            "namespace": "shop",
            "patches": [{"path": "../patch.yaml"}, {"patch": "- op: remove\n  path: /spec"}],
            "patchesStrategicMerge": ["kind: A\nmetadata: {}"],
            "configMapGenerator": [{"files": ["key=../a.conf", "b.conf"], "envs": ["c.env"], "literals": ["d=e"]}],
        });
        assert_eq!(files_of(&kustomization), ["../base", "../patch.yaml", "c.env", "../a.conf", "b.conf"]);
    }

    fn relative_path() -> impl Strategy<Value = String> {
        let component = prop::sample::select(&["folder", "inner", "one", "two", "three", "..", "."][..]);
        prop::collection::vec(component, 1..4).prop_map(|components| components.join("/"))
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Links that dangle or form a loop are among the cases, and must only come to an end.
        #[test]
        fn links_resolve_as_the_system_has_them(
            targets in prop::array::uniform3(relative_path()),
            path in relative_path(),
        ) {
            let scratch = tempfile::tempdir().unwrap();
            let root = scratch.path().canonicalize().unwrap();
            fs::create_dir_all(root.join("folder/inner")).unwrap();
            for (link, target) in ["one", "two", "folder/three"].iter().zip(targets) {
                symlink(target, root.join(link)).unwrap();
            }
            let mut links = BTreeSet::new();
            let resolved = resolve(&root.join(&path), &mut links);
            prop_assert!(links.iter().all(|link| link.is_symlink()));
            if let Ok(expected) = root.join(&path).canonicalize() {
                prop_assert_eq!(resolved, expected);
            }
        }
    }
}
