//! Kubeconfigs and proxy settings, each given to the real kubectl and to bowline.
//!
//! A form ends in what the server sees of both, or in `refused:` and words of bowline's error.

use std::process::Command;

use crate::support::documents::SETTINGS;
use crate::support::{TestStack, Witness, find_program};

const CLUSTER: &str = "server: 'https://127.0.0.1:$PORT', certificate-authority: ca.pem";
const USER: &str = "token: t";

struct Comparison {
    stack: TestStack,
    witness: Witness,
    kubectl: std::path::PathBuf,
    disagreements: Vec<String>,
}

impl Comparison {
    fn start(name: &str) -> Option<Self> {
        let kubectl = find_program("kubectl")?;
        let stack = TestStack::offline(name);
        stack.chart("app", &[SETTINGS]).app("");
        Some(Self { witness: Witness::start(&stack), stack, kubectl, disagreements: Vec::new() })
    }

    /// `cluster` and `user` are the insides of flow mappings.
    fn form(&mut self, cluster: &str, user: &str, variables: &str, expected: &str) {
        self.files(
            &[("config", &kubeconfig(cluster, user))],
            &format!("KUBECONFIG=config;{variables}"),
            expected,
        );
    }

    /// `variables` are separated by semicolons.
    fn files(&mut self, files: &[(&str, &str)], variables: &str, expected: &str) {
        let mut bowline = self.stack.command("diff");
        let mut kubectl = Command::new(&self.kubectl);
        kubectl.arg("version").current_dir(self.stack.path("")).env_clear();
        kubectl.envs(bowline.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let variables = self.witness.expand(variables);
        let [(by_kubectl, kubectl_run), (by_bowline, run)] = [&mut kubectl, &mut bowline].map(|command| {
            for (path, text) in files {
                self.stack.file(path, self.witness.expand(text));
            }
            command.envs(variables.split(';').filter_map(|variable| variable.split_once('=')));
            let run = self.stack.start(command).finish();
            (self.witness.take(), run)
        });
        let is_as_expected = match expected.strip_prefix("refused: ") {
            Some(words) => by_bowline.is_none() && run.stderr.contains(words),
            None => by_bowline == Some(self.witness.expand(expected)),
        };
        if by_kubectl != by_bowline || !is_as_expected || run.code != Some(1) || run.stderr.contains("hush") {
            self.disagreements.push(format!(
                "{files:?} {variables}\nexpected: {expected}\nkubectl: {by_kubectl:?} {}bowline: {by_bowline:?} {}",
                kubectl_run.stderr, run.stderr
            ));
        }
    }

    fn finish(self) {
        assert!(self.disagreements.is_empty(), "{}", self.disagreements.join("\n"));
    }
}

fn kubeconfig(cluster: &str, user: &str) -> String {
    format!(
        "current-context: c\ncontexts: [{{name: c, context: {{cluster: c, user: u}}}}]\n\
         clusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]\n"
    )
}

#[test]
fn servers_and_their_certificates() {
    let Some(mut both) = Comparison::start("forms-servers") else { return };
    let encoded = both.witness.expand("$ca.pem");
    let wrapped = |end: &str| {
        let lines: Vec<_> = encoded.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        format!("certificate-authority-data: \"{}{end}\"", lines.join(end))
    };
    both.stack.file(
        "bundle.pem",
        format!("# two\n{}{}", both.stack.read("other-ca.pem"), both.stack.read("ca.pem"))
            .replace('\n', "\r\n"),
    );
    for (port, keys, variables, expected) in [
        ("$PORT", "certificate-authority-data: $ca.pem", "", "Bearer t"),
        ("$PORT", &wrapped("\\n"), "", "Bearer t"),
        ("$PORT", &wrapped("\\r\\n"), "", "Bearer t"),
        ("$PORT", &wrapped(" "), "", "refused: `certificate-authority-data` is not base64"),
        ("$PORT", "certificate-authority-data: aHVzaA==", "", "refused: holds no certificate"),
        ("$PORT", "certificate-authority: bundle.pem", "", "Bearer t"),
        (
            "$PORT",
            "certificate-authority: ca.pem, certificate-authority-data: '', tls-server-name: '', proxy-url: ''",
            "",
            "Bearer t",
        ),
        (
            "$PORT",
            "certificate-authority: '', certificate-authority-data: $ca.pem, extensions: null, new-key: 1",
            "",
            "Bearer t",
        ),
        (
            "$PORT",
            "certificate-authority: ca.pem, certificate-authority-data: $ca.pem",
            "",
            "refused: it has both",
        ),
        ("$PORT", "certificate-authority: absent.pem", "", "refused: absent.pem"),
        (
            "$PORT",
            "certificate-authority: ca.pem, insecure-skip-tls-verify: true",
            "",
            "refused: it has both",
        ),
        ("$PORT", "insecure-skip-tls-verify: yes", "", "Bearer t"),
        ("$PORT", "insecure-skip-tls-verify: 'true'", "", "refused: config:3:"),
        ("$PORT", "", "", "refused: UnknownIssuer"),
        ("$PORT", "", "SSL_CERT_FILE=ca.pem", "Bearer t"),
        (
            "$PORT",
            "certificate-authority: other-ca.pem",
            "SSL_CERT_FILE=ca.pem;BOWLINE_CA_FILE=ca.pem",
            "refused: UnknownIssuer",
        ),
        ("$PORT", "certificate-authority: server.pem", "", "Bearer t"),
        ("$PORT", "certificate-authority: alice.pem", "", "refused: invalid peer certificate"),
        ("$SELF", "certificate-authority: self.pem", "", "Bearer t"),
        ("$SELF", "", "SSL_CERT_FILE=self.pem", "Bearer t"),
        ("$SELF", "certificate-authority: ca.pem", "", "refused: UnknownIssuer"),
        ("$MARKED", "certificate-authority: ca.pem", "", "Bearer t"),
        ("$EXPIRED", "certificate-authority: ca.pem", "", "refused: expired"),
        ("$EXPIRED", "certificate-authority: expired.pem", "", "refused: expired"),
        ("$MISNAMED", "certificate-authority: misnamed.pem", "", "refused: not valid for name"),
        (
            "$MISNAMED",
            "certificate-authority: ca.pem, tls-server-name: other.invalid",
            "",
            "named other.invalid, Bearer t",
        ),
        ("$OLD", "insecure-skip-tls-verify: true", "", "Bearer t"),
        ("$OLD12", "insecure-skip-tls-verify: true", "", "Bearer t"),
        ("$OLD", "certificate-authority: old.pem", "", "refused: NotValidForName"),
    ] {
        both.form(&format!("server: 'https://127.0.0.1:{port}', {keys}"), USER, variables, expected);
    }
    for (server, expected) in [
        ("https://127.0.0.1:$PORT/", "Bearer t"),
        ("HTTPS://127.0.0.1:$PORT", "Bearer t"),
        ("https://127.0.0.1:$PORT/k8s/clusters/c-1/?x=1", "/k8s/clusters/c-1/version, Bearer t"),
        ("https://me:p%40ss@127.0.0.1:$PORT", "me:p@ss"),
        ("http://127.0.0.1:$PLAIN", ""),
        ("127.0.0.1:$PLAIN", ""),
        ("127.0.0.1:$PORT", "refused: does not start with https://"),
        ("127.0.0.1:$PLAIN/path", "refused: `server` is not a valid URL"),
        ("tcp://127.0.0.1:$PORT", "refused: `server` is not a valid URL"),
        ("https://127.0.0.1:port", "refused: invalid port"),
    ] {
        both.form(&format!("server: '{server}', certificate-authority: ca.pem"), USER, "", expected);
    }
    both.finish();
}

#[test]
fn tokens_passwords_and_client_certificates() {
    let Some(mut both) = Comparison::start("forms-users") else { return };
    both.stack.file("line", "f\n").file("padded", " f\r\n\n").file("empty", "").file("two", "hush\nhush\n");
    let oidc = |keys: &str| {
        let provider =
            "client-id: c, idp-issuer-url: 'https://127.0.0.1:$PORT', idp-certificate-authority: ca.pem";
        format!("auth-provider: {{name: oidc, config: {{{provider}, {keys}}}}}")
    };
    let [expired, valid, renewed] = [1, 8_000_000_000, 9_000_000_000].map(Witness::id_token);
    for (user, expected) in [
        ("tokenFile: line", "Bearer f"),
        ("tokenFile: padded, token: ''", "Bearer f"),
        ("tokenFile: line, token: stale", "Bearer f"),
        ("tokenFile: absent, token: t", "Bearer t"),
        ("tokenFile: empty, token: t", "Bearer t"),
        ("tokenFile: '', token: t", "Bearer t"),
        ("tokenFile: absent", "refused: absent"),
        ("tokenFile: empty", "refused: is empty"),
        ("tokenFile: two", "refused: line break"),
        ("token: \"hush\\n\"", "refused: line break"),
        ("token: [hush]", "refused: expected text, found a list"),
        ("token: t, username: '', password: '', as: '', exec: null, auth-provider: null", "Bearer t"),
        (
            "token: t, client-certificate-data: '', client-key-data: '', client-certificate: '', client-key: ''",
            "Bearer t",
        ),
        ("username: me, password: 'p:é'", "me:p:é"),
        ("username: me", "me:"),
        ("username: me, password: hush, token: hush", "refused: it has both"),
        ("username: me, password: hush, tokenFile: line", "refused: it has both"),
        ("client-certificate: alice.pem, client-key: alice.key", "certificate"),
        ("client-certificate-data: $alice.pem, client-key: alice.key, token: t", "certificate, Bearer t"),
        ("client-certificate-data: $old.pem, client-key-data: $old.key", "old certificate"),
        ("client-key: alice.key, token: t", "Bearer t"),
        ("client-certificate: alice.pem", "refused: no `client-key`"),
        ("client-certificate: alice.pem, client-key: server.key", "refused: does not belong"),
        ("client-certificate: alice.pem, client-key: alice.pem", "refused: holds no private key"),
        (
            "client-certificate: alice.pem, client-certificate-data: $alice.pem, client-key: alice.key",
            "refused: it has both",
        ),
        (
            "token: t, as: bob, as-uid: '7', as-groups: [a, b], as-user-extra: {x.io/y: [z]}",
            "Bearer t, extra-x.io%2fy=z, group=a, group=b, uid=7, user=bob",
        ),
        ("token: t, as-groups: [a]", "refused: but no `as`"),
        ("auth-provider: {name: gcp}", "refused: gke-gcloud-auth-plugin"),
        (&oidc(&format!("id-token: {valid}")), &format!("Bearer {valid}")),
        (&oidc(&format!("id-token: {expired}")), "refused: no `refresh-token`"),
        (&oidc(&format!("id-token: {expired}, refresh-token: hush")), "refused: invalid_grant"),
        (&oidc(&format!("id-token: {expired}, refresh-token: first")), &format!("Bearer {renewed}")),
    ] {
        both.form(CLUSTER, user, "", expected);
    }
    assert!(both.stack.read("config").contains(&format!("id-token: {renewed}, refresh-token: second")));
    both.finish();
}

#[test]
fn credential_plugins() {
    let Some(mut both) = Comparison::start("forms-plugins") else { return };
    let print = r#"printf '{"kind": "ExecCredential", "apiVersion": "client.authentication.k8s.io/%s", "status": %s}'"#;
    both.stack.script("../bin/say", &format!(r#"{print} "${{V:-v1beta1}}" "$1""#));
    both.stack.script("ask", r#"case $KUBERNETES_EXEC_INFO in *"$1"*) say '{"token": "told"}' ;; *) say '{"token": "untold"}' ;; esac"#);
    both.stack.script("fail", "echo hush; echo log in first >&2; exit 3").script("chat", "echo hush: [");
    let beta = |keys: &str| format!("exec: {{apiVersion: client.authentication.k8s.io/v1beta1, {keys}}}");
    let saying = |status: serde_json::Value| beta(&format!("command: say, args: ['{status}']"));
    let v1 = |keys: &str| {
        let says = r#"command: say, args: ['{"token": "p"}'], env: [{name: V, value: v1}]"#;
        format!("exec: {{apiVersion: client.authentication.k8s.io/v1, {says}, {keys}}}")
    };
    let old = both.stack.read("old.pem").split_once('\n').unwrap().1.to_owned();
    for (user, expected) in [
        (saying(serde_json::json!({"token": "p", "expirationTimestamp": null})), "Bearer p"),
        (
            saying(serde_json::json!({"token": "p", "expirationTimestamp": "2001-01-01T01:00:00+01:00"})),
            "Bearer p",
        ),
        (
            saying(serde_json::json!({"token": "hush", "expirationTimestamp": "soon"})),
            "refused: `expirationTimestamp`",
        ),
        (
            saying(serde_json::json!({"clientCertificateData": old, "clientKeyData": old, "token": "p"})),
            "old certificate, Bearer p",
        ),
        (saying(serde_json::json!({"clientKeyData": "hush"})), "refused: but not both"),
        (saying(serde_json::json!({})), "refused: neither a token nor a certificate"),
        (v1("interactiveMode: Never"), "Bearer p"),
        (v1("interactiveMode: Always"), "refused: needs a terminal"),
        (v1("interactiveMode: Sometimes"), "refused: `Sometimes`"),
        (v1(""), "refused: no `interactiveMode`"),
        (v1("").replace("k8s.io/v1", "k8s.io/v1beta1"), "refused: but the kubeconfig asks for"),
        (v1("").replace("k8s.io/v1", "k8s.io/v1alpha1"), "refused: v1alpha1"),
        (beta(r#"command: ./ask, args: ['"interactive":false'], env: null"#), "Bearer told"),
        (beta("command: ./ask, args: [certificate-authority-data]"), "Bearer untold"),
        (beta("command: ./ask, args: ['$ca.pem'], provideClusterInfo: true"), "Bearer told"),
        (
            beta(r#"command: ./ask, args: ['"config":{"audience":"a"}'], provideClusterInfo: true"#),
            "Bearer told",
        ),
        (beta("command: absent, installHint: get it from the wiki"), "refused: get it from the wiki"),
        (beta("command: ask"), "refused: `ask` was not found"),
        (beta("command: ''"), "refused: no `command`"),
        (beta("command: ./fail"), "refused: log in first"),
        (beta("command: ./chat"), "refused: not an ExecCredential"),
        (beta("command: ./fail") + ", token: t", "Bearer t"),
        (beta("command: ./fail") + ", client-certificate: alice.pem, client-key: alice.key", "certificate"),
    ] {
        let extension = "extensions: [{name: client.authentication.k8s.io/exec, extension: {audience: a}}]";
        both.form(&format!("{CLUSTER}, {extension}"), &user, "", expected);
    }
    both.finish();
}

#[test]
fn files_and_their_merging() {
    let Some(mut both) = Comparison::start("forms-files") else { return };
    let plain = kubeconfig(CLUSTER, USER);
    let twice = plain.replace("users: [", "users: [{name: u}, ");
    for (text, expected) in [
        (format!("\u{feff}{}", plain.replace('\n', "\r\n")), "Bearer t"),
        (
            format!("---\napiVersion: v1\nkind: Config\npreferences: {{}}\n{plain}---\nother: document\n"),
            "Bearer t",
        ),
        (format!("login: &login {{token: t}}\n{}", kubeconfig(CLUSTER, "<<: *login")), "Bearer t"),
        (kubeconfig(CLUSTER, "token: early, token: t"), "Bearer t"),
        (
            plain.replace(
                "users: [",
                "users: [{name: unused, user: {tokenFile: absent, as-uid: x}}, {name: bare}, ",
            ),
            "Bearer t",
        ),
        (twice, "refused: two users named `u`"),
        (format!("kind: Secret\napiVersion: v1\n{plain}"), "refused: not a kubeconfig"),
        (kubeconfig(CLUSTER, "token: *hush"), "refused: config:4:"),
        (plain.replace("current-context: c", "current-context: cc"), "refused: no context named `cc`"),
    ] {
        both.files(&[("config", &text)], "KUBECONFIG=config", expected);
    }
    both.files(
        &[("../home/.kube/config", &plain.replace("ca.pem", "../../stack/ca.pem"))],
        "KUBECONFIG=",
        "Bearer t",
    );
    let files = [
        ("config", plain.as_str()),
        ("empty", ""),
        ("blank", "{current-context: '', clusters: null, users: []}"),
        ("sub/token", "near"),
        ("sub/user", "users: [{name: u, user: {tokenFile: token}}]"),
        (
            "choice",
            "{current-context: d, contexts: [{name: d, context: {cluster: c, user: d}}], users: [{name: d, user: {token: d}}]}",
        ),
    ];
    for (list, expected) in [
        (":absent:empty:blank:config:config:", "Bearer t"),
        ("sub/user:config", "Bearer near"),
        ("config:sub/user:choice", "Bearer t"),
        ("choice:config", "Bearer d"),
        ("config:sub", "refused: cannot read the kubeconfig"),
    ] {
        both.files(&files, &format!("KUBECONFIG={list}"), expected);
    }
    both.finish();
}

#[test]
fn proxies() {
    let Some(mut both) = Comparison::start("forms-proxies") else { return };
    let at = |server: &str| format!("server: '{server}', certificate-authority: ca.pem");
    for (variables, expected) in [
        ("HTTPS_PROXY=http://127.0.0.1:$PROXY", "connect server.invalid, Bearer t"),
        ("https_proxy=127.0.0.1:$PROXY;HTTPS_PROXY=", "connect server.invalid, Bearer t"),
        (
            "HTTPS_PROXY=http://127.0.0.1:$PROXY/;https_proxy=socks5://127.0.0.1:$SOCKS",
            "connect server.invalid, Bearer t",
        ),
        ("HTTPS_PROXY=http://me:p%40ss@127.0.0.1:$PROXY", "connect server.invalid, me:p@ss, Bearer t"),
        ("HTTPS_PROXY=me:p@ss@127.0.0.1:$PROXY", "connect server.invalid, me:p@ss, Bearer t"),
        ("HTTPS_PROXY=http://me:hush@127.0.0.1:$PROXY", "refused: which HTTPS_PROXY names"),
        ("HTTPS_PROXY=https://127.0.0.1:$TLSPROXY", "connect server.invalid, Bearer t"),
        ("HTTPS_PROXY=https://127.0.0.1:$SELF", "refused: went through the proxy https://"),
        ("HTTPS_PROXY=socks5://127.0.0.1:$SOCKS", "socks server.invalid, Bearer t"),
        ("HTTPS_PROXY=socks5h://me:p%40ss@127.0.0.1:$SOCKS", "socks server.invalid, me:p@ss, Bearer t"),
        (
            "HTTPS_PROXY=127.0.0.1:$PROXY;NO_PROXY=.server.invalid,*.server.invalid,ver.invalid",
            "connect server.invalid, Bearer t",
        ),
        (
            "HTTPS_PROXY=127.0.0.1:$PROXY;NO_PROXY=server.invalid:80,server.*,127.0.0.0/8",
            "connect server.invalid, Bearer t",
        ),
    ] {
        both.form(&at("https://server.invalid"), USER, variables, expected);
    }
    for (list, expected) in [
        ("NO_PROXY=,localhost,<local>,", "connect 0.0.0.0, Bearer t"),
        ("NO_PROXY=0.0.0.0:1,10.0.0.0/8,0.0.0.*,.0,::/0", "connect 0.0.0.0, Bearer t"),
        ("NO_PROXY=a.invalid;no_proxy=*", "connect 0.0.0.0, Bearer t"),
        ("NO_PROXY=;no_proxy=0.0.0.0", "Bearer t"),
        ("NO_PROXY=localhost,*", "Bearer t"),
        ("NO_PROXY=,a b, 0.0.0.0:$PORT ,", "Bearer t"),
        ("NO_PROXY=[,0.0.0.9/24", "Bearer t"),
        ("HTTPS_PROXY=;HTTP_PROXY=127.0.0.1:$PROXY;ALL_PROXY=127.0.0.1:$PROXY", "Bearer t"),
    ] {
        both.form(
            &at("https://0.0.0.0:$PORT"),
            USER,
            &format!("HTTPS_PROXY=127.0.0.1:$PROXY;{list}"),
            expected,
        );
    }
    for list in [",localhost", "localhost,", "localhost,*", "localhost,<local>", ""] {
        both.form(CLUSTER, USER, &format!("HTTPS_PROXY=127.0.0.1:$PROXY;NO_PROXY={list}"), "Bearer t");
    }
    both.form(CLUSTER, USER, "HTTPS_PROXY=%zz", "Bearer t");
    let forwarded = "http://server.invalid/version, me:p@ss";
    both.form(&at("http://server.invalid"), USER, "HTTP_PROXY=http://me:p%40ss@127.0.0.1:$PLAIN", forwarded);
    for (proxy, variables, expected) in [
        ("http://127.0.0.1:$PROXY", "NO_PROXY=*", "connect 127.0.0.1, Bearer t"),
        ("socks5://127.0.0.1:$SOCKS", "HTTPS_PROXY=127.0.0.1:$PROXY", "socks [127, 0, 0, 1], Bearer t"),
        ("http://me:hush@127.0.0.1:$PROXY", "", "refused: which `proxy-url` names"),
        ("127.0.0.1:$PROXY", "", "refused: `proxy-url` does not start with"),
        ("ftp://me:hush@127.0.0.1:$PROXY", "", "refused: its scheme"),
    ] {
        both.form(&format!("{CLUSTER}, proxy-url: '{proxy}'"), USER, variables, expected);
    }
    both.finish();
}
