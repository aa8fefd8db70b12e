//! The ways to get a Vault token.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, Secret};

use super::SecretOptions;
use super::block::Block;
use crate::files;
use crate::task::Result;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

pub(super) enum Method {
    /// With none configured, that of the `vault` program.
    Token(Option<Secret>),
    AppRole {
        mount: String,
        role_id: Secret,
        secret_id: Option<Secret>,
    },
    Kubernetes {
        mount: String,
        role: String,
        token: Option<Secret>,
        token_file: PathBuf,
    },
    /// Refused when it is used, so that it does not stand in the way of other providers.
    Aws,
}

pub(super) enum Proof<'a> {
    Token(Secret),
    /// What to post to the login endpoint under `mount`.
    Login {
        mount: &'a str,
        fields: Vec<(&'static str, Secret)>,
    },
}

impl Method {
    /// Reads the last of the block's keys.
    pub fn read(block: &mut Block, base: &Path) -> Result<Self> {
        let (named, mount) = (block.text("authMethod")?, block.text("authMount")?);
        let mut secret = |key| block.text(key).map(|text| text.map(Secret::new));
        let (token, role_id, secret_id) = (secret("token")?, secret("roleId")?, secret("secretId")?);
        let pod_token = secret("kubernetesToken")?;
        let (token_file, role) = (block.text("kubernetesTokenPath")?, block.text("kubernetesRole")?);
        let aws = [block.text("awsRole")?, block.text("awsRegion")?, block.text("awsHeaderValue")?];
        block.finish()?;

        let method = match &named {
            Some(method) => method.as_str(),
            None if token.is_some() => "token",
            None if role_id.is_some() || secret_id.is_some() => "approle",
            None if role.is_some() || pod_token.is_some() || token_file.is_some() => "kubernetes",
            None if aws.iter().any(Option::is_some) => "aws",
            None => "token",
        };
        let mount = mount.unwrap_or_else(|| method.to_owned());
        let needs = |key| block.error(None, &format!("needs a `{key}` for the {method} login"));
        Ok(match method {
            "token" => Self::Token(token),
            "approle" => Self::AppRole { mount, role_id: role_id.ok_or_else(|| needs("roleId"))?, secret_id },
            "kubernetes" => Self::Kubernetes {
                mount,
                role: role.ok_or_else(|| needs("kubernetesRole"))?,
                token: pod_token,
                token_file: base.join(token_file.as_deref().unwrap_or(POD_TOKEN)),
            },
            "aws" => Self::Aws,
            _ => return Err(block.error(Some("authMethod"), "must be token, approle or kubernetes")),
        })
    }

    pub fn proof(&self, options: &SecretOptions) -> Result<Proof<'_>> {
        let read = |file: &Path| files::read_text(file, &options.limits).map(|text| Secret::new(text.trim()));
        match self {
            Self::Token(Some(token)) => Ok(Proof::Token(token.clone())),
            Self::Token(None) => {
                let file = options.environment.in_home(".vault-token").filter(|file| file.exists());
                match (options.environment.text("VAULT_TOKEN"), file) {
                    (Some(token), _) => Ok(Proof::Token(Secret::new(token.trim()))),
                    (None, Some(file)) => read(&file).map(Proof::Token),
                    (None, None) => {
                        Err(Diagnostic::coded(ErrorCode::SourceDenied, "there is no Vault token")
                            .with_hint("set VAULT_TOKEN, run `vault login`, or give the provider a login"))
                    }
                }
            }
            Self::AppRole { mount, role_id, secret_id } => {
                let mut fields = vec![("role_id", role_id.clone())];
                fields.extend(secret_id.clone().map(|secret_id| ("secret_id", secret_id)));
                Ok(Proof::Login { mount, fields })
            }
            Self::Kubernetes { mount, role, token, token_file } => {
                let token = token.clone().map_or_else(|| read(token_file), Ok)?;
                Ok(Proof::Login { mount, fields: vec![("role", Secret::new(role)), ("jwt", token)] })
            }
            Self::Aws => {
                Err(Diagnostic::coded(ErrorCode::Unsupported, "bowline does not support Vault's AWS login")
                    .with_hint("run `vault login -method=aws` first, and remove the provider's AWS settings"))
            }
        }
    }
}
