//! Git sources and changed files, with a local repository.

use std::fs;
use std::os::unix::fs::symlink;

use bowline_source::{LockRequest, Options, Sources, changed_files};

use crate::local::{depending_on, subcharts};
use crate::lockfile::relock;
use crate::manifests::request;
use crate::server::{Reply, Server};
use crate::support::{Home, keeps_quiet, says, sendable};

pub fn git_in(home: &Home, folder: &str, arguments: &str) -> String {
    let arguments = format!("-C {folder} -c user.name=test -c user.email=test@example.com {arguments}");
    home.run("git", &arguments.split(' ').collect::<Vec<_>>()).trim().to_owned()
}

fn git(home: &Home, arguments: &str) -> String {
    git_in(home, "repo", arguments)
}

pub fn commit_in(home: &Home, folder: &str) -> String {
    for arguments in ["init -q -b main", "add -A", "commit -q -m change"] {
        git_in(home, folder, arguments);
    }
    git_in(home, folder, "rev-parse HEAD")
}

pub fn commit(home: &Home) -> String {
    commit_in(home, "repo")
}

#[tokio::test]
async fn fetches_tags_branches_and_commits() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    let release =
        |version| home.chart("repo/web", "web", version, &depending_on(&[("lib", "*", "file://../lib")]));
    release("1.0.0");
    home.chart("repo/lib", "lib", "0.1.0", "");
    home.write("repo/values.yaml", "a: $Format:%H$\n");
    home.write("repo/.gitattributes", "lib export-ignore\nvalues.yaml export-subst text eol=crlf\n");
    let first = commit(&home);
    git(&home, "tag -a v1 -m v1");
    release("2.0.0");
    commit(&home);
    let repo = format!("git+file://{}", home.path("repo").display());
    let web = format!("{repo}//web");

    for (query, version) in
        [("", "2.0.0"), ("?ref=main", "2.0.0"), ("?ref=v1", "1.0.0"), (&format!("?ref={first}"), "1.0.0")]
    {
        for options in [home.options(), home.offline()] {
            let loaded = home.load(options, &format!("{web}{query}"), "").await.unwrap();
            assert_eq!(
                (loaded.version.as_str(), subcharts(&loaded)),
                (version, vec!["lib-0.1.0".to_owned()])
            );
        }
    }
    let sources = Sources::new(home.options());
    assert_eq!(sources.values(&format!("{repo}//values.yaml")).await.unwrap(), "a: $Format:%H$\n");
    says(&sources.values(&format!("{repo}//gone.yaml")).await, "repo//gone.yaml does not exist");
    says(&home.load(home.options(), &format!("{web}?ref=v9"), "").await, "no branch or tag `v9`");
    says(&home.load(home.options(), &format!("{web}?ref={}", "1".repeat(40)), "").await, "git cannot fetch");

    relock(&home.options(), &LockRequest { charts: vec![home.request(&web, "")], ..LockRequest::default() })
        .await;
    release("3.0.0");
    commit(&home);
    // The old protocol hands out only the tips of branches.
    home.write(".gitconfig", "[protocol]\nversion = 0\n");
    home.clear_cache();
    let environment = home.environment().with("GIT_DIR", home.path("elsewhere"));
    assert_eq!(
        home.load(Options { environment, ..home.options() }, &web, "").await.unwrap().version,
        "2.0.0"
    );
    assert_eq!(home.load(home.offline(), &web, "").await.unwrap().version, "2.0.0");
}

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize: 9\n";

#[tokio::test]
async fn what_is_in_lfs_or_a_submodule_is_refused_where_it_would_be_missed() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    for chart in ["unread", "read", "ignored", "crds"] {
        home.chart(&format!("repo/{chart}"), "web", "1.0.0", "");
        home.write(&format!("repo/{chart}/logo.png"), LFS_POINTER);
    }
    for chart in ["read", "ignored"] {
        home.write(&format!("repo/{chart}/templates/logo.yaml"), r#"# {{ .Files.Get "logo.png" }}"#);
    }
    home.write("repo/ignored/.helmignore", "logo.png");
    home.write("repo/large/a.yaml", LFS_POINTER);
    home.write("repo/objects/a.yaml", "{}");
    let id = commit(&home);
    for submodule in ["unread/tests", "crds/crds", "objects/vendor"] {
        git(&home, &format!("update-index --add --cacheinfo 160000,{id},{submodule}"));
    }
    git(&home, "commit -q -m submodules");
    let at = |path: &str| format!("git+file://{}//{path}", home.path("repo").display());
    let sources = Sources::new(home.options());
    let chart = async |path: &str| home.load(home.options(), &at(path), "").await;
    let manifests = async |path: &str, exclude: &[&str]| {
        sources.manifests(&request(&home, &at(path), &[], exclude)).await
    };

    assert!(chart("unread").await.is_ok() && chart("ignored").await.is_ok());
    says(&chart("read").await, "read/logo.png is kept in Git LFS");
    says(&chart("crds").await, "crds/crds is a git submodule");
    says(&sources.values(&at("large/a.yaml")).await, "large/a.yaml is kept in Git LFS");
    for path in ["large", "large/a.yaml"] {
        says(&manifests(path, &[]).await, "large/a.yaml is kept in Git LFS");
    }
    says(&manifests("objects", &[]).await, "objects/vendor/ is a git submodule");
    assert_eq!(manifests("objects", &["vendor"]).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_fetched_chart_cannot_read_local_files() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.chart("outside", "outside", "1.0.0", "");
    let outside = home.path("outside");
    home.chart("repo/linking", "web", "1.0.0", "");
    symlink(&outside, home.path("repo/linking/link")).unwrap();
    home.chart(
        "repo/depending",
        "web",
        "1.0.0",
        &depending_on(&[("outside", "*", &format!("file://{}", outside.display()))]),
    );
    commit(&home);
    for path in ["linking", "linking/link", "depending"] {
        let reference = format!("git+file://{}//{path}", home.path("repo").display());
        says(&home.load(home.options(), &reference, "").await, "leads out of its git repository");
    }
}

#[tokio::test]
async fn a_token_in_the_url_is_not_shown() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let (home, server) =
        (Home::new(), Server::new(|_| Reply::new(401, &[("www-authenticate", "Basic")], "")));
    for user in ["HUSH", "me:HUSH"] {
        let result = home.load(home.options(), &format!("git+http://{user}@{}/r.git", server.host), "").await;
        says(&result, "git cannot fetch");
        keeps_quiet(&result);
    }
}

#[tokio::test]
async fn changed_files_cover_the_repository_and_both_sides_of_a_rename() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    for name in ["stack/old", "stack/same", "outer é"] {
        home.write(&format!("repo/{name}"), name);
    }
    commit(&home);
    fs::rename(home.path("repo/stack/old"), home.path("repo/stack/new")).unwrap();
    home.write("repo/outer é", "changed");
    commit(&home);
    git(&home, "config diff.relative true");

    let changed =
        async |range| sendable(changed_files(&home.path("repo/stack"), range, &home.environment())).await;
    let expected = ["repo/outer é", "repo/stack/new", "repo/stack/old"].map(|name| home.path(name));
    assert_eq!(changed("HEAD~1...HEAD").await.unwrap(), expected);
    says(&changed("--stat").await, "is not a git range");
    says(&changed("stack").await, "git cannot compare `stack`");
}
