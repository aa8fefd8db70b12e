//! From a tree of files to a plan: discovery, reading and inheritance, in one walk from the root down.

mod defaults;
mod discover;
mod error;
mod field;
mod findings;
mod hooks;
mod names;
mod node;
pub mod paths;
mod stack_file;
mod yaml;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bowline_core::event::Command;
use bowline_core::text::{self, NotText, did_you_mean};
use bowline_core::{Diagnose, Diagnostic, Limit, Limits, Location};

use self::defaults::Defaults;
pub(crate) use self::discover::STACK_FILE;
pub use self::discover::{Entry, FileTree};
use self::discover::{Folder, RELEASE_FILE};
pub(crate) use self::error::FileError;
use self::field::File;
pub(crate) use self::field::{Block, Field, FromField};
use self::findings::{Finding, Look};
pub use self::names::check_release_name;
use self::stack_file::Contents;
use crate::place::Source;
use crate::problems::quoted_list;
use crate::{Flags, Given, Origin, Plan, Problems, Settings, StackInfo, Variables, settings};

/// Which stack to load, and for what.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The stack's folder: absolute, with symbolic links resolved.
    pub root: &'a Path,
    /// What messages call that folder, such as the path that the user typed.
    pub shown_root: &'a Path,
    /// Chooses between the settings under `cli.apply` and `cli.delete`.
    pub command: Command,
    pub flags: &'a Flags,
    /// Asked for settings, the profile and `HOME`.
    pub variables: Variables<'a>,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub struct Stack {
    /// Every node, with its declared edges.
    pub plan: Plan,
    pub settings: Settings,
    /// All that any file defines, active or not.
    pub profiles: Vec<String>,
    /// The nodes and edges of a sealed plan, which leave nothing to select or infer.
    pub sealed: Option<Plan>,
}

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error("cannot read `{path}`")]
    Unreadable { path: String, source: io::Error },
    #[error("there is no {STACK_FILE} in `{0}`")]
    NoStackFile(String),
    #[error("this file is not read, because its name is not `{expected}`")]
    Misnamed { file: String, expected: &'static str },
    #[error("{cause}")]
    NotText { file: String, cause: NotText },
    #[error("the file is empty, but a release needs a `name` and a `chart`")]
    EmptyRelease { file: String },
    #[error("the profile `{}`, chosen by {}, is defined in no stack file", chosen.value, chosen.origin)]
    UnknownProfile { chosen: Given<String>, defined: Vec<String> },
}

impl Diagnose for LoadError {
    fn location(&self) -> Option<Location> {
        match self {
            Self::Misnamed { file, .. } | Self::EmptyRelease { file } => Some(Location::file(file)),
            Self::NotText { file, cause } => Some(Location::at(file, cause.line, 1)),
            Self::UnknownProfile { chosen, .. } => chosen.origin.location(),
            Self::Unreadable { .. } | Self::NoStackFile(_) => None,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoStackFile(_) => "name the stack's folder with --config, or run `bowline init`".to_owned(),
            Self::Misnamed { .. } => "rename it if it is part of the stack".to_owned(),
            Self::NotText { .. } => "save it as UTF-8".to_owned(),
            Self::UnknownProfile { chosen, defined } if !defined.is_empty() => {
                did_you_mean(text::closest(&chosen.value, defined.iter().map(String::as_str)))
                    .unwrap_or_else(|| format!("the profiles are {}", quoted_list(defined)))
            }
            _ => return None,
        })
    }
}

/// Reads every file of a stack, and resolves its graph and its settings.
///
/// # Errors
///
/// Lists all that is wrong in the files and settings. The graph is checked once those are sound.
pub fn load(tree: &dyn FileTree, request: &Request<'_>) -> Result<Stack, Problems> {
    let profile = settings::chosen_profile(request.flags, request.variables);
    let contents = Contents::new(request.command, request.limits, profile);
    let mut loader = Loader { tree, request, contents, findings: Vec::new(), problems: Problems::default() };
    loader.walk();
    loader.finish()
}

/// What a folder takes over from those above it.
#[derive(Clone, Default)]
struct Inherited {
    defaults: Defaults,
    /// A file with no `apiVersion` is read as strictly as the stack file above it.
    lenient: bool,
}

struct Loader<'a> {
    tree: &'a dyn FileTree,
    request: &'a Request<'a>,
    contents: Contents,
    findings: Vec<Finding>,
    problems: Problems,
}

impl Loader<'_> {
    /// Paths in the walk are relative to the root.
    fn walk(&mut self) {
        let mut pending = vec![(PathBuf::new(), Rc::new(Inherited::default()))];
        while let Some((path, mut inherited)) = pending.pop() {
            match self.tree.list(&paths::join(self.request.root, &path)) {
                Err(source) => self.problems.error(LoadError::Unreadable { path: self.shown(&path), source }),
                Ok(entries) => {
                    let folder = Folder::new(entries);
                    if !self.visit(&path, &folder, &mut inherited) || self.problems.is_full() {
                        return;
                    }
                    pending.extend(
                        folder.subfolders(&path).into_iter().rev().map(|path| (path, inherited.clone())),
                    );
                }
            }
        }
    }

    /// Returns whether the walk should go on.
    fn visit(&mut self, path: &Path, folder: &Folder, inherited: &mut Rc<Inherited>) -> bool {
        let is_root = path.as_os_str().is_empty();
        for expected in [STACK_FILE, RELEASE_FILE] {
            if let Some(name) = folder.near_miss(expected) {
                let mut problems = Problems::default();
                problems.warn(LoadError::Misnamed { file: self.shown(&path.join(name)), expected });
                self.hold_back(&path.join(name), Look::Unknown, problems);
            }
        }
        if folder.has_file(STACK_FILE) {
            if let Some(file) = self.open(path, STACK_FILE, inherited.lenient) {
                let inherited = Rc::make_mut(inherited);
                self.contents.read_stack(&file, is_root, &mut inherited.defaults);
                inherited.lenient = file.lenient.get();
                self.hold_back(&path.join(STACK_FILE), Look::of(&file), file.problems.take());
            }
        } else if is_root {
            self.problems.error(LoadError::NoStackFile(self.shown(path)));
            return false;
        }
        if folder.has_file(RELEASE_FILE)
            && let Some(file) = self.open(path, RELEASE_FILE, inherited.lenient)
        {
            let path = path.join(RELEASE_FILE);
            match file.top() {
                Some(top) => self.contents.read_release(&file, top, &inherited.defaults),
                None => file.problems.borrow_mut().error(LoadError::EmptyRelease { file: self.shown(&path) }),
            }
            self.hold_back(&path, Look::of(&file), file.problems.take());
        }
        true
    }

    fn open(&mut self, folder: &Path, name: &str, lenient: bool) -> Option<File> {
        let parsed = self.parse(folder, name);
        let file =
            parsed.map_err(|error| self.hold_back(&folder.join(name), Look::Unknown, error.into())).ok()?;
        file.lenient.set(lenient);
        if let Some(position) = file.document.surplus {
            file.problems.borrow_mut().warn(file.source.place(position).blame(FileError::SurplusDocument));
        }
        Some(file)
    }

    fn hold_back(&mut self, path: &Path, look: Look, problems: Problems) {
        if problems != Problems::default() {
            let look = if path == Path::new(STACK_FILE) { Look::StackFile } else { look };
            self.findings.push(Finding { path: paths::join(self.request.root, path), look, problems });
        }
    }

    fn parse(&self, folder: &Path, name: &str) -> Result<File, Diagnostic> {
        let Request { root, limits, variables, .. } = self.request;
        let dir = paths::join(root, folder);
        let shown = self.shown(&folder.join(name));
        let bytes = self.tree.read(&dir.join(name), limits.get(Limit::YamlBytes).saturating_add(1));
        let bytes = bytes.map_err(|source| LoadError::Unreadable { path: shown.clone(), source })?;
        let size = limits.check(Limit::YamlBytes, bytes.len());
        size.map_err(|limit| Diagnostic::from(limit).with_location(Location::file(&shown)))?;
        let text = text::decode(&bytes).map_err(|cause| LoadError::NotText { file: shown.clone(), cause })?;
        let source = Source::new(shown, &text);
        let document =
            yaml::parse(source.text(), limits).map_err(|(error, at)| source.place(at).blame(error))?;
        let home = variables("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        Ok(File {
            source,
            document,
            dir,
            home,
            limits: *limits,
            lenient: false.into(),
            problems: Default::default(),
        })
    }

    fn shown(&self, path: &Path) -> String {
        let joined = self.request.shown_root.join(path);
        let short: PathBuf = joined.strip_prefix(".").unwrap_or(&joined).components().collect();
        if short.as_os_str().is_empty() { ".".to_owned() } else { short.display().to_string() }
    }

    fn finish(mut self) -> Result<Stack, Problems> {
        for finding in std::mem::take(&mut self.findings) {
            if !finding.is_manifest(&self.contents.declarations) {
                self.problems.add_file(finding.problems);
            }
        }
        let profile = self.active_profile();
        let Self { request, contents, mut problems, .. } = self;
        let (runner, settings) = contents.run_wide.settings.resolve(request, &mut problems);
        let folder_name = request.root.file_name().unwrap_or("stack".as_ref()).to_string_lossy();
        let stack = StackInfo {
            root: request.root.to_owned(),
            name_is_explicit: contents.name.is_some(),
            name: contents.name.unwrap_or_else(|| folder_name.into_owned()),
            profile,
            repositories: contents.repositories,
            runner,
            hooks: contents.run_wide.hooks,
        };
        let plan = Plan::link(stack, contents.declarations, problems.check()?)?;
        Ok(Stack { plan, settings, profiles: contents.defined_profiles.into_iter().collect(), sealed: None })
    }

    fn active_profile(&mut self) -> Option<String> {
        let chosen = self.contents.profile.take()?;
        let name = chosen.value.clone();
        // A file that could not be read may be the one that defines it.
        if self.problems.errors.is_empty() && !self.contents.defined_profiles.contains(&name) {
            let is_default = matches!(chosen.origin, Origin::File { .. });
            let defined = self.contents.defined_profiles.iter().cloned().collect();
            let unknown = LoadError::UnknownProfile { chosen, defined };
            if is_default { self.problems.warn(unknown) } else { self.problems.error(unknown) }
        }
        Some(name)
    }
}
