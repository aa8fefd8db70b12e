//! `bowline init`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use bowline::{Diagnostic, Error, ErrorCode};
use bowline_stack::json_schema;

use crate::args::GlobalArgs;
use crate::output;

const FILES: [(&str, &str); 4] = [
    ("stack.yaml", include_str!("../../starter/stack.yaml")),
    ("charts/hello/Chart.yaml", include_str!("../../starter/charts/hello/Chart.yaml")),
    ("charts/hello/values.yaml", include_str!("../../starter/charts/hello/values.yaml")),
    ("charts/hello/templates/hello.yaml", include_str!("../../starter/charts/hello/templates/hello.yaml")),
];

pub fn init(global: &GlobalArgs, dir: &Path) -> Result<(), Error> {
    super::refuse_stack_flags(global, "init")
        .map_err(|error| error.with_hint("name the folder as in `bowline init shop`"))?;
    let schema = format!("{:#}\n", json_schema());
    let files = [&FILES[..], &[("stack.schema.json", &schema)]].concat();
    if let Some(taken) =
        files.iter().map(|(file, _)| dir.join(file)).find(|path| path.symlink_metadata().is_ok())
    {
        let error = Diagnostic::coded(
            ErrorCode::FileExists,
            format!("`{}` exists already, so nothing was written", taken.display()),
        );
        return Err(error.with_hint("name a new folder, as in `bowline init shop`").into());
    }
    let folder = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let name = format!("\"{}\"", stack_name(&folder.file_name().unwrap_or_default().to_string_lossy()));
    for (file, text) in files {
        let path = dir.join(file);
        write_new(&path, &text.replace("STACK_NAME", &name)).map_err(|error| {
            Diagnostic::coded(ErrorCode::FileUnwritable, format!("cannot write `{}`", path.display()))
                .with_cause(error)
        })?;
        output::note(&format!("wrote {}", path.display()));
    }
    let place = if dir == Path::new(".") { "here".to_owned() } else { format!("in {}", dir.display()) };
    output::note(&format!("\nTo rehearse it, run {place}: bowline apply --sandbox"));
    Ok(())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(text.as_bytes())
}

/// The folder's name, made fit to be a namespace too.
fn stack_name(folder: &str) -> String {
    let lower = folder.to_ascii_lowercase();
    let words: Vec<&str> =
        lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(63).collect();
    if name.is_empty() { "hello".to_owned() } else { name.trim_end_matches('-').to_owned() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_folder_gives_a_valid_name() {
        assert_eq!(["My Shop_2!", "\": x", "日本"].map(super::stack_name), ["my-shop-2", "x", "hello"]);
    }
}
