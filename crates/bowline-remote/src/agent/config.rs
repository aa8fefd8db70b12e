//! The agent's configuration, with all the files that it names read and checked.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Location, Secret, duration, text};
use bowline_net::{Identity, Pem, server_config};
use bowline_seal::{PrivateKey, PublicKey};
use bowline_source::confinement::Capability;
use bowline_source::read_file;
use bowline_template::yaml::{self, Numbers};
use glob::Pattern;
use rustls::ServerConfig;
use serde::Deserialize;
use serde::de::{Deserializer, Error};

use crate::{Result, listen_address};

const DEFAULT_PORT: u16 = 7443;
/// Nothing slows a guesser down, so a token has to be beyond guessing.
const SHORTEST_TOKEN: usize = 16;

pub(super) struct Config {
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    pub tls: Option<Arc<ServerConfig>>,
    /// With none, which only loopback allows, nobody has to log in.
    pub clients: Vec<Client>,
    /// The first that fits a bundle is used.
    pub grants: Vec<Grant>,
    pub limits: Limits,
}

pub(super) struct Client {
    pub name: String,
    pub token: Option<Secret>,
    pub common_name: Option<String>,
    pub stacks: Patterns,
}

/// What some keys may deploy, where to, and with what.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Grant {
    #[serde(rename = "keys")]
    key_files: Vec<PathBuf>,
    #[serde(skip)]
    pub keys: Vec<PublicKey>,
    pub stacks: Patterns,
    #[serde(default = "Patterns::all")]
    pub profiles: Patterns,
    pub kubeconfig: Option<PathBuf>,
    #[serde(default)]
    pub in_cluster: bool,
    pub context: Option<String>,
    pub secret_config: Option<PathBuf>,
    /// The agent's variables that its runs get too.
    #[serde(default)]
    pub env: Vec<String>,
    #[serde(default)]
    pub allow: BTreeSet<Capability>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Limits {
    pub upload_bytes: NonZeroU64,
    pub unpacked_bytes: NonZeroU64,
    /// Those that are received and verified at once.
    pub uploads: NonZeroU16,
    pub runs: NonZeroU16,
    pub listeners: NonZeroU16,
    /// For each stack.
    pub kept_logs: NonZeroU16,
    #[serde(deserialize_with = "time")]
    pub run_time: Duration,
    #[serde(deserialize_with = "time")]
    pub drain_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let number = |number| NonZeroU16::new(number).unwrap_or(NonZeroU16::MIN);
        let mebibytes = |number: u64| NonZeroU64::new(number << 20).unwrap_or(NonZeroU64::MIN);
        Self {
            upload_bytes: mebibytes(64),
            unpacked_bytes: mebibytes(256),
            uploads: number(2),
            runs: number(32),
            listeners: number(256),
            kept_logs: number(100),
            run_time: Duration::from_hours(6),
            drain_time: Duration::from_mins(10),
        }
    }
}

/// Names, in which `*` stands for anything.
#[derive(Clone)]
pub(super) struct Patterns(Vec<Pattern>);

impl Patterns {
    pub fn all() -> Self {
        Self(Pattern::new("*").into_iter().collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let texts = Vec::<String>::deserialize(deserializer)?;
        texts
            .iter()
            .map(|text| Pattern::new(text).map_err(D::Error::custom))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    duration::parse(&String::deserialize(deserializer)?).map_err(D::Error::custom)
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    listen_address(&String::deserialize(deserializer)?).map(Some).map_err(D::Error::custom)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    #[serde(default, deserialize_with = "address")]
    listen: Option<SocketAddr>,
    state_dir: PathBuf,
    tls: Option<WrittenTls>,
    #[serde(default)]
    clients: Vec<WrittenClient>,
    grants: Vec<Grant>,
    #[serde(default)]
    limits: Limits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenTls {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenClient {
    name: String,
    token_file: Option<PathBuf>,
    common_name: Option<String>,
    #[serde(default = "Patterns::all")]
    stacks: Patterns,
}

impl Config {
    pub fn read(file: &Path, listen: Option<SocketAddr>) -> Result<Self> {
        let limits = bowline_core::Limits::default();
        let (bytes, name) = (read_file(file, &limits)?, file.display().to_string());
        // No line is quoted, since a token may have been pasted into it.
        let placed = |error: yaml::Error| {
            let location = Location::at(&name, error.line(), error.column());
            Diagnostic::from(error).with_location(location)
        };
        let documents =
            yaml::read_all::<serde_json::Value>(&bytes, Numbers::Integers, &limits).map_err(placed)?;
        if let Some(second) = documents.get(1) {
            let error = invalid("the configuration has a second document", "write all of it as one");
            return Err(error.with_location(Location::at(&name, second.line, 1)));
        }
        let written: Written = yaml::deserialize(&bytes, &limits).map_err(placed)?;
        let folder = std::path::absolute(file).ok().and_then(|file| Some(file.parent()?.to_owned()));
        let reader = Reader { folder: folder.unwrap_or_default(), limits };
        reader.config(written, listen).map_err(|error| error.or_location(&Location::file(&name)))
    }
}

struct Reader {
    /// Where relative paths start.
    folder: PathBuf,
    limits: bowline_core::Limits,
}

impl Reader {
    fn config(&self, written: Written, listen: Option<SocketAddr>) -> Result<Config> {
        let listen = listen.or(written.listen).unwrap_or(([127, 0, 0, 1], DEFAULT_PORT).into());
        if !listen.ip().is_loopback() && (written.tls.is_none() || written.clients.is_empty()) {
            let lacking = if written.tls.is_none() { "`tls`" } else { "`clients`" };
            return Err(invalid(
                format!("the agent does not listen on {listen} without {lacking}"),
                "beyond loopback it needs `tls`, and `clients` that each have a token or a certificate",
            ));
        }
        if written.grants.is_empty() {
            return Err(invalid("`grants` is empty", "list the keys that may deploy, with their stacks"));
        }
        let has_client_ca = written.tls.as_ref().is_some_and(|tls| tls.client_ca_file.is_some());
        if has_client_ca && written.clients.iter().all(|client| client.common_name.is_none()) {
            let hint = "give a client the `commonName` of its certificate";
            return Err(invalid("`tls.clientCaFile` admits nobody by itself", hint));
        }
        let mut clients: Vec<Client> = Vec::new();
        for client in written.clients {
            let name = client.name.clone();
            let client = self
                .client(client, has_client_ca)
                .map_err(|error| error.with_note(format!("for the client `{name}`")))?;
            let is_same = |other: &&Client| {
                other.name == client.name
                    || (&other.common_name, other.token.as_ref().map(Secret::expose))
                        == (&client.common_name, client.token.as_ref().map(Secret::expose))
            };
            if let Some(other) = clients.iter().find(is_same) {
                let message = format!("the clients `{}` and `{name}` cannot be told apart", other.name);
                return Err(invalid(message, "give each a name and a token or certificate of its own"));
            }
            clients.push(client);
        }
        let grants = written.grants.into_iter().zip(1..).map(|(grant, number)| {
            self.grant(grant).map_err(|error| error.with_note(format!("for entry {number} of `grants`")))
        });
        Ok(Config {
            listen,
            state_dir: self.folder.join(written.state_dir),
            tls: written.tls.map(|tls| self.tls(tls)).transpose()?,
            clients,
            grants: grants.collect::<Result<_>>()?,
            limits: written.limits,
        })
    }

    fn tls(&self, tls: WrittenTls) -> Result<Arc<ServerConfig>> {
        let pem = |path| Pem::Path(self.folder.join::<PathBuf>(path));
        let identity = Identity::read(&pem(tls.cert_file), &pem(tls.key_file), &self.limits)?;
        server_config(identity, tls.client_ca_file.map(pem).as_ref(), &self.limits).map(Arc::new)
    }

    fn client(&self, client: WrittenClient, has_client_ca: bool) -> Result<Client> {
        let WrittenClient { name, token_file, common_name, stacks } = client;
        if token_file.is_none() && common_name.is_none() {
            return Err(invalid(
                "a client has no way to log in",
                "give it a `tokenFile`, a `commonName`, or both",
            ));
        }
        if common_name.is_some() && !has_client_ca {
            let hint = "name the authority of the clients' certificates in `tls.clientCaFile`";
            return Err(invalid("a `commonName` cannot be verified", hint));
        }
        let token = token_file.map(|file| self.token(&self.folder.join(file))).transpose()?;
        Ok(Client { name, token, common_name, stacks })
    }

    fn token(&self, file: &Path) -> Result<Secret> {
        let bytes = read_file(file, &self.limits)?;
        let text = text::decode(&bytes).unwrap_or_default();
        let token = text.trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message =
                format!("{} is not one word of {SHORTEST_TOKEN} or more characters", file.display());
            return Err(invalid(message, "`openssl rand -hex 32` makes a token"));
        }
        Ok(Secret::new(token))
    }

    fn grant(&self, mut grant: Grant) -> Result<Grant> {
        if grant.key_files.is_empty() || grant.stacks.0.is_empty() || grant.profiles.0.is_empty() {
            let hint = "list at least one under each of `keys`, `stacks` and `profiles`; `'*'` is any name";
            return Err(invalid("a grant allows nothing", hint));
        }
        if grant.kubeconfig.is_some() == grant.in_cluster || (grant.in_cluster && grant.context.is_some()) {
            let hint = "give it a `kubeconfig`, perhaps with a `context`; or `inCluster: true` for the pod's own account";
            return Err(invalid("a grant needs exactly one way to its clusters", hint));
        }
        if let Some(name) = grant.env.iter().find(|name| std::env::var_os(name).is_none()) {
            let name = name.split('=').next().unwrap_or_default();
            let hint = "`env` lists names alone; set the variable for the agent, or take it off the list";
            return Err(invalid(format!("the agent has no variable {name} to pass on"), hint));
        }
        for file in grant.key_files.iter().map(|file| self.folder.join(file)) {
            if PrivateKey::read(&file).is_ok() {
                let hint =
                    "an agent needs only the file that ends in .pub.json; keep this one with the signer";
                return Err(invalid(format!("{} holds a private key", file.display()), hint));
            }
            grant.keys.push(PublicKey::read(&file)?);
        }
        for path in [&mut grant.kubeconfig, &mut grant.secret_config].into_iter().flatten() {
            *path = self.folder.join(&path);
            read_file(path, &self.limits)?;
        }
        Ok(grant)
    }
}

fn invalid(message: impl Into<String>, hint: &str) -> Diagnostic {
    Diagnostic::coded(ErrorCode::InvalidSetting, message).with_hint(hint)
}
