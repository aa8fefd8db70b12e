//! Choosing the manifests among the files of a folder.

use std::collections::HashSet;
use std::path::Path;

use bowline_core::{Diagnostic, Limit, Limits};
use glob::{MatchOptions, Pattern};

use super::{Files, ManifestsError, ManifestsRequest, api_version, kustomize};
use crate::files::FileError;
use crate::folder::Site;
use crate::task::Result;

/// As in a shell, no wildcard crosses a `/` or finds a hidden file.
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

const STACK_FILES: [&str; 2] = ["stack.yaml", "release.yaml"];
const STACK_APIS: [&str; 3] = ["", "bowline", "torque.dev"];

pub(super) fn read(folder: &Site, request: &ManifestsRequest, limits: &Limits) -> Result<Files> {
    let holds_stack = request.base.canonicalize().is_ok_and(|base| base.starts_with(&folder.path));
    let mut names = choose(list(folder, request.recursive, holds_stack)?, request, &folder.shown)?;
    names.retain(|name| !(holds_stack && is_stack_file(&folder.path.join(name), limits)));
    if names.is_empty() {
        return Err(ManifestsError::Nothing(folder.shown.clone()).into());
    }
    let mut total = 0_usize;
    let read = |name: String| {
        let (file, shown) = (folder.join(&name)?.path, folder.name_of(&name));
        if !file.is_file() {
            return Err(ManifestsError::Irregular(shown).into());
        }
        if kustomize::is_kustomization(&file, limits) {
            return Err(ManifestsError::InnerKustomization(shown).into());
        }
        let bytes = super::read(&file, limits)?;
        folder.check_content(&name, &bytes)?;
        total = total.saturating_add(bytes.len());
        let within = limits.check(Limit::RenderBytes, total);
        within.map_err(|limit| Diagnostic::from(limit).context(format!("{} is too large", folder.shown)))?;
        Ok((shown.strip_prefix("./").unwrap_or(&shown).to_owned(), bytes))
    };
    names.into_iter().map(read).collect()
}

/// A Flux `HelmRelease` is often saved as release.yaml, so the name alone does not tell.
fn is_stack_file(file: &Path, limits: &Limits) -> bool {
    STACK_FILES.iter().any(|name| file.ends_with(name))
        && api_version(file, limits)
            .is_none_or(|version| version.split('/').next().is_some_and(|group| STACK_APIS.contains(&group)))
}

/// The paths of the files, relative and sorted. Links are followed, and each folder is visited once.
///
/// A submodule that was not fetched is among them, with a final `/`. Reading it fails, so it has to be excluded.
fn list(root: &Site, recursive: bool, skips_charts: bool) -> Result<Vec<String>> {
    let (mut files, mut seen) = (Vec::new(), HashSet::from([root.path.clone()]));
    let mut pending = vec![(root.path.clone(), String::new())];
    while let Some((folder, prefix)) = pending.pop() {
        let entries =
            folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(|error| FileError::reading(&folder, error))?;
        names.sort_unstable();
        for name in names {
            let (path, relative) = (folder.join(&name), format!("{prefix}{}", name.display()));
            let name = name.to_str().ok_or_else(|| ManifestsError::Name(root.name_of(&relative)))?;
            if !path.is_dir() {
                files.push(relative);
            } else if recursive
                && !name.starts_with('.')
                && !(skips_charts && path.join("Chart.yaml").exists())
            {
                if root.missing_submodule(&path, &relative).is_some() {
                    files.push(relative + "/");
                    continue;
                }
                let inner = root.join(&relative)?.path;
                if seen.insert(inner.clone()) {
                    pending.push((inner, relative + "/"));
                }
            }
        }
    }
    files.sort_unstable();
    Ok(files)
}

fn choose(mut names: Vec<String>, request: &ManifestsRequest, folder: &str) -> Result<Vec<String>> {
    let compile = |key, patterns: &[String], matches: fn(&Pattern, &str) -> bool| {
        let checked = |text: &String| {
            let pattern = Pattern::new(text.trim_start_matches("./").trim_end_matches('/'))
                .map_err(|error| ManifestsError::Pattern { pattern: text.clone(), reason: error.msg })?;
            match names.iter().any(|name| matches(&pattern, name)) {
                true => Ok(pattern),
                false => {
                    Err(ManifestsError::UnusedPattern { key, pattern: text.clone(), folder: folder.into() })
                }
            }
        };
        patterns.iter().map(checked).collect::<Result<Vec<_>, _>>()
    };
    let include = compile("include", &request.include, matches_file)?;
    let exclude = compile("exclude", &request.exclude, matches_file_or_folder)?;
    names.retain(|name| match include.is_empty() {
        _ if name.ends_with('/') => true,
        true => is_visible_yaml(name),
        false => include.iter().any(|pattern| matches_file(pattern, name)),
    });
    names.retain(|name| !exclude.iter().any(|pattern| matches_file_or_folder(pattern, name)));
    Ok(names)
}

fn is_visible_yaml(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    !name.starts_with('.') && matches!(name.rsplit_once('.'), Some((_, "yaml" | "yml")))
}

fn matches_file(pattern: &Pattern, path: &str) -> bool {
    pattern.matches_with(path, MATCHING)
}

fn matches_file_or_folder(pattern: &Pattern, path: &str) -> bool {
    let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
    folders.chain([path]).any(|path| matches_file(pattern, path))
}
