//! Something to fetch, and how to get at it.

use crate::http::{Address, Login, Request, Response, Tls};
use crate::lock::Key;
use crate::task::Result;
use crate::{Flags, git, oci};

pub(crate) struct Remote {
    pub origin: Origin,
    /// A version, range, tag or git ref; empty if none was given.
    pub requested: String,
    pub access: Access,
}

pub(crate) enum Origin {
    Repository { address: Address, chart: String },
    Registry(oci::Reference),
    Url(Address),
    Git(Address),
}

impl Remote {
    pub fn key(&self) -> Key {
        let source = match &self.origin {
            Origin::Repository { address, chart } => {
                format!("{}#{chart}", address.identity().trim_end_matches('/'))
            }
            Origin::Registry(reference) => reference.to_string(),
            Origin::Url(address) => address.identity(),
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
        }
    }

    pub fn without_login(&self) -> Self {
        Self { tls: self.tls.clone(), ..Self::default() }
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
        }
    }

    /// What is left of a repository's access for an address that its index names.
    pub fn passed_on(&self, repository: &Address, to: &Address) -> Self {
        if self.pass_credentials || repository.shares_credentials_with(to) {
            self.clone()
        } else {
            Self { tls: self.tls.without_identity(), ..Self::default() }.or_login_of(to)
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
        Err(response.failure().with_hint(match self.login {
            Some(_) => "check the user name and password",
            None => {
                "no credentials were sent: store a repository's with `helm repo add --username`, and add \
                 `--pass-credentials` if its charts are on another host"
            }
        }))
    }
}
