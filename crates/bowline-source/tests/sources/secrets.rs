//! Configuration, the providers that need no server, and SOPS.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bowline_core::{Diagnostic, ErrorClass, Secret};
use bowline_source::{SecretOptions, Secrets};
use futures::future::join_all;
use serde_json::json;

use crate::support::{Home, installed, keeps_quiet, says, sendable};

pub async fn resolve(secrets: &Secrets, reference: &str) -> Result<String, Diagnostic> {
    let mut values = json!({"key": reference});
    sendable(secrets.resolve(values.as_object_mut().unwrap())).await?;
    Ok(values["key"].as_str().unwrap().to_owned())
}

/// Gives a function that lists the secrets that would be masked so far.
pub fn listen(secrets: &Secrets) -> impl Fn() -> Vec<String> + use<> {
    let heard = Arc::new(Mutex::new(BTreeSet::new()));
    let shared = Arc::clone(&heard);
    secrets.on_secret(move |secret| _ = shared.lock().unwrap().insert(secret.to_owned()));
    move || heard.lock().unwrap().iter().cloned().collect()
}

/// With one provider, `p`.
pub fn configured(home: &Home, provider: &str) -> Secrets {
    home.write(".bowline.yaml", format!("secrets:\n  providers:\n    p: {{{provider}}}\n"));
    Secrets::new(home.secret_options())
}

#[tokio::test]
async fn replaces_whole_strings_at_any_depth() {
    let home = Home::new();
    home.write("conf/store.json", r#"{"db": {"password": "one"}, "top": "secret://top"}"#);
    let config = home.write(
        "conf/secrets.yaml",
        "defaultProvider: local\nproviders: {local: {type: file, path: store.json}}",
    );
    let secrets = Secrets::new(SecretOptions { config: Some(config), ..home.secret_options() });
    let mut values = json!({
        "a": [{"b": "secret://local/db/password"}, "secret:///db/password"], "c": "secret://top", "d": "see secret://top",
    });
    let heard = listen(&secrets);
    secrets.resolve(values.as_object_mut().unwrap()).await.unwrap();
    assert_eq!(values, json!({"a": [{"b": "one"}, "one"], "c": "secret://top", "d": "see secret://top"}));
    assert_eq!(heard(), ["one", "secret://top"]);
}

#[tokio::test]
async fn later_files_overlay_earlier_ones_by_provider() {
    let home = Home::new();
    let files =
        [".torque/config.yaml", ".config/bowline/config.yaml", "repo/.torque.yaml", "repo/.bowline.yaml"];
    let mut options = SecretOptions { root: home.path("repo/stacks/a"), ..home.secret_options() };
    home.write("repo/stacks/a/stack.yaml", "");
    for (rank, file) in files.into_iter().enumerate() {
        let providers: String =
            (rank..4).map(|name| format!("p{name}: {{type: env, prefix: F{rank}_}}, ")).collect();
        let foreign = if file.contains("torque") { "build: {}\n" } else { "" };
        home.write(
            file,
            format!("{foreign}secrets: {{defaultProvider: p{rank}, providers: {{{providers}}}}}"),
        );
        options.environment = options.environment.with(format!("F{rank}_X"), file);
    }
    let secrets = Secrets::new(options.clone());
    for (rank, file) in files.into_iter().enumerate() {
        assert_eq!(resolve(&secrets, &format!("secret://p{rank}/X")).await.unwrap(), file);
    }
    assert_eq!(resolve(&secrets, "secret://X").await.unwrap(), files[3]);
    says(&resolve(&secrets, "secret://Y").await, "F3_Y is not set");
    options.provider = Some("p1".into());
    assert_eq!(resolve(&Secrets::new(options), "secret://X").await.unwrap(), files[1]);
}

#[tokio::test]
async fn mistakes_are_named_without_their_values() {
    let home = Home::new();
    home.write("store.yaml", "db: {password: HUSH, pin: 1234}");
    home.write("broken.yaml", "password: \"HUSH");
    for (provider, reference, words) in [
        ("type: vault, tokn: HUSH", "p/x", "`secrets.providers.p.tokn` is not a known key"),
        ("type: vault, tokn: HUSH", "p/x", ".bowline.yaml:3:5:"),
        ("type: vault, token:HUSH", "p/x", "`secrets.providers.p` has an unknown key"),
        ("type: vault, token: a,HUSH", "p/x", "quotes around a token"),
        ("type: vault, token: [HUSH]", "p/x", "must be text"),
        ("type: vault, token: *HUSH", "p/x", "cannot be read here"),
        ("type: vault, secretId: HUSH", "p/x", "needs a `roleId`"),
        ("type: vault, kvVersion: HUSH", "p/x", "must be 1 or 2"),
        ("type: vault, token: HUSH", "p/x", "has no address"),
        ("type: vault, jwtPath: a, jwtVariable: B", "p/x", "may have only one of"),
        ("type: file, path: store.yaml, token: HUSH", "p/x", "the keys here are type, path"),
        ("type: file, path: store.yaml", "p/db/pasword", "did you mean `password`?"),
        ("type: file, path: store.yaml", "p/db", "is not text"),
        ("type: file, path: store.yaml", "p/db/pin", "put it in quotes"),
        ("type: file, path: store.yaml", "other/db", "there is no secret provider `other`"),
        ("type: file, path: store.yaml", "db", "there is no default"),
        ("type: file, path: broken.yaml", "p/password", "broken.yaml:1:"),
        ("type: keychain", "p/x", "must be file, vault, env or command"),
    ] {
        let result = resolve(&configured(&home, provider), &format!("secret://{reference}")).await;
        says(&result, words);
        keeps_quiet(&result);
    }
}

#[tokio::test]
async fn a_command_runs_once_for_each_reference() {
    let home = Home::new();
    home.script(
        "ask",
        r#"echo "$2" >> calls; case "$2" in bad) echo HUSH; echo HUSH >&2; exit 3;; esac; echo "$1=$2""#,
    );
    let secrets = configured(&home, "type: command, command: [./bin/ask, get]");
    for value in join_all((0..10).map(|_| resolve(&secrets, "secret://p/a b; $c"))).await {
        assert_eq!(value.unwrap(), "get=a b; $c");
    }
    assert_eq!(home.read("calls"), "a b; $c\n");
    let failed = resolve(&secrets, "secret://p/bad").await;
    says(&failed, "exit status: 3");
    keeps_quiet(&failed);
    says(&resolve(&secrets, "secret://p/--help").await, "as an option");

    let slow = configured(&home, "type: command, command: [sleep], timeout: 10ms");
    assert_eq!(resolve(&slow, "secret://p/60").await.unwrap_err().class, ErrorClass::Timeout);
}

#[tokio::test]
async fn sops_files_are_recognised_and_decrypted() {
    if !installed(&["sops", "age-keygen"]) {
        return;
    }
    let home = Home::new();
    home.run("age-keygen", &["-o", "key.txt"]);
    let recipient = home.run("age-keygen", &["-y", "key.txt"]);
    let plain = json!({"db": {"password": "HUSH", "pin": 1234, "tls": true}, "host_unencrypted": "db", "list": ["yes"]});
    let environment = home.environment().with("SOPS_AGE_KEY_FILE", home.path("key.txt"));
    let secrets = Secrets::new(SecretOptions { environment, ..home.secret_options() });

    for file in ["values.yaml", "values.json"] {
        home.write(file, plain.to_string());
        home.run("sops", &["--encrypt", "--in-place", "--age", recipient.trim(), file]);
        let encrypted = format!("\u{feff}{}", home.read(file).replace('\n', "\r\n"));
        let decrypted = sendable(secrets.decrypt(encrypted.as_bytes(), "any name")).await.unwrap().unwrap();
        let values =
            bowline_chart::values::read(decrypted.text.expose().as_bytes(), file, &Default::default());
        assert_eq!(values.unwrap()["list"], plain["list"]);
        assert_eq!(decrypted.secrets.iter().map(Secret::expose).collect::<Vec<_>>(), ["1234", "HUSH", "yes"]);
    }
    let encrypted = home.read("values.yaml");
    says(
        &Secrets::new(home.secret_options()).decrypt(encrypted.as_bytes(), "a.yaml").await,
        "cannot decrypt a.yaml",
    );
    let edited = secrets
        .decrypt(encrypted.replace("unencrypted: db", "unencrypted: other").as_bytes(), "a.yaml")
        .await;
    says(&edited, "MAC mismatch");
    keeps_quiet(&edited);
    home.write("values.env", "a=b\n");
    home.run("sops", &["--encrypt", "--in-place", "--age", recipient.trim(), "values.env"]);
    for added in [
        format!("added: HUSH\n{encrypted}"),
        format!("added: 1\n{encrypted}"),
        format!("added=HUSH\n{}", home.read("values.env")),
    ] {
        let failed = secrets.decrypt(added.as_bytes(), "a").await;
        says(&failed, "`added` is in clear");
        keeps_quiet(&failed);
    }
    says(
        &Secrets::new(SecretOptions {
            environment: home.environment().with("PATH", &home.root),
            ..home.secret_options()
        })
        .decrypt(encrypted.as_bytes(), "a.yaml")
        .await,
        "install `sops`",
    );
    assert!(secrets.decrypt(b"sops: {mac: x}\nnote: ENC[AES256_GCM,...]", "a.yaml").await.unwrap().is_none());
}
