//! Vault's AWS IAM login: a signed request to STS, which Vault sends on to learn who has signed it.

use std::collections::BTreeMap;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnostic, Digest, ErrorCode, Secret};
use jiff::Timestamp;
use serde_json::Value as Json;

use super::SecretOptions;
use super::block::Block;
use super::vault_aws_keys::{self, Keys};
use super::vault_login::Fields;
use crate::Environment;
use crate::task::Result;

const BODY: &str = "Action=GetCallerIdentity&Version=2011-06-15";
/// That of STS's global endpoint, which Vault asks unless it is told otherwise.
const GLOBAL_REGION: &str = "us-east-1";

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Aws {
    /// With none, Vault looks for a role with the name of the AWS identity.
    role: Option<String>,
    region: Option<String>,
    header_value: Option<String>,
}

impl Aws {
    pub fn read(block: &mut Block) -> Result<Self> {
        Ok(Self {
            role: block.text("awsRole")?,
            region: block.text("awsRegion")?,
            header_value: block.text("awsHeaderValue")?,
        })
    }

    pub fn is_configured(&self) -> bool {
        self.role.is_some() || self.region.is_some() || self.header_value.is_some()
    }

    pub async fn fields(&self, options: &SecretOptions) -> Result<Fields> {
        let region = match self.region.as_deref() {
            Some("auto") => region_in(&options.environment),
            region => region,
        };
        let host = sts_host(region)?;
        let keys = vault_aws_keys::find(options).await?;
        let mut headers = BTreeMap::from([
            ("content-type", "application/x-www-form-urlencoded; charset=utf-8".to_owned()),
            ("host", host.clone()),
        ]);
        headers.extend(self.header_value.clone().map(|value| ("x-vault-aws-iam-server-id", value)));
        let scope = Scope { time: Timestamp::now(), region: region.unwrap_or(GLOBAL_REGION), service: "sts" };
        sign(&mut headers, BODY, &keys, &scope);
        let headers: Json =
            headers.into_iter().map(|(name, value)| (capitalised(name), vec![value])).collect();
        let encoded = |text: &str| Secret::new(BASE64_STANDARD.encode(text));
        let mut fields = vec![
            ("iam_http_request_method", Secret::new("POST")),
            ("iam_request_url", encoded(&format!("https://{host}/"))),
            ("iam_request_body", encoded(BODY)),
            ("iam_request_headers", encoded(&headers.to_string())),
        ];
        fields.extend(self.role.as_ref().map(|role| ("role", Secret::new(role))));
        Ok(fields)
    }
}

pub(super) fn region_in(environment: &Environment) -> Option<&str> {
    environment.text("AWS_REGION").or_else(|| environment.text("AWS_DEFAULT_REGION"))
}

pub(super) fn sts_host(region: Option<&str>) -> Result<String> {
    match region {
        None | Some(GLOBAL_REGION) => Ok("sts.amazonaws.com".to_owned()),
        Some(region) if !region.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-') => {
            Err(Diagnostic::coded(
                ErrorCode::InvalidSetting,
                format!("`{region}` is not the name of an AWS region"),
            ))
        }
        Some(region) if region.starts_with("cn-") => Ok(format!("sts.{region}.amazonaws.com.cn")),
        Some(region) => Ok(format!("sts.{region}.amazonaws.com")),
    }
}

/// A header's name as Go spells it, which is how Vault looks some of them up.
fn capitalised(name: &str) -> String {
    let words: Vec<String> = name.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    words.join("-")
}

/// When and where a signature is good.
struct Scope<'a> {
    time: Timestamp,
    region: &'a str,
    service: &'a str,
}

/// Adds Signature Version 4 to the headers, which are in lower case, of a POST to `/`.
fn sign(headers: &mut BTreeMap<&str, String>, body: &str, keys: &Keys, scope: &Scope<'_>) {
    let time = scope.time.strftime("%Y%m%dT%H%M%SZ").to_string();
    headers.insert("x-amz-date", time.clone());
    headers
        .extend(keys.session_token.as_ref().map(|token| ("x-amz-security-token", token.expose().to_owned())));
    let names = headers.keys().copied().collect::<Vec<_>>().join(";");
    let line = |(name, value): (&&str, &String)| {
        format!("{name}:{}\n", value.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let lines: String = headers.iter().map(line).collect();
    let request = format!("POST\n/\n\n{lines}\n{names}\n{}", Digest::of(body).hex());

    let parts = [&time[..8], scope.region, scope.service, "aws4_request"];
    let path = parts.join("/");
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{path}\n{}", Digest::of(&request).hex());
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let key = parts.into_iter().fold(format!("AWS4{}", keys.secret.expose()).into_bytes(), mac);
    let signature = data_encoding::HEXLOWER.encode(&mac(key, &statement));
    let credential = format!("Credential={}/{path}", keys.id);
    headers.insert(
        "authorization",
        format!("AWS4-HMAC-SHA256 {credential}, SignedHeaders={names}, Signature={signature}"),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The case `post-x-www-form-urlencoded` of AWS's test suite for Signature Version 4.
    #[test]
    fn signs_as_aws_does() {
        let secret = Secret::new("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
        let keys = Keys { id: "AKIDEXAMPLE".to_owned(), secret, session_token: None };
        let mut headers = BTreeMap::from([
            ("content-type", "application/x-www-form-urlencoded".to_owned()),
            ("host", "example.amazonaws.com".to_owned()),
        ]);
        let scope =
            Scope { time: "2015-08-30T12:36:00Z".parse().unwrap(), region: "us-east-1", service: "service" };
        sign(&mut headers, "Param1=value1", &keys, &scope);
        assert_eq!(
            headers["authorization"],
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"
        );
    }
}
