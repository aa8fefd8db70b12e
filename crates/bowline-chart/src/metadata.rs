//! `Chart.yaml` and `Chart.lock`. Each type serialises to the JSON that Helm stores and hashes.

use std::collections::{BTreeMap, HashSet};

use bowline_core::{Diagnose, ErrorCode};
use bowline_template::format::is_print;
use bowline_template::semver::{Constraint, Version};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

#[derive(Debug, thiserror::Error)]
pub(crate) enum MetadataError {
    #[error("the chart has no `{0}`")]
    Missing(&'static str),
    #[error("`{0}` is not a valid chart name")]
    Name(String),
    #[error("the chart's version `{0}` is not a semantic version")]
    Version(String),
    #[error("the chart's type is `{0}`, but must be `application` or `library`")]
    Type(String),
    #[error("a dependency has no `name`")]
    Nameless,
    #[error("the alias `{0}` may hold only letters, digits, `_` and `-`")]
    Alias(String),
    #[error("more than one dependency is called `{0}`")]
    Duplicate(String),
}

impl Diagnose for MetadataError {
    fn code(&self) -> ErrorCode {
        ErrorCode::InvalidChart
    }

    fn hint(&self) -> Option<String> {
        matches!(self, Self::Duplicate(_)).then(|| "give each its own `alias`".to_owned())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub home: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    pub version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub maintainers: Vec<Maintainer>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub icon: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tags: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub app_version: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// Those of `requirements.yaml`, where the chart has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub chart_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintainer {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub email: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    pub name: String,
    /// A range in `Chart.yaml`, one version in `Chart.lock`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enabled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<Json>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

/// `Chart.lock` or `requirements.lock`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lock {
    pub generated: String,
    pub digest: String,
    pub dependencies: Vec<Dependency>,
}

impl Metadata {
    pub fn is_library(&self) -> bool {
        self.chart_type == "library"
    }

    /// Cleans the text of the fields that Helm shows on one line.
    pub(crate) fn sanitize(&mut self) {
        let Self { name, description, home, icon, condition, tags, app_version, kube_version, .. } = self;
        [name, description, home, icon, condition, tags, app_version, kube_version]
            .into_iter()
            .for_each(sanitize);
        self.sources.iter_mut().chain(&mut self.keywords).for_each(sanitize);
        for Maintainer { name, email, url } in &mut self.maintainers {
            [name, email, url].into_iter().for_each(sanitize);
        }
        for Dependency { name, version, repository, condition, tags, .. } in &mut self.dependencies {
            [name, version, repository, condition].into_iter().chain(tags).for_each(sanitize);
        }
    }

    pub(crate) fn validate(&self) -> Result<(), MetadataError> {
        match self.name.as_str() {
            "" => return Err(MetadataError::Missing("name")),
            name if matches!(name, "." | "..") || name.contains('/') => {
                return Err(MetadataError::Name(name.to_owned()));
            }
            _ if self.version.is_empty() => return Err(MetadataError::Missing("version")),
            _ => {}
        }
        Version::parse(&self.version).map_err(|_| MetadataError::Version(self.version.clone()))?;
        if !matches!(self.chart_type.as_str(), "" | "application" | "library") {
            return Err(MetadataError::Type(self.chart_type.clone()));
        }
        let mut names = HashSet::new();
        self.dependencies.iter().try_for_each(|dependency| {
            if dependency.name.is_empty() {
                Err(MetadataError::Nameless)
            } else if !dependency
                .alias
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
            {
                Err(MetadataError::Alias(dependency.alias.clone()))
            } else if !names.insert(dependency.local_name()) {
                Err(MetadataError::Duplicate(dependency.local_name().to_owned()))
            } else {
                Ok(())
            }
        })
    }
}

impl Dependency {
    /// The name under which the parent knows the chart.
    pub fn local_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    /// Whether the chart has this name and a version in range. No version is in an empty range.
    pub fn accepts(&self, chart: &Metadata) -> bool {
        self.name == chart.name && in_range(&self.version, &chart.version)
    }
}

/// False as well when either cannot be read.
pub(crate) fn in_range(range: &str, version: &str) -> bool {
    matches!((Constraint::parse(range), Version::parse(version)), (Ok(range), Ok(version)) if range.admits(&version))
}

/// Makes any white space a blank and drops what does not print.
fn sanitize(text: &mut String) {
    let spaced = text.chars().map(|character| if character.is_whitespace() { ' ' } else { character });
    *text = spaced.filter(|&character| is_print(character)).collect();
}
