//! From stack files to the input model: discovery, reading and inheritance, in one walk from the root down.

mod defaults;
mod discover;
mod error;
mod field;
mod findings;
mod hooks;
mod keys;
mod names;
mod node;
pub mod paths;
mod repositories;
mod stack_file;
mod yaml;

use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bowline_core::event::Command;
use bowline_core::text::{self, NotText, did_you_mean};
use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, Limits, Location};

use self::defaults::Defaults;
pub(crate) use self::discover::STACK_FILE;
pub use self::discover::{Entry, FileTree};
use self::discover::{Folder, RELEASE_FILE};
pub(crate) use self::error::FileError;
pub(crate) use self::field::{Block, Field, FromField};
use self::field::{File, Places};
use self::findings::{Finding, Look};
pub use self::names::check_release_name;
pub use self::repositories::{holds_login, without_logins};
use self::stack_file::Contents;
use crate::place::FileText;
use crate::problems::quoted_list;
use crate::{Flags, Given, Origin, Problems, Stack, StackInput, Variables, settings};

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
    fn code(&self) -> ErrorCode {
        match self {
            Self::Unreadable { .. } | Self::NotText { .. } => ErrorCode::FileUnreadable,
            Self::NoStackFile(..) => ErrorCode::StackNotFound,
            Self::Misnamed { .. } | Self::EmptyRelease { .. } => ErrorCode::InvalidStack,
            Self::UnknownProfile { .. } => ErrorCode::UnknownProfile,
        }
    }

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
    StackInput::from_files(tree, request)?.link()
}

impl StackInput {
    /// Reads every stack file in and below the root.
    ///
    /// # Errors
    ///
    /// Lists all that is wrong in the files and settings.
    pub fn from_files(tree: &dyn FileTree, request: &Request<'_>) -> Result<Self, Problems> {
        let mut loader = Loader::new(request);
        loader.walk(tree);
        loader.finish()
    }

    /// Reads the keys that a root stack file would have, as a program has set them.
    ///
    /// # Errors
    ///
    /// As for files, with the path of each faulty key in place of a line.
    pub fn from_keys(keys: &serde_json::Value, request: &Request<'_>) -> Result<Self, Problems> {
        let mut loader = Loader::new(request);
        let (document, places) = keys::document(&loader.shown(STACK_FILE.as_ref()), keys, &request.limits)?;
        let file = File::new(document, Places::Listed(places), request.root.to_owned(), request);
        loader.contents.read_stack(&file, true, &mut Defaults::default());
        loader.problems.add_file(file.problems.take());
        loader.finish()
    }
}

/// What a folder takes over from those above it.
#[derive(Clone, Default)]
struct Inherited {
    defaults: Defaults,
    /// A file with no `apiVersion` is read as strictly as the stack file above it.
    lenient: bool,
}

struct Loader<'a> {
    request: &'a Request<'a>,
    contents: Contents,
    findings: Vec<Finding>,
    problems: Problems,
}

impl<'a> Loader<'a> {
    fn new(request: &'a Request<'a>) -> Self {
        let profile = settings::chosen_profile(request.flags, request.variables);
        let contents = Contents::new(request.command, request.limits, profile);
        Self { request, contents, findings: Vec::new(), problems: Problems::default() }
    }

    /// Paths in the walk are relative to the root.
    fn walk(&mut self, tree: &dyn FileTree) {
        let mut pending = vec![(PathBuf::new(), Rc::new(Inherited::default()))];
        while let Some((path, mut inherited)) = pending.pop() {
            match tree.list(&paths::join(self.request.root, &path)) {
                Err(source) => self.problems.error(LoadError::Unreadable { path: self.shown(&path), source }),
                Ok(entries) => {
                    let folder = Folder::new(entries);
                    if !self.visit(tree, &path, &folder, &mut inherited) || self.problems.is_full() {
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
    fn visit(
        &mut self,
        tree: &dyn FileTree,
        path: &Path,
        folder: &Folder,
        inherited: &mut Rc<Inherited>,
    ) -> bool {
        let is_root = path.as_os_str().is_empty();
        for expected in [STACK_FILE, RELEASE_FILE] {
            if let Some(name) = folder.near_miss(expected) {
                let mut problems = Problems::default();
                problems.warn(LoadError::Misnamed { file: self.shown(&path.join(name)), expected });
                self.hold_back(&path.join(name), Look::Unknown, problems);
            }
        }
        if folder.has_file(STACK_FILE) {
            if let Some(file) = self.open(tree, path, STACK_FILE, inherited.lenient) {
                let inherited = Rc::make_mut(inherited);
                self.contents.read_stack(&file, is_root, &mut inherited.defaults);
                file.report_surplus();
                inherited.lenient = file.lenient.get();
                self.hold_back(&path.join(STACK_FILE), Look::of(&file), file.problems.take());
            }
        } else if is_root {
            self.problems.error(LoadError::NoStackFile(self.shown(path)));
            return false;
        }
        if folder.has_file(RELEASE_FILE)
            && let Some(file) = self.open(tree, path, RELEASE_FILE, inherited.lenient)
        {
            let path = path.join(RELEASE_FILE);
            match file.top() {
                Some(top) => self.contents.read_release(&file, top, &inherited.defaults),
                None => file.problems.borrow_mut().error(LoadError::EmptyRelease { file: self.shown(&path) }),
            }
            file.report_surplus();
            self.hold_back(&path, Look::of(&file), file.problems.take());
        }
        true
    }

    fn open(&mut self, tree: &dyn FileTree, folder: &Path, name: &str, lenient: bool) -> Option<File> {
        let parsed = self.parse(tree, folder, name);
        let file =
            parsed.map_err(|error| self.hold_back(&folder.join(name), Look::Unknown, error.into())).ok()?;
        file.lenient.set(lenient);
        Some(file)
    }

    fn hold_back(&mut self, path: &Path, look: Look, problems: Problems) {
        if problems != Problems::default() {
            let look = if path == Path::new(STACK_FILE) { Look::StackFile } else { look };
            self.findings.push(Finding { path: paths::join(self.request.root, path), look, problems });
        }
    }

    fn parse(&self, tree: &dyn FileTree, folder: &Path, name: &str) -> Result<File, Diagnostic> {
        let Request { root, limits, .. } = self.request;
        let dir = paths::join(root, folder);
        let shown = self.shown(&folder.join(name));
        let bytes = tree.read(&dir.join(name), limits.get(Limit::YamlBytes).saturating_add(1));
        let bytes = bytes.map_err(|source| LoadError::Unreadable { path: shown.clone(), source })?;
        let size = limits.check(Limit::YamlBytes, bytes.len());
        size.map_err(|limit| Diagnostic::from(limit).with_location(Location::file(&shown)))?;
        let text = text::decode(&bytes).map_err(|cause| LoadError::NotText { file: shown.clone(), cause })?;
        let source = FileText::new(shown, &text);
        let document =
            yaml::parse(source.text(), limits).map_err(|(error, at)| error.at(&source.place(at)))?;
        Ok(File::new(document, Places::Text(source), dir, self.request))
    }

    fn shown(&self, path: &Path) -> String {
        let joined = self.request.shown_root.join(path);
        let short: PathBuf = joined.strip_prefix(".").unwrap_or(&joined).components().collect();
        if short.as_os_str().is_empty() { ".".to_owned() } else { short.display().to_string() }
    }

    fn finish(mut self) -> Result<StackInput, Problems> {
        for finding in std::mem::take(&mut self.findings) {
            if !finding.is_manifest(&self.contents.nodes) {
                self.problems.add_file(finding.problems);
            }
        }
        let profile = self.active_profile();
        let Self { request, contents, problems, .. } = self;
        let mut input = StackInput::with_settings(contents.run_wide.settings, request, problems)?;
        if let Some(name) = contents.name {
            input.info.name = name;
            input.info.name_is_explicit = true;
        }
        input.info.profile = profile;
        input.info.repositories = contents.repositories;
        input.info.hooks = contents.run_wide.hooks;
        input.nodes = contents.nodes;
        input.profiles = contents.defined_profiles.into_iter().collect();
        Ok(input)
    }

    fn active_profile(&mut self) -> Option<String> {
        let chosen = self.contents.profile.take()?;
        let name = chosen.value.clone();
        // A file that could not be read may be the one that defines it.
        if self.problems.errors.is_empty() && !self.contents.defined_profiles.contains(&name) {
            let defined: Vec<String> = self.contents.defined_profiles.iter().cloned().collect();
            // A default may only give the base settings a name, unless it is a slip for another profile.
            let names_base = matches!(chosen.origin, Origin::File { .. })
                && text::closest(&name, defined.iter().map(String::as_str)).is_none();
            let unknown = LoadError::UnknownProfile { chosen, defined };
            if names_base { self.problems.warn(unknown) } else { self.problems.error(unknown) }
        }
        Some(name)
    }
}
