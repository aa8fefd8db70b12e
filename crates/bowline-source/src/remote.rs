//! Something to fetch, and how to get at it.

use std::sync::Arc;

use crate::http::{Address, Login, Request, Response, Tls};
use crate::lock::Key;
use crate::repository::{Entry, variable_prefix};
use crate::task::Result;
use crate::{Flags, git, oci};

#[derive(Clone)]
pub(crate) struct Remote {
    pub origin: Origin,
    /// A version, range, tag or git ref; empty if none was given.
    pub requested: String,
    pub access: Access,
    /// The entry of the stack's `repositories` that it lies in, which says whether it must be signed.
    pub holder: Option<Arc<Entry>>,
}

#[derive(Clone)]
pub(crate) enum Origin {
    Repository {
        address: Address,
        chart: String,
    },
    Registry(oci::Reference),
    /// The archive of a chart.
    Archive(Address),
    /// Any other file.
    Url(Address),
    Git(Address),
}

impl Remote {
    pub fn new(origin: Origin, requested: &str, access: Access) -> Self {
        Self { origin, requested: requested.to_owned(), access, holder: None }
    }

    /// With all that its entry says about access, for which secret providers may have to be asked.
    pub async fn with_login(&self) -> Result<Self> {
        let Some(entry) = &self.access.entry else { return Ok(self.clone()) };
        Ok(Self { access: entry.access().await?.or(self.access.clone()), ..self.clone() })
    }

    pub fn key(&self) -> Key {
        let source = match &self.origin {
            Origin::Repository { address, chart } => {
                format!("{}#{chart}", address.identity().trim_end_matches('/'))
            }
            Origin::Registry(reference) => reference.to_string(),
            Origin::Archive(address) | Origin::Url(address) => address.identity(),
            Origin::Git(address) => format!("{}{address}", git::PREFIX),
        };
        Key { source, requested: self.requested.clone() }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Access {
    pub login: Option<Login>,
    /// Whether the login also goes to other hosts that a repository's index names.
    pub pass_credentials: bool,
    pub tls: Tls,
    /// Whether a registry is reached without TLS.
    pub plain_http: bool,
    /// The entry of the stack's `repositories` whose settings beat these. See [`Remote::with_login`].
    pub entry: Option<Arc<Entry>>,
}

impl Access {
    pub fn from_flags(flags: &Flags) -> Self {
        let password = flags.password.as_ref().map(|password| password.expose());
        let has_login = flags.username.is_some() || password.is_some();
        Self {
            login: has_login
                .then(|| Login::new(flags.username.as_deref().unwrap_or(""), password.unwrap_or(""))),
            pass_credentials: flags.pass_credentials,
            tls: Tls {
                ca_file: flags.ca_file.clone(),
                cert_file: flags.cert_file.clone(),
                key_file: flags.key_file.clone(),
                insecure: flags.insecure_skip_tls_verify,
            },
            plain_http: flags.plain_http,
            entry: None,
        }
    }

    pub fn without_login(&self) -> Self {
        Self { tls: self.tls.clone(), plain_http: self.plain_http, ..Self::default() }
    }

    /// Falls back to the login written in the address.
    pub fn or_login_of(self, address: &Address) -> Self {
        Self { login: self.login.or_else(|| address.login()), ..self }
    }

    pub fn or(self, fallback: Self) -> Self {
        Self {
            login: self.login.or(fallback.login),
            pass_credentials: self.pass_credentials || fallback.pass_credentials,
            tls: self.tls.or(fallback.tls),
            plain_http: self.plain_http || fallback.plain_http,
            entry: self.entry.or(fallback.entry),
        }
    }

    /// What is left of a repository's access for an address that its index names.
    pub fn passed_on(&self, repository: &Address, to: &Address) -> Self {
        if self.pass_credentials || repository.shares_credentials_with(to) {
            self.clone()
        } else {
            Self { tls: self.tls.without_identity(), ..self.without_login() }.or_login_of(to)
        }
    }

    pub fn request(&self, address: &Address) -> Request {
        Request::new(address, &self.tls).login(self.login.as_ref())
    }

    /// Fails unless the status is a success, with advice if the login is the reason.
    pub fn accepted(&self, response: Response) -> Result<Response> {
        if !response.is_refusal() || response.left_origin {
            return response.ok();
        }
        let mut error = response.failure().with_hint(self.advice());
        if self.login.is_none() {
            error = error.with_note(
                "no credentials were sent; a repository's go to another host that its index names only with `passCredentials`",
            );
        }
        Err(error)
    }

    /// What to do about a refusal.
    pub fn advice(&self) -> String {
        match (&self.entry, &self.login) {
            (Some(entry), _) if entry.has_login() => {
                let (name, prefix) = (&entry.name, variable_prefix(&entry.name));
                format!(
                    "check the `username` and `password` of `{name}`, or {prefix}_USERNAME and {prefix}_PASSWORD"
                )
            }
            (Some(entry), None) => format!(
                "set {}, or give `{}` a `username` and a `password` under `repositories`",
                entry.lacking().join(" and "),
                entry.name
            ),
            (_, Some(_)) => "check the user name and password".to_owned(),
            (None, None) => {
                "list its URL as NAME under `repositories` in stack.yaml, and set NAME_USERNAME and \
                             NAME_PASSWORD; for one chart, pass --username and --password"
                    .to_owned()
            }
        }
    }
}
