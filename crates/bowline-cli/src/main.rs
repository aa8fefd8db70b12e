//! The `bowline` command.

mod args;
mod commands;
mod console;
mod diff;
mod exit;
mod output;
mod report;
mod signals;
mod table;
mod trace;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use bowline::{Diagnostic, Error, ErrorCode};
use clap::FromArgMatches;

use crate::args::{Cli, ClusterArgs, HelmfileArgs, LogLevel};
use crate::exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Deeply nested values are walked recursively, up to the limit on nesting.
const THREAD_STACK_BYTES: usize = 16 << 20;

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().collect();
    // Through a link of that name, or as the first word. Its flags are then all Helmfile's.
    let is_link = words.first().is_some_and(|program| Path::new(program).ends_with("helmfile"));
    if is_link || words.get(1).is_some_and(|word| word == "helmfile") {
        return helmfile(words.into_iter().skip(if is_link { 1 } else { 2 }));
    }
    let mut definition = args::definition();
    let (words, switched_off) = args::words::normalise(&definition, words);
    let given = definition.try_get_matches_from_mut(words);
    let flags = given.as_ref().map(|given| args::own_flags(&definition, given)).unwrap_or_default();
    let cluster = given.as_ref().map(ClusterArgs::among).unwrap_or_default();
    let mut unused = given.as_ref().map(args::torque::unused).unwrap_or_default();
    let mut cli = match given.and_then(|mut given| Cli::from_arg_matches_mut(&mut given)) {
        Ok(cli) => cli,
        Err(usage) => return print_usage(&args::synonyms::explain(usage)),
    };
    cli.global.cluster = cluster;
    cli.global.switched_off = switched_off;
    if cli.global.no_color {
        use_colours(false);
    }
    if let Err(error) = bowline::unstable::refuse_flag_variables(flags) {
        return exit::report(error).into();
    }
    if !cli.global.feature.is_empty() {
        unused.push("--feature".to_owned());
    }
    unused.iter().for_each(|flag| commands::warn_unused(&cli.global, &[(flag, true)]));
    run(cli.global.log_level(), commands::dispatch(cli))
}

fn helmfile(words: impl Iterator<Item = OsString>) -> ExitCode {
    let args = match HelmfileArgs::parse(words) {
        Ok(args) => args,
        Err(usage) => return print_usage(&usage),
    };
    if args.is_on("color") || args.is_on("no-color") {
        use_colours(args.is_on("color"));
    }
    match commands::helmfile::log_level(&args) {
        Ok(level) => run(level, commands::helmfile::helmfile(&args, level)),
        Err(error) => exit::report(error.into()).into(),
    }
}

fn print_usage(usage: &clap::Error) -> ExitCode {
    usage.print().ok();
    if usage.use_stderr() { Exit::Failed } else { Exit::Done }.into()
}

fn use_colours(is_on: bool) {
    ::console::set_colors_enabled(is_on);
    ::console::set_colors_enabled_stderr(is_on);
}

fn run(level: LogLevel, command: impl Future<Output = Result<Exit, Error>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(THREAD_STACK_BYTES)
        .build();
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(error) => {
            let error = Diagnostic::coded(ErrorCode::System, "cannot start threads").with_cause(error);
            return exit::report(error.into()).into();
        }
    };
    if level == LogLevel::Trace {
        trace::start();
    }
    let result = runtime.block_on(command);
    // An abandoned render or prompt must not keep the process alive.
    runtime.shutdown_background();
    trace::finish();
    result.unwrap_or_else(exit::report).into()
}
