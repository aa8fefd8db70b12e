//! Private repositories and registries on a machine with no Helm, and where their logins must not get to.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Limits;
use bowline_seal::Archive;

use crate::support::definitions::settings;
use crate::support::{FileServer, Helm, Run, TestStack, checkout, eventually, find_program};

const PASSWORD: &str = "never-shown-anywhere";

/// A real registry that needs the password. It ends with the value.
struct Registry {
    process: Child,
    host: String,
}

impl Registry {
    fn start(publisher: &TestStack) -> Option<Self> {
        let program = find_program("docker-registry")?;
        let host = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        publisher.file("htpasswd", format!("ci:{}\n", bcrypt::hash(PASSWORD, 4).unwrap()));
        let config = format!(
            "version: 0.1\nstorage: {{inmemory: {{}}}}\nauth: {{htpasswd: {{realm: test, path: htpasswd}}}}\n\
             http: {{addr: '{host}'}}\n"
        );
        let mut command = Command::new(program);
        command
            .args(["serve", "registry.yaml"])
            .current_dir(publisher.file("registry.yaml", config).path(""));
        let process = command.env_clear().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut registry = Self { process, host };
        eventually("the registry listens", || {
            assert!(registry.process.try_wait().unwrap().is_none(), "the registry has ended");
            TcpStream::connect(&registry.host).is_ok()
        });
        Some(registry)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Packages these charts into `site/`, and serves that to the user `ci`.
fn publish(publisher: &TestStack, charts: &[&str]) -> FileServer {
    for name in charts {
        publisher.chart(name, &[&settings(name, "from: a private place")]);
        publisher.helm(Helm::V4, &format!("package -d site {name}")).succeeds();
    }
    publisher.helm(Helm::V4, "repo index site").succeeds();
    FileServer::with_login(publisher.path("site"), &format!("ci:{PASSWORD}"))
}

fn run_with(stack: &TestStack, arguments: &str, variables: &[(&str, &str)]) -> Run {
    let run = stack.start(stack.command(arguments).envs(variables.iter().copied())).finish();
    assert_clean(arguments, run.to_string().as_bytes());
    run
}

fn assert_clean(place: &str, bytes: &[u8]) {
    if let Ok(archive) = Archive::unpack(bytes, &Limits::default()) {
        archive.files().for_each(|(name, file)| assert_clean(name, &file.bytes));
    }
    let text = String::from_utf8_lossy(bytes);
    let header = BASE64_STANDARD.encode(format!("ci:{PASSWORD}"));
    assert!(!text.contains(PASSWORD) && !text.contains(&header), "{place}:\n{text}");
}

fn assert_folder_clean(folder: &Path) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            assert_folder_clean(&path);
        } else if kind.is_file() && !path.ends_with("stack/stack.yaml") {
            assert_clean(&path.display().to_string(), &fs::read(&path).unwrap());
        }
    }
}

#[test]
fn the_manuals_stack_pulls_from_both_with_variables_alone() {
    let publisher = TestStack::offline("publisher");
    let Some(registry) = Registry::start(&publisher) else { return };
    let server = publish(&publisher, &["api", "postgres"]);
    let push = format!("push site/postgres-1.0.0.tgz oci://{}/charts --plain-http", registry.host);
    publisher.helm(Helm::V4, &format!("{push} --username ci --password {PASSWORD}")).succeeds();

    let page = fs::read_to_string(checkout("docs/ci.md")).unwrap();
    let mut blocks = page.split("## Private charts").nth(1).unwrap().split("```").skip(1).step_by(2);
    let mut block = || blocks.next().unwrap().split_once('\n').unwrap().1;
    let written = block()
        .replace("https://charts.example.com", &format!("http://{}", server.address))
        .replace("registry.example.com", &registry.host);
    let stack = TestStack::new("private-charts");
    stack.stack(&written);
    let names = block().lines().filter_map(|line| Some(line.split_once(": ${{")?.0.trim()));
    let variables: Vec<_> =
        names.map(|name| (name, if name.ends_with("PASSWORD") { PASSWORD } else { "ci" })).collect();
    assert_eq!(fs::read_dir(stack.path("../home")).unwrap().count(), 0);
    stack.shell("! command -v helm").succeeds();

    let refused = run_with(&stack, "apply", &[])
        .fails_with(&["set SHOP_USERNAME and SHOP_PASSWORD", "set TEAM_REGISTRY_USERNAME"]);
    assert!(!refused.to_string().contains("helm "), "{refused}");
    run_with(&stack, "apply", &variables).succeeds();
    assert!(stack.has("ConfigMap", "api") && stack.has("ConfigMap", "postgres"));
}

#[test]
fn a_password_reaches_nothing_that_bowline_writes() {
    let publisher = TestStack::offline("publisher");
    let server = publish(&publisher, &["api"]);
    let url = format!("http://{}", server.address);
    for (name, login) in [
        ("written", format!("username: ci, password: \"{PASSWORD}\"")),
        ("referred", "username: ci, password: 'secret://ci/TOKEN'".to_owned()),
        ("variable", String::new()),
    ] {
        let stack = TestStack::new(&format!("login-{name}"));
        stack.file(".bowline.yaml", "secrets: {providers: {ci: {type: env}}}").script("show.sh", "env").stack(&format!(
            "repositories:\n  shop: {{url: '{url}', {login}}}\nreleases:\n\
             - {{name: api, chart: shop/api, hooks: {{postApply: [{{type: script, script: {{command: [./show.sh]}}}}]}}}}"
        ));
        let variables = match name {
            "variable" => vec![("SHOP_USERNAME", "ci"), ("SHOP_PASSWORD", PASSWORD)],
            _ => vec![("TOKEN", PASSWORD)],
        };
        let run = |arguments: &str| run_with(&stack, arguments, &variables).succeeds();
        assert_eq!(run("plan --output json").json()["repositories"]["shop"], url.as_str());
        run("apply --output json").prints("=***");
        for arguments in ["lock", "audit --output json", "plan --bundle plan.tgz"] {
            run(arguments);
        }
        run("handoff flux --out flux").prints("Flux takes them from the Secret flux-system/");
        assert_folder_clean(&stack.path(".."));

        let runner = TestStack::new(&stack.name);
        runner.copy(&stack.path("plan.tgz"), "plan.tgz").run("apply --from-bundle plan.tgz").succeeds();
    }
}

#[test]
fn a_login_in_a_dependency_an_echo_or_a_comment_is_not_packed() {
    let publisher = TestStack::offline("publisher");
    let server = publish(&publisher, &["api", "db"]);
    let address = &server.address;
    let stack = TestStack::offline("login-packed");
    let chart = format!(
        "apiVersion: v2\nname: app\nversion: 1.0.0\n\
         dependencies: [{{name: db, version: 1.0.0, repository: 'http://ci:{PASSWORD}@{address}'}}]"
    );
    stack.file("app/Chart.yaml", chart).helm(Helm::V4, "dependency update app").succeeds();
    assert!(stack.read("app/Chart.lock").contains(PASSWORD));
    fs::remove_dir_all(stack.path("app/charts")).unwrap();
    let repositories = format!(
        "repositories:\n  shop:\n    url: http://{address}\n    username: ci # {PASSWORD}\n    \
         password: ref+echo://{PASSWORD}\n#   password: {PASSWORD}\n"
    );
    stack.stack(&format!(
        "{repositories}releases: [{{name: app, chart: ./app}}, {{name: api, chart: shop/api}}]"
    ));
    run_with(&stack, "plan --bundle plan.tgz", &[]).succeeds();
    assert_clean("the bundle", &fs::read(stack.path("plan.tgz")).unwrap());
    run_with(&stack, "handoff flux --out flux", &[]).succeeds();
    assert!(stack.read("flux/charts/app/Chart.lock").contains(&format!("http://{address}")));
    assert_folder_clean(&stack.path("flux"));

    let hook = "{preApply: [{type: script, script: {command: [ls, ./app]}}]}";
    stack.stack(&format!("releases: [{{name: app, chart: ./app, hooks: {hook}}}]"));
    run_with(&stack, "plan --bundle plan.tgz", &[]).fails_with(&["the login in the address of a dependency"]);
}

#[test]
fn a_mistake_beside_a_password_does_not_quote_it() {
    let stack = TestStack::offline("login-mistakes");
    for (entry, words) in [
        (format!("{{url: 'https://a.example', pasword: {PASSWORD}}}"), "did you mean `password`?"),
        (format!("{{password: {PASSWORD}}}"), "`url`"),
        (
            format!("\n    url: https://a.example\n    password: !{PASSWORD}\nreleases: []"),
            "put quotes around",
        ),
        (format!("{{url: 'https://a.example', password: a,{PASSWORD}}}"), "unknown key in `shop`"),
        (format!("{{url: 'https://a.example', password: a,{PASSWORD},{PASSWORD}}}"), "appears twice"),
        (format!("{{url: 'https://a.example', password:{PASSWORD}}}"), "a space after each colon"),
        (format!("{{url: 'https://a.example', password: *{PASSWORD}}}"), "invalid YAML"),
        (format!("\n    url: https://a.example\n    password: &{PASSWORD}"), "put the password in quotes"),
        (format!("\n    url:https://a.example\n    password:{PASSWORD}"), "must be a URL"),
        (format!("https://a.example\n  password: {PASSWORD}"), "must be a URL"),
        (format!("https://a.example\n  ? password:{PASSWORD}"), "has no `url`"),
        (format!("ref+echo://https://ci:{PASSWORD}@a.example"), "remove `ref+echo://`"),
        (format!("{{url: 'https://a.example', password: {PASSWORD}, certFile: a}}"), "`keyFile`"),
        (format!("\n    url: https://a.example\n    password: {PASSWORD}: x"), "invalid YAML"),
        (format!("{{url: 'https://a.example', certFile: a, keyFile: \"-\\n{PASSWORD}\"}}"), "must be a path"),
    ] {
        stack.stack(&format!("repositories:\n  shop: {entry}"));
        run_with(&stack, "plan", &[]).fails_with(&["stack.yaml:", words]);
    }
    let own_folder = format!(
        "repositories: {{a: {{url: 'https://a.example', password: {PASSWORD}}}}}\nreleases: [{{name: a, chart: .}}]"
    );
    stack.file("Chart.yaml", "apiVersion: v2\nname: a\nversion: 1.0.0\n").stack(&own_folder);
    run_with(&stack, "plan --bundle ../plan.tgz", &[])
        .fails_with(&["the password of a repository", ".helmignore"]);
}

#[test]
fn lock_warns_of_a_stale_index_and_a_release_can_ask_for_provenance() {
    let stack = TestStack::offline("stale-index");
    let server = publish(&stack, &["api"]);
    stack.file("api/values.yaml", "# packaged again").helm(Helm::V4, "package -d site api").succeeds();
    let with_keys = |keys: &str| {
        let shop = format!("{{url: 'http://{}', username: ci, password: {PASSWORD}}}", server.address);
        stack.stack(&format!(
            "repositories: {{shop: {shop}}}\nreleases: [{{name: api, chart: shop/api, {keys}}}]"
        ))
    };
    with_keys("").run("validate").fails_with(&["`bowline lock` pins it"]);
    stack.run("lock").succeeds().prints("warning: the download of").prints("added");
    stack.run("validate").succeeds();
    for keys in ["chartVerify: true", "chartKeyring: keys.gpg"] {
        with_keys(keys)
            .run("validate")
            .fails_with(&["cannot verify api-1.0.0.tgz", "it has no provenance file"]);
    }
    with_keys("chartKeyring: keys.gpg, chartVerify: false").run("validate").succeeds();
    stack.file("site/api-1.0.0.tgz.prov", "");
    stack
        .run("template x site/api-1.0.0.tgz --verify --keyring keys.gpg")
        .fails_with(&["keys.gpg does not exist"]);
}
