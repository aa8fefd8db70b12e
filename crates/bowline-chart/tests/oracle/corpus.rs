//! Public charts. `cases.tsv` has a row for each: archive, values file or `-`, and whether Helm's output is fixed.
//!
//! They are read from `shared/corpus/charts` beside the checkout, or from the folder that `BOWLINE_CORPUS` names.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;
use std::{env, fs, thread};

use bowline_chart::{Chart, Output, Values, values};
use bowline_core::{Diagnostic, Hasher, Limits};

use crate::harness::{first_difference, helm_template, offline, render_offline, report};

/// Two runs can agree by chance, as on the time or the order of two keys, so a mismatch gets further ones.
const MOST_HELM_RUNS: usize = 12;

struct Case<'a> {
    folder: &'a Path,
    archive: &'a str,
    values: Option<&'a str>,
    deterministic: bool,
}

#[test]
fn public_charts_render_as_in_helm() {
    let Some(folder) = bowline_testing::corpus().map(|corpus| corpus.join("charts")) else { return };
    let table = fs::read_to_string(folder.join("cases.tsv")).unwrap();
    let cases: Vec<Case> = table.lines().skip(1).map(|row| Case::read(&folder, row)).collect();
    assert!(!cases.is_empty());
    let pending = Mutex::new(cases.chunk_by(|a, b| a.archive == b.archive));
    let differences = Mutex::new(Vec::new());
    let work = || {
        while let Some(cases) = { pending.lock().unwrap().next() } {
            let found = check_chart(cases);
            differences.lock().unwrap().extend(found);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().map_or(1, usize::from)).for_each(|_| drop(scope.spawn(work)))
    });
    report(differences.into_inner().unwrap(), cases.len());
}

/// Loads the chart once for all its cases, so that one render leaking into the next would show.
fn check_chart(cases: &[Case]) -> Vec<String> {
    let chart = Chart::from_archive(&cases[0].file(cases[0].archive), cases[0].archive, &Limits::default());
    let check = |case: &Case| {
        let output = chart.as_ref().map_err(Clone::clone).and_then(|chart| case.bowline(chart));
        let difference =
            output.map_or_else(|error| Some(error.to_string()), |output| case.difference(&output))?;
        Some(format!("{} {}: {difference}", case.archive, case.values.unwrap_or("-")))
    };
    cases.iter().filter_map(check).collect()
}

impl<'a> Case<'a> {
    fn read(folder: &'a Path, row: &'a str) -> Self {
        let [archive, values, deterministic, ..] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        Self {
            folder,
            archive,
            values: (values != "-").then_some(values),
            deterministic: deterministic == "yes",
        }
    }

    fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.join(name)).unwrap()
    }

    fn bowline(&self, chart: &Chart) -> Result<String, Diagnostic> {
        let read = |name| values::read(&self.file(name), name, &Limits::default());
        let rendered = render_offline(chart, &self.values.map_or(Ok(Values::new()), read)?, offline())?;
        Ok(rendered.template_output(&Output { include_crds: true, ..Output::default() })?)
    }

    fn helm(&self) -> String {
        let mut flags = vec!["--include-crds".to_owned()];
        flags.extend(self.values.map(|file| format!("--values={file}")));
        helm_template(self.folder, self.archive, &flags).unwrap()
    }

    /// Helm takes most of the time, so its first runs are kept in the target folder.
    fn remembered_helm(&self, run: usize) -> String {
        let mut key = Hasher::default();
        key.field(run.to_string()).field(self.file(self.archive));
        key.field(self.values.map(|name| self.file(name)).unwrap_or_default());
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("helm-4.2.0");
        let path = folder.join(key.finish().hex());
        fs::read_to_string(&path).unwrap_or_else(|_| {
            let output = self.helm();
            fs::create_dir_all(&folder).unwrap();
            let mut file = tempfile::NamedTempFile::new_in(&folder).unwrap();
            file.write_all(output.as_bytes()).unwrap();
            file.persist(&path).unwrap();
            output
        })
    }

    fn difference(&self, ours: &str) -> Option<String> {
        let mut runs = vec![self.remembered_helm(0)];
        if self.deterministic {
            return (runs[0] != ours).then(|| first_difference(&runs[0], ours));
        }
        runs.push(self.remembered_helm(1));
        loop {
            let masked = masked(ours, &runs);
            if runs.iter().any(|run| *run == masked || run == ours) {
                return None;
            }
            if runs.len() == MOST_HELM_RUNS {
                return Some(first_difference(&runs[0], &masked));
            }
            runs.push(self.helm());
        }
    }
}

/// `ours` with the first run's text in place of the words on which Helm's runs disagree among themselves.
fn masked(ours: &str, runs: &[String]) -> String {
    let aligned = runs.iter().filter(|run| run.split('\n').count() == runs[0].split('\n').count());
    let mut others: Vec<_> = aligned.map(|run| run.split('\n')).collect();
    let lines = ours.split('\n').map(|line| {
        let variants: Vec<&str> = others.iter_mut().filter_map(Iterator::next).collect();
        if variants.first().is_none_or(|first| *first == line || !fits(line, &variants)) {
            line
        } else {
            variants[0]
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether the variants differ, and the line starts and ends with the words that they all do.
fn fits(line: &str, variants: &[&str]) -> bool {
    let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
    let agrees = |order: fn(&mut [String])| {
        let mut lines: Vec<_> = [line].iter().chain(variants).map(|line| words(line)).collect();
        lines.iter_mut().for_each(|words| order(words));
        let is_fixed = |&at: &usize| lines[2..].iter().all(|other| other.get(at) == lines[1].get(at));
        (0..lines[1].len()).take_while(is_fixed).all(|at| lines[0].get(at) == lines[1].get(at))
    };
    variants.iter().any(|variant| *variant != variants[0]) && agrees(|_| ()) && agrees(<[String]>::reverse)
}

#[test]
fn only_what_helm_varies_is_masked() {
    let runs = ["a: 1\nkey: x1 # end".to_owned(), "a: 1\nkey: y2 # end".to_owned()];
    assert_eq!(masked("a: 1\nkey: z3 # end", &runs), runs[0]);
    for wrong in
        ["a: 2\nkey: z3 # end", "a: 1\nKEY: z3 # end", "a: 1\nkey: z3 # END", "a: 1", "a: 1\nkey: z3 # end\n"]
    {
        assert_ne!(masked(wrong, &runs), runs[0]);
    }
}
