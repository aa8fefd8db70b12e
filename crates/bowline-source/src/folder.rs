//! Reading a chart from a folder or an archive on disk.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bowline_chart::{Chart, Ignore};
use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, Limits};

use crate::LOCKFILE;
use crate::files::{self, FileError};
use crate::git::{self, Absent, Unfetched};
use crate::task::Result;

/// What bowline and git keep beside a stack. It would change a `chart: .` on every run, and `.git` would bring a
/// checkout's token and history into records and bundles.
const STATE: [&str; 3] = [".bowline", LOCKFILE, ".git"];

/// The parts of a chart that a render reads even if no template asks for `.Files`.
const RENDERED: [&str; 5] = ["templates", "crds", "charts", "values.yaml", "values.schema.json"];

/// Counted against the size of a chart for each name, so that links cannot multiply empty folders for free.
const ENTRY_COST: usize = 512;

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error("{0} is not a chart: it has no Chart.yaml")]
    NotAChart(String, Option<String>),
    #[error("{0} is a symbolic link to a folder that contains it")]
    Loop(String),
    #[error("{0} is a symbolic link that leads nowhere")]
    Dangling(String, #[source] std::io::Error),
    #[error("{0} is neither a file nor a folder")]
    Irregular(String),
    #[error("the name of {0} is not UTF-8")]
    Name(String),
    #[error("{0} leads out of its git repository")]
    Escape(String),
}

impl Diagnose for FolderError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotAChart(..) => ErrorCode::InvalidChart,
            _ => ErrorCode::FileUnreadable,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NotAChart(_, inner) => inner.as_ref().map(|inner| format!("did you mean {inner}?")),
            Self::Escape(_) => None,
            _ => Some("remove it, or list it in .helmignore".into()),
        }
    }
}

/// An existing file or folder.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// Canonical.
    pub path: PathBuf,
    /// How errors name it.
    pub shown: String,
    checkout: Option<Arc<Checkout>>,
}

/// Files that were fetched from git.
#[derive(Debug)]
struct Checkout {
    /// The folder that no link or dependency may lead out of.
    root: PathBuf,
    unfetched: Unfetched,
}

impl Site {
    pub fn local(path: &Path) -> Result<Self> {
        let path = files::canonical(path)?;
        let from_here =
            std::env::current_dir().ok().and_then(|here| Some(path.strip_prefix(here).ok()?.to_owned()));
        let shown = from_here.as_ref().unwrap_or(&path).display().to_string();
        Ok(Self { shown: if shown.is_empty() { ".".into() } else { shown }, path, checkout: None })
    }

    pub fn checkout(root: &Path, shown: String, unfetched: Unfetched) -> Result<Self> {
        let path = files::canonical(root)?;
        Ok(Self { checkout: Some(Arc::new(Checkout { root: path.clone(), unfetched })), path, shown })
    }

    pub fn join(&self, relative: &str) -> Result<Self> {
        let path = self.path.join(relative);
        if self.checkout.is_none() {
            return Self::local(&path);
        }
        let shown = self.name_of(relative);
        let path = path
            .canonicalize()
            .map_err(|_| Diagnostic::coded(ErrorCode::FileUnreadable, format!("{shown} does not exist")))?;
        self.check_boundary(&path, relative)?;
        if let Some(absent) = self.missing_submodule(&path, relative) {
            return Err(absent.into());
        }
        Ok(Self { path, shown, checkout: self.checkout.clone() })
    }

    /// Its path from a folder that holds it.
    pub fn path_from(&self, folder: &Path) -> Option<String> {
        self.path.strip_prefix(folder).ok()?.to_str().map(str::to_owned)
    }

    /// The root of the repository, if it was fetched from git.
    pub fn checkout_root(&self) -> Option<&Path> {
        self.checkout.as_ref().map(|checkout| checkout.root.as_path())
    }

    pub fn name_of(&self, relative: &str) -> String {
        if relative.is_empty() { self.shown.clone() } else { format!("{}/{relative}", self.shown) }
    }

    /// What is wrong with this folder below the site, if it stands for a submodule that was not fetched.
    pub fn missing_submodule(&self, folder: &Path, relative: &str) -> Option<Absent> {
        let Checkout { root, unfetched } = self.checkout.as_deref()?;
        git::is_submodule(folder).then(|| {
            let reasons = folder.strip_prefix(root).ok().and_then(|path| unfetched.get(path.to_str()?));
            Absent::Submodule(self.name_of(relative), reasons.cloned().unwrap_or_default())
        })
    }

    /// Refuses the content of a file at or below the site if it stands for one that was not fetched.
    pub fn check_content(&self, relative: &str, content: &[u8]) -> Result<(), Absent> {
        if self.checkout.is_some() && git::is_lfs_pointer(content) {
            return Err(Absent::Lfs(self.name_of(relative)));
        }
        Ok(())
    }

    fn check_boundary(&self, canonical: &Path, relative: &str) -> Result<(), FolderError> {
        let is_inside = self.checkout.as_ref().is_none_or(|checkout| canonical.starts_with(&checkout.root));
        if is_inside { Ok(()) } else { Err(FolderError::Escape(self.name_of(relative))) }
    }

    /// The chart as it lies there, with no dependency added.
    pub fn load(&self, limits: &Limits) -> Result<Chart> {
        if !self.path.is_dir() {
            let archive = files::read(&self.path, limits, Limit::ChartBytes)?;
            self.check_content("", &archive)?;
            return Chart::from_archive(&archive, &self.shown, limits);
        }
        if !self.path.join("Chart.yaml").exists() {
            return Err(FolderError::NotAChart(self.shown.clone(), self.inner_chart()).into());
        }
        Chart::from_files(self.walk(limits)?, &self.shown, limits)
    }

    /// The files that the chart is loaded from, with links unresolved.
    pub fn files(&self, limits: &Limits) -> Result<Vec<PathBuf>> {
        if !self.path.is_dir() {
            return Ok(vec![self.path.clone()]);
        }
        Ok(self.walk(limits)?.iter().map(|(name, _)| self.path.join(name)).collect())
    }

    fn walk(&self, limits: &Limits) -> Result<Vec<(String, Vec<u8>)>> {
        let ignore = self.ignore_rules(limits)?;
        let mut walk = Walk {
            site: self,
            ignore,
            limits,
            ancestors: Vec::new(),
            size: 0,
            files: Vec::new(),
            absent: Vec::new(),
        };
        walk.folder(self.path.clone(), "")?;
        walk.refuse_absent()?;
        Ok(walk.files)
    }

    fn ignore_rules(&self, limits: &Limits) -> Result<Ignore> {
        if !self.path.join(Ignore::FILE_NAME).is_file() {
            return Ok(Ignore::default());
        }
        let rules = files::read(&self.join(Ignore::FILE_NAME)?.path, limits, Limit::ChartFileBytes)?;
        Ok(Ignore::parse(&rules, &self.name_of(Ignore::FILE_NAME))?)
    }

    fn inner_chart(&self) -> Option<String> {
        let charts =
            fs::read_dir(&self.path).ok()?.flatten().filter(|entry| entry.path().join("Chart.yaml").exists());
        charts.map(|entry| self.name_of(&entry.file_name().to_string_lossy())).min()
    }
}

/// Depth first with sorted names, following links, as Helm goes.
struct Walk<'a> {
    site: &'a Site,
    ignore: Ignore,
    limits: &'a Limits,
    /// Canonical.
    ancestors: Vec<PathBuf>,
    size: usize,
    files: Vec<(String, Vec<u8>)>,
    /// By their names in the chart.
    absent: Vec<(String, Absent)>,
}

impl Walk<'_> {
    fn folder(&mut self, path: PathBuf, prefix: &str) -> Result<()> {
        if self.ancestors.contains(&path) {
            return Err(FolderError::Loop(self.site.name_of(prefix.trim_end_matches('/'))).into());
        }
        let listing = fs::read_dir(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = listing.map_err(|error| FileError::reading(&path, error))?;
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        self.ancestors.push(path);
        self.limits.check(Limit::YamlDepth, self.ancestors.len())?;
        for entry in entries.iter().filter(|entry| !STATE.iter().any(|name| entry.file_name() == *name)) {
            self.entry(entry, format!("{prefix}{}", entry.file_name().to_string_lossy()))?;
        }
        self.ancestors.pop();
        Ok(())
    }

    fn entry(&mut self, entry: &fs::DirEntry, name: String) -> Result<()> {
        let target = target_of(entry);
        if self.ignore.ignores(&name, target.as_ref().is_ok_and(|(_, about)| about.is_dir())) {
            return Ok(());
        }
        let (path, about) = target.map_err(|error| FolderError::Dangling(self.site.name_of(&name), error))?;
        self.site.check_boundary(&path, &name)?;
        if entry.file_name().to_str().is_none() {
            return Err(FolderError::Name(self.site.name_of(&name)).into());
        }
        self.grow(ENTRY_COST)?;
        if about.is_dir() {
            if let Some(absent) = self.site.missing_submodule(&path, &name) {
                self.absent.push((name.clone(), absent));
            }
            return self.folder(path, &format!("{name}/"));
        }
        if !about.is_file() {
            return Err(FolderError::Irregular(self.site.name_of(&name)).into());
        }
        let content = files::read(&path, self.limits, Limit::ChartFileBytes)
            .map_err(|error| error.with_note("a file that is no part of the chart belongs in .helmignore"))?;
        self.grow(content.len())?;
        if let Err(absent) = self.site.check_content(&name, &content) {
            self.absent.push((name.clone(), absent));
        }
        self.files.push((name, content));
        Ok(())
    }

    /// Fails if a render could miss what was not fetched. A logo or a test library alone is no reason.
    fn refuse_absent(&mut self) -> Result<(), Absent> {
        if self.absent.is_empty() {
            return Ok(());
        }
        let reads_files = self.files.iter().any(|(name, content)| {
            name.split('/').any(|part| part == "templates")
                && String::from_utf8_lossy(content).contains("Files")
        });
        let is_rendered = |name: &str| name.split('/').next().is_some_and(|top| RENDERED.contains(&top));
        let missed = self.absent.drain(..).find(|(name, _)| reads_files || is_rendered(name));
        missed.map_or(Ok(()), |(_, absent)| Err(absent))
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.size = self.size.saturating_add(bytes);
        let within = self.limits.check(Limit::ChartBytes, self.size);
        within.map_err(|limit| Diagnostic::from(limit).context(format!("{} is too large", self.site.shown)))
    }
}

fn target_of(entry: &fs::DirEntry) -> std::io::Result<(PathBuf, Metadata)> {
    if !entry.file_type()?.is_symlink() {
        return Ok((entry.path(), entry.metadata()?));
    }
    let path = entry.path().canonicalize()?;
    path.metadata().map(|about| (path, about))
}
