//! Renders the same input with Helm and with bowline.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use bowline_chart::{Chart, Entropy, Offline, Options, Output, Release, Rendered, Values, render, values};
use bowline_core::{Diagnostic, Limits};
use bowline_programs::{Program, Store};

const CHART_FILE: &str = "apiVersion: v2\nname: c\nversion: 1.0.0\n";
pub const RELEASE: Release = Release { name: "rel", namespace: "ns", revision: 1, is_install: true };
const KUBE_VERSION: &str = "1.34.3";

/// Asserts that every template renders in Helm, and to the same bytes in bowline. One Helm call does all.
///
/// `values` is the text of `values.yaml`. Each case is a template of its own, so it may `define` others.
#[track_caller]
pub fn assert_same(values: &str, cases: &[impl AsRef<str>]) {
    TestChart::new().file("values.yaml", values).assert_cases(cases);
}

/// Asserts that every template fails in both. Each costs a Helm call, so keep them few.
#[track_caller]
pub fn assert_both_fail(values: &str, cases: &[impl AsRef<str>]) {
    let chart = TestChart::new().file("values.yaml", values);
    let check = |case: &str| {
        let chart = chart.clone().with_cases(&[case]);
        let (helm, ours) = (chart.helm(), chart.bowline());
        (helm.is_ok() || ours.is_ok()).then(|| describe(case, &first_result(helm), &first_result(ours)))
    };
    report(cases.iter().filter_map(|case| check(case.as_ref())).collect(), cases.len());
}

/// A chart and the flags of `helm template` to render it with.
#[derive(Clone)]
pub struct TestChart {
    files: Vec<(String, Vec<u8>)>,
    flags: Vec<(&'static str, String)>,
}

impl TestChart {
    pub fn new() -> Self {
        Self { files: Vec::new(), flags: Vec::new() }.file("Chart.yaml", CHART_FILE)
    }

    /// Adds or replaces a file.
    pub fn file(mut self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.retain(|(other, _)| other != name);
        self.files.push((name.to_owned(), content.as_ref().to_vec()));
        self
    }

    /// Adds a flag, whose value is empty for a switch. That of `--values` is the text of the file.
    pub fn flag(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.flags.push((name, value.into()));
        self
    }

    /// Like [`assert_same`], in this chart.
    #[track_caller]
    pub fn assert_cases(&self, cases: &[impl AsRef<str>]) {
        let all = self.clone().with_cases(cases);
        let expected = results(&all.helm().unwrap_or_else(|error| panic!("Helm refuses a case: {error}")));
        assert_eq!(expected.len(), cases.len());
        let actual: Vec<Result<String, String>> = match all.bowline() {
            Ok(output) => results(&output).into_iter().map(Ok).collect(),
            Err(error) => {
                let alone = |case| first_result(self.clone().with_cases(&[case]).bowline());
                let actual: Vec<_> = cases.iter().map(alone).collect();
                assert!(actual.iter().any(Result::is_err), "the cases fail only together: {error}");
                actual
            }
        };
        let compared = cases.iter().zip(expected.into_iter().map(Ok)).zip(actual);
        let differing = compared.filter(|((_, helm), ours)| helm != ours);
        report(
            differing.map(|((case, helm), ours)| describe(case.as_ref(), &helm, &ours)).collect(),
            cases.len(),
        );
    }

    /// Asserts that both print the same whole output, and gives it.
    #[track_caller]
    pub fn assert_output(&self) -> String {
        let expected = self.helm().unwrap_or_else(|error| panic!("Helm refuses the chart: {error}"));
        let actual = self.bowline().unwrap_or_else(|error| panic!("bowline refuses the chart: {error}"));
        assert!(actual == expected, "{}", first_difference(&expected, &actual));
        actual
    }

    /// Asserts that both fail, and gives bowline's error.
    #[track_caller]
    pub fn assert_refused(&self) -> Diagnostic {
        self.helm().expect_err("Helm accepts the chart");
        self.bowline().expect_err("bowline accepts the chart")
    }

    /// Each case is a partial, which one template prints in base64 so that any bytes pass for YAML.
    fn with_cases(mut self, cases: &[impl AsRef<str>]) -> Self {
        let mut printer = String::new();
        for (index, case) in cases.iter().enumerate() {
            self.files.push((format!("templates/_{index}"), case.as_ref().into()));
            printer += &format!("#= {{{{ include \"c/templates/_{index}\" . | b64enc }}}}.\n");
        }
        self.file("templates/cases.yaml", printer)
    }

    /// A folder that has the chart in `chart`.
    pub fn write(&self) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in &self.files {
            let path = folder.path().join("chart").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        folder
    }

    pub fn helm(&self) -> Result<String, String> {
        let folder = self.write();
        let flags = self.flags.iter().enumerate().map(|(index, (name, value))| match *name {
            "--values" => {
                fs::write(folder.path().join(index.to_string()), value).unwrap();
                format!("{name}={index}")
            }
            _ if value.is_empty() => name.to_string(),
            _ => format!("{name}={value}"),
        });
        helm_template(folder.path(), "./chart", &flags.collect::<Vec<_>>())
    }

    pub fn load(&self) -> Result<Chart, Diagnostic> {
        let mut files = self.files.clone();
        files.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
        Chart::from_files(files, "chart", &Limits::default())
    }

    pub fn bowline(&self) -> Result<String, Diagnostic> {
        let mut cluster = offline();
        cluster.extra_apis = self.flag_values("--api-versions").map(str::to_owned).collect();
        if let Some(version) = self.flag_values("--kube-version").last() {
            cluster.kube_version = version.parse()?;
        }
        let is_set = |name| self.flag_values(name).next().is_some();
        let output = Output {
            include_crds: is_set("--include-crds"),
            no_hooks: is_set("--no-hooks"),
            skip_tests: is_set("--skip-tests"),
            show_only: self.flag_values("--show-only").map(str::to_owned).collect(),
        };
        Ok(render_offline(&self.load()?, &self.values()?, cluster)?.template_output(&output)?)
    }

    fn values(&self) -> Result<Values, Diagnostic> {
        let mut merged = Values::new();
        for text in self.flag_values("--values") {
            values::merge(&mut merged, values::read(text.as_bytes(), "values", &Limits::default())?);
        }
        self.flag_values("--set-json").try_for_each(|text| values::set_json(&mut merged, text))?;
        self.flag_values("--set").try_for_each(|text| values::set(&mut merged, text))?;
        self.flag_values("--set-string").try_for_each(|text| values::set_string(&mut merged, text))?;
        self.flag_values("--set-literal").try_for_each(|text| values::set_literal(&mut merged, text))?;
        Ok(merged)
    }

    fn flag_values(&self, name: &'static str) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |(flag, _)| *flag == name).map(|(_, value)| value.as_str())
    }
}

pub fn offline() -> Offline {
    Offline { kube_version: KUBE_VERSION.parse().unwrap(), ..Offline::default() }
}

pub fn render_offline(chart: &Chart, values: &Values, cluster: Offline) -> Result<Rendered, Diagnostic> {
    let options = Options::new(Entropy::new([1; 32], jiff::Timestamp::now()));
    render(chart, values, &RELEASE, Arc::new(cluster), &options)
}

/// Runs `helm template` in `folder`.
pub fn helm_template(folder: &Path, chart: &str, flags: &[String]) -> Result<String, String> {
    let command =
        ["template", RELEASE.name, chart, "--namespace", RELEASE.namespace, "--kube-version", KUBE_VERSION];
    helm(folder, command.into_iter().chain(flags.iter().map(String::as_str)))
}

/// Runs Helm in `folder`, cut off from the user's configuration and with the plugins in `plugins` there.
pub fn helm<'a>(folder: &Path, arguments: impl IntoIterator<Item = &'a str>) -> Result<String, String> {
    static HELM: LazyLock<PathBuf> =
        LazyLock::new(|| Store::from_env().unwrap().path(Program::Helm4, &|_| ()).unwrap());
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(&*HELM)
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .envs([("HOME", home.path()), ("HELM_PLUGINS", &folder.join("plugins"))])
        .env("TZ", "UTC")
        .args(arguments)
        .output()
        .unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// The output of each case, with any bytes that do not print escaped.
fn results(output: &str) -> Vec<String> {
    use base64::Engine;
    let encoded = output.lines().filter_map(|line| line.strip_prefix("#= ")?.strip_suffix('.'));
    encoded
        .map(|text| base64::prelude::BASE64_STANDARD.decode(text).unwrap().escape_ascii().to_string())
        .collect()
}

fn first_result(output: Result<String, impl ToString>) -> Result<String, String> {
    output.map(|output| results(&output).remove(0)).map_err(|error| error.to_string())
}

fn describe(case: &str, helm: &Result<String, String>, ours: &Result<String, String>) -> String {
    let show =
        |result: &Result<String, String>| result.clone().unwrap_or_else(|error| format!("error: {error}"));
    format!("{case}\n     helm: {}\n  bowline: {}", show(helm), show(ours))
}

pub fn first_difference(helm: &str, ours: &str) -> String {
    let same = helm.split('\n').zip(ours.split('\n')).take_while(|(helm, ours)| helm == ours).count();
    let source = helm.split('\n').take(same).filter(|line| line.starts_with("# Source")).last();
    let line = |text: &str| format!("{:?}", text.split('\n').nth(same));
    format!(
        "line {} ({})\n     helm: {}\n  bowline: {}",
        same + 1,
        source.unwrap_or("top"),
        line(helm),
        line(ours)
    )
}

/// Fails with every difference listed, if there is any.
#[track_caller]
pub fn report(differences: Vec<String>, total: usize) {
    assert!(
        differences.is_empty(),
        "{} of {total} cases differ:\n{}",
        differences.len(),
        differences.join("\n")
    );
}

/// A seeded generator of test input (SplitMix64).
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
