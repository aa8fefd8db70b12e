//! The JWT and AWS logins against a real Vault. STS and the issuers of tokens are scripts on loopback.

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bowline_core::Digest;
use data_encoding::HEXLOWER;
use serde_json::json;

use crate::server::{Reply, Request, Server};
use crate::support::{installed, keeps_quiet, says};
use crate::vault::Vault;

const KEY_ID: &str = "AKIDEXAMPLE";
const SECRET_KEY: &str = "HUSH/EXAMPLEKEY";
const ARN: &str = "arn:aws:iam::123456789012:user/ci";

fn id_token(key: &rcgen::KeyPair, audience: &str) -> String {
    let claims = json!({"sub": "job", "aud": audience, "iat": 1, "nbf": 1, "exp": 9_000_000_000_u64});
    let signed =
        [json!({"alg": "ES256"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.serialize_der()).unwrap();
    let signature = key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[tokio::test]
async fn an_id_token_logs_in() {
    if !installed(&["vault"]) {
        return;
    }
    let vault = Vault::with_secret().await;
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    for mount in ["jwt", "oidc"] {
        vault.put(&format!("sys/auth/{mount}"), json!({"type": mount})).await;
        let config = json!({"jwt_validation_pubkeys": [key.public_key_pem()], "default_role": "ci"});
        vault.put(&format!("auth/{mount}/config"), config).await;
        let role = json!({"role_type": "jwt", "user_claim": "sub", "bound_audiences": "vault", "token_policies": "read"});
        vault.put(&format!("auth/{mount}/role/ci"), role).await;
    }
    let (token, foreign) = (id_token(&key, "vault"), id_token(&key, "another"));
    vault.home.write("id-token", format!("{token}\n"));
    let issued = json!({"value": token}).to_string();
    let github =
        Server::new(move |request| match (request.target.as_str(), request.header("authorization")) {
            ("/token?v=2&audience=vault", Some("Bearer HUSH")) => Reply::ok(&issued),
            _ => Reply::status(403),
        });
    let github_url = format!("{}/token?v=2", github.url);
    let in_actions =
        [("ACTIONS_ID_TOKEN_REQUEST_URL", github_url.as_str()), ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "HUSH")];

    for (settings, variables) in [
        ("jwtRole: ci, jwtPath: id-token", &[][..]),
        ("jwtRole: ci", &[("VAULT_ID_TOKEN", token.as_str())]),
        ("authMethod: oidc, jwtVariable: JOB", &[("JOB", &token)]),
        ("jwtRole: ci, jwtAudience: vault", &in_actions),
    ] {
        assert_eq!(vault.read(settings, variables, "app").await, Ok("found".into()), "{settings}");
    }
    for (settings, variables, words) in [
        ("jwtRole: ci", &[("VAULT_ID_TOKEN", foreign.as_str())][..], "audience"),
        ("jwtRole: absent, jwtPath: id-token", &[], "\"absent\" could not be found"),
        ("jwtVariable: JOB", &[], "JOB is not set"),
        ("jwtRole: ci", &[], "there is no ID token"),
        ("jwtAudience: another", &in_actions, "GitHub Actions"),
    ] {
        let result = vault.read(settings, variables, "app").await;
        says(&result, words);
        keeps_quiet(&result);
    }
}

/// Checks the signature of the request as Vault has sent it on, and gives its region.
fn signed_region(request: &Request) -> Option<&str> {
    let field = |name| {
        request.header("authorization")?.split([' ', ',']).find_map(|word: &str| word.strip_prefix(name))
    };
    let (scope, names) =
        (field("Credential=")?.strip_prefix(KEY_ID)?.strip_prefix('/')?, field("SignedHeaders=")?);
    let lines: Option<Vec<String>> =
        names.split(';').map(|name| Some(format!("{name}:{}\n", request.header(name)?))).collect();
    // As AWS does, since Vault may double the slash.
    let path = request.path().replace("//", "/");
    let canonical =
        format!("POST\n{path}\n\n{}\n{names}\n{}", lines?.concat(), Digest::of(&request.body).hex());
    let statement = format!(
        "AWS4-HMAC-SHA256\n{}\n{scope}\n{}",
        request.header("x-amz-date")?,
        Digest::of(canonical).hex()
    );
    let mut bytes = format!("AWS4{SECRET_KEY}").into_bytes();
    for text in scope.split('/').chain([statement.as_str()]) {
        bytes = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &bytes), text.as_bytes()).as_ref().to_vec();
    }
    scope.split('/').nth(1).filter(|_| field("Signature=") == Some(&HEXLOWER.encode(&bytes)))
}

fn sts(request: &Request) -> Reply {
    if request.body.contains("AssumeRoleWithWebIdentity") && request.body.ends_with("WebIdentityToken=HUSH") {
        let keys = json!({"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "SessionToken": "web"});
        let result = json!({"AssumeRoleWithWebIdentityResult": {"Credentials": keys}});
        return Reply::ok(json!({"AssumeRoleWithWebIdentityResponse": result}).to_string());
    }
    if signed_region(request).is_none() {
        return Reply::new(403, &[("content-type", "text/xml")], "SignatureDoesNotMatch");
    }
    let identity = format!("<Arn>{ARN}</Arn><UserId>AIDAEXAMPLE</UserId><Account>123456789012</Account>");
    let result = format!("<GetCallerIdentityResult>{identity}</GetCallerIdentityResult>");
    Reply::new(
        200,
        &[("content-type", "text/xml")],
        format!("<GetCallerIdentityResponse>{result}</GetCallerIdentityResponse>"),
    )
}

#[tokio::test]
async fn an_aws_identity_logs_in() {
    if !installed(&["vault"]) {
        return;
    }
    let (vault, sts) = (Vault::with_secret().await, Server::new(sts));
    vault.put("sys/auth/aws", json!({"type": "aws"})).await;
    let client = json!({
        "access_key": KEY_ID, "secret_key": SECRET_KEY, "iam_server_id_header_value": "vault.test", "sts_region": "us-east-1",
        "endpoint": sts.url, "iam_endpoint": sts.url, "sts_endpoint": sts.url,
    });
    vault.put("auth/aws/config/client", client).await;
    let role = json!({"auth_type": "iam", "bound_iam_principal_arn": ARN, "resolve_aws_unique_ids": false, "token_policies": "read"});
    vault.put("auth/aws/role/ci", role).await;

    let home = &vault.home;
    let printed =
        |token: &str| json!({"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "SessionToken": token});
    home.write("web-token", "HUSH\n");
    home.write(
        ".aws/credentials",
        format!("[file]\r\naws_access_key_id={KEY_ID}\r\naws_secret_access_key = {SECRET_KEY}\r\n"),
    );
    let chained = "role_arn = r\naws_access_key_id = first\naws_secret_access_key = step";
    home.write(
        ".aws/config",
        format!(
            "[profile process]\ncredential_process = echo '{}'\n[profile chained]\n{chained}\n",
            printed("process")
        ),
    );
    std::fs::create_dir(home.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", home.path("bin/sh")).unwrap();
    let settings = "awsRole: ci, awsHeaderValue: vault.test";
    says(&vault.read(settings, &[], "app").await, "there are no credentials for the AWS login");
    home.script("aws", &format!("test \"$2\" = export-credentials && echo '{}'", printed("program")));

    let web_token = home.path("web-token").display().to_string();
    let keys = [
        ("AWS_ACCESS_KEY_ID", KEY_ID),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ("AWS_SESSION_TOKEN", "own"),
        ("AWS_REGION", "eu-west-1"),
    ];
    let web = [
        ("AWS_WEB_IDENTITY_TOKEN_FILE", web_token.as_str()),
        ("AWS_ROLE_ARN", "r"),
        ("AWS_ENDPOINT_URL_STS", &sts.url),
    ];
    let for_task = json!({"AccessKeyId": KEY_ID, "SecretAccessKey": SECRET_KEY, "Token": "task"}).to_string();
    let agent = Server::new(move |request| {
        if request.header("authorization") == Some("HUSH") {
            Reply::ok(&for_task)
        } else {
            Reply::status(401)
        }
    });
    let task = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url.as_str()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &web_token),
    ];
    for (more, variables, region, session) in [
        ("", &keys[..], "us-east-1", Some("own")),
        ("awsRegion: auto", &keys, "eu-west-1", Some("own")),
        ("awsRegion: eu-north-1", &[("AWS_PROFILE", "file")], "eu-north-1", None),
        ("", &[("AWS_PROFILE", "process")], "us-east-1", Some("process")),
        ("", &[("AWS_PROFILE", "chained")], "us-east-1", Some("program")),
        ("", &web, "us-east-1", Some("web")),
        ("", &task, "us-east-1", Some("task")),
    ] {
        assert_eq!(
            vault.read(&format!("{settings}, {more}"), variables, "app").await,
            Ok("found".into()),
            "{variables:?}"
        );
        let request = sts.requests().pop().unwrap();
        assert_eq!(
            (signed_region(&request), request.header("x-amz-security-token")),
            (Some(region), session)
        );
    }
    for (settings, variables, words) in [
        (
            settings,
            &[("AWS_ACCESS_KEY_ID", KEY_ID), ("AWS_SECRET_ACCESS_KEY", "HUSH2")][..],
            "SignatureDoesNotMatch",
        ),
        ("awsRole: ci", &keys, "X-Vault-AWS-IAM-Server-ID"),
        ("awsRegion: a/b", &keys, "not the name of an AWS region"),
    ] {
        let result = vault.read(settings, variables, "app").await;
        says(&result, words);
        keeps_quiet(&result);
    }
}
