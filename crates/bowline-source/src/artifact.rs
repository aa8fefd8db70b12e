//! What Flux's source-controller makes of a git repository: which files its artifact lacks, and which
//! dependencies of a chart it fetches.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use bowline_chart::{Chart, Dependency};
use glob::{MatchOptions, Pattern};

use crate::{Environment, git};

const IGNORE_FILE: &str = ".sourceignore";
/// What it leaves out unless it is told otherwise.
const DEFAULT_RULES: &str = ".git/ .gitignore .gitmodules .gitattributes *.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz \
    *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml \
    codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// Those of the files that would not reach Flux, each with the reason.
///
/// Their paths start at the root of the repository, and need not exist. With no `root`, only the names count.
pub async fn missing_from_artifact(
    root: Option<&Path>,
    paths: &[String],
    environment: &Environment,
) -> BTreeMap<String, &'static str> {
    let mut missing = BTreeMap::new();
    let mut rules = Rules::new(root);
    for path in paths.iter().filter(|path| rules.exclude(path)) {
        missing.insert(path.clone(), "is left out of Flux's artifacts");
    }
    let Some(root) = root else { return missing };
    for path in paths {
        let mut folders = Path::new(path).ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        if folders.any(|folder| root.join(folder).join(".git").exists()) {
            missing.insert(path.clone(), "is in a submodule");
        }
    }
    let ignored = git::ignored(root, paths, environment).await;
    missing.extend(ignored.into_iter().map(|path| (path, "is ignored by git")));
    let filtered = git::filtered(root, paths, environment).await;
    missing.extend(filtered.into_iter().map(|path| (path, "passes through a filter of git's, such as LFS")));
    missing
}

/// The dependencies that Flux fetches for a chart in a folder. It goes by their number first, and then by alias.
pub fn fetched_by_flux(chart: &Chart) -> Vec<&Dependency> {
    let wanted = chart.lock().map_or(&chart.metadata().dependencies, |lock| &lock.dependencies);
    if wanted.len() == chart.subcharts().len() {
        return Vec::new();
    }
    let is_absent = |dependency: &&Dependency| {
        let name = if dependency.alias.is_empty() { &dependency.name } else { &dependency.alias };
        chart.subcharts().iter().all(|subchart| subchart.metadata().name != *name)
    };
    wanted.iter().filter(is_absent).collect()
}

/// The default rules, and those of each folder's `.sourceignore` once they have been read.
struct Rules<'a> {
    root: Option<&'a Path>,
    defaults: Vec<Rule>,
    by_folder: HashMap<String, Vec<Rule>>,
}

impl<'a> Rules<'a> {
    fn new(root: Option<&'a Path>) -> Self {
        let defaults = DEFAULT_RULES.split_whitespace().filter_map(Rule::parse).collect();
        Self { root, defaults, by_folder: HashMap::new() }
    }

    /// The last rule that matches decides.
    fn exclude(&mut self, path: &str) -> bool {
        let parts: Vec<&str> = path.split('/').collect();
        let mut is_excluded = self.defaults.iter().any(|rule| rule.matches(&parts));
        let Some(root) = self.root else { return is_excluded };
        for depth in 0..parts.len() {
            let read = |folder: &String| {
                let text = fs::read_to_string(root.join(folder).join(IGNORE_FILE)).unwrap_or_default();
                text.lines().filter_map(Rule::parse).collect()
            };
            let rules = self.by_folder.entry(parts[..depth].join("/")).or_insert_with_key(read);
            if let Some(rule) = rules.iter().rfind(|rule| rule.matches(&parts[depth..])) {
                is_excluded = !rule.is_negated;
            }
        }
        is_excluded
    }
}

/// One line in the syntax of `.gitignore`.
struct Rule {
    pattern: Pattern,
    is_negated: bool,
    is_for_folders: bool,
    /// Whether it starts at its file's folder. If not, it matches a name at any depth.
    is_anchored: bool,
}

impl Rule {
    /// `None` for a comment, and for a line that can match nothing.
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_end();
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        let positive = line.strip_prefix('!').unwrap_or(line);
        let text = positive.strip_suffix('/').unwrap_or(positive);
        let relative = text.trim_start_matches('/');
        // Within a name, two stars are as one.
        let pattern = Pattern::new(relative).or_else(|_| Pattern::new(&relative.replace("**", "*"))).ok()?;
        Some(Self {
            pattern,
            is_negated: line.starts_with('!'),
            is_for_folders: positive.ends_with('/'),
            is_anchored: text.contains('/'),
        })
    }

    /// Whether it names the file with this path, or a folder above it.
    fn matches(&self, parts: &[&str]) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let candidates = parts.len().saturating_sub(usize::from(self.is_for_folders));
        (0..candidates).any(|last| {
            let first = if self.is_anchored { 0 } else { last };
            self.pattern.matches_with(&parts[first..=last].join("/"), options)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn a_deeper_or_later_rule_wins() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("apps")).unwrap();
        fs::write(root.path().join(IGNORE_FILE), "# all but apps\n/*\n!/apps/\n**/docs/*.md\n").unwrap();
        fs::write(root.path().join("apps").join(IGNORE_FILE), "tests/\n!kept.md").unwrap();
        let mut rules = Rules::new(Some(root.path()));
        for (path, is_excluded) in [
            ("charts/a/Chart.yaml", true),
            ("apps/a/Chart.yaml", false),
            ("apps/a/docs/b.md", true),
            ("apps/a/docs/kept.md", false),
            ("apps/a/tests/b.yaml", true),
            ("apps/a/tests", false),
        ] {
            assert_eq!(rules.exclude(path), is_excluded, "{path}");
        }
        let by_name = ["a/logo.png", "a/.github/b", "a/b.tgz"].map(|path| Rules::new(None).exclude(path));
        assert_eq!(by_name, [true, true, false]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_rule_for_a_path_holds_for_all_below_it(line in "[ab/*?!#\\[\\] é]{0,8}", path in "[abé]{1,2}(/[ab]{1,2}){0,3}") {
            let parts: Vec<&str> = path.split('/').collect();
            if let Some(rule) = Rule::parse(&line).filter(|rule| rule.matches(&parts)) {
                prop_assert!(rule.matches(&[&parts[..], &["below"]].concat()));
            }
            let exact = Rule::parse(&["/", &path].concat()).unwrap();
            prop_assert!(exact.matches(&parts));
        }
    }
}
