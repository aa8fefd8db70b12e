//! Makes `docs/commands.md` from the definitions, and checks that the page is up to date.

use std::path::Path;
use std::{env, fs};

use clap::{Arg, Command};

use super::{built_definition, documented, examples};

const REWRITE: &str = "BOWLINE_REWRITE_DOCS";

const INTRODUCTION: &str = "\
<!-- Generated: BOWLINE_REWRITE_DOCS=1 cargo test -p bowline-cli --bin bowline reference -->

# Commands

`bowline COMMAND --help` and the man pages say the same. Most flags have a key and a variable too: see
[settings](stacks.md#settings). [Running](running.md) gives the exit codes.
";

/// The options that stand under one heading of `--help`, as a table.
#[derive(Clone, PartialEq)]
struct Group {
    heading: Option<String>,
    table: String,
}

fn groups(command: &Command) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    let is_shown = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help";
    for arg in command.get_arguments().filter(is_shown) {
        let heading = arg.get_help_heading().map(str::to_owned);
        match groups.iter_mut().find(|group| group.heading == heading) {
            Some(group) => group.table += &row(arg),
            None => groups
                .push(Group { heading, table: format!("| Argument | Meaning |\n|---|---|\n{}", row(arg)) }),
        }
    }
    groups
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let mut meaning: Vec<String> = arg.get_help().iter().map(ToString::to_string).collect();
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values();
        let choices: Vec<_> =
            choices.iter().filter(|one| !one.is_hide_set()).map(|one| one.get_name()).collect();
        if !choices.is_empty() && !arg.is_hide_possible_values_set() {
            meaning.push(format!("[one of: {}]", choices.join(", ")));
        }
        meaning
            .extend(arg.get_default_values().iter().map(|value| format!("[default: {}]", value.display())));
    }
    format!("| `{}{}` | {} |\n", short.unwrap_or_default(), cell(&arg.to_string()), cell(&meaning.join(" ")))
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

fn link(text: &str, heading: &str) -> String {
    format!("[{text}](#{})", heading.to_lowercase().replace(' ', "-"))
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// For each heading, the form of its group that most commands have, if several do.
fn shared_groups(all: &[Group]) -> Vec<Group> {
    let uses = |group: &&Group| all.iter().filter(|other| other == group).count();
    let mut shared: Vec<Group> = Vec::new();
    for heading in all.iter().map(|group| &group.heading).filter(|heading| heading.is_some()) {
        if !shared.iter().any(|group| group.heading == *heading) {
            let commonest = all.iter().filter(|group| group.heading == *heading).max_by_key(uses);
            shared.extend(commonest.filter(|group| uses(group) > 1).cloned());
        }
    }
    shared
}

fn section(path: &[&str], command: &Command, shared: &[Group]) -> String {
    let usage = command.clone().render_usage().to_string().replace("Usage: ", "").replace("\n       ", "\n");
    let mut text =
        format!("\n## bowline {}\n\n{}.\n\n```text\n{usage}\n```\n", path.join(" "), about(command));
    let (common, own): (Vec<_>, Vec<_>) =
        groups(command).into_iter().partition(|group| shared.contains(group));
    for Group { heading, table } in own {
        text += &format!("\n{}{table}", heading.map(|heading| format!("{heading}:\n\n")).unwrap_or_default());
    }
    let links: Vec<_> =
        common.into_iter().filter_map(|group| group.heading).map(|name| link(&name, &name)).collect();
    text + &format!("\nShared options: {}.\n\n```sh\n{}```\n", links.join(", "), examples::script(path, ""))
}

fn page() -> String {
    let root = built_definition();
    let commands = &documented(&root)[1..];
    let shared = shared_groups(&commands.iter().flat_map(|(_, command)| groups(command)).collect::<Vec<_>>());
    let mut page = format!("{INTRODUCTION}\n| Command | Does |\n|---|---|\n");
    for (path, command) in commands {
        let name = path.join(" ");
        page += &format!(
            "| {} | {} |\n",
            link(&format!("`{name}`"), &format!("bowline {name}")),
            cell(&about(command))
        );
    }
    page.extend(commands.iter().map(|(path, command)| section(path, command, &shared)));
    page += "\n## Shared options\n";
    page.extend(
        shared.into_iter().filter_map(|group| Some(format!("\n### {}\n\n{}", group.heading?, group.table))),
    );
    page
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/commands.md");
    if env::var_os(REWRITE).is_some() {
        fs::write(&file, page()).unwrap();
    }
    assert!(
        fs::read_to_string(file).unwrap() == page(),
        "docs/commands.md is stale; run this test with {REWRITE}=1"
    );
}
