//! Where a chart comes from, told so that another program could fetch it. No address here holds a credential.

use crate::http::Address;
use crate::remote::{Origin, Remote};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// An index, or a folder of a registry if `url` starts with `oci://`.
    Repository {
        url: String,
        chart: String,
        needs_login: bool,
        is_by_digest: bool,
        /// Whether its repository has its provenance file checked.
        is_verified: bool,
    },
    Git {
        url: String,
        commit: String,
        path: String,
        needs_login: bool,
    },
    /// A path on this machine, the address of an archive, or a repository that takes a plugin.
    Direct,
}

impl Provenance {
    pub(crate) fn of_download(remote: &Remote) -> Self {
        let is_verified = remote.holder.as_ref().is_some_and(|entry| entry.verifies());
        match &remote.origin {
            Origin::Repository { address, chart } if address.is_http() => Self::Repository {
                url: address.to_string(),
                chart: chart.clone(),
                needs_login: remote.access.has_login() || address.public_text().is_none(),
                is_by_digest: false,
                is_verified,
            },
            Origin::Registry(reference) => {
                let whole = format!("oci://{}/{}", reference.host, reference.repository);
                let (url, chart) = whole.rsplit_once('/').unwrap_or_default();
                let is_by_digest = reference.digest.is_some();
                Self::Repository {
                    url: url.to_owned(),
                    chart: chart.to_owned(),
                    needs_login: remote.access.has_login(),
                    is_by_digest,
                    is_verified,
                }
            }
            Origin::Repository { .. } | Origin::Archive(_) | Origin::Url(_) | Origin::Git(_) => Self::Direct,
        }
    }

    pub(crate) fn of_checkout(address: &Address, commit: String, path: String) -> Self {
        let is_ssh = address.url().scheme() == "ssh";
        let mut url = address.without_login().url().clone();
        if is_ssh {
            // There the user is part of the address. Setting it fails only where there is no host.
            url.set_username(address.url().username()).ok();
        }
        Self::Git { url: url.into(), commit, path, needs_login: is_ssh || address.login().is_some() }
    }
}
