//! The token that the `vault` program would use.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_core::{Diagnostic, ErrorCode, Location, Secret};
use serde_json::Value as Json;

use super::SecretOptions;
use crate::task::Result;
use crate::{files, program};

/// A helper may wait for a keychain to be unlocked.
const HELPER_TIMEOUT: Duration = Duration::from_secs(120);
const HELPER_KEY: &str = "token_helper";

/// `VAULT_TOKEN`, or else what the token helper has, which by default is the file `~/.vault-token`.
pub(super) async fn ambient(address: &str, options: &SecretOptions) -> Result<Option<Secret>> {
    let environment = &options.environment;
    let read = |file: Option<&PathBuf>| {
        file.map_or(Ok(None), |file| files::read_text_if_present(file, &options.limits))
    };
    if let Some(token) = environment.text("VAULT_TOKEN").and_then(trimmed) {
        return Ok(Some(token));
    }
    let config_file = environment.path("VAULT_CONFIG_PATH").or_else(|| environment.in_home(".vault"));
    // `~/.vault` is also a common name for a folder.
    let config_file = config_file.filter(|file| !file.is_dir());
    if let Some((file, config)) = config_file.as_ref().zip(read(config_file.as_ref())?)
        && let Some(helper) = helper_in(&config).map_err(|line| unreadable(file, line))?
    {
        let token = ask(&helper, address, options).await;
        return token.map_err(|error| {
            error.context(format!("cannot use the token helper that {} names", file.display()))
        });
    }
    Ok(read(environment.in_home(".vault-token").as_ref())?.as_deref().and_then(trimmed))
}

fn trimmed(token: &str) -> Option<Secret> {
    Some(token.trim()).filter(|token| !token.is_empty()).map(Secret::new)
}

fn unreadable(file: &Path, line: usize) -> Diagnostic {
    Diagnostic::coded(
        ErrorCode::InvalidSetting,
        format!("`{HELPER_KEY}` is not followed by `=` and a text in quotes"),
    )
    .with_location(Location::at(file.display().to_string(), line, 1))
    .with_hint(format!("write {HELPER_KEY} = \"/path/to/helper\""))
}

/// Finds the one setting of the `vault` program's file, which is HCL or JSON. An error is the number of a line.
fn helper_in(config: &str) -> Result<Option<String>, usize> {
    let mut helper = None;
    let mut rest = config;
    while let Some(first) = rest.chars().next() {
        let after = |end: &str| rest.split_once(end).map_or("", |(_, after)| after);
        let key = rest.strip_prefix('"').unwrap_or(rest).strip_prefix(HELPER_KEY);
        rest = if first == '#' || rest.starts_with("//") {
            after("\n")
        } else if rest.starts_with("/*") {
            after("*/")
        } else if let Some(tail) = key {
            let line = config[..config.len() - rest.len()].matches('\n').count() + 1;
            let value = tail.trim_start_matches('"').trim_start().strip_prefix(['=', ':']).ok_or(line)?;
            let mut values = serde_json::Deserializer::from_str(value).into_iter::<Json>();
            let Some(Ok(Json::String(path))) = values.next() else { return Err(line) };
            helper = Some(path).filter(|path| !path.is_empty());
            &value[values.byte_offset()..]
        } else {
            &rest[first.len_utf8()..]
        };
    }
    Ok(helper)
}

/// Helpers keep a token for each `VAULT_ADDR`, so that is set to the provider's address.
async fn ask(helper: &str, address: &str, options: &SecretOptions) -> Result<Option<Secret>> {
    // It is a path, and is not looked for on the `PATH`.
    let mut command = program::command(Path::new(".").join(helper), &options.environment);
    command.arg("get").env("VAULT_ADDR", address);
    let output = program::run(&mut command, b"", HELPER_TIMEOUT, &options.limits).await?;
    if !output.status.success() {
        return Err(Diagnostic::coded(
            ErrorCode::ProgramFailed,
            format!("`{helper} get` failed ({})", output.status),
        )
        .with_hint("run it yourself to see why; its output is not shown because it may be secret"));
    }
    Ok(trimmed(&String::from_utf8_lossy(&output.stdout)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn comments_and_empty_settings_name_no_helper() {
        for config in
            ["", "# token_helper = \"/a\"", "/*\ntoken_helper = \"/a\"\n*/", "token_helper = \"\"", "{}"]
        {
            assert_eq!(helper_in(config), Ok(None), "{config}");
        }
        assert_eq!(helper_in("// mine\ntoken_helper = /a"), Err(2));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn reads_hcl_and_json(path in r#"[a/#*"\\é ]{1,8}"#, space in "[ \t]{0,2}", noise in r#"(token_helper|[/*#"=\né])*"#) {
            let quoted = Json::from(path.as_str());
            for config in [format!("# é\r\ntoken_helper{space}={space}{quoted} // mine\r\n"), format!("{{\"token_helper\":{space}{quoted}}}")] {
                prop_assert_eq!(helper_in(&config), Ok(Some(path.clone())));
            }
            helper_in(&noise).ok();
        }
    }
}
