//! The reader's host: this machine's files, variables, programs and secrets, or a sealed plan's transcript of them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use bowline_core::{Diagnostic, Digest, ErrorCode, Limits, Secret, text};
use bowline_helmfile::{Command, Decrypted, EntryKind, Host};
use bowline_kube::Target;
use bowline_source::confinement::{Capability, Confinement, refuse_local, require};
use bowline_source::{Environment, LITERAL, SecretOptions, Secrets, Sources, may_hold_reference, program};
use bowline_stack::paths;
use serde_json::{Map, Value as Json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::address::Address;
use super::content::documents;
use super::transcript::{Replayed, Transcript};
use super::{Reading, Result};

/// Helmfile gives its programs no deadline.
pub(super) const NO_DEADLINE: Duration = Duration::from_hours(24);
/// A shorter value of a variable turns up in other values by chance.
const SHORTEST_CREDENTIAL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Reading,
    /// Before its time: whatever could ask a cluster fails, and sets `has_deferred`.
    Ahead,
    /// For a hook's command, which sees the machine as it is and is not recorded.
    Firing,
}

pub(super) struct Machine {
    pub runtime: Runtime,
    pub sources: bowline_source::Options,
    pub mode: Cell<Mode>,
    pub has_deferred: Cell<bool>,
    pub transcript: RefCell<Transcript>,
    /// The files that have been read since this was last taken.
    pub reads: RefCell<Vec<PathBuf>>,
    /// What each `exec` has printed, or why it failed.
    pub outputs: RefCell<Vec<(Command, Result<Vec<u8>>)>>,
    /// What programs have been given that was computed from a secret, and that they may print.
    pub derived: RefCell<BTreeSet<String>>,
    /// A file under `secrets` that holds them in clear.
    pub unencrypted: RefCell<Option<String>>,
    pub sealed: Option<Replayed>,
    root: PathBuf,
    target: Target,
    fetcher: Sources,
    /// By address: the top of the copy, and the path in it.
    copies: RefCell<HashMap<String, (PathBuf, PathBuf)>>,
    downloads: RefCell<Vec<TempDir>>,
    /// By the folder that their paths start from.
    secrets: RefCell<HashMap<PathBuf, Secrets>>,
}

impl Machine {
    pub fn new(reading: &Reading, sealed: Option<Replayed>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let sources = bowline_source::Options {
            environment: Environment::from_process(),
            offline: reading.offline,
            limits: reading.options.limits,
            ..Default::default()
        };
        Ok(Self {
            runtime: runtime.map_err(|error| {
                Diagnostic::coded(ErrorCode::System, "cannot start threads").with_cause(error)
            })?,
            fetcher: Sources::new(sources.clone()),
            sources,
            mode: Cell::new(Mode::Reading),
            has_deferred: Cell::new(false),
            transcript: RefCell::default(),
            reads: RefCell::default(),
            outputs: RefCell::default(),
            derived: RefCell::default(),
            unencrypted: RefCell::default(),
            sealed,
            root: reading.root.clone(),
            target: reading.target.clone(),
            copies: RefCell::default(),
            downloads: RefCell::default(),
            secrets: RefCell::default(),
        })
    }

    pub fn environment(&self) -> &Environment {
        &self.sources.environment
    }

    fn limits(&self) -> &Limits {
        &self.sources.limits
    }

    pub fn in_mode<T>(&self, mode: Mode, work: impl FnOnce() -> T) -> T {
        let earlier = self.mode.replace(mode);
        let result = work();
        self.mode.set(earlier);
        result
    }

    fn replayed(&self) -> Option<&Replayed> {
        self.sealed.as_ref().filter(|_| self.mode.get() != Mode::Firing)
    }

    /// The path as a transcript has it, which is the same in every checkout.
    fn way_to(&self, path: &Path) -> String {
        let copies = self.copies.borrow();
        let in_copies = copies
            .iter()
            .filter_map(|(address, (top, _))| Some(copy_folder(address).join(path.strip_prefix(top).ok()?)));
        let way = in_copies.min().unwrap_or_else(|| paths::relative(&self.root, path));
        way.components().collect::<PathBuf>().display().to_string()
    }

    /// Where a release with no `namespace` goes, as Helm has it.
    pub fn default_namespace(&self, context: &str) -> Result<String> {
        if let Some(sealed) = self.replayed() {
            return Ok(sealed.transcript.namespaces.get(context).cloned().unwrap_or_default());
        }
        if let Some(known) = self.transcript.borrow().namespaces.get(context) {
            return Ok(known.clone());
        }
        let own = Some(context.to_owned()).filter(|name| !name.is_empty());
        let target = Target { context: own.or(self.target.context.clone()), ..self.target.clone() };
        let name = match self.environment().text("HELM_NAMESPACE") {
            Some(name) => Some(name.to_owned()),
            None => bowline_run::variables::with_helm_variables(target, self.environment())?
                .namespace(self.environment())?,
        };
        let name = name.unwrap_or_else(|| "default".to_owned());
        self.transcript.borrow_mut().namespaces.insert(context.to_owned(), name.clone());
        Ok(name)
    }

    /// What the kustomization in a folder builds, as the base of one with these `edits`.
    pub fn kustomize(&self, folder: &Path, edits: Json, shown: &str) -> Result<Vec<u8>> {
        let name = format!("{} built with {}", self.way_to(folder), Digest::of(edits.to_string()).hex());
        self.recorded(name, || {
            let building = bowline_source::kustomized(edits, &[], Some(folder), shown, &self.sources);
            Ok(self.runtime.block_on(building)?.into())
        })
    }

    fn recorded(&self, name: String, read: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        if let Some(sealed) = self.replayed() {
            return sealed.file(&name);
        }
        let bytes = read()?;
        self.transcript.borrow_mut().add_file(&name, bytes.clone());
        Ok(bytes)
    }

    pub fn run(&self, command: &Command) -> Result<program::Output> {
        let what = format!("the command `{}`", command.program);
        if self.mode.get() == Mode::Firing {
            require(self.environment(), Capability::ScriptHooks, &what)?;
        } else {
            refuse_local(self.environment(), &what, "pass its result in a variable or a file")?;
        }
        let is_path = command.program.contains('/');
        let program =
            if is_path { command.folder.join(&command.program) } else { command.program.clone().into() };
        let mut process = program::command(program, self.environment());
        process.args(&command.args).current_dir(&command.folder);
        if let Some(kubeconfig) =
            self.target.kubeconfig.as_ref().and_then(|path| std::path::absolute(path).ok())
        {
            process.env("KUBECONFIG", kubeconfig);
        }
        process.envs(command.variables.iter().cloned());
        Ok(self.runtime.block_on(program::run(&mut process, &command.input, NO_DEADLINE, self.limits()))?)
    }

    fn refuse_ahead(&self) -> Result<()> {
        if self.mode.get() != Mode::Ahead {
            return Ok(());
        }
        self.has_deferred.set(true);
        Err(Diagnostic::coded(ErrorCode::ValueUnavailable, "this is known only when its turn comes"))
    }

    pub fn secrets_in(&self, folder: &Path) -> Secrets {
        // Secret files are not sealed, so the job that applies has its own.
        let folder = match &self.sealed {
            Some(sealed) => paths::join(&sealed.real_root, self.way_to(folder).as_ref()),
            None => folder.to_owned(),
        };
        let new = |root: &PathBuf| {
            Secrets::new(SecretOptions {
                environment: self.environment().clone(),
                root: root.clone(),
                offline: self.sources.offline,
                limits: *self.limits(),
                ..Default::default()
            })
        };
        self.secrets.borrow_mut().entry(folder).or_insert_with_key(new).clone()
    }

    /// The copy that has been made of this address, whatever login it had then.
    pub fn known_copy(&self, address: &str) -> Option<PathBuf> {
        let (copies, wanted) = (self.copies.borrow(), without_login(address));
        let like = || copies.iter().find(|(known, _)| without_login(known) == wanted).map(|(_, copy)| copy);
        copies.get(address).or_else(like).map(|(_, path)| path.clone())
    }

    fn copy_of(&self, address: &str) -> Result<(PathBuf, PathBuf)> {
        let (top, path) = match Address::parse(address)? {
            Address::Git { url, path, query } if self.sealed.is_none() => {
                (self.runtime.block_on(self.fetcher.checked_out(&format!("{url}{query}")))?, path)
            }
            Address::Git { path, .. } => (self.root.join(copy_folder(address)), path),
            Address::Url(url) => {
                let name = url
                    .split(['?', '#'])
                    .next()
                    .and_then(|path| Path::new(path).file_name()?.to_str())
                    .unwrap_or("file");
                let top = if self.sealed.is_some() {
                    self.root.join(copy_folder(address))
                } else {
                    self.download(&url, name)?
                };
                (top, name.to_owned())
            }
        };
        Ok((top.clone(), paths::join(&top, path.as_ref())))
    }

    fn download(&self, url: &str, name: &str) -> Result<PathBuf> {
        let bytes = self.runtime.block_on(self.fetcher.values(url))?;
        let unwritable =
            |error| Diagnostic::coded(ErrorCode::FileUnwritable, "cannot keep a download").with_cause(error);
        let folder = TempDir::new().map_err(unwritable)?;
        fs::write(folder.path().join(name), bytes).map_err(unwritable)?;
        let top = folder.path().to_owned();
        self.downloads.borrow_mut().push(folder);
        Ok(top)
    }
}

fn without_login(address: &str) -> (String, String) {
    match Address::parse(address) {
        Ok(Address::Git { url, path, query }) => (bowline_source::redact(&(url + &query)), path),
        _ => (bowline_source::redact(address), String::new()),
    }
}

/// Where a sealed plan has the files of an address. Those of one repository and ref lie together.
fn copy_folder(address: &str) -> PathBuf {
    let whole = match Address::parse(address) {
        Ok(Address::Git { url, query, .. }) => bowline_source::redact(&url) + &query,
        _ => address.to_owned(),
    };
    Path::new(".remote").join(Digest::of(whole).hex())
}

/// A [`Machine`] as the reader's host.
pub(super) struct Real(pub Rc<Machine>);

impl Host for Real {
    fn read(&self, file: &Path) -> Result<Vec<u8>> {
        self.0.reads.borrow_mut().push(file.to_owned());
        self.0.recorded(self.0.way_to(file), || bowline_source::read_file(file, self.0.limits()))
    }

    fn kind(&self, path: &Path) -> Option<EntryKind> {
        let way = self.0.way_to(path);
        let is_folder = match self.0.replayed() {
            Some(sealed) => sealed.is_folder(&way),
            None => {
                let is_folder = fs::metadata(path).ok().map(|about| about.is_dir());
                self.0.transcript.borrow_mut().is_folder.insert(way, is_folder);
                is_folder
            }
        };
        is_folder.map(|is_folder| if is_folder { EntryKind::Folder } else { EntryKind::File })
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let way = self.0.way_to(folder);
        if let Some(sealed) = self.0.replayed() {
            return sealed.names_in(&way);
        }
        let name =
            |entry: std::io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
        let names: std::io::Result<Vec<String>> =
            fs::read_dir(folder).and_then(|entries| entries.map(name).collect());
        let mut names = names.map_err(|error| {
            Diagnostic::coded(ErrorCode::FileUnreadable, format!("cannot read {}", folder.display()))
                .with_cause(error)
        })?;
        // The journal is no part of the project.
        names.retain(|name| name != bowline_journal::DEFAULT_FOLDER);
        names.sort();
        self.0.transcript.borrow_mut().folders.insert(way, names.clone());
        Ok(names)
    }

    fn variable(&self, name: &str) -> Option<String> {
        // Sealed variables are known to be the signer's own. Any other would be the agent's.
        if let Some(sealed) = self.0.replayed()
            && Confinement::of(self.0.environment()).is_some()
            && !sealed.has_variable(name)
        {
            return None;
        }
        let value = self.0.environment().raw(name).map(|value| value.to_string_lossy().into_owned());
        self.0.transcript.borrow_mut().variables.insert(name.to_owned(), value.clone());
        value
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        value.len() >= SHORTEST_CREDENTIAL && bowline_run::is_credential(name, value)
    }

    fn login(&self, name: &str) -> Option<String> {
        self.0.environment().text(name).map(str::to_owned)
    }

    fn exec(&self, command: &Command) -> Result<Vec<u8>> {
        self.0.refuse_ahead()?;
        let printed = self.0.run(command).and_then(|output| match output.status.success() {
            true => Ok(output.stdout),
            false => Err(output.failure(format!("`{}` failed ({})", command.program, output.status))),
        });
        self.0.outputs.borrow_mut().push((command.clone(), printed.clone()));
        printed
    }

    fn decrypt(&self, bytes: &[u8], name: &str) -> Result<Decrypted> {
        let secrets = self.0.secrets_in(&self.0.root);
        if let Some(decrypted) = self.0.runtime.block_on(secrets.decrypt(bytes, name))? {
            return Ok(Decrypted { text: decrypted.text, secrets: decrypted.secrets });
        }
        // As with helm-secrets' back ends `noop` and `vals`. All that it holds is secret.
        let mut pending = documents(bytes, name, self.0.limits())?;
        let mut secrets = Vec::new();
        while let Some(value) = pending.pop() {
            match value {
                Json::Object(fields) => pending.extend(fields.into_values()),
                Json::Array(items) => pending.extend(items),
                Json::String(text) if !may_hold_reference(&text) => secrets.push(Secret::new(text)),
                Json::Number(number) => secrets.push(Secret::new(number.to_string())),
                _ => {}
            }
        }
        if !secrets.is_empty() {
            self.0.unencrypted.replace(Some(name.to_owned()));
        }
        Ok(Decrypted { text: Secret::new(text::decode(bytes).unwrap_or_default()), secrets })
    }

    fn resolve(&self, texts: &[String], folder: &Path) -> Result<Vec<Json>> {
        if texts.iter().any(|text| text.contains("ref+k8s://")) {
            self.0.refuse_ahead()?;
        }
        if let Some(text) = texts.iter().find(|text| text.starts_with(LITERAL) || text.contains("secret://"))
        {
            let scheme = if text.starts_with(LITERAL) { LITERAL } else { "secret://" };
            return Err(super::unsupported(&format!("`{scheme}` in a text that has a `ref+` reference too")));
        }
        let files = texts.iter().flat_map(|text| bowline_source::files_named_in(text));
        self.0.reads.borrow_mut().extend(files.map(|file| paths::join(folder, file.as_ref())));
        let mut values = Map::from_iter([(String::new(), Json::from(texts))]);
        self.0.runtime.block_on(self.0.secrets_in(folder).resolve(&mut values))?;
        Ok(values[""].as_array().cloned().unwrap_or_default())
    }

    fn fetch(&self, address: &str) -> Result<PathBuf> {
        if let Some((_, path)) = self.0.copies.borrow().get(address) {
            return Ok(path.clone());
        }
        let (top, path) = self.0.copy_of(address)?;
        self.0.copies.borrow_mut().insert(address.to_owned(), (top, path.clone()));
        Ok(path)
    }
}
