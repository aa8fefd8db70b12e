//! The corpus's ResourceGraphDefinitions.

use std::fs;
use std::path::Path;

use bowline_core::Limits;
use bowline_template::yaml::{self, Numbers};
use serde_json::Value;

/// A row of the index.
pub struct Example {
    pub name: String,
    pub is_built_in: bool,
    pub uses: Vec<String>,
}

pub fn index(folder: &Path) -> Vec<Example> {
    let read = |line: &str| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        let uses = cells.get(3)?.split("RGD `").skip(1).filter_map(|rest| rest.split('`').next());
        (cells.len() == 7 && cells[1].starts_with('`')).then(|| Example {
            name: cells[1].trim_matches('`').to_owned(),
            is_built_in: cells[2] == "yes",
            uses: uses.map(str::to_owned).collect(),
        })
    };
    fs::read_to_string(folder.join("SOURCES.md")).unwrap().lines().filter_map(read).collect()
}

pub fn documents(file: &Path) -> Vec<Value> {
    let documents =
        yaml::read_all(&fs::read(file).unwrap_or_default(), Numbers::Integers, &Limits::default());
    documents.unwrap().into_iter().map(|document| document.value).collect()
}
