//! The ways to get a Vault token.

use std::path::{Path, PathBuf};

use bowline_core::{Diagnostic, ErrorCode, Secret};

use super::block::Block;
use super::vault_aws::Aws;
use super::vault_jwt::Jwt;
use super::{SecretOptions, vault_token};
use crate::task::Result;
use crate::{Environment, files};

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// The fields that are posted to a login endpoint.
pub(super) type Fields = Vec<(&'static str, Secret)>;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Login {
    /// Where the method is mounted, under `auth/`.
    pub mount: String,
    method: Method,
}

#[derive(Clone, PartialEq, Eq)]
enum Method {
    /// With none configured, that of the `vault` program.
    Token(Option<Secret>),
    AppRole {
        role_id: Secret,
        secret_id: Option<Secret>,
    },
    Kubernetes {
        role: String,
        token: Option<Secret>,
        token_file: PathBuf,
    },
    Jwt(Jwt),
    Aws(Aws),
}

pub(super) enum Proof {
    /// With `None`, an agent in front of Vault may add its own.
    Token(Option<Secret>),
    Login(Fields),
}

impl Login {
    /// Reads the last of the block's keys.
    pub fn read(block: &mut Block, base: &Path, environment: &Environment) -> Result<Self> {
        let (named, mount) = (block.text("authMethod")?, block.text("authMount")?);
        let mut secret = |key| block.text(key).map(|text| text.map(Secret::new));
        let (token, role_id, secret_id) = (secret("token")?, secret("roleId")?, secret("secretId")?);
        let pod_token = secret("kubernetesToken")?;
        let (token_file, role) = (block.text("kubernetesTokenPath")?, block.text("kubernetesRole")?);
        let aws = Aws::read(block)?;
        let jwt = Jwt::read(block, base)?;
        block.finish()?;

        let variable = |name| environment.text(name).map(|text| Secret::new(text.trim()));
        let name = match &named {
            Some(name) => name.as_str(),
            None if token.is_some() => "token",
            None if role_id.is_some() || secret_id.is_some() => "approle",
            None if role.is_some() || pod_token.is_some() || token_file.is_some() => "kubernetes",
            None if aws.is_configured() => "aws",
            None if jwt.is_configured() => "jwt",
            None if variable("VAULT_TOKEN").is_none() && variable("VAULT_ROLE_ID").is_some() => "approle",
            None => "token",
        };
        let needs = |key| block.error(None, &format!("needs a `{key}` for the {name} login"));
        let method = match name {
            "token" => Method::Token(token),
            "approle" => Method::AppRole {
                role_id: role_id
                    .or(variable("VAULT_ROLE_ID"))
                    .ok_or_else(|| needs("roleId").with_hint("add it, or set VAULT_ROLE_ID"))?,
                secret_id: secret_id.or(variable("VAULT_SECRET_ID")),
            },
            "kubernetes" => Method::Kubernetes {
                role: role.ok_or_else(|| needs("kubernetesRole"))?,
                token: pod_token,
                token_file: base.join(token_file.as_deref().unwrap_or(POD_TOKEN)),
            },
            "jwt" | "oidc" => Method::Jwt(jwt),
            "aws" => Method::Aws(aws),
            _ => {
                return Err(
                    block.error(Some("authMethod"), "must be token, approle, kubernetes, jwt, oidc or aws")
                );
            }
        };
        Ok(Self { mount: mount.unwrap_or_else(|| name.to_owned()), method })
    }

    /// `address` is Vault's.
    pub async fn proof(&self, address: &str, options: &SecretOptions) -> Result<Proof> {
        Ok(match &self.method {
            Method::Token(Some(token)) => Proof::Token(Some(token.clone())),
            Method::Token(None) => Proof::Token(vault_token::ambient(address, options).await?),
            Method::AppRole { role_id, secret_id } => {
                let mut fields = vec![("role_id", role_id.clone())];
                fields.extend(secret_id.clone().map(|secret_id| ("secret_id", secret_id)));
                Proof::Login(fields)
            }
            Method::Kubernetes { role, token, token_file } => {
                let token = token.clone().map_or_else(|| read_token(token_file, options), Ok)?;
                Proof::Login(vec![("role", Secret::new(role)), ("jwt", token)])
            }
            Method::Jwt(jwt) => Proof::Login(jwt.fields(options).await?),
            Method::Aws(aws) => Proof::Login(aws.fields(options).await?),
        })
    }
}

/// A file that holds one token.
pub(super) fn read_token(file: &Path, options: &SecretOptions) -> Result<Secret> {
    match files::read_text(file, &options.limits)?.trim() {
        "" => Err(denied(format!("{} is empty", file.display()))),
        token => Ok(Secret::new(token)),
    }
}

pub(super) fn denied(message: impl Into<String>) -> Diagnostic {
    Diagnostic::coded(ErrorCode::SourceDenied, message)
}
