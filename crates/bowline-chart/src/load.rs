//! From files, or an archive of them, to a chart and its subcharts.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bowline_core::{Diagnose, Diagnostic, ErrorCode, Limit, Limits, Location};
use bowline_template::value::descend;
use bowline_template::{ParseCache, yaml};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::archive::Budget;
use crate::chart::{Chart, File, join};
use crate::metadata::{Dependency, Metadata};

#[derive(Debug, thiserror::Error)]
#[error("this is not a chart: Chart.yaml is missing")]
struct NoChartFile {
    has_ignore_rules: bool,
}

impl Diagnose for NoChartFile {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidChart
    }

    fn hint(&self) -> Option<String> {
        self.has_ignore_rules.then(|| "check that .helmignore does not leave it out".to_owned())
    }
}

impl Chart {
    /// Loads a `.tgz`. Errors name their file as `origin/FILE`.
    pub fn from_archive(archive: &[u8], origin: &str, limits: &Limits) -> Result<Self, Diagnostic> {
        Loader::new(limits).archive(archive, origin, 0)
    }

    /// Loads the files of a folder, named with `/` from its root. Errors name their file as `origin/FILE`.
    ///
    /// The order decides that of `crds/`. Helm's is depth first, with the names of each folder sorted.
    pub fn from_files(
        files: impl IntoIterator<Item = (String, Vec<u8>)>,
        origin: &str,
        limits: &Limits,
    ) -> Result<Self, Diagnostic> {
        let mut loader = Loader::new(limits);
        let files = files.into_iter().map(|(name, data)| {
            loader.budget.admit(&name, data.len()).map_err(at(origin))?;
            Ok(File::new(name, &data))
        });
        let files = files.collect::<Result<_, Diagnostic>>()?;
        loader.chart(files, origin, 0)
    }
}

fn at<E: Diagnose>(path: &str) -> impl FnOnce(E) -> Diagnostic {
    move |error| Diagnostic::from(error).or_location(&Location::file(path))
}

#[derive(Deserialize)]
struct Requirements {
    dependencies: Option<Vec<Dependency>>,
}

struct Loader<'a> {
    budget: Budget<'a>,
    parsed: Arc<ParseCache>,
    subcharts: usize,
}

impl<'a> Loader<'a> {
    fn new(limits: &'a Limits) -> Self {
        Self { budget: Budget::new(limits), parsed: Arc::default(), subcharts: 0 }
    }

    fn archive(&mut self, archive: &[u8], origin: &str, depth: usize) -> Result<Chart, Diagnostic> {
        let files = self.budget.unpack(archive).map_err(at(origin))?;
        self.chart(files, origin, depth)
    }

    fn chart(&mut self, files: Vec<File>, origin: &str, depth: usize) -> Result<Chart, Diagnostic> {
        let mut chart = self.described_by(&files, origin)?;
        let mut nested: BTreeMap<String, Vec<File>> = BTreeMap::new();
        for file in files {
            match file.name.strip_prefix("charts/").filter(|path| !path.ends_with(".prov")) {
                Some(path) if path.starts_with(['_', '.']) => {}
                Some(path) => {
                    let (entry, inside) = path.split_once('/').unwrap_or((path, ""));
                    nested
                        .entry(entry.to_owned())
                        .or_default()
                        .push(File { name: inside.into(), data: file.data });
                }
                None => chart.take(file)?,
            }
        }
        for (entry, files) in nested {
            let origin = chart.path_of(&format!("charts/{entry}"));
            self.subcharts += 1;
            chart.limits.check(Limit::Subcharts, self.subcharts).map_err(at(&origin))?;
            let subchart = descend(&chart.limits, depth + 1, || match files.first() {
                Some(file) if entry.ends_with(".tgz") => self.archive(&file.data, &origin, depth + 1),
                _ => self.chart(files, &origin, depth + 1),
            })?;
            chart.subcharts.push(Arc::new(Chart { entry: Some(entry), ..subchart }));
        }
        Ok(chart)
    }

    /// A chart that has its metadata and nothing else yet.
    fn described_by(&self, files: &[File], origin: &str) -> Result<Chart, Diagnostic> {
        let find = |name| files.iter().rfind(|file| file.name == name);
        let missing =
            || at(origin)(NoChartFile { has_ignore_rules: find(crate::Ignore::FILE_NAME).is_some() });
        let limits = *self.budget.limits;
        let file = find("Chart.yaml").ok_or_else(missing)?;
        let mut metadata: Metadata = read(file, origin, &limits)?;
        let requirements: Requirements = read(find("requirements.yaml").unwrap_or(file), origin, &limits)?;
        let lists_dependencies = requirements.dependencies.is_some() || !metadata.dependencies.is_empty();
        metadata.dependencies = requirements.dependencies.unwrap_or(metadata.dependencies);
        if metadata.api_version.is_empty() {
            "v1".clone_into(&mut metadata.api_version);
        }
        metadata.sanitize();
        metadata.validate().map_err(at(&join(origin, &file.name)))?;
        Ok(Chart {
            metadata,
            lists_dependencies,
            origin: origin.to_owned(),
            entry: None,
            limits,
            lock: None,
            describing: Vec::new(),
            templates: Vec::new(),
            parsed: self.parsed.clone(),
            read_ahead: OnceLock::new(),
            values_file: None,
            values: OnceLock::new(),
            schema: None,
            files: Vec::new(),
            subcharts: Vec::new(),
            digest: OnceLock::new(),
        })
    }
}

impl Chart {
    /// Puts one of the chart's own files where it belongs.
    fn take(&mut self, file: File) -> Result<(), Diagnostic> {
        if matches!(file.name.as_str(), "Chart.lock" | "requirements.lock") {
            self.lock = read(&file, &self.origin, &self.limits)?;
        }
        match file.name.as_str() {
            "Chart.yaml" | "Chart.lock" => self.describing.push(file),
            "requirements.yaml" | "requirements.lock" if self.metadata.api_version != "v1" => {
                self.describing.push(file)
            }
            "values.yaml" => self.values_file = Some(file),
            "values.schema.json" => self.schema = Some(file.into()),
            name if name.starts_with("templates/") => self.templates.push(file),
            _ => self.files.push(file),
        }
        Ok(())
    }
}

fn read<T: DeserializeOwned>(file: &File, origin: &str, limits: &Limits) -> Result<T, Diagnostic> {
    yaml::deserialize(&file.data, limits).map_err(|error| error.in_file(join(origin, &file.name)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::tests::archive_of;

    const SUB: &[u8] = b"name: sub\nversion: 1.0.0\n";
    const TOP: &[u8] =
        b"apiVersion: v2\nname: top\nversion: 1.0.0\ndependencies: [{name: sub}, {name: far}]\n";

    fn load(files: &[(&str, &[u8])]) -> Result<Chart, Diagnostic> {
        let files = files.iter().map(|&(name, data)| (name.to_owned(), data.to_vec()));
        Chart::from_files(files, "here", &Limits::default())
    }

    #[test]
    fn a_folder_and_its_archive_have_one_digest() {
        let packed_sub = archive_of(&[("sub/Chart.yaml", SUB), ("sub/a", b"1")]);
        let folder =
            |content| load(&[("x", content), ("Chart.yaml", TOP), ("charts/s.tgz", &packed_sub)]).unwrap();
        let archive = archive_of(&[
            ("top/Chart.yaml", &[b"# rewritten\n", TOP].concat()),
            ("top/charts/sub/a", b"1"),
            ("top/charts/sub/Chart.yaml", SUB),
            ("top/x", b"2"),
        ]);
        let archive = Chart::from_archive(&archive, "top.tgz", &Limits::default()).unwrap();
        assert_eq!(folder(b"2").digest(), archive.digest());
        assert_ne!(folder(b"3").digest(), archive.digest());
    }

    #[test]
    fn an_added_dependency_is_no_longer_missing_and_changes_the_digest() {
        let mut chart = load(&[("Chart.yaml", TOP), ("charts/_skipped", b"")]).unwrap();
        let before = chart.digest();
        let sub = Arc::new(load(&[("Chart.yaml", SUB)]).unwrap());
        chart.add_dependency(sub.clone());
        chart.add_dependency(sub);
        assert_eq!(chart.missing_dependencies().map(|missing| &missing.name).collect::<Vec<_>>(), ["far"]);
        assert_eq!(chart.subcharts().len(), 1);
        assert_ne!(chart.digest(), before);
    }

    #[test]
    fn errors_name_the_file() {
        let error = |files: &[(&str, &[u8])]| load(files).unwrap_err().to_string();
        assert_eq!(error(&[("a", b"")]), "here: this is not a chart: Chart.yaml is missing");
        assert_eq!(
            error(&[("Chart.yaml", TOP), ("charts/sub/Chart.yaml", b"name: sub\nversion: one")]),
            "here/charts/sub/Chart.yaml: the chart's version `one` is not a semantic version"
        );
        assert_eq!(
            error(&[("Chart.yaml", b"name: a\nkeywords: b")]),
            "here/Chart.yaml:2:11: expected a list, found text"
        );
    }

    #[test]
    fn nested_archives_share_the_limits() {
        let inner = archive_of(&[("sub/Chart.yaml", SUB), ("sub/zeros", &[0; 30_000])]);
        let outer =
            archive_of(&[("t/Chart.yaml", TOP), ("t/charts/a.tgz", &inner), ("t/charts/b.tgz", &inner)]);
        let hint = |limits| Chart::from_archive(&outer, "t", &limits).unwrap_err().hint.clone().unwrap();
        assert!(hint(Limits::default().with(Limit::ChartBytes, 50_000)).ends_with("CHART_BYTES"));
    }

    #[test]
    fn endless_nesting_is_refused() {
        let files = (0..300).map(|depth| (format!("{}Chart.yaml", "charts/a/".repeat(depth)), SUB.to_vec()));
        let error = Chart::from_files(files, "", &Limits::default()).unwrap_err();
        assert_eq!(error.message, "the limit of 256 levels of nesting is exceeded");
    }
}
