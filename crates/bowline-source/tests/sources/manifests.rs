//! The files of manifests nodes.

use std::os::unix::fs::symlink;

use bowline_core::Diagnostic;
use bowline_source::{LockRequest, ManifestsRequest, Options, Sources};

use crate::git::commit;
use crate::lockfile::relock;
use crate::server::Server;
use crate::support::{Home, installed, says, sendable};

const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n";

pub fn request(home: &Home, reference: &str, include: &[&str], exclude: &[&str]) -> ManifestsRequest {
    let list = |patterns: &[&str]| patterns.iter().map(|&pattern| pattern.to_owned()).collect();
    let (reference, base) = (reference.to_owned(), home.root.clone());
    ManifestsRequest {
        reference,
        base,
        recursive: true,
        include: list(include),
        exclude: list(exclude),
        kustomize_args: Vec::new(),
    }
}

async fn names(home: &Home, request: ManifestsRequest) -> Result<String, Diagnostic> {
    let files = sendable(Sources::new(home.options()).manifests(&request)).await?;
    let names: Vec<_> = files.into_iter().map(|(name, _)| name).collect();
    Ok(names.join(" ").replace(&format!("{}/", home.root.display()), ""))
}

async fn content(options: Options, request: &ManifestsRequest) -> Result<String, Diagnostic> {
    let files = Sources::new(options).manifests(request).await?;
    Ok(files.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect())
}

#[tokio::test]
async fn chooses_the_files_of_a_folder() {
    let home = Home::new();
    for name in ["b.yml", "a.yaml", "c.json", ".sops.yaml", ".git/x.yaml", "sub/d.yaml", "sub/old/e.yaml"] {
        home.write(&format!("m/{name}"), CONFIG_MAP);
    }
    symlink(home.path("m"), home.path("m/sub/loop")).unwrap();
    let chosen = |include, exclude| names(&home, request(&home, "./m", include, exclude));

    assert_eq!(chosen(&[], &[]).await.unwrap(), "m/a.yaml m/b.yml m/sub/d.yaml m/sub/old/e.yaml");
    assert_eq!(chosen(&["*.yaml", "./*.json"], &[]).await.unwrap(), "m/a.yaml m/c.json");
    assert_eq!(chosen(&["**/*.yaml"], &["**/old/"]).await.unwrap(), "m/a.yaml m/sub/d.yaml");
    let flat = ManifestsRequest { recursive: false, ..request(&home, "m", &[], &[]) };
    assert_eq!(names(&home, flat).await.unwrap(), "m/a.yaml m/b.yml");
    assert_eq!(names(&home, request(&home, "m/c.json", &[], &[])).await.unwrap(), "m/c.json");

    says(&chosen(&["*.yaml", "d.yaml"], &[]).await, "the pattern `d.yaml` of `include` matches no file");
    says(&chosen(&[], &["odl"]).await, "the pattern `odl` of `exclude` matches no file");
    says(&chosen(&[], &["*"]).await, "there are no manifests in");
    says(&chosen(&["[a"], &[]).await, "`[a` is not a valid pattern");
    says(&names(&home, request(&home, "m/a.yaml", &["x"], &[])).await, "m/a.yaml is a file");
    says(&names(&home, request(&home, "m/sbu", &[], &[])).await, "does not exist");
}

#[tokio::test]
async fn the_stack_is_not_among_its_own_manifests() {
    let home = Home::new();
    home.write("stack.yaml", "manifests: [{name: all, path: .}]\n");
    home.write("api/release.yaml", "apiVersion: bowline/v1\nname: api\nchart: ../chart\n");
    home.chart("chart", "api", "1.0.0", "");
    home.write(
        "flux/release.yaml",
        "---\n# Web\n---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n",
    );
    home.write(
        "flux/kustomization.yaml",
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\n",
    );
    let found = names(&home, request(&home, ".", &[], &[])).await.unwrap();
    assert_eq!(found, "flux/kustomization.yaml flux/release.yaml");
}

#[tokio::test]
async fn builds_a_kustomization() {
    let home = Home::new();
    home.write("k/app/settings.yaml", CONFIG_MAP);
    home.write("k/app/kustomization.yaml", "namePrefix: shop-\nresources: [settings.yaml]\n");
    let app = request(&home, "k/app", &[], &[]);

    says(&names(&home, request(&home, "k", &[], &[])).await, "is a kustomization inside a folder");
    says(&names(&home, request(&home, "k/app", &[], &["x"])).await, "k/app is a kustomization");
    let environment = home.environment().with("PATH", home.path("bin"));
    says(
        &content(Options { environment, ..home.options() }, &app).await,
        "neither `kustomize` nor `kubectl`",
    );
    if installed(&["kubectl"]) {
        for request in [&app, &request(&home, "k/app/kustomization.yaml", &[], &[])] {
            assert!(content(home.options(), request).await.unwrap().contains("name: shop-settings"));
        }
    }
    home.script("kustomize", "echo \"$1 went wrong\" >&2; exit 1");
    says(&content(home.options(), &app).await, "build went wrong");
}

#[tokio::test]
async fn remote_manifests_are_pinned() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    let publish = |text: &str| {
        home.write("site/all.yaml", text);
        home.write("repo/deploy/a.yaml", text);
        commit(&home);
    };
    publish("first");
    let rewrite =
        format!("[url \"file://{}\"]\ninsteadOf = https://github.com/o/r\n", home.path("repo").display());
    home.write(".gitconfig", format!("[protocol \"https\"]\nallow = never\n{rewrite}"));
    let server = Server::files(home.path("site"));
    let references = [
        format!("http://{}/all.yaml", server.host),
        format!("git+file://{}//deploy", home.path("repo").display()),
        "git:github.com/o/r/deploy/a.yaml@main".to_owned(),
    ];
    let manifests = references.map(|reference| request(&home, &reference, &[], &[])).to_vec();
    let lock = LockRequest { manifests: manifests.clone(), ..LockRequest::default() };
    assert_eq!(relock(&home.options(), &lock).await, ["added"; 3]);

    publish("second");
    for request in &manifests {
        assert_eq!(content(home.offline(), request).await.unwrap(), "first");
    }
    home.clear_cache();
    says(&content(home.options(), &manifests[0]).await, "no longer has the content that the lockfile pins");
    assert_eq!(content(home.options(), &manifests[1]).await.unwrap(), "first");
}

#[tokio::test]
async fn a_link_cannot_lead_out_of_a_repository() {
    if !bowline_testing::installed(&["git"]) {
        return;
    }
    let home = Home::new();
    home.write("repo/a.yaml", CONFIG_MAP);
    symlink(home.write("outside.yaml", CONFIG_MAP), home.path("repo/b.yaml")).unwrap();
    commit(&home);
    let repo = format!("git+file://{}", home.path("repo").display());
    says(&names(&home, request(&home, &repo, &[], &[])).await, "b.yaml leads out of its git repository");
}

#[tokio::test]
async fn kustomize_gets_the_nodes_options() {
    if !installed(&["kubectl"]) {
        return;
    }
    let home = Home::new();
    home.write("settings.yaml", CONFIG_MAP);
    home.write("app/kustomization.yaml", "resources: [../settings.yaml]\n");
    let built = async |path: &str, options: &[&str]| {
        let kustomize_args = options.iter().map(|&option| option.to_owned()).collect();
        content(home.options(), &ManifestsRequest { kustomize_args, ..request(&home, path, &[], &[]) }).await
    };
    let unrestricted = ["--load-restrictor", "LoadRestrictionsNone"];
    says(&built("app", &[]).await, "cannot build");
    assert!(built("app", &unrestricted).await.unwrap().contains("name: settings"));
    says(&built("settings.yaml", &unrestricted).await, "is for a kustomization");
    for option in ["-o", "--output=out"] {
        says(&built("app", &[option]).await, "would write files");
    }
}
