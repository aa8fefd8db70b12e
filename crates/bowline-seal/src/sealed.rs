//! A plan with its inputs, as a folder or as a bundle, and the checks that bind the two together.

use std::fs;
use std::io::Read;
use std::path::Path;

use bowline_core::{Diagnose, Diagnostic, Digest, ErrorCode, Limit, Limits, NodeId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::archive::write_atomically;
use crate::document::{self, DocumentError};
use crate::{Archive, ArchiveError, Bundle, Inputs, SealedPlan};

pub const PLAN_BUNDLE: &str = "StackPlanBundle";
const PLAN_VERSION: &str = "stack-plan/v1";
/// A reader of version 1 would pass over the overrides, and apply something else.
const OVERRIDDEN_PLAN_VERSION: &str = "stack-plan/v2";
/// A reader of version 2 would pass over `selection`, and run every node.
const SELECTING_PLAN_VERSION: &str = "stack-plan/v3";
const ATTESTATION_VERSION: &str = "stack-seal-attestation/v1";
const INPUTS_MANIFEST: &str = "inputs.manifest.json";
const DIFF_SUMMARY: &str = "diff_summary.json";

#[derive(Debug, thiserror::Error)]
enum Mismatch {
    #[error("the attestation is that of another plan (attestation_plan_hash_mismatch)")]
    AttestedPlan,
    #[error("the inputs differ from the attestation (bundle_digest_mismatch)")]
    AttestedInputs,
    #[error("the plan differs from its own hash (plan_hash_mismatch)")]
    Plan,
    #[error("the inputs were packed for another plan (bundle_plan_hash_mismatch)")]
    InputsPlan,
    #[error("the inputs hold nothing for `{0}` (bundle_missing_node)")]
    MissingNode(NodeId),
    #[error("the inputs of `{0}` differ from those that were sealed (input_hash_mismatch)")]
    NodeInputs(NodeId),
    #[error("the stack files or hook files differ from those that were sealed (input_hash_mismatch)")]
    SharedInputs,
    #[error("the diff summary is not the one that was sealed (diff_summary_mismatch)")]
    DiffSummary,
}

impl Diagnose for Mismatch {
    fn code(&self) -> ErrorCode {
        ErrorCode::BundleAltered
    }

    fn hint(&self) -> Option<String> {
        Some("get the original, or seal the plan again".to_owned())
    }
}

fn require<T: PartialEq + std::fmt::Display>(
    wanted: T,
    got: T,
    mismatch: Mismatch,
) -> Result<(), Diagnostic> {
    if wanted == got {
        return Ok(());
    }
    Err(Diagnostic::from(mismatch).with_note(format!("wanted {wanted}")).with_note(format!("got {got}")))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attestation {
    plan_hash: String,
    plan_file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inputs_bundle: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inputs_bundle_digest: Option<String>,
    bowline_version: String,
}

/// What the files in a sealed folder are called.
#[derive(Clone, Debug)]
pub struct FileNames {
    pub plan: String,
    /// None leaves the inputs out, so that the plan needs the stack's files to run.
    pub inputs: Option<String>,
    pub attestation: String,
}

impl Default for FileNames {
    fn default() -> Self {
        let (plan, attestation) = ("plan.json".to_owned(), "attestation.json".to_owned());
        Self { plan, inputs: Some("inputs.tar.gz".to_owned()), attestation }
    }
}

impl FileNames {
    fn check(&self) -> Result<(), Diagnostic> {
        let mut taken = vec![INPUTS_MANIFEST, DIFF_SUMMARY];
        for name in [&self.plan, &self.attestation].into_iter().chain(&self.inputs) {
            if !is_file_name(name) || taken.contains(&name.as_str()) {
                return Err(Diagnostic::coded(
                    ErrorCode::Usage,
                    format!("a sealed file cannot be called `{name}`"),
                )
                .with_hint("give each file a name of its own, with no folder"));
            }
            taken.push(name);
        }
        Ok(())
    }
}

/// Its parts agree with each other: every way of making one checks that.
#[derive(Clone, Debug)]
pub struct Sealed {
    plan: SealedPlan,
    /// As it was read, with any field that a later version has added.
    document: Value,
    inputs: Option<Inputs>,
    diff_summary: Option<Vec<u8>>,
}

impl Sealed {
    pub fn new(plan: SealedPlan, inputs: Inputs, diff_summary: Option<Vec<u8>>) -> Result<Self, Diagnostic> {
        let version = if plan.selection.is_some() {
            SELECTING_PLAN_VERSION
        } else if plan.overrides.is_empty() {
            PLAN_VERSION
        } else {
            OVERRIDDEN_PLAN_VERSION
        };
        let mut document = document::versioned(&plan, version);
        document["planHash"] = document::digest_without(&document, "planHash").to_string().into();
        Self { plan, document: document::sorted(&document), inputs: None, diff_summary }.with_inputs(inputs)
    }

    /// Fails unless they are those that the plan was sealed with.
    pub fn with_inputs(self, inputs: Inputs) -> Result<Self, Diagnostic> {
        let hashes = inputs.node_hashes()?;
        for node in &self.plan.nodes {
            let id = &node.placement.id;
            let found = hashes.get(id).ok_or_else(|| Mismatch::MissingNode(id.clone()))?;
            require(node.input_hash, *found, Mismatch::NodeInputs(id.clone()))?;
        }
        require(self.plan.inputs_hash, inputs.hash(), Mismatch::SharedInputs)?;
        Ok(Self { inputs: Some(inputs), ..self })
    }

    pub fn plan(&self) -> &SealedPlan {
        &self.plan
    }

    /// Covers the plan, all its inputs and any diff summary.
    pub fn hash(&self) -> Digest {
        document::digest_without(&self.document, "planHash")
    }

    pub fn inputs(&self) -> Option<&Inputs> {
        self.inputs.as_ref()
    }

    pub fn to_bundle(&self) -> Result<Bundle, Diagnostic> {
        let names = FileNames::default();
        let files = self.files(&names)?;
        let inputs = names.inputs.and_then(|name| files.get(&name).map(Digest::of));
        let fields = Map::from_iter([
            ("planHash".to_owned(), self.hash().to_string().into()),
            ("inputsBundleSha256".to_owned(), inputs.map(|digest| digest.hex()).into()),
            ("stackName".to_owned(), self.plan.stack_name.clone().into()),
            ("profile".to_owned(), self.plan.profile.clone().into()),
        ]);
        Bundle::new(PLAN_BUNDLE, fields, files)
    }

    pub fn from_bundle(bundle: &Bundle, limits: &Limits) -> Result<Self, Diagnostic> {
        if bundle.kind() != PLAN_BUNDLE {
            return Err(Diagnostic::coded(
                ErrorCode::InvalidBundle,
                format!("it is a {}, not a plan", bundle.kind().escape_debug()),
            )
            .with_hint("`bowline plan --bundle FILE` writes a plan"));
        }
        let read = |name: &str| Ok(bundle.file(name).map(<[u8]>::to_vec));
        Self::read(&FileNames::default().attestation, &read, limits)
    }

    /// The attestation goes last, so a folder that was left half written is refused.
    pub fn write_folder(&self, folder: &Path, names: &FileNames) -> Result<(), Diagnostic> {
        names.check()?;
        if let Some(other) = attestations_in(folder).into_iter().find(|name| *name != names.attestation) {
            return Err(Diagnostic::coded(
                ErrorCode::FileExists,
                format!("{} already holds the attestation {other}", folder.display()),
            )
            .with_hint("remove it, or seal into another folder"));
        }
        let files = self.files(names)?;
        let mut files: Vec<_> = files.files().collect();
        files.sort_by_key(|(name, _)| *name == names.attestation);
        files.into_iter().try_for_each(|(name, file)| Ok(write_atomically(&folder.join(name), &file.bytes)?))
    }

    pub fn read_folder(folder: &Path, limits: &Limits) -> Result<Self, Diagnostic> {
        let read = |name: &str| {
            let (path, mut bytes) = (folder.join(name), Vec::new());
            if !is_file_name(name) || !path.is_file() {
                return Ok(None);
            }
            let most = (limits.get(Limit::BundleBytes) as u64).saturating_add(1);
            let read = fs::File::open(&path).and_then(|file| file.take(most).read_to_end(&mut bytes));
            limits.check(Limit::BundleBytes, read.map_err(|error| ArchiveError::Read(path, error))?)?;
            Ok(Some(bytes))
        };
        let sealed = match &attestations_in(folder)[..] {
            [] => Self::read(&FileNames::default().attestation, &read, limits),
            [attestation] => Self::read(attestation, &read, limits),
            several => Err(Diagnostic::coded(
                ErrorCode::InvalidBundle,
                format!("it holds several attestations: {}", several.join(", ")),
            )),
        };
        sealed.map_err(|error| error.context(format!("cannot use the sealed folder {}", folder.display())))
    }

    fn files(&self, names: &FileNames) -> Result<Archive, Diagnostic> {
        let (mut files, hash) = (Archive::default(), self.hash());
        let mut attestation = Attestation {
            plan_hash: hash.to_string(),
            plan_file: names.plan.clone(),
            inputs_bundle: None,
            inputs_bundle_digest: None,
            bowline_version: env!("CARGO_PKG_VERSION").to_owned(),
        };
        if let Some((name, inputs)) = names.inputs.as_ref().zip(self.inputs()) {
            let packed = inputs.pack(hash)?;
            attestation.inputs_bundle = Some(name.clone());
            attestation.inputs_bundle_digest = Some(Digest::of(&packed).to_string());
            files.insert(name, packed)?;
            files.insert(INPUTS_MANIFEST, inputs.manifest(hash))?;
        }
        if let Some(summary) = &self.diff_summary {
            files.insert(DIFF_SUMMARY, summary.as_slice())?;
        }
        let attestation = document::versioned(&attestation, ATTESTATION_VERSION);
        files.insert(&names.plan, document::pretty(&self.document))?;
        files.insert(&names.attestation, document::pretty(&attestation))?;
        Ok(files)
    }

    fn read(attestation: &str, read: &ReadFile, limits: &Limits) -> Result<Self, Diagnostic> {
        let required = |name: &str| -> Result<Vec<u8>, Diagnostic> {
            Ok(read(name)?.ok_or_else(|| DocumentError::Missing(name.escape_debug().to_string()))?)
        };
        let Attestation { plan_hash, plan_file, inputs_bundle, inputs_bundle_digest, .. } =
            document::read(attestation, Some(&required(attestation)?), ATTESTATION_VERSION)?;
        let bytes = required(&plan_file)?;
        let document: Value = read_plan(&plan_file, &bytes)?;
        require(&*plan_hash, document["planHash"].as_str().unwrap_or("none"), Mismatch::AttestedPlan)?;

        let packed = inputs_bundle.as_deref().map(required).transpose()?;
        if let Some(packed) = &packed {
            let attested = inputs_bundle_digest.unwrap_or_else(|| "none".to_owned());
            require(attested, Digest::of(packed).to_string(), Mismatch::AttestedInputs)?;
        }
        let hash = document::digest_without(&document, "planHash");
        require(&plan_hash, &hash.to_string(), Mismatch::Plan)?;

        let plan: SealedPlan = read_plan(&plan_file, &bytes)?;
        let diff_summary = plan.binding.as_ref().map(|_| required(DIFF_SUMMARY)).transpose()?;
        if let Some((binding, summary)) = plan.binding.as_ref().zip(diff_summary.as_ref()) {
            require(binding.diff_summary_hash, Digest::of(summary), Mismatch::DiffSummary)?;
        }
        let sealed = Self { plan, document, inputs: None, diff_summary };
        let Some(packed) = packed else { return Ok(sealed) };
        let (inputs, packed_for) = Inputs::unpack(&packed, limits)?;
        require(plan_hash, packed_for, Mismatch::InputsPlan)?;
        sealed.with_inputs(inputs)
    }
}

type ReadFile<'a> = dyn Fn(&str) -> Result<Option<Vec<u8>>, Diagnostic> + 'a;

fn is_file_name(name: &str) -> bool {
    Path::new(name).file_name().is_some_and(|last| last == name)
}

/// An attestation may have any name, so it is known by its format. It is a few lines long.
fn attestations_in(folder: &Path) -> Vec<String> {
    let is_attestation = |path: &Path| {
        let is_small = path.metadata().is_ok_and(|about| about.is_file() && about.len() < 4096);
        let bytes = is_small.then(|| fs::read(path).ok()).flatten();
        let read = document::read::<Value>("", bytes.as_deref(), ATTESTATION_VERSION);
        matches!(read, Ok(_) | Err(DocumentError::Version { .. }))
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let found = entries.filter(|entry| is_attestation(&entry.path()));
    let mut names: Vec<String> = found.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn read_plan<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, DocumentError> {
    for version in [PLAN_VERSION, OVERRIDDEN_PLAN_VERSION] {
        match document::read(name, Some(bytes), version) {
            Err(DocumentError::Version { .. }) => {}
            read => return read,
        }
    }
    document::read(name, Some(bytes), SELECTING_PLAN_VERSION)
}
