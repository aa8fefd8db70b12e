//! `bowline completions`, `man` and `schema`, which describe bowline to shells, readers and editors.

use std::path::Path;
use std::{fs, io};

use bowline::{Diagnostic, Error, ErrorCode};
use bowline_stack::json_schema;
use clap::builder::Resettable;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::refuse_stack_flags;
use crate::args::{self, GlobalArgs, examples};
use crate::output;

pub fn schema(global: &GlobalArgs) -> Result<(), Error> {
    refuse_stack_flags(global, "schema")?;
    Ok(output::json(&json_schema())?)
}

pub fn completions(global: &GlobalArgs, shell: Shell) -> Result<(), Error> {
    refuse_stack_flags(global, "completions")?;
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::definition(), "bowline", &mut script);
    Ok(output::data(&String::from_utf8_lossy(&script))?)
}

pub fn man(global: &GlobalArgs, dir: &Path) -> Result<(), Error> {
    refuse_stack_flags(global, "man")?;
    let root = args::built_definition();
    let commands = args::documented(&root);
    let write_all = || {
        fs::create_dir_all(dir)?;
        commands.iter().try_for_each(|(path, command)| write_page(dir, path, command))
    };
    write_all().map_err(|error| {
        Diagnostic::coded(ErrorCode::FileUnwritable, format!("cannot write to `{}`", dir.display()))
            .with_cause(error)
    })?;
    output::note(&format!("wrote {} pages to {}", commands.len(), dir.display()));
    Ok(())
}

fn write_page(dir: &Path, path: &[&str], command: &clap::Command) -> io::Result<()> {
    // The examples get a section of their own, in place of the text that `--help` has.
    let man = Man::new(command.clone().after_help(Resettable::Reset).after_long_help(Resettable::Reset))
        .source(concat!("bowline ", env!("CARGO_PKG_VERSION")));
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]);
    for (purpose, line) in examples::of(path) {
        section.control("TP", []).text([roman(purpose)]).text([bold(format!("bowline {line}"))]);
    }
    let mut page = Vec::new();
    man.render(&mut page)?;
    section.to_writer(&mut page)?;
    fs::write(dir.join(man.get_filename()), page)
}
