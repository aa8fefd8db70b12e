//! Running a hook's program in a process group of its own, with bounded output.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ErrorCode};
use bowline_source::{Environment, program};
use rustix::process::Pid;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;

use crate::context::process_groups::{Group, Groups};

const MAX_LINES: usize = 1000;
const MAX_LINE_CHARS: usize = 2000;
/// Read beyond what is shown, so that a secret is masked before the line is cut.
const MAX_LINE_BYTES: usize = 64 << 10;
const TAIL_LINES: usize = 10;
/// A program that a hook left in the background may hold its pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// `words` is not empty.
pub(crate) fn command(words: &[String], dir: &Path, environment: &Environment) -> Command {
    let mut command = program::command(words.first().map_or("", String::as_str), environment);
    command.args(words.iter().skip(1)).current_dir(dir).stdin(Stdio::null()).process_group(0);
    command
}

type Mask<'a> = &'a (dyn Fn(&str) -> String + Sync);

pub(crate) async fn run(
    command: &mut Command,
    groups: &Groups,
    mask: Mask<'_>,
    on_line: &(dyn Fn(&str) + Sync),
) -> Result<(), Diagnostic> {
    let name = command.as_std().get_program().to_string_lossy().into_owned();
    let cannot_run =
        |error| Diagnostic::coded(ErrorCode::HookFailed, format!("cannot run `{name}`")).with_cause(error);
    let mut child = command.spawn().map_err(cannot_run)?;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).map(|id| groups.enter(id));
    let output = Mutex::new(Output::default());
    let take = |line: &[u8]| locked(&output).take(&mask(&String::from_utf8_lossy(line)), on_line);

    let mut reading = std::pin::pin!(futures::future::join(
        read_lines(child.stdout.take(), &take),
        read_lines(child.stderr.take(), &take)
    ));
    let status = tokio::select! {
        _ = &mut reading => child.wait().await,
        status = child.wait() => {
            tokio::time::timeout(LAST_OUTPUT, reading).await.ok();
            status
        }
    };
    // What a finished hook left in the background, such as a tunnel, is meant to stay.
    group.as_ref().map(Group::leave);
    let status = status.map_err(cannot_run)?;
    if status.success() {
        return Ok(());
    }
    let tail = std::mem::take(&mut locked(&output).tail);
    Err(tail.into_iter().fold(
        Diagnostic::coded(ErrorCode::HookFailed, format!("`{name}` ended with {status}")),
        Diagnostic::with_note,
    ))
}

#[derive(Default)]
struct Output {
    lines: usize,
    tail: VecDeque<String>,
}

impl Output {
    fn take(&mut self, line: &str, on_line: &dyn Fn(&str)) {
        let line: String = line.trim_end().chars().take(MAX_LINE_CHARS).collect();
        if line.is_empty() {
            return;
        }
        self.lines += 1;
        if self.lines <= MAX_LINES {
            on_line(&line);
        } else if self.lines == MAX_LINES + 1 {
            on_line(&format!("(output after {MAX_LINES} lines is not shown)"));
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }
}

async fn read_lines(pipe: Option<impl AsyncRead + Unpin>, take: &(dyn Fn(&[u8]) + Sync)) {
    let Some(mut reader) = pipe.map(BufReader::new) else { return };
    let mut line = Vec::new();
    while let Ok(chunk @ [_, ..]) = reader.fill_buf().await {
        let end = chunk.iter().position(|&byte| byte == b'\n');
        let length = end.map_or(chunk.len(), |end| end + 1);
        line.extend_from_slice(&chunk[..length.min(MAX_LINE_BYTES - line.len())]);
        reader.consume(length);
        if end.is_some() {
            take(&std::mem::take(&mut line));
        }
    }
    take(&line);
}
