//! References inside a longer text, and Helmfile's `ref+` references.

use bowline_core::Diagnostic;
use bowline_source::{SecretOptions, Secrets};
use serde_json::{Value as Json, json};

use crate::secrets::{configured, listen, resolve};
use crate::support::{Home, installed, keeps_quiet, says, sendable};

async fn resolved(secrets: &Secrets, mut values: Json) -> Result<Json, Diagnostic> {
    sendable(secrets.resolve(values.as_object_mut().unwrap())).await?;
    Ok(values)
}

fn with_variable(home: &Home, name: &str, value: &str) -> Secrets {
    Secrets::new(SecretOptions { environment: home.environment().with(name, value), ..home.secret_options() })
}

#[tokio::test]
async fn a_longer_text_gets_each_of_its_secrets_once() {
    let home = Home::new();
    home.write(".bowline.yaml", "secrets: {defaultProvider: ci, providers: {ci: {type: env}}}");
    let secrets = with_variable(&home, "PW", "a$(secret://PW)b");
    let heard = listen(&secrets);
    let url = resolve(&secrets, "db://$(secret://ci/PW):ref+envsubst://$PW+@$(HOST)").await.unwrap();
    assert_eq!(url, "db://a$(secret://PW)b:a$(secret://PW)b@$(HOST)");
    assert_eq!(heard(), ["a$(secret://PW)b"]);
    assert_eq!(resolve(&secrets, "literal://$(secret://PW)").await.unwrap(), "$(secret://PW)");
    says(&resolve(&secrets, "$(secret://PW) $(secret://GONE)").await, "cannot resolve `secret://GONE`");
}

#[tokio::test]
async fn files_are_read_with_no_program() {
    let home = Home::new();
    home.write("token.txt", "HUSH\n");
    let store = home.write("store.yaml", "db: {password: HUSH2, port: 5432, tls: true}");
    let secrets = Secrets::new(home.secret_options());
    let heard = listen(&secrets);
    let values = json!({
        "text": "ref+file://token.txt",
        "map": "secretref+file://store.yaml#/db",
        "joined": format!("db:ref+file://{}#/db/port+/shop", store.display()),
    });
    let map = json!({"password": "HUSH2", "port": 5432, "tls": true});
    assert_eq!(
        resolved(&secrets, values).await.unwrap(),
        json!({"text": "HUSH\n", "map": map, "joined": "db:5432/shop"})
    );
    assert_eq!(heard(), ["5432", "HUSH\n", "HUSH2"]);
    assert_eq!(secrets.files().await.unwrap(), [store, home.path("token.txt")]);
    for (text, words) in [
        ("ref+file://store.yaml#/db/pasword", "did you mean `password`?"),
        ("a ref+file://store.yaml#/db", "gives a map or a list"),
        ("ref+file://gone.txt", "does not exist"),
        ("ref+sops://store.yaml#/db", "is not encrypted with SOPS"),
    ] {
        let failed = resolve(&secrets, text).await;
        says(&failed, words);
        keeps_quiet(&failed);
    }
}

#[tokio::test]
async fn only_true_and_false_are_booleans_in_a_file_of_secrets() {
    let home = Home::new();
    home.write(
        "a.yaml",
        "\u{feff}# é\r\non:\r\n  n: &a NO\r\n  list: [y, Off, *a, 'no', no way, True, 0x10]\r\n",
    );
    let secrets = configured(&home, "type: file, path: a.yaml");
    assert_eq!(
        resolved(&secrets, json!({"a": "ref+file://a.yaml#/on", "b": "secret://p/on/n"})).await.unwrap(),
        json!({"a": {"n": "NO", "list": ["y", "Off", "NO", "no", "no way", true, 16]}, "b": "NO"})
    );
}

#[tokio::test]
async fn a_key_is_taken_from_a_sops_file() {
    if !installed(&["sops", "age-keygen"]) {
        return;
    }
    let home = Home::new();
    let key = home.run("age-keygen", &[]);
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    home.write("store.yaml", "db: {password: HUSH}");
    home.run("sops", &["--encrypt", "--in-place", "--age", recipient, "store.yaml"]);
    let secrets =
        with_variable(&home, "SOPS_AGE_KEY", key.lines().find(|line| line.starts_with("AGE-")).unwrap());
    assert_eq!(resolve(&secrets, "ref+sops://store.yaml#/db/password").await.unwrap(), "HUSH");
    says(&resolve(&secrets, "ref+file://store.yaml#/db/password").await, "write ref+sops://");
}

/// `vals` is not packaged for the tests, so a script stands in for it.
#[tokio::test]
async fn any_other_store_is_asked_through_vals() {
    let home = Home::new();
    let environment = home.environment().with("PATH", home.path("bin"));
    let without = Secrets::new(SecretOptions { environment, ..home.secret_options() });
    says(&resolve(&without, "ref+awsssm://a").await, "install `vals`");

    home.script(
        "vals",
        r#"question=$(cat); echo "$* $question" >>calls
case $question in
  *ssm://text*) echo '{"value": "HUSH"}';;
  *ssm://map*) echo '{"value": {"a": [1]}}';;
  *ssm://same*) echo "$question";;
  *) echo HUSH >&2; exit 1;;
esac"#,
    );
    let secrets = Secrets::new(home.secret_options());
    let heard = listen(&secrets);
    let values = json!({"a": "u:ref+awsssm://text?region=x+@h", "b": ["ref+awsssm://text?region=x+"]});
    assert_eq!(resolved(&secrets, values).await.unwrap(), json!({"a": "u:HUSH@h", "b": ["HUSH"]}));
    assert_eq!(home.read("calls"), "eval -f - -o json {\"value\":\"ref+awsssm://text?region=x+\"}\n");
    assert_eq!(
        resolved(&secrets, json!({"a": "ref+awsssm://map#/*"})).await.unwrap(),
        json!({"a": {"a": [1]}})
    );
    assert_eq!(heard(), ["1", "HUSH"]);

    says(&resolve(&secrets, "ref+awsssm://same").await, "gave no value");
    let failed = resolve(&secrets, "ref+awsssm://other?token=HUSH").await;
    says(&failed, "cannot resolve `ref+awsssm://other`");
    keeps_quiet(&failed);
    keeps_quiet(&resolve(&secrets, "ref+echo://HUSH%").await);
    let offline = Secrets::new(SecretOptions { offline: true, ..home.secret_options() });
    says(&resolve(&offline, "ref+awsssm://text").await, "not run in an offline run");
}

#[test]
fn a_fetched_values_file_may_not_name_files_or_servers() {
    let read = |name: &str| bowline_source::read_values(b"a: ref+file://key\n", name, &Default::default());
    read("values.yaml").unwrap();
    for name in ["https://a.example/values.yaml", "git:github.com/o/r/values.yaml"] {
        says(&read(name), "only a file of the stack's own may");
    }
}
