//! The compiler's errors for the files in `tests/refused`. Under a line, `// ^ TEXT` says where in it an error
//! starts and how its message begins; there may be no other error.
//!
//! rustc is run on the libraries that are built already, so nothing is built twice.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value as Json;

/// Each error's line, column and message, the last followed by its labels and its help.
fn errors(library: &Path, file: &Path) -> Vec<(u64, u64, String)> {
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args([
            "--edition=2024",
            "--crate-type=lib",
            "--error-format=json",
            "--emit=metadata=-",
            "-Awarnings",
        ])
        .arg(format!("--extern=bowline={}", library.display()))
        .arg(format!("-Ldependency={}", library.parent().unwrap().display()))
        .args(["--out-dir", env!("CARGO_TARGET_TMPDIR")])
        .arg(file)
        .output()
        .unwrap();
    let error = |line: &str| {
        let error: Json = serde_json::from_str(line).unwrap();
        let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
        let helps =
            error["children"].as_array()?.iter().flat_map(|child| child["spans"].as_array()).flatten();
        let more = helps.map(|help| &help["suggested_replacement"]);
        let texts: Vec<&str> =
            [&error["message"], &span["label"]].into_iter().chain(more).filter_map(Json::as_str).collect();
        // How much of a path the compiler prints depends on the other crates in the build.
        Some((
            span["line_start"].as_u64()?,
            span["column_start"].as_u64()?,
            texts.join("; ").replace("std::string::", "").replace("bowline::", ""),
        ))
    };
    let mut errors: Vec<_> = String::from_utf8_lossy(&output.stderr).lines().filter_map(error).collect();
    errors.sort();
    errors
}

/// The newest build of `bowline` that accepts a sound program.
fn library(sound: &Path) -> PathBuf {
    let files = fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap().map(Result::unwrap);
    let is_library = |name: &str| name.starts_with("libbowline-") && name.ends_with(".rlib");
    let mut builds: Vec<_> = files.filter(|file| is_library(&file.file_name().to_string_lossy())).collect();
    builds.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
    builds.iter().rev().map(fs::DirEntry::path).find(|build| errors(build, sound).is_empty()).unwrap()
}

fn expected(text: &str) -> Vec<(u64, u64, &str)> {
    let (mut code_line, mut marks) = (0, Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        match line.split_once("^ ").filter(|(before, _)| before.trim() == "//") {
            Some((before, message)) => marks.push((code_line, before.len() as u64 + 1, message)),
            None => code_line = number,
        }
    }
    marks
}

#[test]
fn each_error_is_readable_and_on_the_users_own_token() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/refused");
    let library = library(&folder.join("sound.rs"));
    for name in ["types.rs", "syntax.rs"] {
        let (found, text) =
            (errors(&library, &folder.join(name)), fs::read_to_string(folder.join(name)).unwrap());
        let wanted = expected(&text);
        let agree = found
            .iter()
            .zip(&wanted)
            .all(|(it, mark)| (it.0, it.1) == (mark.0, mark.1) && it.2.starts_with(mark.2));
        let listed: Vec<String> = found
            .iter()
            .map(|(line, column, message)| format!("{name}:{line}:{column}: {message}"))
            .collect();
        assert!(agree && found.len() == wanted.len() && !found.is_empty(), "\n{}", listed.join("\n"));
    }
}
