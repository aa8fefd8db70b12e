//! Flags and variables narrow the stack's own selection, and `--git-range` follows all that a node reads.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::TestStack;
use crate::support::documents::SETTINGS;

const OWN_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}";

fn map(name: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}\n")
}

impl TestStack {
    /// The repository holds the stack's folder, so that there is room beside it.
    fn commit(&self) -> &Self {
        self.file("../.gitignore", "/bin\n/home\n/programs\n/sandboxes\n.bowline\n");
        let commit = "git -c user.name=t -c user.email=t@example.com commit -qm next --allow-empty";
        self.shell(&format!("cd ..; git init -q .; git add -A; {commit}")).succeeds();
        self
    }

    fn link(&self, link: &str, target: &str) -> &Self {
        fs::create_dir_all(self.path(link).parent().unwrap()).unwrap();
        fs::remove_file(self.path(link)).ok();
        symlink(target, self.path(link)).unwrap();
        self
    }

    /// Commits, and gives the names of the nodes that this selects.
    #[track_caller]
    fn selected_by_commit(&self) -> String {
        let plan =
            self.commit().run_json("plan --infer-deps=false --git-range HEAD~1..HEAD").succeeds().json();
        let nodes = plan["nodes"].as_array().unwrap();
        nodes.iter().filter_map(|node| node["name"].as_str()).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn editing_selects(&self, cases: &[(&str, &str)]) {
        self.commit();
        for (file, expected) in cases {
            self.file(file, fs::read_to_string(self.path(file)).unwrap_or_default() + "\n");
            assert_eq!(self.selected_by_commit(), *expected, "{file}");
        }
    }
}

#[test]
fn deleting_one_node_of_a_profile_leaves_its_others() {
    let stack = TestStack::new("narrowed");
    stack.chart("app", &[OWN_MAP]).file("rules.yaml", map("rules")).stack(
        "profiles: {prod: {cli: {selector: {tags: [prod]}}}}
releases:
  - {name: api, chart: ./app, tags: [prod]}
  - {name: web, chart: ./app, tags: [prod]}
  - {name: debug, chart: ./app}
manifests: [{name: rules, path: rules.yaml, tags: [prod]}]",
    );
    stack.applies("--profile prod", "api installed 1, rules installed 1, web installed 1");
    stack.run("delete --profile prod --release web").succeeds();
    let mut by_variable = stack.command("delete --profile prod");
    stack.start(by_variable.env("BOWLINE_STACK_RELEASE", "rules")).finish().succeeds();
    assert_eq!(["api", "web", "rules"].map(|name| stack.has("ConfigMap", name)), [true, false, false]);
    for command in ["apply", "delete", "diff", "plan", "template", "validate", "graph"] {
        stack.run(&format!("{command} --profile prod --release debug")).fails_with(&[
            "`debug` is outside the stack's selection",
            "`cli.selector.tags` is `prod` at stack.yaml:3",
        ]);
    }
}

#[test]
fn a_tag_prunes_only_within_the_selection_of_the_files() {
    let stack = TestStack::new("narrowed-prune");
    let write = |selector: &str, releases: &str| {
        let kept = "{name: api, chart: ./app, tags: [prod, web]}";
        stack.stack(&format!("cli: {{selector: {selector}}}\nreleases: [{kept}, {releases}]"))
    };
    let both = "{name: old, chart: ./app, tags: [prod, web]}, {name: trial, chart: ./app, tags: [web]}";
    write("{}", both).chart("app", &[OWN_MAP]).run("apply").succeeds();
    write("{tags: [prod]}", "").run("apply --prune --tag web").succeeds();
    assert_eq!(["api", "old", "trial"].map(|name| stack.has("ConfigMap", name)), [true, false, true]);
    stack.run("apply --prune --cluster default").succeeds();
    assert!(stack.has("ConfigMap", "trial"));
}

#[test]
fn a_range_that_touches_no_node_is_no_error_and_does_nothing() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::new("untouched");
    stack.chart("app", &[OWN_MAP]).releases(&["name: api, chart: ./app", "name: old, chart: ./app"]);
    stack.run("apply").succeeds();
    let hook = "[{type: script, runOnce: true, script: {command: ['false']}}]";
    stack.stack(&format!(
        "hooks: {{preApply: {hook}, preDelete: {hook}}}\nreleases: [{{name: api, chart: ./app}}]"
    ));
    stack.commit().file("../README.md", "Hello").commit();
    for command in [
        "plan",
        "graph",
        "validate",
        "template",
        "diff --prune --detailed-exitcode",
        "apply --prune",
        "apply --dry-run",
        "apply --output json",
        "delete",
        "handoff flux --out ../flux",
        "plan --bundle ../plan.tgz --bundle-diff-summary --prune",
    ] {
        stack.run(&format!("{command} --git-range HEAD~1..HEAD")).succeeds().prints("no node is selected");
    }
    stack.run("apply --from-bundle ../plan.tgz").succeeds();
    assert!(stack.has("ConfigMap", "api") && stack.has("ConfigMap", "old"));
}

#[test]
fn a_range_follows_dependencies_and_the_lockfile() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::offline("dependencies");
    let depend = |chart: &str, repository: &str| {
        let dependencies = format!("dependencies: [{{name: x, version: 1.0.0, repository: '{repository}'}}]");
        stack.file(&format!("../{chart}/Chart.yaml"), format!("name: {chart}\n{dependencies}\n"))
    };
    depend("app", "file://../lib");
    depend("lib", "file://../core");
    depend("core", "file://../app");
    depend("umbrella", "oci://registry.example.com/charts");
    stack.file("../legacy/Chart.yaml", "name: legacy\n");
    stack.file("../legacy/requirements.yaml", "dependencies: [{name: old, repository: 'file://../old'}]\n");
    stack.file("../old/values.yaml", "a: b\n").file("../plain/Chart.yaml", "name: plain\n").releases(&[
        "name: api, chart: ../app",
        "name: db, chart: 'oci://registry.example.com/charts/db'",
        "name: legacy, chart: ../legacy",
        "name: plain, chart: ../plain",
        "name: shop, chart: ../umbrella",
        "name: web, chart: ../plain, values: ['https://example.com/web.yaml']",
    ]);
    stack.editing_selects(&[
        ("../lib/templates/a.yaml", "api"),
        ("../core/templates/a.yaml", "api"),
        ("../old/values.yaml", "legacy"),
        ("bowline.lock", "db shop web"),
        ("../unrelated/values.yaml", ""),
    ]);
    fs::rename(stack.path("../old"), stack.path("../renamed")).unwrap();
    assert_eq!(stack.selected_by_commit(), "legacy");
    fs::remove_dir_all(stack.path("../app")).unwrap();
    assert_eq!(stack.selected_by_commit(), "api");
}

#[test]
fn a_range_follows_kustomizations() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::offline("overlays");
    stack.stack(
        "manifests: [{name: dev, path: ../dev}, {name: prod, path: ../prod/kustomization.yaml}, \
         {name: plain, path: ../plain.yaml}]",
    );
    stack.file("../dev/kustomization.yaml", "resources: [../base]\n").file(
        "../prod/kustomization.yaml",
        "bases: [../base]\ncomponents: [../tls]\npatches: [{path: ../patches/size.yaml}]\n\
         secretGenerator: [{name: s, files: [key=../files/key], envs: [../files/env]}]\n",
    );
    stack.file("../base/kustomization.yml", "resources: [../common]\n").editing_selects(&[
        ("../base/a.yaml", "dev prod"),
        ("../common/kustomization.yaml", "dev prod"),
        ("../prod/size.yaml", "prod"),
        ("../tls/kustomization.yaml", "prod"),
        ("../patches/size.yaml", "prod"),
        ("../files/key", "prod"),
        ("../files/env", "prod"),
        ("../files/other", ""),
    ]);
}

#[test]
fn a_range_follows_symbolic_links() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::offline("links");
    stack.stack("").chart("../app", &[SETTINGS]).link("../app/files", "../shared/files");
    stack.file("api/release.yaml", "{name: api, chart: ../../app}");
    stack.file("../shared/db.yaml", "{name: db, chart: ./c}").link("db/release.yaml", "../../shared/db.yaml");
    stack.file("web/release.yaml", "{name: web, chart: ./c, values: [v.yaml]}");
    stack.link("web/v.yaml", "../../current/v.yaml").link("../current", "blue");
    stack.file("rules/stack.yaml", "manifests: [{name: rules, path: all}]");
    stack.link("rules/all/a.yaml", "../../../shared/a.yaml").link("rules/all/loop", "loop");
    stack.editing_selects(&[
        ("../shared/files/a.conf", "api"),
        ("../shared/db.yaml", "db"),
        ("../blue/v.yaml", "web"),
        ("../green/v.yaml", ""),
        ("../shared/a.yaml", "rules"),
    ]);
    assert_eq!(stack.link("../current", "green").selected_by_commit(), "web");
    fs::remove_file(stack.path("../shared/a.yaml")).unwrap();
    assert_eq!(stack.selected_by_commit(), "rules");
}

#[test]
fn a_range_follows_the_files_of_programs_and_of_secret_providers() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::offline("programs");
    stack.file("../.bowline.yaml", "secrets: {providers: {own: {type: file, path: vault.yaml}}}\n");
    stack.file("../env/web.yaml", "password: secret://own/web\n").stack(
        "hooks: {preApply: [{type: script, runOnce: true, script: {command: [../ci/login.sh]}}]}
releases:
  - name: api
    chart: ./c
    hooks: {postApply: [{type: script, files: [../fixtures], script: {command: [sh, -c, 'cd /; sh ../ci/smoke.sh']}}]}
  - {name: db, chart: ./c, apply: {postRenderer: {command: [../ci/filter.sh]}}, set: {password: 'secret://own/db'}}
  - {name: web, chart: ./c, values: [../env/web.yaml]}
manifests:
  - {name: rules, path: r.yaml, hooks: {preDelete: [{type: kubectl, kubectl: {args: [apply, -f, ../ci/job.yaml]}}]}}
compositions: [{name: site, definition: {command: [sh, ../ci/print.sh]}}]",
    );
    stack.editing_selects(&[
        ("../ci/smoke.sh", "api"),
        ("../fixtures/users.csv", "api"),
        ("../ci/filter.sh", "db"),
        ("../ci/job.yaml", "rules"),
        ("../ci/print.sh", "site"),
        ("../ci/login.sh", "api db rules site web"),
        ("../ci/other.sh", ""),
        ("../vault.yaml", "db web"),
        ("../.bowline.yaml", "db web"),
    ]);
}

#[test]
fn a_range_follows_a_definition_into_the_compositions_that_nest_it() {
    let Some(_) = crate::support::find_program("git") else { return };
    let stack = TestStack::offline("nested");
    let map = "apiVersion: v1, kind: ConfigMap";
    for (kind, part) in
        [("Inner", map), ("Other", map), ("Outer", "apiVersion: kro.run/v1alpha1, kind: Inner")]
    {
        let name = kind.to_lowercase();
        let definition = format!(
            "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {{name: {name}}}\nspec:
  schema: {{apiVersion: v1alpha1, kind: {kind}, spec: {{}}}}
  resources: [{{id: part, template: {{{part}, metadata: {{name: {name}}}}}}}]\n"
        );
        stack.file(&format!("../{name}.yaml"), definition);
    }
    stack.stack(
        "compositions: [{name: inner, definition: ../inner.yaml}, {name: other, definition: ../other.yaml}, \
         {name: outer, definition: ../outer.yaml}]",
    );
    stack.editing_selects(&[("../inner.yaml", "inner outer"), ("../outer.yaml", "outer")]);
}

#[test]
fn a_node_reads_the_files_of_its_ref_references() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let stack = TestStack::offline("ref-files");
    stack.chart("app", &[]).file("values/app.yaml", "a: ['x:ref+sops://../keys/b.yaml#/b+']").releases(&[
        "name: inline, chart: ./app, inputs: {a: 'ref+file://../keys/a.txt'}",
        "name: filed, chart: ./app, values: [values/app.yaml]",
    ]);
    stack.editing_selects(&[("../keys/a.txt", "inline"), ("../keys/b.yaml", "filed"), ("../keys/c.txt", "")]);
}
