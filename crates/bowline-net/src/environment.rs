//! The variables that bowline reads, held as a value so that no caller has to set process variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// Environment variables. Programs that bowline starts get exactly these.
#[derive(Clone, Default)]
pub struct Environment(Arc<BTreeMap<OsString, OsString>>);

impl Environment {
    pub fn from_process() -> Self {
        std::env::vars_os().collect()
    }

    pub fn with(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.0).insert(name.into(), value.into());
        self
    }

    /// The value as it is, even when empty.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.raw(name)?.to_str().filter(|value| !value.is_empty())
    }

    /// The names of the variables that are set and not empty.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, value)| !value.is_empty()).filter_map(|(name, _)| name.to_str())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.raw(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.path("HOME")?.join(path))
    }

    pub fn cache_dir(&self) -> Option<PathBuf> {
        let xdg = || self.path("XDG_CACHE_HOME").or_else(|| self.in_home(".cache"));
        self.path("BOWLINE_CACHE_DIR").or_else(|| Some(xdg()?.join("bowline")))
    }

    pub fn in_config_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.path("XDG_CONFIG_HOME").or_else(|| self.in_home(".config"))?.join(path))
    }

    /// The file that `variable` names, or else `name` in Helm's configuration folder.
    pub fn helm_file(&self, variable: &str, name: &str) -> Option<PathBuf> {
        let default = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
        let config_home = || self.path("XDG_CONFIG_HOME").or_else(|| self.in_home(default));
        let folder = || self.path("HELM_CONFIG_HOME").or_else(|| Some(config_home()?.join("helm")));
        self.path(variable).or_else(|| Some(folder()?.join(name)))
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(Arc::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }
}

/// Names only: values are often credentials.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
