//! Running another program with a deadline and a bound on its output.

use std::ffi::OsStr;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use bowline_core::{Diagnose, Diagnostic, ErrorClass, ErrorCode, Limit, LimitExceeded, Limits, duration};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::Environment;
use crate::confinement::Confinement;

const STDERR_KEPT: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("the program `{0}` was not found")]
    NotFound(String),
    #[error("cannot run `{0}`")]
    Io(String, #[source] io::Error),
    #[error("`{0}` did not finish within {time}", time = duration::format(*.1))]
    TimedOut(String, Duration),
    #[error("`{0}` printed too much")]
    TooMuch(String, #[source] LimitExceeded),
}

impl Diagnose for ProgramError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotFound(..) => ErrorCode::ProgramNotFound,
            Self::Io(..) | Self::TimedOut(..) => ErrorCode::ProgramFailed,
            Self::TooMuch(..) => ErrorCode::LimitExceeded,
        }
    }

    fn class(&self) -> ErrorClass {
        if matches!(self, Self::TimedOut(..)) { ErrorClass::Timeout } else { ErrorClass::Other }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::NotFound(name) => Some(format!("install `{name}`, or add its folder to PATH")),
            Self::TooMuch(_, limit) => limit.hint(),
            _ => None,
        }
    }
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Output {
    /// An error with the program's last complaints as its notes. The first are often only its progress.
    pub fn failure(&self, message: String) -> Diagnostic {
        let lines: Vec<&str> = self.stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last = lines[lines.len().saturating_sub(20)..].iter().copied();
        last.fold(Diagnostic::coded(ErrorCode::ProgramFailed, message), Diagnostic::with_note)
    }
}

pub fn command(program: impl AsRef<OsStr>, environment: &Environment) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(environment.variables()).kill_on_drop(true);
    // It is about this run, and not about a bowline that a hook starts.
    command.env_remove(Confinement::VARIABLE);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Runs a [`command`] to its end. A bad exit status is for the caller to judge.
pub async fn run(
    command: &mut Command,
    input: &[u8],
    timeout: Duration,
    limits: &Limits,
) -> Result<Output, ProgramError> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let mut child = command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => ProgramError::NotFound(name.clone()),
        _ => ProgramError::Io(name.clone(), error),
    })?;
    let finished = tokio::time::timeout(timeout, converse(&name, &mut child, input, limits)).await;
    finished.map_err(|_| ProgramError::TimedOut(name, timeout))?
}

async fn converse(
    name: &str,
    child: &mut Child,
    input: &[u8],
    limits: &Limits,
) -> Result<Output, ProgramError> {
    let broken = |error| ProgramError::Io(name.to_owned(), error);
    let (stdin, mut stdout, mut stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program may exit without reading; its status then tells why.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let output = async {
        let most = (limits.get(Limit::DownloadBytes) as u64).saturating_add(1);
        let bytes = read_up_to(&mut stdout, most).await.map_err(broken)?;
        let within = limits.check(Limit::DownloadBytes, bytes.len());
        within.map(|()| bytes).map_err(|limit| ProgramError::TooMuch(name.to_owned(), limit))
    };
    let complaints = async {
        let mut kept = Vec::new();
        loop {
            let more = read_up_to(&mut stderr, STDERR_KEPT).await.map_err(broken)?;
            if more.is_empty() {
                break Ok(String::from_utf8_lossy(&kept).into_owned());
            }
            kept.drain(..kept.len().saturating_sub(STDERR_KEPT as usize));
            kept.extend(more);
        }
    };
    let ((), stdout, stderr) = tokio::try_join!(feed, output, complaints)?;
    Ok(Output { status: child.wait().await.map_err(broken)?, stdout, stderr })
}

async fn read_up_to(pipe: &mut Option<impl AsyncRead + Unpin>, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(most).read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}
