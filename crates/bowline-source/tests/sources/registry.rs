//! A real OCI registry with a password, to which Helm has pushed.

use bowline_core::{ErrorClass, Secret};
use bowline_source::{Flags, LockRequest, Options};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::local::{depending_on, subcharts};
use crate::lockfile::relock;
use crate::server::Server;
use crate::support::{Daemon, Home, installed, keeps_quiet, says};

/// Every registry of a home has the same storage.
pub fn start(home: &Home, name: &str, tls: &str) -> Daemon {
    home.write("htpasswd", format!("me:{}\n", bcrypt::hash("HUSH", 4).unwrap()));
    Daemon::start(&home.path(&format!("{name}.log")), |host| {
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {}}}}}\n\
             auth: {{htpasswd: {{realm: test, path: htpasswd}}}}\nhttp: {{addr: '{host}', tls: {{{tls}}}}}\n",
            home.path("storage").display()
        );
        let mut command = home.command("docker-registry");
        command.arg("serve").arg(home.write(&format!("{name}.yaml"), config));
        command
    })
}

/// Returns the digest of the manifest.
pub fn push(home: &Home, registry: &Daemon, version: &str, description: &str) -> String {
    home.package("web", &[version], description);
    let login = "--plain-http --username me --password HUSH";
    let printed = home.helm(&format!("push site/web-{version}.tgz oci://{}/charts {login}", registry.host));
    printed.lines().find_map(|line| line.strip_prefix("Digest: ")).unwrap().to_owned()
}

fn with_password(home: &Home, password: &str, flags: Flags) -> Options {
    let flags = Flags { username: Some("me".into()), password: Some(Secret::new(password)), ..flags };
    Options { flags, ..home.options() }
}

#[tokio::test]
async fn pulls_with_a_password() {
    if !installed(&["docker-registry"]) {
        return;
    }
    let home = Home::new();
    let registry = start(&home, "plain", "");
    let digest = push(&home, &registry, "1.0.0", "first");
    push(&home, &registry, "1.2.0+b1", "first");
    let charts = format!("oci://{}/charts", registry.host);
    let (web, options) = (format!("{charts}/web"), home.with_shop(&charts));

    says(&home.load(home.options(), &web, "").await, "set NAME_USERNAME and NAME_PASSWORD");
    let wrong = home.load(with_password(&home, "HUSH2", Flags::default()), &web, "").await;
    says(&wrong, "give no access");
    keeps_quiet(&wrong);

    home.helm(&format!("registry login {} --plain-http --username me --password HUSH", registry.host));
    for (reference, requested, version) in [
        (web.as_str(), "", "1.2.0+b1"),
        ("shop/web", "~1.0", "1.0.0"),
        (&web, "1.2.0+b1", "1.2.0+b1"),
        (&format!("{web}:1.2.0_b1"), "", "1.2.0+b1"),
        (&format!("{web}@{digest}"), "", "1.0.0"),
    ] {
        assert_eq!(
            home.load(options.clone(), reference, requested).await.unwrap().version,
            version,
            "{reference}"
        );
    }
    assert_eq!(home.load(home.offline(), &web, "~1.0").await.unwrap().version, "1.0.0");
    says(&home.load(home.options(), &web, "1.2.0").await, "has nothing under `1.2.0`");
    says(&home.load(home.options(), &format!("{web}@{digest}"), "2.0.0").await, "has version 1.0.0");
    says(&home.load(options.clone(), "shop/gone", "").await, "does not exist");

    home.chart("parent", "parent", "1.0.0", &depending_on(&[("web", "^1", &charts)]));
    assert_eq!(subcharts(&home.load(home.options(), "parent", "").await.unwrap()), ["web-1.2.0+b1"]);

    home.write(
        "moved/index.yaml",
        format!("apiVersion: v1\nentries: {{web: [{{version: 1.0.0, urls: ['{web}:1.0.0']}}]}}"),
    );
    let moved = Server::files(home.path("moved"));
    assert_eq!(home.load(home.with_shop(&moved.url), "shop/web", "").await.unwrap().version, "1.0.0");

    dockers_credentials_are_the_fallback(&home, &registry.host, &web).await;

    relock(&options, &LockRequest { charts: vec![home.request(&web, "~1.0")], ..LockRequest::default() })
        .await;
    push(&home, &registry, "1.0.0", "second");
    assert_eq!(home.load(options.clone(), &web, "~1.0").await.unwrap().chart.metadata().description, "first");
    home.clear_cache();
    says(&home.load(options, &web, "~1.0").await, "no longer has the content");
}

async fn dockers_credentials_are_the_fallback(home: &Home, host: &str, web: &str) {
    let stored = home.read(".config/helm/registry/config.json");
    home.write(".config/helm/registry/config.json", r#"{"credsStore": "empty"}"#);
    home.script("docker-credential-empty", "echo credentials not found in native keychain; exit 1");
    home.script(
        "docker-credential-test",
        &format!(r#"[ "$1 $(cat)" = "get {host}" ] && echo '{{"Username": "me", "Secret": "HUSH"}}'"#),
    );

    home.write(".docker/config.json", r#"{"credsStore": "absent"}"#);
    says(&home.load(home.options(), web, "").await, "`docker-credential-absent` was not found");
    for config in [stored, format!(r#"{{"credsStore": "absent", "credHelpers": {{"{host}": "test"}}}}"#)] {
        home.write(".docker/config.json", config);
        home.load(home.options(), web, "").await.unwrap();
    }
}

/// Writes `NAME.crt` and `NAME.key`. Without an issuer it is a self-signed authority.
pub fn certify(
    home: &Home,
    name: &str,
    issuer: Option<&CertifiedIssuer<KeyPair>>,
) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    let key = KeyPair::generate().unwrap();
    home.write(&format!("{name}.key"), key.serialize_pem());
    let certified = match issuer {
        Some(issuer) => CertifiedIssuer::signed_by(parameters, key, issuer),
        None => {
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(parameters, key)
        }
    };
    let certified = certified.unwrap();
    home.write(&format!("{name}.crt"), certified.pem());
    certified
}

#[tokio::test]
async fn pulls_over_tls_with_a_private_authority() {
    if !installed(&["docker-registry"]) {
        return;
    }
    let home = Home::new();
    push(&home, &start(&home, "plain", ""), "1.0.0", "first");
    let authority = certify(&home, "ca", None);
    certify(&home, "server", Some(&authority));
    certify(&home, "client", Some(&authority));
    certify(&home, "lone", None);
    let file = |name: &str| Some(home.path(name));
    let trusting = |name| Flags { ca_file: file(name), ..Flags::default() };
    let pull = async |host: &str, flags| {
        home.clear_cache();
        home.load(with_password(&home, "HUSH", flags), &format!("oci://{host}/charts/web"), "").await
    };

    let private = start(&home, "private", "certificate: server.crt, key: server.key");
    pull(&private.host, trusting("ca.crt")).await.unwrap();
    pull(&private.host, Flags { insecure_skip_tls_verify: true, ..Flags::default() }).await.unwrap();
    let untrusted = pull(&private.host, trusting("lone.crt")).await;
    says(&untrusted, "BOWLINE_CA_FILE");
    assert_eq!(untrusted.unwrap_err().class, ErrorClass::Other);
    says(&pull(&private.host, trusting("ca.key")).await, "holds no certificate");
    let mut options = with_password(&home, "HUSH", Flags::default());
    options.environment = options.environment.with("BOWLINE_CA_FILE", home.path("ca.crt"));
    home.load(options, &format!("oci://{}/charts/web", private.host), "").await.unwrap();

    let lone = start(&home, "lone", "certificate: lone.crt, key: lone.key");
    pull(&lone.host, trusting("lone.crt")).await.unwrap();
    says(&pull(&lone.host, trusting("ca.crt")).await, "invalid peer certificate");
    says(
        &pull(&lone.host.replace("127.0.0.1", "localhost"), trusting("lone.crt")).await,
        "not valid for name",
    );

    let mutual = start(&home, "mutual", "certificate: server.crt, key: server.key, clientcas: [ca.crt]");
    assert!(pull(&mutual.host, trusting("ca.crt")).await.is_err());
    let identity =
        Flags { cert_file: file("client.crt"), key_file: file("client.key"), ..trusting("ca.crt") };
    pull(&mutual.host, identity).await.unwrap();
}
