//! The connections to one API server, and the credentials that go with each request.

mod dial;

use std::error::Error;
use std::sync::{Arc, Mutex};

use bowline_core::dns::is_loopback;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode, Limits};
use bowline_net::{Environment, Identity, Network, Proxy, Trust, client_config};
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderMap, Request, Response, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use kube::client::middleware::BaseUriLayer;
use rustls::pki_types::ServerName;
use tower::ServiceBuilder;
use tower_http::decompression::DecompressionLayer;

use self::dial::Dialer;
use crate::config::{Endpoint, Settings};
use crate::error::Fault;
use crate::login::{Credentials, Login, Session};

type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) struct Transport {
    session: Arc<Session>,
    /// `None` if the caller has supplied the service.
    route: Option<Route>,
    /// The open connections, and the certificate that they have presented.
    pool: Mutex<(Option<Identity>, kube::Client)>,
    anonymity: Option<String>,
}

/// All that a new connection needs but for the client's certificate.
struct Route {
    base: Uri,
    trust: Arc<Trust>,
    server_name: Option<ServerName<'static>>,
    proxy: Option<Proxy>,
    dialer: Dialer,
    compresses: bool,
    headers: HeaderMap,
}

impl Transport {
    /// Loads the credentials, which may run a plugin, and sends nothing.
    pub(crate) async fn new(settings: Settings, environment: &Environment) -> Result<Self, Diagnostic> {
        let server = settings.endpoint.server().to_owned();
        let route = Route::new(settings.endpoint, environment)
            .map_err(|error| error.context(format!("cannot connect to {server}")))?;
        let session = Session::of(settings.login, environment);
        let credentials = session.current().await.map_err(|error| {
            error
                .context(format!("cannot load the credentials for {server}"))
                .with_code(ErrorCode::Unauthenticated)
        })?;
        let pool = (credentials.identity.clone(), route.pool(credentials.identity.as_ref())?);
        Ok(Self { session, route: Some(route), pool: Mutex::new(pool), anonymity: settings.anonymity })
    }

    pub(crate) fn over(service: kube::Client) -> Self {
        let session = Session::of(Login::default(), &Environment::default());
        Self { session, route: None, pool: Mutex::new((None, service)), anonymity: None }
    }

    /// Makes an exchange, and once more if the server refuses the credentials and there are newer ones. A request
    /// that is refused with 401 has had no effect.
    pub(crate) async fn logged_in<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        exchange: impl Fn(Arc<Credentials>) -> F,
    ) -> Result<T, Fault> {
        let mut credentials = self.session.current().await.map_err(Fault::Login)?;
        let mut is_first = true;
        loop {
            let outcome = exchange(credentials.clone()).await;
            if !is_first || !matches!(&outcome, Err(Fault::Refused(status)) if status.code == 401) {
                return outcome;
            }
            let Some(newer) = self.session.replace(&credentials).await.map_err(Fault::Login)? else {
                return outcome;
            };
            credentials = newer;
            is_first = false;
        }
    }

    pub(crate) async fn send(
        &self,
        mut request: Request<Body>,
        credentials: &Credentials,
    ) -> Result<Response<Body>, Fault> {
        if let Some(authorization) = &credentials.authorization {
            request.headers_mut().insert(AUTHORIZATION, authorization.clone());
        }
        if let Some(route) = &self.route {
            request.headers_mut().extend(route.headers.clone());
        }
        let pool = self.pool_for(credentials.identity.as_ref()).map_err(Fault::Login)?;
        pool.send(request).await.map_err(|error| Fault::from_transport(&error))
    }

    /// A certificate is presented when a connection opens, so a new one needs new connections.
    fn pool_for(&self, identity: Option<&Identity>) -> Result<kube::Client, Diagnostic> {
        let mut pool = locked(&self.pool);
        if let Some(route) = &self.route
            && pool.0.as_ref() != identity
        {
            *pool = (identity.cloned(), route.pool(identity)?);
        }
        Ok(pool.1.clone())
    }

    /// What about the way to the server may explain a fault.
    pub(crate) fn notes_on(&self, fault: &Fault) -> Vec<String> {
        let (concerns_route, concerns_login) = match fault {
            Fault::Refused(status) => {
                (status.is_foreign, status.is_foreign || matches!(status.code, 401 | 403))
            }
            Fault::Transport(_) | Fault::Trust(_) | Fault::Silent(_) | Fault::Malformed(_) => (true, true),
            Fault::Login(_) | Fault::LockInDoubt | Fault::LockLost => (false, false),
        };
        let mut notes = Vec::new();
        if concerns_route {
            notes.extend(self.route.iter().flat_map(|route| &route.proxy).map(Proxy::note));
        }
        if concerns_login {
            notes.extend(self.anonymity.clone());
        }
        notes
    }
}

impl Route {
    fn new(endpoint: Endpoint, environment: &Environment) -> Result<Self, Diagnostic> {
        let invalid = |message: String| Diagnostic::coded(ErrorCode::InvalidKubeconfig, message);
        let limits = Limits::default();
        let base = endpoint
            .server()
            .parse()
            .map_err(|error| invalid(format!("its address is not valid: {error}")))?;
        let mut network = Network::new(environment);
        network.proxy = endpoint.proxy;
        let proxy = network.proxy_for(&endpoint.url)?;
        let is_secure = endpoint.url.scheme() == "https";
        let trust = match &endpoint.authorities {
            _ if endpoint.is_insecure => Trust::anyone(),
            _ if !is_secure => Trust::with_system([], &limits)?,
            Some(authorities) => Trust::only(authorities, &limits)?,
            None => Trust::with_system(&network.authorities, &limits)?,
        };
        // A proxy's certificate seldom comes from the cluster's own authority.
        let proxy_trust = match &proxy {
            Some(proxy) if proxy.url().scheme() == "https" && !endpoint.is_insecure => Arc::new(
                Trust::with_system(endpoint.authorities.iter().chain(&network.authorities), &limits)?,
            ),
            _ => Arc::new(Trust::anyone()),
        };
        let dialer = Dialer::new(proxy.as_ref(), client_config(&proxy_trust, None)?)?;
        let mut headers = endpoint.headers;
        if !is_secure && let Some(login) = dialer.proxy_authorization() {
            headers.insert(PROXY_AUTHORIZATION, login);
        }
        let server_name = endpoint.server_name.map(|name| {
            ServerName::try_from(name.clone())
                .map_err(|_| invalid(format!("`tls-server-name` is `{name}`, which is not a host's name")))
        });
        Ok(Self {
            base,
            trust: Arc::new(trust),
            server_name: server_name.transpose()?,
            compresses: endpoint.compresses
                && (proxy.is_some() || !endpoint.url.host_str().is_some_and(is_loopback)),
            proxy,
            dialer,
            headers,
        })
    }

    /// A pool that has no connections yet. It needs a Tokio runtime.
    fn pool(&self, identity: Option<&Identity>) -> Result<kube::Client, Diagnostic> {
        let mut tls = HttpsConnectorBuilder::new()
            .with_tls_config(client_config(&self.trust, identity)?)
            .https_or_http();
        if let Some(name) = &self.server_name {
            tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let connections = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build::<_, Body>(tls.enable_http1().wrap_connector(self.dialer.clone()));
        let service = ServiceBuilder::new()
            .layer(BaseUriLayer::new(self.base.clone()))
            .layer(DecompressionLayer::new().no_br().no_deflate().no_zstd().gzip(self.compresses))
            .service(connections);
        Ok(kube::Client::new(service, "default"))
    }
}
