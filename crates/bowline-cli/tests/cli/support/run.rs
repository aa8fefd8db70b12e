//! A process, and what it printed.

use std::fmt;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

const FILTERS: [(&str, &str); 4] = [
    (r"\d{4}-\d\d-\d\d[T ]\d\d[:-]\d\d[:-]\d\d(\.\d+)?Z?", "[DATE]"),
    (r"\b\d\d:\d\d:\d\d\b", "[CLOCK]"),
    (r" *\b(\d+\.\ds|\d+m\d\ds)\b", " [TIME]"),
    (r"127\.0\.0\.1:\d+", "[SERVER]"),
];

/// Dropping it kills the process.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    root: String,
}

/// Displays as the exit code and both streams, with paths and times filtered, for snapshots.
pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    root: String,
}

impl Running {
    pub(super) fn start(command: &mut Command, root: &Path) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        let child = command.stdin(Stdio::null()).stdout(open(&stdout)).stderr(open(&stderr)).spawn().unwrap();
        Self { child, stdout, stderr, root: root.display().to_string() }
    }

    /// Returns once either stream holds the text.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        eventually(&format!("it prints `{text}`"), || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let printed = read(&self.stdout) + &read(&self.stderr);
            assert!(printed.contains(text) || !has_ended, "it ended without printing `{text}`:\n{printed}");
            printed.contains(text)
        });
    }

    /// The first group of the pattern, once standard error holds it.
    #[track_caller]
    pub fn wait_for_match(&mut self, start: &str, pattern: &str) -> String {
        self.wait_for(start);
        Regex::new(pattern).unwrap().captures(&read(&self.stderr)).unwrap()[1].to_owned()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn finish(mut self) -> Run {
        let code = self.child.wait().unwrap().code();
        Run { code, stdout: read(&self.stdout), stderr: read(&self.stderr), root: self.root.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

impl Run {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{self}");
        self
    }

    /// Asserts exit code 1, and that each text was printed.
    #[track_caller]
    pub fn fails_with(self, texts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{self}");
        texts.iter().fold(self, |run, text| run.prints(text))
    }

    /// Looks in both streams, after filtering.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.to_string().contains(text), "`{text}` was not printed:\n{self}");
        self
    }

    /// Standard output as one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{self}"))
    }

    /// The events of `--output json`.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}:\n{self}"));
        self.stdout.lines().map(parse).collect()
    }

    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// How each node ended, by name, such as `api upgraded 2, db unchanged 1, web failed`.
    pub fn outcomes(&self) -> String {
        let describe = |event: &Value| {
            let name = event["node"].as_str()?.rsplit('/').next()?;
            let outcome = &event["outcome"];
            Some(match event["type"].as_str()? {
                "node-succeeded" => {
                    let revision = outcome["revision"].as_u64().map(|number| format!(" {number}"));
                    format!("{name} {}{}", outcome["result"].as_str()?, revision.unwrap_or_default())
                }
                "node-failed" if event["retryInMs"].is_null() => format!("{name} failed"),
                "node-blocked" => format!("{name} blocked"),
                _ => return None,
            })
        };
        let mut outcomes: Vec<String> = self.events().iter().filter_map(describe).collect();
        outcomes.sort();
        outcomes.join(", ")
    }

    /// What happened to objects, in order, such as `created ConfigMap settings`.
    pub fn changes(&self) -> Vec<String> {
        let describe = |event: &Value| {
            let words = [&event["change"], &event["object"]["kind"], &event["object"]["name"]];
            words.map(|word| word.as_str().unwrap()).join(" ")
        };
        self.events_of("object-changed").iter().map(describe).collect()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit: {}", self.code.map_or_else(|| "killed".to_owned(), |code| code.to_string()))?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let filter = |text: String, (pattern, mark): &(&str, &str)| {
                Regex::new(pattern).unwrap().replace_all(&text, *mark).into_owned()
            };
            let text = FILTERS.iter().fold(text.replace(&self.root, "[ROOT]"), filter);
            if !text.is_empty() {
                write!(f, "\n--- {name}\n{}", text.trim_end())?;
            }
        }
        Ok(())
    }
}
