//! A stack in a temporary folder, with a home, a cache and a namespace of its own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use bowline_core::Limits;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Helm, Run, Running, TestCluster, at_rest, programs};

/// What scripts in tests may call. Nothing else is on `PATH`, and so no `helm`.
const TOOLS: [&str; 12] =
    ["sh", "bash", "env", "cat", "sed", "sleep", "echo", "touch", "test", "true", "false", "git"];

pub struct TestStack {
    /// Also its namespace. Put it into the names of cluster-scoped objects.
    pub name: String,
    root: TempDir,
    cluster: Option<Arc<TestCluster>>,
}

impl TestStack {
    /// On the shared cluster, where `name` must be no other test's.
    pub fn new(name: &str) -> Self {
        Self::on(TestCluster::shared(), name)
    }

    pub fn on(cluster: Arc<TestCluster>, name: &str) -> Self {
        Self { cluster: Some(cluster), ..Self::offline(name) }
    }

    /// With no `KUBECONFIG`.
    pub fn offline(name: &str) -> Self {
        let root = TempDir::new().unwrap();
        for folder in ["stack", "home", "bin"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        // A test that needs one which may be missing, such as git, asks for it itself.
        for (tool, found) in
            TOOLS.into_iter().filter_map(|tool| Some((tool, bowline_testing::on_path(tool)?)))
        {
            std::os::unix::fs::symlink(found, root.path().join("bin").join(tool)).unwrap();
        }
        programs::link_control_plane(&root.path().join("programs"));
        Self { name: name.to_owned(), root, cluster: None }
    }

    /// Relative to the stack's folder, where commands run. `../home` is `HOME`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join("stack").join(path)
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn script(&self, path: &str, body: &str) -> &Self {
        // Written by a child: a thread that forks while this process has the file open would keep it busy.
        self.file(path, "");
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$0" >"$1""#, body];
        assert!(Command::new("sh").args(write).arg(self.path(path)).status().unwrap().success());
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// A hook that prints `at the gate`, and then waits until [`Self::open_gate`] is called with this name.
    pub fn gate(&self, name: &str) -> String {
        let wait =
            format!("until test -e {}; do sleep 0.1; done", self.path(&format!("../{name}")).display());
        format!("{{name: {name}, type: script, script: {{command: [sh, -c, 'echo at the gate; {wait}']}}}}")
    }

    pub fn open_gate(&self, name: &str) {
        self.file(&format!("../{name}"), "");
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Replaces text that must be there.
    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(from), "no `{from}` in {path}");
        self.file(path, text.replace(from, to))
    }

    /// Copies a file or a folder.
    pub fn copy(&self, from: &Path, to: &str) -> &Self {
        if from.is_file() {
            return self.file(to, fs::read(from).unwrap());
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), &format!("{to}/{}", entry.file_name().display()));
        }
        self
    }

    /// Writes `stack.yaml`: the name, and defaults that create the namespace, and then `rest`.
    pub fn stack(&self, rest: &str) -> &Self {
        let name = &self.name;
        let defaults =
            format!("defaults: {{namespace: {name}, apply: {{createNamespace: true, timeout: 2m}}}}");
        self.file("stack.yaml", format!("name: {name}\n{defaults}\n{rest}\n"))
    }

    /// Each is the inside of a flow mapping, such as `name: api, chart: ./app, needs: [db]`.
    pub fn releases(&self, releases: &[&str]) -> &Self {
        let lines: Vec<String> = releases.iter().map(|release| format!("  - {{{release}}}")).collect();
        self.stack(&format!("releases:\n{}", lines.join("\n")))
    }

    /// Writes or rewrites the chart `./NAME`, with these documents in its one template.
    pub fn chart(&self, name: &str, documents: &[&str]) -> &Self {
        self.file(&format!("{name}/Chart.yaml"), format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n"));
        self.file(&format!("{name}/templates/all.yaml"), documents.join("\n---\n") + "\n")
    }

    /// Writes a gzipped tar file. The names are not checked.
    pub fn archive(&self, path: &str, files: &[(&str, &[u8])]) -> &Self {
        let mut archive =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, content) in files {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            header.set_cksum();
            archive.append(&header, *content).unwrap();
        }
        self.file(path, archive.into_inner().unwrap().finish().unwrap())
    }

    /// Encrypts a file with SOPS, and puts that on `PATH`. Gives `SOPS_AGE_KEY`, unless the test is to be skipped.
    pub fn encrypt(&self, path: &str) -> Option<String> {
        let (sops, keygen) = (super::find_program("sops")?, super::find_program("age-keygen")?);
        std::os::unix::fs::symlink(&sops, self.path("../bin/sops")).unwrap();
        let key = String::from_utf8(Command::new(keygen).output().unwrap().stdout).unwrap();
        let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
        let encrypt = ["--encrypt", "--in-place", "--age", recipient];
        assert!(Command::new(sops).args(encrypt).arg(self.path(path)).status().unwrap().success());
        Some(key)
    }

    /// Arguments are split at spaces, here and below.
    pub fn run(&self, arguments: &str) -> Run {
        self.start(&mut self.command(arguments)).finish()
    }

    /// With `--output json`, for [`Run::outcomes`], [`Run::changes`] and [`Run::events`].
    pub fn run_json(&self, arguments: &str) -> Run {
        self.run(&format!("{arguments} --output json"))
    }

    /// Runs with `secret://PW` giving this value.
    pub fn run_with_secret(&self, arguments: &str, secret: &str) -> Run {
        self.file(".bowline.yaml", "secrets: {defaultProvider: ci, providers: {ci: {type: env}}}");
        self.start(self.command(arguments).env("PW", secret)).finish()
    }

    /// To be changed, and given to [`Self::start`].
    pub fn command(&self, arguments: &str) -> Command {
        self.clean_command(Path::new(env!("CARGO_BIN_EXE_bowline")), arguments)
    }

    /// Runs a script that stops at its first failure, with `bowline` on its `PATH`.
    pub fn shell(&self, script: &str) -> Run {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_bowline"), self.path("../bin/bowline")).ok();
        self.start(self.clean_command(&self.path("../bin/sh"), "-ec").arg(script)).finish()
    }

    pub fn start(&self, command: &mut Command) -> Running {
        Running::start(command, self.root.path())
    }

    /// The stack's namespace is the default one.
    pub fn helm(&self, helm: Helm, arguments: &str) -> Run {
        self.start_helm(helm, arguments).finish()
    }

    pub fn start_helm(&self, helm: Helm, arguments: &str) -> Running {
        self.start(self.helm_command(helm, arguments).env("HELM_NAMESPACE", &self.name))
    }

    pub fn helm_command(&self, helm: Helm, arguments: &str) -> Command {
        self.clean_command(&helm.path(), arguments)
    }

    pub fn clean_command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.path("")).env_clear();
        let folders = [
            ("HOME", "home"),
            ("PATH", "bin"),
            ("BOWLINE_PROGRAMS_DIR", "programs"),
            ("BOWLINE_SANDBOX_DIR", "sandboxes"),
        ];
        command.envs(folders.map(|(variable, folder)| (variable, self.root.path().join(folder))));
        command.envs(self.cluster.iter().map(|cluster| ("KUBECONFIG", cluster.kubeconfig())));
        command
    }
}

/// The objects in the stack's namespace, and those that have none.
impl TestStack {
    pub fn cluster(&self) -> &TestCluster {
        self.cluster.as_ref().expect("the stack is offline")
    }

    pub fn has(&self, kind: &str, name: &str) -> bool {
        self.cluster()
            .get(kind, &self.name, name)
            .is_some_and(|object| object["metadata"]["deletionTimestamp"].is_null())
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.cluster().get(kind, &self.name, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.cluster().list(kind, Some(&self.name))
    }

    /// Applies an object by force as another field manager, after its namespace.
    pub fn put(&self, yaml: &str) -> Value {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}});
        if !self.has("Namespace", &self.name) {
            self.cluster().apply("", &namespace);
        }
        let object: Value = bowline_template::yaml::deserialize(yaml.as_bytes(), &Limits::default()).unwrap();
        self.cluster().apply(&self.name, &object)
    }

    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.cluster().patch(kind, &self.name, name, &patch)
    }

    /// Returns once it is gone.
    pub fn delete(&self, kind: &str, name: &str) {
        self.cluster().delete(kind, &self.name, name);
    }

    /// See [`TestCluster::versions`].
    pub fn versions(&self) -> BTreeMap<String, String> {
        self.cluster().versions(Some(&self.name))
    }

    /// The release's records as their labels have them, such as `1 superseded, 2 deployed`.
    pub fn revisions(&self, release: &str) -> String {
        let revision = |secret: &Value| {
            let labels = &secret["metadata"]["labels"];
            let number: u32 =
                labels["version"].as_str().filter(|_| labels["name"] == release)?.parse().ok()?;
            Some((number, format!("{number} {}", labels["status"].as_str()?)))
        };
        let revisions: BTreeMap<u32, String> = self.list("Secret").iter().filter_map(revision).collect();
        revisions.into_values().collect::<Vec<_>>().join(", ")
    }
}

/// For a stack whose one release, `app`, installs the chart `./app`.
impl TestStack {
    /// Gives the release these keys, such as `set: {colour: blue}`.
    pub fn app(&self, keys: &str) -> &Self {
        self.releases(&[&format!("name: app, chart: ./app, {keys}")])
    }

    /// Applies with these flags, and asserts success and the outcomes.
    #[track_caller]
    pub fn applies(&self, flags: &str, outcomes: &str) -> Run {
        let run = self.run_json(&format!("apply {flags}")).succeeds();
        assert_eq!(run.outcomes(), outcomes, "{run}");
        run
    }

    /// Applies, and asserts that each node is unchanged and that nothing in the namespace was written.
    #[track_caller]
    pub fn is_left_alone(&self) {
        let before = at_rest(|| self.versions());
        let run = self.run_json("apply").succeeds();
        assert!(run.outcomes().split(", ").all(|outcome| outcome.contains(" unchanged ")), "{run}");
        assert_eq!(self.versions(), before);
    }
}
