//! A cluster's credentials: fetched once, and again when they expire or the server refuses them.

mod oidc;
mod plugin;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode, Limits};
use bowline_net::{Environment, Identity, Pem};
use http::HeaderValue;
use jiff::Timestamp;

pub(crate) use self::oidc::Oidc;
pub(crate) use self::plugin::{Interactivity, Plugin};

/// Files are read again this often, since the kubelet and agents replace tokens and certificates.
const FILE_LIFETIME: Duration = Duration::from_secs(60);

/// The sessions that some client still uses, by the plugin or provider that they began with. Clusters that have the
/// same one share a login.
static SESSIONS: Mutex<Vec<(Login, Weak<Session>)>> = Mutex::new(Vec::new());

/// Where a user's credentials come from.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Login {
    /// With its key.
    pub certificate: Option<(Pem, Pem)>,
    pub method: Method,
}

/// Where the `Authorization` header comes from. A plugin may give a certificate as well.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Method {
    #[default]
    None,
    Header(HeaderValue),
    /// `fallback` is for when the file cannot be read.
    TokenFile {
        path: PathBuf,
        fallback: Option<HeaderValue>,
    },
    Plugin(Plugin),
    Oidc(Box<Oidc>),
}

/// What a request presents.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    expires: Option<Timestamp>,
}

/// A login's current credentials. Requests that need new ones at the same time share one attempt.
pub(crate) struct Session {
    environment: Environment,
    state: tokio::sync::Mutex<State>,
}

struct State {
    login: Login,
    current: Option<Arc<Credentials>>,
    /// When the last attempt failed, and why.
    failure: Option<(Instant, Diagnostic)>,
}

impl Session {
    pub(crate) fn of(login: Login, environment: &Environment) -> Arc<Self> {
        let mut sessions = locked(&SESSIONS);
        sessions.retain(|(_, session)| session.strong_count() > 0);
        let mut same =
            sessions.iter().filter(|(known, _)| *known == login).filter_map(|(_, session)| session.upgrade());
        if let Some(session) =
            same.find(|session| session.environment.variables().eq(environment.variables()))
        {
            return session;
        }
        let state = State { login: login.clone(), current: None, failure: None };
        let session = Arc::new(Self { environment: environment.clone(), state: state.into() });
        if matches!(login.method, Method::Plugin(_) | Method::Oidc(_)) {
            sessions.push((login, Arc::downgrade(&session)));
        }
        session
    }

    /// Credentials that have not expired.
    pub(crate) async fn current(&self) -> Result<Arc<Credentials>, Diagnostic> {
        self.unless(|credentials| credentials.expires.is_some_and(|end| end <= Timestamp::now())).await
    }

    /// What to try in place of credentials that the server has refused. `None` if there is nothing new.
    pub(crate) async fn replace(
        &self,
        refused: &Arc<Credentials>,
    ) -> Result<Option<Arc<Credentials>>, Diagnostic> {
        let new = self.unless(|credentials| Arc::ptr_eq(credentials, refused)).await?;
        let is_same = new.authorization == refused.authorization && new.identity == refused.identity;
        Ok(if is_same { None } else { Some(new) })
    }

    async fn unless(
        &self,
        is_spent: impl Fn(&Arc<Credentials>) -> bool,
    ) -> Result<Arc<Credentials>, Diagnostic> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        if let Some(current) = state.current.as_ref().filter(|current| !is_spent(current)) {
            return Ok(current.clone());
        }
        if let Some((_, error)) = state.failure.as_ref().filter(|(failed, _)| *failed > asked) {
            return Err(error.clone());
        }
        // Boxed, or every request's future would be as large as a login's.
        let fetched = Box::pin(state.login.fetch(&self.environment)).await;
        let mut credentials = match (fetched, &state.current) {
            (Ok(credentials), _) => credentials,
            // A file may be removed once it has been read, or be caught half written.
            (Err(_), Some(last)) if !matches!(state.login.method, Method::Plugin(_) | Method::Oidc(_)) => {
                Credentials { expires: file_expiry(), ..Credentials::clone(last) }
            }
            (Err(error), _) => {
                state.failure = Some((Instant::now(), error.clone()));
                return Err(error);
            }
        };
        // If they come expired, a clock is wrong, and only the server can tell when they really end.
        credentials.expires.take_if(|end| *end <= Timestamp::now());
        Ok(state.current.insert(Arc::new(credentials)).clone())
    }
}

impl Login {
    pub(crate) fn is_anonymous(&self) -> bool {
        *self == Self::default()
    }

    async fn fetch(&mut self, environment: &Environment) -> Result<Credentials, Diagnostic> {
        let mut credentials = match &mut self.method {
            Method::None => Credentials::default(),
            Method::Header(header) => Credentials::with_header(header.clone(), None),
            Method::TokenFile { path, fallback } => {
                let header = read_token(path).or_else(|error| fallback.clone().ok_or(error))?;
                Credentials::with_header(header, file_expiry())
            }
            Method::Plugin(plugin) => plugin.run(environment).await?,
            Method::Oidc(oidc) => oidc.credentials(environment).await?,
        };
        if let Some((certificate, key)) = &self.certificate {
            credentials.identity = Some(Identity::read(certificate, key, &Limits::default())?);
            if matches!(certificate, Pem::Path(_)) {
                credentials.expires = credentials.expires.into_iter().chain(file_expiry()).min();
            }
        }
        Ok(credentials)
    }
}

impl Method {
    pub(crate) fn basic(username: &str, password: &str) -> Result<Self, Diagnostic> {
        basic(username, password).map(Self::Header)
    }
}

impl Credentials {
    fn with_header(authorization: HeaderValue, expires: Option<Timestamp>) -> Self {
        Self { authorization: Some(authorization), identity: None, expires }
    }
}

fn file_expiry() -> Option<Timestamp> {
    Timestamp::now().checked_add(FILE_LIFETIME).ok()
}

fn read_token(path: &Path) -> Result<HeaderValue, Diagnostic> {
    let text = Pem::Path(path.to_owned()).read(&Limits::default())?;
    match text.expose().trim() {
        "" => Err(failed(format!("the token file {} is empty", path.display()))),
        token => bearer(token)
            .map_err(|error| error.context(format!("cannot use the token file {}", path.display()))),
    }
}

pub(crate) fn bearer(token: &str) -> Result<HeaderValue, Diagnostic> {
    sensitive(format!("Bearer {}", token.trim_end_matches([' ', '\t'])))
}

pub(crate) fn basic(username: &str, password: &str) -> Result<HeaderValue, Diagnostic> {
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}"))))
}

fn sensitive(text: String) -> Result<HeaderValue, Diagnostic> {
    let mut header = HeaderValue::try_from(text).map_err(|_| {
        failed("the token holds a line break or another control character")
            .with_hint("put it on one line, with nothing after it")
    })?;
    header.set_sensitive(true);
    Ok(header)
}

fn failed(message: impl Into<String>) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Unauthenticated, message)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::future::join_all;
    use tempfile::TempDir;

    use super::*;

    fn session(method: Method) -> Arc<Session> {
        Session::of(Login { certificate: None, method }, &Environment::from_process())
    }

    /// A plugin that adds a line to `runs`, and then runs `script` with their count in `$n`.
    fn counting(folder: &TempDir, script: &str) -> Method {
        let script =
            format!("cd {}; echo >> runs; n=$(($(wc -l < runs))); {script}", folder.path().display());
        Method::Plugin(Plugin {
            command: "sh".into(),
            arguments: vec!["-c".to_owned(), script],
            variables: Vec::new(),
            removed_variables: Vec::new(),
            api_version: "v".to_owned(),
            interactivity: Interactivity::Never,
            install_hint: String::new(),
            cluster: None,
        })
    }

    fn runs(folder: &TempDir) -> usize {
        fs::read(folder.path().join("runs")).unwrap().len()
    }

    #[tokio::test]
    async fn requests_and_clusters_share_each_run_of_a_plugin() {
        let folder = TempDir::new().unwrap();
        let plugin = counting(
            &folder,
            r#"echo "{apiVersion: v, status: {token: t$n, expirationTimestamp: '2001-01-01T00:00:00Z'}}""#,
        );
        let sessions = [session(plugin.clone()), session(plugin)];
        let first = sessions[0].current().await.unwrap();
        sessions[1].current().await.unwrap();
        assert_eq!(runs(&folder), 1);
        for new in join_all((0..8).map(|number| sessions[number % 2].replace(&first))).await {
            assert_eq!(new.unwrap().unwrap().authorization.as_ref().unwrap(), "Bearer t2");
        }

        let expired = Credentials { expires: Some(Timestamp::UNIX_EPOCH), ..Credentials::default() };
        sessions[0].state.lock().await.current = Some(Arc::new(expired));
        assert_eq!(sessions[0].current().await.unwrap().authorization.as_ref().unwrap(), "Bearer t3");
    }

    #[tokio::test]
    async fn requests_share_a_failure_and_a_later_one_tries_again() {
        let folder = TempDir::new().unwrap();
        let session = session(counting(&folder, "exit 3"));
        // Held, so that all of them have asked before the plugin starts.
        let gate = session.state.lock().await;
        let (outcomes, ()) =
            tokio::join!(biased; join_all((0..8).map(|_| session.current())), async { drop(gate) });
        assert!(outcomes.iter().all(Result::is_err));
        assert_eq!(runs(&folder), 1);
        assert!(session.current().await.is_err());
        assert_eq!(runs(&folder), 2);
    }

    #[tokio::test]
    async fn a_token_file_is_read_again_and_outlived() {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("token");
        fs::write(&path, "one\n").unwrap();
        let session = session(Method::TokenFile { path: path.clone(), fallback: None });
        let first = session.current().await.unwrap();
        fs::write(&path, "two\r\n").unwrap();
        let second = session.replace(&first).await.unwrap().unwrap();
        assert_eq!(second.authorization.as_ref().unwrap(), "Bearer two");
        fs::remove_file(&path).unwrap();
        assert!(session.replace(&second).await.unwrap().is_none());
    }
}
