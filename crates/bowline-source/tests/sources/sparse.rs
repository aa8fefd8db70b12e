//! A git source is its path and what that refers to, submodules included.

use std::fs;
use std::os::unix::fs::symlink;

use bowline_core::{Digest, Hasher, Limit, Limits};
use bowline_source::{Options, Sources};

use crate::git::{commit, commit_in, git_in};
use crate::local::{depending_on, subcharts};
use crate::manifests::request;
use crate::support::{Home, installed, says};

fn at(home: &Home, path: &str) -> String {
    format!("git+file://{}//{path}", home.path("repo").display())
}

fn limited(home: &Home) -> Options {
    Options { limits: Limits::default().with(Limit::DownloadBytes, 100_000), ..home.options() }
}

/// Adds the commit of another repository of the home as a submodule.
fn add_submodule(home: &Home, parent: &str, path: &str, url: &str, commit: &str) {
    git_in(home, parent, &format!("config -f .gitmodules submodule.{path}.path {path}"));
    git_in(home, parent, &format!("config -f .gitmodules submodule.{path}.url {url}"));
    git_in(home, parent, "add .gitmodules");
    git_in(home, parent, &format!("update-index --add --cacheinfo 160000,{commit},{path}"));
    git_in(home, parent, "commit -q -m submodule");
}

#[tokio::test]
async fn a_small_chart_is_taken_from_a_large_repository_whatever_its_server_can_do() {
    if !installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.write("repo/unrelated.bin", vec![0; 200_000]);
    home.chart("repo/apps/web", "web", "1.0.0", &depending_on(&[("lib", "*", "file://../../libs/lib")]));
    home.chart("repo/libs/lib", "lib", "0.1.0", &depending_on(&[("base", "*", "file://../base")]));
    home.chart("repo/libs/base", "base", "0.2.0", "");
    home.write("repo/shared/templates/a é.yaml", "linked");
    symlink("../../shared/templates", home.path("repo/apps/web/templates")).unwrap();
    symlink("apps", home.path("repo/current")).unwrap();
    commit(&home);
    for settings in [
        "",
        "[uploadpack]\nallowFilter = true\n",
        // It leaves files out, and then does not hand them out.
        "[uploadpack]\nallowFilter = true\n[protocol]\nversion = 0\n",
    ] {
        home.write(".gitconfig", settings);
        home.clear_cache();
        for path in ["apps/web", "current/web"] {
            let loaded = home.load(limited(&home), &at(&home, path), "").await.unwrap();
            assert_eq!(subcharts(&loaded), ["lib-0.1.0"]);
            assert_eq!(loaded.chart.subcharts()[0].subcharts().len(), 1);
            assert!(loaded.chart.own_files().any(|file| file == ("templates/a é.yaml", b"linked")));
        }
    }
    says(&Sources::new(limited(&home)).values(&at(&home, "unrelated.bin")).await, "100000 bytes");
    says(&home.load(home.offline(), &at(&home, "libs/lib"), "").await, "the path in it is `libs/lib`");
}

#[tokio::test]
async fn a_server_that_can_leave_files_out_is_not_asked_for_the_others() {
    if !installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.write("repo/unrelated.txt", "unrelated");
    home.write("repo/values.yaml", "a: 1");
    commit(&home);
    home.write(".gitconfig", "[uploadpack]\nallowFilter = true\n");
    // No fetch that needs this file can succeed now.
    let object = git_in(&home, "repo", "rev-parse HEAD:unrelated.txt");
    fs::remove_file(home.path(&format!("repo/.git/objects/{}/{}", &object[..2], &object[2..]))).unwrap();
    let sources = Sources::new(home.options());
    assert_eq!(sources.values(&at(&home, "values.yaml")).await.unwrap(), "a: 1");
    says(&sources.values(&at(&home, "unrelated.txt")).await, "git cannot fetch");
}

#[tokio::test]
async fn a_kustomization_brings_its_bases() {
    if !installed(&["git", "kubectl"]) {
        return;
    }
    let home = Home::new();
    home.write("repo/unrelated.bin", vec![0; 200_000]);
    home.write("repo/base/map.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n");
    home.write("repo/base/kustomization.yaml", "resources: [map.yaml]\n");
    home.write("repo/overlays/prod/kustomization.yaml", "namePrefix: prod-\nresources: [../../base]\n");
    commit(&home);
    for path in ["overlays/prod", "overlays/prod/kustomization.yaml"] {
        let built = Sources::new(limited(&home)).manifests(&request(&home, &at(&home, path), &[], &[])).await;
        assert!(String::from_utf8_lossy(&built.unwrap()[0].1).contains("name: prod-settings"));
    }
}

#[tokio::test]
async fn a_kustomization_brings_the_files_that_its_plugins_name() {
    if !installed(&["git", "kubectl"]) {
        return;
    }
    let home = Home::new();
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";
    let patcher = |name: &str| {
        home.write(&format!("repo/shared/{name}.yaml"), format!("{map}data: {{{name}: patched}}"));
        format!(
            "{{apiVersion: builtin, kind: PatchTransformer, metadata: {{name: {name}}}, path: ../shared/{name}.yaml}}"
        )
    };
    home.write("repo/unrelated.bin", vec![0; 200_000]);
    home.write("repo/app/map.yaml", map);
    home.write("repo/app/own.yaml", format!("{}\n---\n{}", patcher("first"), patcher("second")));
    home.write("repo/far/away/kustomization.yaml", "resources: [config.yaml]");
    home.write("repo/far/away/config.yaml", patcher("far"));
    home.write("repo/shared/text", "patched");
    home.write(
        "repo/app/generator.yaml",
        "{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: b}, files: [key=../shared/text]}",
    );
    let transformers = format!("transformers: [own.yaml, ../far/away, '{}']", patcher("inline"));
    home.write(
        "repo/app/kustomization.yaml",
        format!("resources: [map.yaml]\ngenerators: [generator.yaml]\n{transformers}"),
    );
    commit(&home);
    let mut request = request(&home, &at(&home, "./app"), &[], &[]);
    request.kustomize_args.push("--load-restrictor=LoadRestrictionsNone".into());
    let built = Sources::new(limited(&home)).manifests(&request).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&built[0].1).matches("patched").count(), 5);
}

#[tokio::test]
async fn submodules_are_fetched_at_their_commits_where_they_are_needed() {
    if !installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.write("inner/deep.yaml", "deep");
    let inner = commit_in(&home, "inner");
    home.chart("library/lib", "lib", "0.1.0", "");
    home.write("library/unrelated.bin", vec![0; 200_000]);
    commit_in(&home, "library");
    add_submodule(&home, "library", "lib/crds", &home.path("inner").display().to_string(), &inner);
    let library = git_in(&home, "library", "rev-parse HEAD");
    home.chart("library/lib", "lib", "0.2.0", "");
    commit_in(&home, "library");
    home.chart("repo/web", "web", "1.0.0", &depending_on(&[("lib", "*", "file://../vendor/lib")]));
    home.chart("repo/broken", "broken", "1.0.0", "");
    commit(&home);
    add_submodule(&home, "repo", "vendor", "../library", &library);
    add_submodule(&home, "repo", "broken/templates", "../later", &inner);

    for options in [limited(&home), home.offline()] {
        let loaded = home.load(options.clone(), &at(&home, "web"), "").await.unwrap();
        assert_eq!(subcharts(&loaded), ["lib-0.1.0"]);
        assert!(loaded.chart.subcharts()[0].own_files().any(|(name, _)| name == "crds/deep.yaml"));
        let deep = Sources::new(options.clone()).values(&at(&home, "vendor/lib/crds/deep.yaml")).await;
        assert_eq!(deep.unwrap(), "deep");
        let broken = home.load(options, &at(&home, "broken"), "").await;
        says(&broken, "broken/templates is a git submodule, which cannot be fetched");
        says(&broken, "/later");
    }
    let inside = Sources::new(home.options()).values(&at(&home, "broken/templates/deep.yaml")).await;
    says(&inside, "cannot fetch the git submodule broken/templates");
    fs::rename(home.path("inner"), home.path("later")).unwrap();
    home.load(home.options(), &at(&home, "broken"), "").await.unwrap();
}

#[tokio::test]
async fn an_offline_run_reads_a_cache_that_holds_the_whole_commit() {
    if !installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.chart("repo/web", "web", "1.0.0", "");
    let id = commit(&home);
    git_in(&home, "repo", "archive -o ../whole.tar HEAD");
    let archive = fs::read(home.path("whole.tar")).unwrap();
    let (cache, digest) = (".cache/bowline/sources/v1", Digest::of(&archive));
    home.write(&format!("{cache}/blobs/{}", digest.hex()), archive);
    let pin = serde_json::json!({"resolved": id, "digest": digest, "url": null}).to_string();
    for requested in ["", &id] {
        let source = format!("git+file://{}", home.path("repo").display());
        let name = Hasher::default().field(source).field(requested).finish().hex();
        home.write(&format!("{cache}/pins/{name}"), format!("{}\n{pin}", Digest::of(&pin)));
    }
    home.load(home.offline(), &at(&home, "web"), "").await.unwrap();
}
