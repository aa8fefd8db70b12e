use std::env::consts::{ARCH, OS};
use std::io;
use std::path::{Path, PathBuf};

use bowline_core::{Diagnose, Digest, ErrorClass, ErrorCode};
use bowline_net::{status_class, transport_class, transport_hint};
use reqwest::StatusCode;

use crate::store::{CACHE_VARIABLE, FOLDER_VARIABLE, MIRROR_VARIABLE};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no pinned download of `{program}` for {OS} on {ARCH}")]
    UnsupportedPlatform { program: &'static str },
    #[error("there is no `{program}` in {}", folder.display())]
    NotInFolder { program: &'static str, folder: PathBuf },
    #[error("there is no home folder to keep downloads in")]
    NoCacheFolder,
    #[error("this build of bowline does not know where to download programs from")]
    NoChannel,
    #[error("{MIRROR_VARIABLE} is not an http or https address")]
    InvalidMirror,
    #[error("cannot set up an HTTP client")]
    Client(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot download {url}")]
    Transfer {
        url: String,
        /// Says so if the request took a proxy.
        route: Option<String>,
        #[source]
        source: reqwest::Error,
    },
    #[error("cannot download {url}: the server answered {status}")]
    Status { url: String, route: Option<String>, status: StatusCode },
    #[error("{url} does not have the pinned checksum")]
    Checksum { url: String, expected: String, actual: Digest },
    #[error("cannot unpack {package}")]
    Unpack {
        package: String,
        #[source]
        source: io::Error,
    },
    #[error("cannot write {}", path.display())]
    Write {
        path: PathBuf,
        #[source]
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Write { path: path.to_owned(), source }
    }
}

impl Diagnose for Error {
    fn code(&self) -> ErrorCode {
        match self {
            Self::UnsupportedPlatform { .. } | Self::NotInFolder { .. } | Self::NoChannel => {
                ErrorCode::ProgramNotFound
            }
            Self::NoCacheFolder | Self::InvalidMirror { .. } => ErrorCode::InvalidSetting,
            Self::Client(_) => ErrorCode::System,
            Self::Transfer { source, .. } => bowline_net::transport_code(source),
            Self::Status { status, .. } => bowline_net::status_code(status.as_u16()),
            Self::Checksum { .. } => ErrorCode::DigestMismatch,
            Self::Unpack { .. } => ErrorCode::SourceFailed,
            Self::Write { .. } => ErrorCode::FileUnwritable,
        }
    }

    fn class(&self) -> ErrorClass {
        match self {
            // A body that a closed connection cut short shows only in its checksum.
            Self::Checksum { .. } => ErrorClass::Transport,
            Self::Transfer { source, .. } => transport_class(source),
            Self::Status { status, .. } => status_class(status.as_u16()),
            _ => ErrorClass::Other,
        }
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::Checksum { expected, actual, .. } => {
                vec![format!("expected sha256:{expected}"), format!("received {actual}")]
            }
            Self::Transfer { route, .. } | Self::Status { route, .. } => route.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    fn hint(&self) -> Option<String> {
        if let Self::Transfer { source, .. } = self
            && let Some(hint) = transport_hint(source)
        {
            return Some(hint);
        }
        Some(match self {
            Self::Client(_) => return None,
            Self::UnsupportedPlatform { program } => {
                format!("put `{program}` in a folder and set {FOLDER_VARIABLE} to it")
            }
            Self::NotInFolder { .. } => format!("put it there, or unset {FOLDER_VARIABLE} to download it"),
            Self::NoCacheFolder | Self::Write { .. } | Self::Unpack { .. } => {
                format!("set {CACHE_VARIABLE} to a writable folder with free space")
            }
            Self::NoChannel
            | Self::InvalidMirror
            | Self::Transfer { .. }
            | Self::Status { .. }
            | Self::Checksum { .. } => format!(
                "set {MIRROR_VARIABLE} to the address of a conda-forge mirror, \
                 or {FOLDER_VARIABLE} to a folder that holds the programs"
            ),
        })
    }
}
