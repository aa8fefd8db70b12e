//! Provenance files that Helm and GnuPG have signed.

use std::fs;

use bowline_core::Diagnostic;
use bowline_source::{ChartRequest, Loaded, Options, Repository, Sources};

use crate::git::commit;
use crate::local::depending_on;
use crate::logins::at;
use crate::registry::start;
use crate::server::Server;
use crate::support::{Home, installed, says};

const PROVENANCE: &str = "site/web-1.0.0.tgz.prov";

/// A home with GnuPG's agent, which ends with the value.
struct Publisher(Home);

impl Publisher {
    fn new() -> Option<Self> {
        installed(&["gpg", "gpgconf"]).then(|| Self(Home::new()))
    }

    fn gpg(&self, arguments: &str) -> String {
        let arguments = format!("--batch --yes --quiet --passphrase= {arguments}");
        self.0.run("gpg", &arguments.split(' ').collect::<Vec<_>>())
    }

    /// Makes a key, and the keyrings `NAME.gpg` and `NAME.secret`.
    fn key(&self, name: &str, algorithm: &str) {
        self.gpg(&format!("--quick-gen-key {name} {algorithm} default never"));
        self.export(name);
    }

    fn export(&self, name: &str) {
        self.gpg(&format!("-o {name}.gpg --export ={name}"));
        self.gpg(&format!("-o {name}.secret --export-secret-keys ={name}"));
    }

    fn fingerprint(&self, name: &str) -> String {
        let listing = self.gpg(&format!("--with-colons --list-keys ={name}"));
        listing.lines().find_map(|line| line.strip_prefix("fpr:")).unwrap().replace(':', "")
    }

    /// Packages the chart `web` into `site/`, with a description that the signed text has to escape.
    fn package(&self, version: &str, key: &str) {
        self.0.chart(
            "web",
            "web",
            version,
            "description: \"one  \\n- two\\n...\\nfiles: {}\"\nkeywords: [a]\n",
        );
        self.0.helm(&format!("package -d site --sign --key {key} --keyring {key}.secret web"));
    }

    /// Has GnuPG sign what Helm has signed.
    fn sign_again(&self, options: &str) {
        let signed = self.0.read(PROVENANCE);
        let text = signed.split_once("\n\n").unwrap().1.split("-----BEGIN PGP SIGNATURE").next().unwrap();
        self.0.write("message", text.replace("\n- -", "\n-"));
        self.gpg(&format!("{options} -o {PROVENANCE} --clearsign message"));
    }

    async fn verify(&self, reference: &str, keyring: &str) -> Result<Loaded, Diagnostic> {
        let keyring = Some(self.0.path(keyring));
        let request = ChartRequest { verify: Some(true), keyring, ..self.0.request(reference, "") };
        Sources::new(self.0.options()).chart(&request).await
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.0.command("gpgconf").args(["--kill", "gpg-agent"]).status().ok();
    }
}

#[tokio::test]
async fn what_helm_signs_passes_with_each_kind_of_key_and_keyring() {
    let Some(publisher) = Publisher::new() else { return };
    let (home, archive) = (&publisher.0, "site/web-1.0.0.tgz");
    for algorithm in ["rsa2048", "ed25519", "nistp256", "nistp384", "nistp521"] {
        publisher.key(algorithm, algorithm);
        publisher.package("1.0.0", algorithm);
        publisher.gpg("--armor -o all.asc --export");
        for keyring in [&format!("{algorithm}.gpg"), &format!("{algorithm}.secret"), "all.asc"] {
            publisher.verify(archive, keyring).await.unwrap_or_else(|error| panic!("{keyring}: {error}"));
        }
        let signed = home.read(PROVENANCE);
        home.write(PROVENANCE, signed.replace('\n', "\r\n"));
        publisher.verify(archive, "all.asc").await.unwrap();
        home.write(PROVENANCE, signed.replace("two", "three"));
        says(&publisher.verify(archive, "all.asc").await, "has been changed since it was signed");
    }
    says(&publisher.verify(archive, "rsa2048.gpg").await, "which is not in the keyring");
    says(&publisher.verify(archive, ".gnupg/pubring.kbx").await, "is not a keyring of OpenPGP keys");
    says(&publisher.verify(archive, "absent.gpg").await, "gpg --export");
    says(&publisher.verify("web", "all.asc").await, "only a packaged chart can be signed");

    publisher.package("1.0.0", "ed25519");
    fs::copy(home.path("ed25519.gpg"), home.path(".gnupg/pubring.gpg")).unwrap();
    let by_default = ChartRequest { verify: Some(true), ..home.request(archive, "") };
    Sources::new(home.options()).chart(&by_default).await.unwrap();
    home.run("cp", &["-r", "site", "repo"]);
    commit(home);
    let in_git = format!("git+file://{}//web-1.0.0.tgz", home.path("repo").display());
    publisher.verify(&in_git, "all.asc").await.unwrap();

    home.package("web", &["1.0.0"], "packaged again");
    says(&publisher.verify(archive, "all.asc").await, "is not the archive that was signed");
    home.write(PROVENANCE, "files: {}");
    says(&publisher.verify(archive, "all.asc").await, "is not a signed OpenPGP message");
    fs::remove_file(home.path(PROVENANCE)).unwrap();
    says(&publisher.verify(archive, "all.asc").await, "it has no provenance file");
}

#[tokio::test]
async fn a_key_counts_while_it_is_neither_expired_nor_revoked() {
    let Some(publisher) = Publisher::new() else { return };
    let (home, archive) = (&publisher.0, "site/web-1.0.0.tgz");
    publisher.key("main", "ed25519");
    publisher.package("1.0.0", "main");
    let fingerprint = publisher.fingerprint("main");
    publisher.gpg(&format!("--quick-add-key {fingerprint} ed25519 sign 1y"));
    publisher.sign_again("-u main");
    says(&publisher.verify(archive, "main.gpg").await, "not in the keyring");
    publisher.export("main");
    publisher.verify(archive, "main.gpg").await.unwrap();

    let revocation = home.read(&format!(".gnupg/openpgp-revocs.d/{fingerprint}.rev"));
    home.write("revocation", revocation.replace(":-----BEGIN", "-----BEGIN"));
    publisher.gpg("--import revocation");
    publisher.gpg("-o revoked.gpg --export main");
    home.write(
        "joined.gpg",
        ["revoked.gpg", "main.gpg"].map(|name| fs::read(home.path(name)).unwrap()).concat(),
    );
    says(&publisher.verify(archive, "joined.gpg").await, "has been revoked");

    let then = "--faked-system-time 20200101T000000!";
    publisher.gpg(&format!("{then} --quick-gen-key old rsa2048 sign 1d"));
    publisher.export("old");
    publisher.sign_again(&format!("{then} -u old"));
    says(&publisher.verify(archive, "old.gpg").await, "which has expired");
    publisher.gpg(&format!("--quick-set-expire {} never", publisher.fingerprint("old")));
    publisher.export("old");
    publisher.verify(archive, "old.gpg").await.unwrap();
    publisher.sign_again(
        "--faked-system-time 20200102T000000! --ignore-time-conflict -u old --default-sig-expire 1d",
    );
    says(&publisher.verify(archive, "old.gpg").await, "the signature of its provenance file has expired");
    publisher.sign_again("-u old --digest-algo SHA1");
    says(&publisher.verify(archive, "old.gpg").await, "a weak or unknown hash");
}

#[tokio::test]
async fn a_repository_or_a_registry_has_all_its_charts_verified() {
    let Some(publisher) = Publisher::new().filter(|_| installed(&["docker-registry"])) else { return };
    let home = &publisher.0;
    publisher.key("main", "ed25519");
    publisher.key("other", "ed25519");
    publisher.package("1.0.0", "main");
    home.publish("web", &["2.0.0"], "unsigned");
    let (server, registry) = (Server::files(home.path("site")), start(home, "plain", ""));
    let charts = format!("oci://{}/charts", registry.host);
    for version in ["1.0.0", "2.0.0"] {
        home.helm(&format!(
            "push site/web-{version}.tgz {charts} --plain-http --username me --password HUSH"
        ));
    }
    let trusting = |url: &str, keyring: &str| {
        let shop = Repository { verify: true, keyring: Some(keyring.to_owned()), ..at(url) };
        home.with_repository(shop, &[("SHOP_USERNAME", "me"), ("SHOP_PASSWORD", "HUSH")])
    };
    for url in [&server.url, &charts] {
        home.clear_cache();
        let options = trusting(url, "main.gpg");
        let offline = Options { offline: true, ..options.clone() };
        let unverified = ChartRequest { verify: Some(false), ..home.request("shop/web", "") };
        for version in [None, Some("1.0.0".to_owned())] {
            Sources::new(options.clone())
                .chart(&ChartRequest { version, ..unverified.clone() })
                .await
                .unwrap();
        }
        says(&home.load(offline.clone(), "shop/web", "1.0.0").await, "its provenance file that is missing");
        home.load(options.clone(), "shop/web", "1.0.0").await.unwrap();
        home.load(offline, "shop/web", "1.0.0").await.unwrap();
        says(&home.load(trusting(url, "other.gpg"), "shop/web", "1.0.0").await, "not in the keyring");
        home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "^2", url)]));
        for reference in ["shop/web", "parent"] {
            says(&home.load(options.clone(), reference, "").await, "it has no provenance file");
        }
    }
    publisher.verify(&format!("{}/web-1.0.0.tgz", server.url), "main.gpg").await.unwrap();

    home.write(
        "site/index.yaml",
        "apiVersion: v1\nentries: {web: [{version: 3.0.0, urls: [web-1.0.0.tgz]}]}",
    );
    let older = home.load(trusting(&server.url, "main.gpg"), "shop/web", "3.0.0").await;
    says(&older, "is for web-1.0.0.tgz, and not for web-3.0.0.tgz");
}
