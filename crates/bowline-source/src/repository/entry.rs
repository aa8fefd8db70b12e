//! The stack's `repositories`, each with its login from the stack file, a secret provider or variables.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, Secret};
use bowline_net::OnceMap;
use bowline_stack::Repository;

use crate::files::PrivateFile;
use crate::http::{Login, Tls, redact};
use crate::remote::Access;
use crate::task::Result;
use crate::{Options, secrets};

/// One of the stack's `repositories`. No provider is asked for its login until a server is.
pub(crate) struct Entry {
    pub name: String,
    written: Repository,
    options: Arc<Options>,
    access: OnceMap<(), Access>,
    keyring: OnceMap<(), Option<PathBuf>>,
    /// The certificates and keys that providers have given.
    files: Mutex<Vec<PrivateFile>>,
}

/// The entries that bear on one address.
#[derive(Default)]
pub(crate) struct Matched {
    /// The one that was named, or else the innermost that holds the address.
    pub holder: Option<Arc<Entry>>,
    /// The nearest that says how to connect.
    pub login: Option<Arc<Entry>>,
}

pub(crate) struct Entries(Vec<Arc<Entry>>);

impl Entries {
    pub fn new(options: &Arc<Options>) -> Self {
        let entry = |(name, written): (&String, &Repository)| Entry {
            name: name.clone(),
            written: written.clone(),
            options: Arc::clone(options),
            access: OnceMap::default(),
            keyring: OnceMap::default(),
            files: Mutex::default(),
        };
        let entries: Vec<_> = options.repositories.iter().map(entry).map(Arc::new).collect();
        // A hook may print its environment, whether or not anything is fetched.
        for entry in &entries {
            let written = entry.written.password.as_ref().map(Secret::expose);
            let in_clear = written.filter(|text| secrets::reference_in(text).is_none());
            for password in in_clear.into_iter().chain(entry.variable("PASSWORD")) {
                options.secrets.announce(password);
            }
        }
        Self(entries)
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Entry>> {
        self.0.iter().find(|entry| entry.name == name)
    }

    /// `alias` is the name by which the URL was reached, if it was.
    ///
    /// As with `helm registry login`, the login of a registry holds for its whole host.
    pub async fn matching(&self, url: &str, alias: Option<&str>) -> Matched {
        let inside = folder(url);
        let mut ranked = Vec::new();
        for entry in &self.0 {
            // Whoever names such an entry is told why its URL is unknown.
            let Ok(outer) = entry.url().await.map(|url| folder(&url)) else { continue };
            if alias == Some(entry.name.as_str()) {
                ranked.push((usize::MAX, entry));
            } else if inside.starts_with(&outer) {
                ranked.push((outer.len(), entry));
            } else if registry_of(&inside).is_some() && registry_of(&inside) == registry_of(&outer) {
                ranked.push((0, entry));
            }
        }
        // Among entries with one URL, a dependency that names none gets the strictest.
        ranked.sort_by_key(|&(rank, entry)| (Reverse(rank), !entry.verifies()));
        let holder = ranked.first().filter(|(rank, _)| *rank > 0).map(|(_, entry)| Arc::clone(entry));
        let login = ranked.iter().map(|(_, entry)| *entry).find(|entry| entry.has_settings()).cloned();
        Matched { login: login.or(holder.clone()), holder }
    }
}

/// The URL without credentials and with one final slash, so that a prefix ends between two names.
fn folder(url: &str) -> String {
    let url = format!("{}/", redact(url).trim_end_matches('/'));
    if url.starts_with("oci://") { url.to_lowercase() } else { url }
}

fn registry_of(url: &str) -> Option<&str> {
    url.strip_prefix("oci://")?.split('/').next()
}

/// What the names of a repository's variables start with.
pub(crate) fn variable_prefix(name: &str) -> String {
    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

impl Entry {
    pub async fn url(&self) -> Result<String> {
        self.resolved("url", &self.written.url).await
    }

    /// As in Helmfile, half a login is none: a variable such as `DB_PASSWORD` may be meant for something else.
    pub fn has_login(&self) -> bool {
        self.lacking().is_empty()
    }

    /// The variables that would complete the login.
    pub fn lacking(&self) -> Vec<String> {
        let parts = [("USERNAME", &self.written.username), ("PASSWORD", &self.written.password)];
        let lacking = parts.iter().filter(|(part, key)| key.is_none() && self.variable(part).is_none());
        lacking.map(|(part, _)| format!("{}_{part}", variable_prefix(&self.name))).collect()
    }

    pub fn has_client_key(&self) -> bool {
        self.written.key_file.is_some()
    }

    pub fn verifies(&self) -> bool {
        self.written.verify
    }

    pub async fn keyring(&self) -> Result<Option<PathBuf>> {
        self.keyring.get((), self.file("keyring", &self.written.keyring)).await
    }

    pub async fn access(&self) -> Result<Access> {
        self.access.get((), self.resolve_access()).await
    }

    fn has_settings(&self) -> bool {
        let written = &self.written;
        self.has_login()
            || written.ca_file.is_some()
            || written.cert_file.is_some()
            || written.insecure_skip_tls_verify
            || written.plain_http
    }

    async fn resolve_access(&self) -> Result<Access> {
        let written = &self.written;
        let mut login = None;
        if self.has_login() {
            let username = self.part_of_login("username", written.username.as_ref()).await?;
            let password = self.part_of_login("password", written.password.as_ref()).await?;
            self.options.secrets.announce(&password);
            login = Some(Login::new(&username, &password));
        }
        let tls = Tls {
            ca_file: self.file("caFile", &written.ca_file).await?,
            cert_file: self.file("certFile", &written.cert_file).await?,
            key_file: self.file("keyFile", &written.key_file).await?,
            insecure: written.insecure_skip_tls_verify,
        };
        Ok(Access {
            login,
            tls,
            pass_credentials: written.pass_credentials,
            plain_http: written.plain_http,
            entry: None,
        })
    }

    async fn part_of_login(&self, key: &str, written: Option<&Secret>) -> Result<String> {
        match written {
            Some(text) => self.resolved(key, text.expose()).await,
            None => Ok(self.variable(&key.to_uppercase()).unwrap_or_default().to_owned()),
        }
    }

    /// Helmfile replaces only `-` in a name, although a shell cannot set a variable with a dot.
    fn variable(&self, part: &str) -> Option<&str> {
        let prefixes = [variable_prefix(&self.name), self.name.to_uppercase().replace('-', "_")];
        prefixes.iter().find_map(|prefix| self.options.environment.text(&format!("{prefix}_{part}")))
    }

    /// A reference may give a path, or the content itself.
    async fn file(&self, key: &str, written: &Option<String>) -> Result<Option<PathBuf>> {
        let Some(written) = written else { return Ok(None) };
        let text = self.resolved(key, written).await?;
        if !text.contains("-----BEGIN ") {
            return Ok(Some(self.options.secrets.root().join(text)));
        }
        let file = PrivateFile::new(text.as_bytes())?;
        let path = file.path();
        locked(&self.files).push(file);
        Ok(Some(path))
    }

    async fn resolved(&self, key: &str, text: &str) -> Result<String> {
        let named = |error: Diagnostic| {
            error.context(format!("cannot get the `{key}` of the repository `{}`", self.name))
        };
        self.options.secrets.resolve_text(text).await.map_err(named)
    }
}
