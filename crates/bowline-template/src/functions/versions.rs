//! `semver`, `semverCompare` and the version object with its methods.

use std::cmp::Ordering;

use super::Param::{self, String as Text};
use super::{Args, CallError, CallResult, Context, Function};
use crate::semver::{Constraint, Version};
use crate::value::{JsonForm, Object, Str, Value};

pub static FUNCTIONS: &[Function] = &[
    Function::new("semver", &[Text], |_, args| {
        Ok(Value::object(VersionObject { version: parse(&args.str(0).to_text())?, is_pointer: true }))
    }),
    Function::new("semverCompare", &[Text, Text], compare_with_range),
];

fn parse(text: &str) -> CallResult<Version> {
    Version::parse(text).map_err(CallError::new)
}

fn compare_with_range(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let constraint = Constraint::parse(&args.str(0).to_text()).map_err(CallError::new)?;
    Ok(constraint.admits(&parse(&args.str(1).to_text())?).into())
}

#[derive(Debug)]
struct VersionObject {
    version: Version,
    /// `semver` gives a pointer; the methods that derive a version give a struct, which has fewer methods.
    is_pointer: bool,
}

const POINTER: &str = "*semver.Version";
const OTHER: &[Param] = &[Param::Object(POINTER)];
const POINTER_METHODS: usize = 7;

/// Those of the pointer alone come first.
static METHODS: &[Function] = &[
    Function::new("Original", &[], |_, args| Ok(this(args).original().into())),
    Function::new("Compare", OTHER, |_, args| Ok(Value::Int(order(args)? as i64))),
    Function::new("Equal", OTHER, |_, args| Ok(order(args).is_ok_and(Ordering::is_eq).into())),
    Function::new("LessThan", OTHER, |_, args| Ok(order(args)?.is_lt().into())),
    Function::new("LessThanEqual", OTHER, |_, args| Ok(order(args)?.is_le().into())),
    Function::new("GreaterThan", OTHER, |_, args| Ok(order(args)?.is_gt().into())),
    Function::new("GreaterThanEqual", OTHER, |_, args| Ok(order(args)?.is_ge().into())),
    Function::new("String", &[], |_, args| Ok(this(args).to_string().into())),
    Function::new("Major", &[], |_, args| Ok(Value::Uint64(this(args).major()))),
    Function::new("Minor", &[], |_, args| Ok(Value::Uint64(this(args).minor()))),
    Function::new("Patch", &[], |_, args| Ok(Value::Uint64(this(args).patch()))),
    Function::new("Prerelease", &[], |_, args| Ok(this(args).prerelease().into())),
    Function::new("Metadata", &[], |_, args| Ok(this(args).metadata().into())),
    Function::new("IncMajor", &[], |_, args| increment(this(args), 0, 1)),
    Function::new("IncMinor", &[], |_, args| increment(this(args), 1, 1)),
    // The version that follows a prerelease is its release.
    Function::new("IncPatch", &[], |_, args| {
        increment(this(args), 2, this(args).prerelease().is_empty().into())
    }),
    Function::new("SetPrerelease", &[Text], |_, args| {
        derive(this(args), *this(args).numbers(), &args.str(0).to_text(), this(args).metadata())
    }),
    Function::new("SetMetadata", &[Text], |_, args| {
        derive(this(args), *this(args).numbers(), this(args).prerelease(), &args.str(0).to_text())
    }),
];

fn this(args: Args<'_>) -> &Version {
    &args.receiver::<VersionObject>().version
}

fn order(args: Args<'_>) -> CallResult<Ordering> {
    let other =
        args[0].as_object::<VersionObject>().ok_or_else(|| CallError::new("the other version is nil"))?;
    Ok(this(args).cmp(&other.version))
}

fn increment(version: &Version, place: usize, step: u64) -> CallResult {
    let mut numbers = *version.numbers();
    numbers[place] =
        numbers[place].checked_add(step).ok_or_else(|| CallError::new("the version number overflows"))?;
    numbers[place + 1..].fill(0);
    derive(version, numbers, "", "")
}

fn derive(from: &Version, [major, minor, patch]: [u64; 3], prerelease: &str, metadata: &str) -> CallResult {
    let mark = |mark, suffix: &str| if suffix.is_empty() { "" } else { mark };
    let (dash, plus) = (mark("-", prerelease), mark("+", metadata));
    let prefix = if from.original().starts_with('v') { "v" } else { "" };
    let version = parse(&format!("{prefix}{major}.{minor}.{patch}{dash}{prerelease}{plus}{metadata}"))?;
    if version.prerelease() != prerelease {
        return Err(CallError::new(format!("invalid prerelease `{prerelease}`")));
    }
    Ok(Value::object(VersionObject { version, is_pointer: false }))
}

impl Object for VersionObject {
    fn type_name(&self) -> &'static str {
        if self.is_pointer { POINTER } else { "semver.Version" }
    }

    fn methods(&self) -> &'static [Function] {
        if self.is_pointer { METHODS } else { &METHODS[POINTER_METHODS..] }
    }

    fn string(&self) -> Option<Str> {
        Some(self.version.to_string().into())
    }

    fn json(&self) -> JsonForm {
        JsonForm::Value(self.version.to_string().into())
    }
}
