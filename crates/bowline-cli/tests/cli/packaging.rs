//! The release archive, and what bowline tells shells and editors about itself.

use std::fs;
use std::process::Command;

use crate::support::{TestStack, checkout, find_program};

#[test]
fn the_release_archive_is_complete_and_the_same_each_time() {
    let stack = TestStack::offline("archive");
    // A debug build is too large to compress twice.
    stack.script("launcher", &format!("exec '{}' \"$@\"", env!("CARGO_BIN_EXE_bowline")));
    let shell = |script: &str| {
        let mut command = Command::new("bash");
        command.args(["-ec", script]).arg(checkout("scripts/release-archive")).current_dir(stack.path(""));
        stack.start(command.env("SOURCE_DATE_EPOCH", "1700000000")).finish().succeeds()
    };
    let [first, second] = ["022", "077"].map(|mask| {
        let built = shell(&format!("umask {mask}; \"$0\" --binary launcher --out {mask}"));
        stack.path(built.stdout.trim())
    });
    assert!(fs::read(first).unwrap() == fs::read(second).unwrap(), "the archives differ");

    shell("cd 022; sha256sum --check *.sha256; tar -xf *.tar.gz -C .. --strip-components=1");
    shell("grep -q 'Apache License' third-party/serde-1.*/LICENSE-APACHE");
    shell("bin/bowline init shop; bin/bowline validate --config shop");
    for (file, text) in [
        ("README.md", "# bowline"),
        ("LICENSE-MIT", "Permission is hereby granted"),
        ("LICENSE-APACHE", "Apache License"),
        ("third-party/CRATES", "\nserde v1."),
        ("docs/commands.md", "## bowline apply"),
        ("share/man/man1/bowline.1", r"bowline\-apply(1)"),
        ("share/man/man1/bowline-sandbox-up.1", "bowline sandbox up edge"),
        ("share/zsh/site-functions/_bowline", "#compdef bowline"),
        ("share/fish/vendor_completions.d/bowline.fish", "-l sandbox"),
        ("share/bash-completion/completions/bowline", "--sandbox"),
    ] {
        assert!(stack.read(file).contains(text), "{file} lacks `{text}`");
    }
}

#[test]
fn bash_completes_a_flag() {
    let Some(bash) = find_program("bash") else { return };
    let stack = TestStack::offline("completions");
    let script = stack.run("completions bash").succeeds().stdout;
    let ask = "COMP_WORDS=(bowline apply --allow-des); COMP_CWORD=2; _bowline bowline --allow-des apply";
    stack.file("ask", format!("{script}\n{ask}\necho \"${{COMPREPLY[*]}}\""));
    let answer = stack.start(Command::new(bash).arg(stack.path("ask"))).finish().succeeds();
    assert_eq!(answer.stdout, "--allow-destroy\n");
}

#[test]
fn init_points_editors_at_the_schema() {
    let stack = TestStack::offline("hint");
    stack.run("init shop").succeeds();
    let starter = stack.read("shop/stack.yaml");
    let named = starter.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    assert_eq!(stack.read(&format!("shop/{named}")), stack.run("schema").succeeds().stdout);
}
