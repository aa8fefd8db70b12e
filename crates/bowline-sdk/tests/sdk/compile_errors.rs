//! The compiler's errors for the files in `tests/refused`, which the `.txt` files beside them pin.
//!
//! The compiler is run on the libraries that Cargo has built for this test, so nothing is compiled twice. After a
//! change to the SDK or to `rust-version`, run this with `BOWLINE_BLESS=1` and read the diff.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value as Json;

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// Whether the compiler is the release that `rust-version` names.
fn is_pinned_compiler() -> bool {
    let version = rustc().arg("--version").output().unwrap().stdout;
    version.starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION")).as_bytes())
}

/// The latest build of `bowline`. Cargo has just brought one up to date, so any later one has the same source.
fn library(folder: &Path) -> PathBuf {
    let is_library = |file: &fs::DirEntry| {
        file.file_name()
            .to_str()
            .is_some_and(|name| name.starts_with("libbowline-") && name.ends_with(".rlib"))
    };
    let builds = fs::read_dir(folder).unwrap().map(Result::unwrap).filter(is_library);
    builds.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap().path()
}

/// The compiler writes a type with its modules or without, depending on which other crates there are.
fn without_modules(text: &str) -> String {
    let mut pieces: Vec<&str> = text.split("::").collect();
    let last = pieces.pop().unwrap();
    let shorten = |piece: &str| {
        let before = piece.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        if piece[before.len()..].starts_with(char::is_lowercase) {
            before.to_owned()
        } else {
            format!("{piece}::")
        }
    };
    pieces.into_iter().map(shorten).collect::<String>() + last
}

/// An error's place, the code that it underlines, and what it says about that code. Its tour of the SDK is left out.
fn describe(error: &Json, source: &str) -> Option<String> {
    let span = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
    let [start, end] = ["byte_start", "byte_end"].map(|key| span[key].as_u64().unwrap() as usize);
    let mut said: Vec<String> =
        [&error["message"], &span["label"]].iter().filter_map(|it| Some(it.as_str()?.to_owned())).collect();
    for child in error["children"].as_array()? {
        let message = child["message"].as_str()?;
        match child["spans"][0]["suggested_replacement"].as_str() {
            Some(replacement) => said.push(format!("help: {message}: `{replacement}`")),
            None if child["level"] == "note"
                && child["spans"][0].is_null()
                && !message.starts_with("required for") =>
            {
                said.extend(message.lines().map(|line| format!("note: {}", line.trim())));
            }
            None => {}
        }
    }
    Some(format!(
        "line {}: {}\n    {}\n",
        span["line_start"],
        &source[start..end],
        without_modules(&said.join("\n    "))
    ))
}

fn assert_errors(name: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/refused").join(name);
    let libraries = env::current_exe().unwrap().parent().unwrap().to_owned();
    let output = rustc()
        .args([
            "--edition=2024",
            "--emit=metadata",
            "--error-format=json",
            "--out-dir",
            env!("CARGO_TARGET_TMPDIR"),
        ])
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!("--extern=bowline={}", library(&libraries).display()))
        .arg(&file)
        .output()
        .unwrap();
    let source = fs::read_to_string(&file).unwrap();
    let errors = serde_json::Deserializer::from_slice(&output.stderr).into_iter::<Json>().map(Result::unwrap);
    let found: String = errors.filter_map(|error| describe(&error, &source)).collect();
    let pinned = file.with_extension("txt");
    if env::var_os("BOWLINE_BLESS").is_some() {
        fs::write(&pinned, &found).unwrap();
    }
    assert!(
        !output.status.success() && found == fs::read_to_string(pinned).unwrap(),
        "{name} gives:\n{found}"
    );
}

#[test]
fn each_error_is_readable_and_on_the_users_own_token() {
    assert_errors("syntax.rs");
    // The macros word their own errors, but each release of the compiler words those of types in its own way.
    if is_pinned_compiler() {
        assert_errors("types.rs");
        assert_errors("plain_rust.rs");
    } else {
        let reason = concat!("the errors of types are those of Rust ", env!("CARGO_PKG_RUST_VERSION"));
        bowline_testing::say_skipped::<()>(reason);
    }
}
