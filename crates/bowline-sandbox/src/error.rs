use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use bowline_core::{Diagnose, ErrorClass, ErrorCode, duration};
use bowline_kube::ApiError;

use crate::options::ROOT_VARIABLE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Programs(#[from] bowline_programs::Error),
    #[error("there is no home folder to keep sandboxes in")]
    NoRoot,
    #[error("cannot use {}", path.display())]
    State { path: PathBuf, source: io::Error },
    #[error("cannot make the sandbox's certificates")]
    Certificates(#[from] rcgen::Error),
    #[error("cannot reserve a port on loopback")]
    Port(#[source] io::Error),
    #[error("cannot start {program}")]
    Spawn { program: &'static str, source: io::Error },
    #[error("{program} stopped unexpectedly ({status})")]
    Exited { program: &'static str, status: ExitStatus, log: Vec<String> },
    #[error("{program} was not ready after {}", duration::format(*waited))]
    NotReady { program: &'static str, waited: Duration, log: Vec<String> },
    #[error("cannot connect to the sandbox")]
    Connect(#[source] Box<bowline_core::Diagnostic>),
    #[error("cannot set up the sandbox")]
    Seed(#[from] ApiError),
    #[error("`{0}` cannot name a sandbox")]
    InvalidName(String),
    #[error("sandbox `{0}` is already up, and skips webhooks")]
    SkipsWebhooks(String),
    #[error("sandbox `{name}` did not start")]
    NotStarted { name: String, log: Vec<String> },
    #[error("sandbox `{name}` does not stop")]
    NotStopped { name: String, pid: Option<u32> },
    #[error("{} was written by a newer version of bowline", .0.display())]
    NewerRecord(PathBuf),
    #[error("this command is only for `bowline sandbox up` to run")]
    NotStartedByUp,
}

impl Error {
    pub(crate) fn state(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::State { path: path.to_owned(), source }
    }

    pub(crate) fn spawn(program: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Spawn { program, source }
    }
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Programs(error) => error.code(),
            Self::InvalidName(_) | Self::SkipsWebhooks(_) | Self::NotStartedByUp => ErrorCode::Usage,
            Self::NewerRecord(_) => ErrorCode::NewerFormat,
            _ => ErrorCode::SandboxFailed,
        }
    }

    fn class(&self) -> ErrorClass {
        match self {
            Self::Programs(error) => error.class(),
            Self::NotReady { .. } | Self::NotStopped { .. } => ErrorClass::Timeout,
            _ => ErrorClass::Other,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Programs(error) => error.notes(),
            Self::Exited { log, .. } | Self::NotReady { log, .. } | Self::NotStarted { log, .. } => {
                log.iter().map(|line| format!("log: {line}")).collect()
            }
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Programs(error) => error.hint()?,
            Self::NoRoot | Self::State { .. } => format!("set {ROOT_VARIABLE} to a writable folder"),
            Self::NotReady { .. } => "check that the machine has memory and CPU to spare".to_owned(),
            Self::InvalidName(_) => "use a short name of letters, digits and dashes".to_owned(),
            Self::SkipsWebhooks(name) => {
                format!("run `bowline sandbox down {name}` first, which removes all that is in it")
            }
            Self::NotStopped { pid: Some(pid), .. } => format!("end process {pid}, then try again"),
            Self::NewerRecord(_) => "upgrade bowline, or stop that sandbox with `sandbox down`".to_owned(),
            _ => return None,
        })
    }
}
