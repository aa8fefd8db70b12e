//! Loopback servers and proxies that note who has reached them, and how. A proxy answers in the server's place, so
//! nothing is passed on and no name is looked up.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::TestStack;

const VERSION_1: &str = include_str!("version-1.pem");
/// `0.0.0.0` reaches a listener on loopback, but is not exempt from proxies.
const NAMES: [&str; 4] = ["127.0.0.1", "0.0.0.0", "server.invalid", "other.invalid"];

/// Answers 418 to all but the two requests of an OIDC provider.
pub struct Witness {
    /// Each `$NAME` of [`Witness::expand`], longest first.
    placeholders: Vec<(String, String)>,
    log: Arc<Mutex<Vec<String>>>,
}

/// What a connection passes before its request is read.
#[derive(Clone)]
enum Layer {
    Tls(Arc<ServerConfig>),
    /// An HTTP proxy, which takes `me:p@ss` or no login.
    Proxy,
    Socks,
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

impl Witness {
    /// Writes `ca.pem`, `other-ca.pem`, and `NAME.pem` and `NAME.key` for each certificate below.
    ///
    /// `$NAME.pem` stands for the base64 of such a file, and `$NAME` in capitals for the port of a listener.
    pub fn start(stack: &TestStack) -> Self {
        let mut witness = Self { placeholders: Vec::new(), log: Arc::default() };
        let issuer = authority("ca", Vec::new());
        let own = authority("self", NAMES.map(str::to_owned).to_vec());
        let mut files = vec![
            ("ca.pem".to_owned(), issuer.pem()),
            ("other-ca.pem".to_owned(), authority("other", Vec::new()).pem()),
        ];
        let mut tls = |name: &str, (certificate, key): (String, String)| {
            let layer = Layer::Tls(server_config(&certificate, &key, name == "old12"));
            files.extend([(format!("{name}.pem"), certificate), (format!("{name}.key"), key)]);
            layer
        };
        let server = tls("server", issue(&issuer, |_| ()));
        tls("alice", issue(&issuer, |_| ()));
        let misnamed = |params: &mut CertificateParams| params.subject_alt_names.drain(..3).for_each(drop);
        let listeners = [
            ("PORT", vec![server.clone()]),
            ("SELF", vec![tls("self", (own.pem(), own.key().serialize_pem()))]),
            (
                "MARKED",
                vec![tls(
                    "marked",
                    issue(&issuer, |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained)),
                )],
            ),
            (
                "EXPIRED",
                vec![tls(
                    "expired",
                    issue(&issuer, |params| params.not_after = rcgen::date_time_ymd(2001, 1, 1)),
                )],
            ),
            ("MISNAMED", vec![tls("misnamed", issue(&issuer, misnamed))]),
            ("OLD", vec![tls("old", (VERSION_1.to_owned(), VERSION_1.to_owned()))]),
            ("OLD12", vec![tls("old12", (VERSION_1.to_owned(), VERSION_1.to_owned()))]),
            ("PLAIN", Vec::new()),
            ("PROXY", vec![Layer::Proxy, server.clone()]),
            ("TLSPROXY", vec![server.clone(), Layer::Proxy, server.clone()]),
            ("SOCKS", vec![Layer::Socks, server]),
        ];
        for (name, layers) in listeners {
            let port = witness.listen(layers);
            witness.placeholders.push((format!("${name}"), port.to_string()));
        }
        for (name, text) in files {
            witness.placeholders.push((format!("${name}"), BASE64_STANDARD.encode(&text)));
            stack.file(&name, text);
        }
        witness.placeholders.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        witness
    }

    pub fn expand(&self, text: &str) -> String {
        self.placeholders.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// What the first connection since the last call has shown, such as `connect server.invalid, Bearer t`. `None`
    /// if no request has arrived.
    pub fn take(&self) -> Option<String> {
        std::mem::take(&mut *self.log.lock().unwrap()).into_iter().next()
    }

    /// An unsigned JWT.
    pub fn id_token(expires: u64) -> String {
        format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()))
    }

    fn listen(&self, layers: Vec<Layer>) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let log = self.log.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (layers, log) = (layers.clone(), log.clone());
                thread::spawn(move || {
                    serve(Box::new(socket.try_clone()?), &layers, &log).ok();
                    // Closing with unread bytes would reset the connection, which clients answer with retries.
                    socket.shutdown(std::net::Shutdown::Write)?;
                    io::copy(&mut &socket, &mut io::sink())
                });
            }
        });
        port
    }
}

fn authority(name: &str, names: Vec<String>) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key.
fn issue(issuer: &CertifiedIssuer<'_, KeyPair>, change: impl Fn(&mut CertificateParams)) -> (String, String) {
    let mut params = CertificateParams::new(NAMES.map(str::to_owned)).unwrap();
    change(&mut params);
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, issuer).unwrap().pem(), key.serialize_pem())
}

fn server_config(certificate: &str, key: &str, is_tls12: bool) -> Arc<ServerConfig> {
    let provider = Arc::new(default_provider());
    let key = provider.key_provider.load_private_key(PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
    let certified = CertifiedKey::new(
        vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()],
        key.unwrap(),
    );
    let version = if is_tls12 { &rustls::version::TLS12 } else { &rustls::version::TLS13 };
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
    let builder = builder.with_client_cert_verifier(Arc::new(AnyClient));
    Arc::new(builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(certified))))
}

fn serve(mut stream: Box<dyn Stream>, layers: &[Layer], log: &Mutex<Vec<String>>) -> io::Result<()> {
    let mut facts = Vec::new();
    for layer in layers {
        match layer {
            Layer::Tls(config) => stream = accept_tls(stream, config, &mut facts)?,
            Layer::Proxy => accept_tunnel(&mut stream, &mut facts)?,
            Layer::Socks => accept_socks(&mut stream, &mut facts)?,
        }
    }
    let Head { target, mut headers } = Head::read(&mut stream)?;
    let header = |name: &str| headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str());
    let body = take(&mut stream, header("content-length").map_or(0, |length| length.parse().unwrap()))?;
    let path = target.split('?').next().unwrap();
    if path == "/.well-known/openid-configuration" {
        let endpoint = format!("https://{}/token", header("host").unwrap());
        return answer(&mut stream, 200, &json!({"token_endpoint": endpoint}).to_string());
    }
    if path == "/token" && String::from_utf8_lossy(&body).contains("refresh_token=first") {
        let tokens = json!({"access_token": "a", "id_token": Witness::id_token(9_000_000_000), "refresh_token": "second"});
        return answer(&mut stream, 200, &tokens.to_string());
    }
    if path == "/token" {
        return answer(&mut stream, 400, r#"{"error": "invalid_grant"}"#);
    }
    if path != "/version" {
        facts.push(path.to_owned());
    }
    headers.sort();
    for (name, value) in headers {
        if name.ends_with("authorization") {
            facts.push(readable(&value));
        } else if let Some(what) = name.strip_prefix("impersonate-") {
            facts.push(format!("{what}={value}"));
        }
    }
    log.lock().unwrap().push(facts.join(", "));
    answer(&mut stream, 418, "")
}

fn accept_tls(
    mut stream: Box<dyn Stream>,
    config: &Arc<ServerConfig>,
    facts: &mut Vec<String>,
) -> io::Result<Box<dyn Stream>> {
    let mut connection = ServerConnection::new(config.clone()).unwrap();
    while connection.is_handshaking() {
        if let Err(error) = connection.complete_io(&mut stream) {
            // As Go's servers answer a request without TLS.
            answer(&mut stream, 400, "").ok();
            return Err(error);
        }
    }
    if connection.server_name() == Some("other.invalid") {
        facts.push("named other.invalid".to_owned());
    }
    if let Some([certificate, ..]) = connection.peer_certificates() {
        let is_old = *certificate == CertificateDer::from_pem_slice(VERSION_1.as_bytes()).unwrap();
        facts.push(if is_old { "old certificate" } else { "certificate" }.to_owned());
    }
    Ok(Box::new(StreamOwned::new(connection, stream)))
}

fn accept_tunnel(stream: &mut dyn Stream, facts: &mut Vec<String>) -> io::Result<()> {
    let head = Head::read(stream)?;
    let login =
        head.headers.iter().find(|(name, _)| name == "proxy-authorization").map(|(_, value)| readable(value));
    if login.as_ref().is_some_and(|login| login != "me:p@ss") {
        answer(stream, 407, "")?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    facts.push(format!("connect {}", head.target.split(':').next().unwrap()));
    facts.extend(login);
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    stream.flush()
}

fn accept_socks(stream: &mut dyn Stream, facts: &mut Vec<String>) -> io::Result<()> {
    const WITH_PASSWORD: u8 = 2;
    const BY_NAME: u8 = 3;
    let counted = |stream: &mut dyn Stream| take(stream, 1).and_then(|length| take(stream, length[0].into()));
    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    take(stream, 1)?;
    let mut login = None;
    if counted(stream)?.contains(&WITH_PASSWORD) {
        stream.write_all(&[5, WITH_PASSWORD])?;
        take(stream, 1)?;
        login = Some(format!("{}:{}", text(counted(stream)?), text(counted(stream)?)));
        stream.write_all(&[1, 0])?;
    } else {
        stream.write_all(&[5, 0])?;
    }
    let host = if take(stream, 4)?[3] == BY_NAME {
        text(counted(stream)?)
    } else {
        format!("{:?}", take(stream, 4)?)
    };
    take(stream, 2)?;
    facts.push(format!("socks {host}"));
    facts.extend(login);
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
}

/// Decodes a basic login.
fn readable(authorization: &str) -> String {
    match authorization.strip_prefix("Basic ") {
        Some(login) => String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap(),
        None => authorization.to_owned(),
    }
}

struct Head {
    target: String,
    /// With their names in lower case.
    headers: Vec<(String, String)>,
}

impl Head {
    /// Reads no further than the head's end.
    fn read(stream: &mut dyn Stream) -> io::Result<Self> {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            bytes.extend(take(stream, 1)?);
        }
        let text = String::from_utf8_lossy(&bytes);
        let headers = text.lines().skip(1).filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        Ok(Self { target: text.split(' ').nth(1).unwrap().to_owned(), headers })
    }
}

fn take(stream: &mut dyn Stream, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn answer(stream: &mut dyn Stream, status: u16, body: &str) -> io::Result<()> {
    let headers =
        format!("connection: close\r\ncontent-type: application/json\r\ncontent-length: {}", body.len());
    stream.write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    stream.flush()
}

/// Asks for a certificate, and takes any or none.
#[derive(Debug)]
struct AnyClient;

impl ClientCertVerifier for AnyClient {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}
