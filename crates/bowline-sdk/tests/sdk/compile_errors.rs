//! The compiler's errors for the files in `tests/refused`, which the `.stderr` files beside them pin.
//!
//! After a change to the SDK or to `rust-version`, run this with `TRYBUILD=overwrite` and read the diff.

use std::env;
use std::process::Command;

/// Whether the compiler is the release that `rust-version` names.
fn is_pinned_compiler() -> bool {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let version = Command::new(rustc).arg("--version").output().unwrap().stdout;
    version.starts_with(concat!("rustc ", env!("CARGO_PKG_RUST_VERSION")).as_bytes())
}

#[test]
fn each_error_is_readable_and_on_the_users_own_token() {
    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/refused/syntax.rs");
    // The macros word their own errors, but each release of the compiler words those of types in its own way.
    if is_pinned_compiler() {
        cases.compile_fail("tests/refused/types.rs");
    } else {
        eprintln!("skipped types.rs: its errors are those of Rust {}", env!("CARGO_PKG_RUST_VERSION"));
    }
}
