//! A loopback proxy that injects faults: plain HTTP in front, a sandbox's credentials behind.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::blocking::Client;
use reqwest::{Certificate, Identity};
use serde_json::{Value, json};

use super::TestStack;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

pub enum Verdict {
    Forward,
    Answer(u16, String),
    /// The server never sees the request.
    ResetBefore,
    /// The server carries the request out, and its reply is lost.
    ResetAfter,
    /// The reply breaks off after this many bytes.
    Cut(u64),
}

/// Serves until the process ends.
pub struct Proxy {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Request {
    pub fn is_for_lock(&self) -> bool {
        self.path.contains("/leases")
    }
}

impl Verdict {
    /// A refusal in the API server's own form.
    pub fn status(code: u16, reason: &str, message: &str) -> Self {
        Self::Answer(
            code,
            json!({"kind": "Status", "code": code, "reason": reason, "message": message}).to_string(),
        )
    }
}

impl Proxy {
    /// Writes `proxy.yaml` into the stack's folder, for `--kubeconfig`.
    pub fn start(stack: &TestStack, judge: impl Fn(&Request) -> Verdict + Send + Sync + 'static) -> Self {
        let config: Value = serde_json::from_slice(&fs::read(stack.cluster().kubeconfig()).unwrap()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (shared, seen) = (Arc::new((Upstream::new(&config), judge)), proxy.seen.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (shared, seen) = (shared.clone(), seen.clone());
                thread::spawn(move || {
                    let request = read_request(&stream)?;
                    seen.lock().unwrap().push(request.clone());
                    shared.0.serve(stream, shared.1(&request), request)
                });
            }
        });
        let kubeconfig = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": proxy.url}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        stack.file("proxy.yaml", kubeconfig.to_string());
        proxy
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

struct Upstream {
    client: Client,
    server: String,
}

impl Upstream {
    fn new(config: &Value) -> Self {
        let (cluster, user) = (&config["clusters"][0]["cluster"], &config["users"][0]["user"]);
        let pem = |field: &Value| BASE64_STANDARD.decode(field.as_str().unwrap()).unwrap();
        let identity = [pem(&user["client-certificate-data"]), pem(&user["client-key-data"])].concat();
        let client = Client::builder()
            .tls_certs_only([Certificate::from_pem(&pem(&cluster["certificate-authority-data"])).unwrap()])
            .identity(Identity::from_pem(&identity).unwrap())
            .no_proxy()
            .timeout(None);
        Self { client: client.build().unwrap(), server: cluster["server"].as_str().unwrap().to_owned() }
    }

    /// One request for each connection, whose end is that of the reply.
    fn serve(&self, mut stream: TcpStream, verdict: Verdict, request: Request) -> io::Result<()> {
        let head = |code: u16| format!("HTTP/1.1 {code} -\r\nconnection: close\r\n\r\n");
        let mut reply = match &verdict {
            Verdict::Answer(code, body) => return stream.write_all((head(*code) + body).as_bytes()),
            Verdict::ResetBefore => return reset(stream),
            _ => self.forward(request)?,
        };
        let most = match verdict {
            Verdict::ResetAfter => return reset(stream),
            Verdict::Cut(bytes) => bytes,
            _ => u64::MAX,
        };
        stream.write_all(head(reply.status().as_u16()).as_bytes())?;
        io::copy(&mut reply.by_ref().take(most), &mut stream).map(drop)
    }

    fn forward(&self, request: Request) -> io::Result<reqwest::blocking::Response> {
        let Request { method, path, headers, body } = request;
        let message = self.client.request(method.parse().unwrap(), format!("{}{path}", self.server));
        let headers =
            headers.into_iter().filter(|(name, _)| matches!(name.as_str(), "accept" | "content-type"));
        let message = headers.fold(message, |message, (name, value)| message.header(name, value));
        message.body(body).send().map_err(io::Error::other)
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
    let headers = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let headers: Vec<_> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let length = headers.iter().find(|(name, _)| name == "content-length");
    let mut body = String::new();
    reader.take(length.map_or(0, |(_, value)| value.parse().unwrap())).read_to_string(&mut body)?;
    Ok(Request { method: words.next().unwrap(), path: words.next().unwrap(), headers, body })
}

fn reset(stream: TcpStream) -> io::Result<()> {
    tokio::net::TcpSocket::from_std_stream(stream).set_zero_linger()
}
