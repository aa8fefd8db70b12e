//! Finding AWS credentials in the order of AWS's own tools.
//!
//! What takes more than a variable, a file or one request is left to the `aws` program: single sign-on, a chain of
//! roles, and the role of an EC2 instance.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use bowline_core::{Diagnostic, Secret};
use serde_json::Value as Json;
use url::form_urlencoded::Serializer;

use super::SecretOptions;
use super::vault_aws::{region_in, sts_host};
use super::vault_login::{denied, read_token};
use crate::files;
use crate::http::{Address, Http, Request, Response, Tls};
use crate::program::{self, ProgramError};
use crate::task::Result;

const PROGRAM_TIMEOUT: Duration = Duration::from_secs(120);
/// Where the agent of ECS answers a task.
const ECS_AGENT: &str = "http://169.254.170.2";
/// The agents of ECS and EKS. Apart from loopback, they alone are asked without TLS.
const AGENT_HOSTS: [&str; 3] = ["169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];

pub(super) struct Keys {
    pub id: String,
    pub secret: Secret,
    pub session_token: Option<Secret>,
}

impl Keys {
    /// `names` are those of the key's id, its secret and the session's token, for `field` to look up.
    fn among<'a>(names: [&str; 3], field: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let [id, secret, token] =
            names.map(|name| field(name).map(str::trim).filter(|text| !text.is_empty()));
        Some(Self { id: id?.to_owned(), secret: Secret::new(secret?), session_token: token.map(Secret::new) })
    }

    fn in_json(answer: &Json, token_name: &str) -> Result<Self> {
        Self::among(["AccessKeyId", "SecretAccessKey", token_name], |name| answer[name].as_str())
            .ok_or_else(|| denied("the answer holds no keys"))
    }
}

pub(super) async fn find(options: &SecretOptions) -> Result<Keys> {
    let variable = |name: &str| options.environment.text(name);
    let from = |source: &'static str| {
        move |error: Diagnostic| error.context(format!("cannot get AWS credentials from {source}"))
    };
    if let Some(keys) =
        Keys::among(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], variable)
    {
        return Ok(keys);
    }
    if let Some((file, role)) = variable("AWS_WEB_IDENTITY_TOKEN_FILE").zip(variable("AWS_ROLE_ARN")) {
        return of_web_identity(file, role, options).await.map_err(from("STS"));
    }
    let profile = profile(options)?;
    let setting = |name: &str| profile.get(name).map(String::as_str);
    // Keys beside such a setting are only the first step to the identity that is meant.
    let is_indirect =
        ["role_arn", "sso_session", "sso_start_url"].into_iter().any(|name| setting(name).is_some());
    if !is_indirect {
        if let Some(keys) =
            Keys::among(["aws_access_key_id", "aws_secret_access_key", "aws_session_token"], setting)
        {
            return Ok(keys);
        }
        if let Some(line) = setting("credential_process") {
            return of_program("sh", &["-c", line], options)
                .await
                .map_err(from("the profile's `credential_process`"));
        }
        let relative =
            variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").map(|path| format!("{ECS_AGENT}{path}"));
        if let Some(url) = relative.as_deref().or(variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")) {
            return of_container(url, options).await.map_err(from("the container's agent"));
        }
    }
    of_program("aws", &["configure", "export-credentials", "--format", "process"], options).await
}

/// The settings of the chosen profile. Those of the credentials file win.
fn profile(options: &SecretOptions) -> Result<BTreeMap<String, String>> {
    let environment = &options.environment;
    let name =
        environment.text("AWS_PROFILE").or(environment.text("AWS_DEFAULT_PROFILE")).unwrap_or("default");
    let mut settings = BTreeMap::new();
    for (variable, default) in
        [("AWS_CONFIG_FILE", ".aws/config"), ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")]
    {
        if let Some(file) = environment.path(variable).or_else(|| environment.in_home(default))
            && let Some(text) = files::read_text_if_present(&file, &options.limits)?
        {
            settings.extend(section(&text, name));
        }
    }
    Ok(settings)
}

/// The settings under `[NAME]` or `[profile NAME]`.
fn section(text: &str, name: &str) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    let mut is_inside = false;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = title.trim().strip_prefix("profile ").unwrap_or(title).trim() == name;
        } else if is_inside && let Some((key, value)) = line.split_once('=') {
            settings.insert(key.trim().to_lowercase(), value.trim().to_owned());
        }
    }
    settings
}

async fn of_web_identity(token_file: &str, role: &str, options: &SecretOptions) -> Result<Keys> {
    let variable = |name: &str| options.environment.text(name);
    let address = match variable("AWS_ENDPOINT_URL_STS").or(variable("AWS_ENDPOINT_URL")) {
        Some(url) => Address::parse(url)?.require_http()?,
        None => Address::parse(&format!("https://{}/", sts_host(region_in(&options.environment))?))?,
    };
    let form = Serializer::new(String::new())
        .extend_pairs([("Action", "AssumeRoleWithWebIdentity"), ("Version", "2011-06-15"), ("RoleArn", role)])
        .append_pair("RoleSessionName", variable("AWS_ROLE_SESSION_NAME").unwrap_or("bowline"))
        .append_pair("WebIdentityToken", read_token(Path::new(token_file), options)?.expose())
        .finish();
    let tls = Tls { ca_file: options.environment.path("AWS_CA_BUNDLE"), ..Tls::default() };
    let request = Request::new(&address, &tls).header("accept", Some("application/json"));
    let response =
        send(&request.post("application/x-www-form-urlencoded", Secret::new(form)), options).await?;
    let answer: Json = serde_json::from_slice(&response.body).unwrap_or_default();
    if !response.status.is_success() {
        return Err(answer["Error"]["Code"]
            .as_str()
            .into_iter()
            .fold(response.failure(), Diagnostic::with_cause));
    }
    let result = &answer["AssumeRoleWithWebIdentityResponse"]["AssumeRoleWithWebIdentityResult"];
    Keys::in_json(&result["Credentials"], "SessionToken")
}

async fn of_container(url: &str, options: &SecretOptions) -> Result<Keys> {
    let address = Address::parse(url)?.require_http()?;
    let is_agent = address.url().host_str().is_some_and(|host| AGENT_HOSTS.contains(&host));
    if !address.is_https() && !address.is_loopback() && !is_agent {
        return Err(denied(format!("{address} does not use TLS, and is no agent's address")));
    }
    let token = match options.environment.path("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
        Some(file) => Some(read_token(&file, options)?),
        None => options.environment.text("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(Secret::new),
    };
    let response =
        send(&Request::new(&address, &Tls::default()).credential("authorization", token), options).await?;
    Keys::in_json(&serde_json::from_slice(&response.ok()?.body).unwrap_or_default(), "Token")
}

async fn send(request: &Request, options: &SecretOptions) -> Result<Response> {
    Http::new(options.environment.clone(), options.limits, options.retry)
        .with_mask(&options.mask)
        .send(request)
        .await
}

async fn of_program(name: &str, arguments: &[&str], options: &SecretOptions) -> Result<Keys> {
    let mut command = program::command(name, &options.environment);
    let output = match program::run(command.args(arguments), b"", PROGRAM_TIMEOUT, &options.limits).await {
        Err(ProgramError::NotFound(_)) if name == "aws" => {
            return Err(denied("there are no credentials for the AWS login").with_hint(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; for single sign-on, a role to assume or the role \
                 of an EC2 instance, install the `aws` program",
            ));
        }
        output => output?,
    };
    if !output.status.success() {
        return Err(
            output.failure(format!("`{name}` gave no credentials for the AWS login ({})", output.status))
        );
    }
    Keys::in_json(&serde_json::from_slice(&output.stdout).unwrap_or_default(), "SessionToken")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_section_holds_its_own_settings(
            title in r"\[ ?(profile )?ci ?\]( # mine)?", value in "[a-c=/+#]{1,6}", end in "\r?\n", noise in r"[a=\[\]é \n]{0,12}",
        ) {
            let text = format!("{noise}{end}{title}{end}; key = old{end}Key = {value} {end}[profile cix]{end}key = other{end}{noise}");
            prop_assert_eq!(section(&text, "ci"), BTreeMap::from([("key".to_owned(), value)]));
        }
    }
}
