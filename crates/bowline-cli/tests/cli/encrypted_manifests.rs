//! Manifests that SOPS has encrypted reach the cluster in clear, and nothing else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Run, TestStack, find_program};

const SECRET: &str =
    "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: HUSH-1}\n";
/// Its secrets are too short to be found by their text.
const SETTINGS: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {pin: 'q7', colour: red}\n";
const IN_PART: &str = "--encrypted-regex=^(stringData|pin)$";

struct Encrypting {
    stack: TestStack,
    sops: PathBuf,
    key: String,
}

impl Encrypting {
    fn new(stack: TestStack) -> Option<Self> {
        let key = stack.file("../probe.yaml", "a: b").encrypt("../probe.yaml")?;
        Some(Self { stack, sops: find_program("sops")?, key })
    }

    /// What SOPS makes of the text under this name. With no option, it encrypts every value.
    fn encrypted(&self, name: &str, text: &str, options: &[&str]) -> String {
        let path = self.stack.file(&format!("../{name}"), text).path(&format!("../{name}"));
        let recipient = self.key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
        let output = Command::new(&self.sops)
            .args(["--encrypt", "--age", recipient])
            .args(options)
            .arg(&path)
            .output();
        fs::remove_file(path).unwrap();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn run(&self, arguments: &str) -> Run {
        self.stack.start(self.stack.command(arguments).env("SOPS_AGE_KEY", &self.key)).finish()
    }

    #[track_caller]
    fn quietly(&self, arguments: &str) -> Run {
        let run = self.run(arguments);
        assert!(!["HUSH", "q7", "z9"].iter().any(|secret| run.to_string().contains(secret)), "{run}");
        run
    }
}

#[test]
fn each_way_to_encrypt_a_file_gives_its_objects() {
    let Some(sops) = Encrypting::new(TestStack::offline("sops-forms")) else { return };
    let both = format!("{SECRET}---\n# a comment\n{SETTINGS}");
    let in_part = |text| sops.encrypted("a.yaml", text, &[IN_PART]);
    let list = r#"{"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"password": "HUSH-1"}},
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"pin": "q7"}}]}"#;
    for (name, content) in [
        ("a.yaml", in_part(&both)),
        ("a.yaml", in_part(&both).replace('\n', "\r\n")),
        ("a.yaml", sops.encrypted("a.yaml", &both, &[])),
        ("a.yaml", format!("---\n{}---\n{}", in_part(SECRET), in_part(SETTINGS))),
        ("a.yaml", format!("{SETTINGS}---\n{}", in_part(SECRET))),
        ("a.json", sops.encrypted("a.json", list, &[])),
        ("a.enc", sops.encrypted("a.enc", &both, &[])),
    ] {
        sops.stack.file(name, &content).nodes(&[&format!("name: all, path: {name}")]);
        let printed = sops.run("template").succeeds().prints("password: HUSH-1").prints("pin: q7");
        assert!(!printed.stdout.contains("ENC[") && !printed.stdout.contains("sops:"), "{printed}");
        sops.stack.run("validate").fails_with(&[&format!("cannot decrypt {name}"), "sops failed"]);
    }
    sops.stack.nodes(&["name: all, path: a.yaml"]);
    sops.stack.file("a.yaml", in_part(SECRET).replace("login", "other"));
    sops.quietly("validate").fails_with(&["a.yaml:1", "MAC mismatch"]);
    sops.stack.file("a.yaml", in_part(SECRET).split("\nsops:").next().unwrap());
    sops.quietly("validate").fails_with(&["`password` of this Secret is encrypted with SOPS"]);
}

#[test]
fn a_kustomization_may_hold_them() {
    let Some(sops) = Encrypting::new(TestStack::offline("sops-built")) else { return };
    let Some(kubectl) = find_program("kubectl") else { return };
    symlink(kubectl, sops.stack.path("../bin/kubectl")).unwrap();
    sops.stack
        .file("shared/all.yaml", sops.encrypted("a.yaml", &format!("{SECRET}---\n{SETTINGS}"), &[IN_PART]))
        .file("app/kustomization.yaml", "namePrefix: prod-\nresources: [../shared/all.yaml]\n")
        .nodes(&["name: all, path: app, kustomizeArgs: [--load-restrictor=LoadRestrictionsNone]"]);
    sops.run("template").succeeds().prints("name: prod-login").prints("password: HUSH-1").prints("pin: q7");
    sops.run("plan --bundle plan.tgz").succeeds();

    sops.stack
        .file("app/a.env", sops.encrypted("a.env", "password=HUSH-1\n", &[]))
        .file("app/kustomization.yaml", "secretGenerator: [{name: login, envs: [a.env]}]\n");
    sops.quietly("validate")
        .fails_with(&["`password` of this Secret", "encrypt the manifest of the Secret itself"]);
    sops.stack.file("app/key.txt", sops.encrypted("key.txt", "HUSH-1", &[]));
    let patched = |value: &str| {
        let patch = format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: login}}, stringData: {{extra: {value}}}}}"
        );
        format!("resources: [../shared/all.yaml]\npatches: [patch: '{patch}']")
    };
    for (kustomization, words) in [
        ("secretGenerator: [{name: a, files: [key.txt]}]", "`key.txt` of this Secret is encrypted"),
        ("configMapGenerator: [{name: a, envs: [a.env]}]", "`password` of this ConfigMap is encrypted"),
        (&patched("HUSH-2"), "`stringData.extra` of the Secret `login` is in clear"),
        (&patched("1"), "`stringData.extra` of the Secret `login` is in clear"),
    ] {
        sops.stack.file("app/kustomization.yaml", kustomization);
        sops.quietly("validate").fails_with(&[words]);
    }
    // The workload may decrypt a whole file itself.
    sops.stack.file("app/kustomization.yaml", "configMapGenerator: [{name: a, files: [a.env]}]");
    sops.quietly("validate").succeeds();
}

#[test]
fn what_was_encrypted_stays_masked_through_a_nodes_life() {
    let Some(sops) = Encrypting::new(TestStack::new("sops-life")) else { return };
    let stack = &sops.stack;
    let write = |settings: &str| {
        stack.file("all.yaml", sops.encrypted("a.yaml", &format!("{SECRET}---\n{settings}"), &[IN_PART]));
    };
    let data = "object(\"ConfigMap\", \"settings\").data";
    stack.nodes(&[&format!(
        "name: all, path: all.yaml, outputs: {{pin: '${{{data}.pin}}', colour: '${{{data}.colour}}'}}"
    )]);
    write(SETTINGS);
    sops.quietly("diff").succeeds();
    sops.quietly("apply").succeeds();
    assert_eq!(stack.get("Secret", "login")["data"]["password"], "SFVTSC0x");
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["pin"], "q7");
    sops.quietly("outputs").succeeds().prints("red");
    write(SETTINGS);
    assert_eq!(sops.quietly("apply --output json").outcomes(), "all unchanged 1");

    write(&SETTINGS.replace("q7", "z9").replace("red", "blue"));
    sops.quietly("diff").succeeds().prints("data.pin").prints(r#""red" -> "blue""#);
    sops.quietly("handoff flux --out flux").succeeds().prints("the ConfigMap `settings` is not written");
    stack
        .shell("for file in flux/*.yaml flux/*/*.yaml flux/*/*/*.yaml; do cat $file || true; done >handed")
        .succeeds();
    assert!(!stack.read("handed").contains("z9") && !stack.read("handed").contains("HUSH"));

    sops.run("plan --bundle plan.tgz").succeeds();
    stack.run("apply --from-bundle plan.tgz").fails_with(&["cannot decrypt"]);
    sops.quietly("apply --from-bundle plan.tgz").succeeds();
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["pin"], "z9");

    // Neither of these needs the key.
    stack.file("all.yaml", SETTINGS.replace("q7", "open"));
    for arguments in ["diff", "rollback all", "diff"] {
        let run = stack.run(arguments).succeeds();
        assert!(!run.to_string().contains("q7") && !run.to_string().contains("z9"), "{run}");
    }
    assert_eq!(stack.get("ConfigMap", "settings")["data"]["pin"], "q7");
}
