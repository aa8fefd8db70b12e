//! When a stack's latest bundle was signed, so that an earlier one cannot be sent again to take the stack back.

use std::fs::File;
use std::path::PathBuf;

use bowline_core::{Diagnostic, Digest, ErrorCode};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::store::{self, FORMAT};
use crate::Result;

/// The signing of a bundle that has been verified, and the file that holds the latest of its stack and profile.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Signing {
    pub(super) signed_at: Timestamp,
    pub(super) plan_hash: Digest,
    pub(super) latest: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Latest {
    format: u32,
    signed_at: Timestamp,
    plan_hash: Digest,
}

impl Signing {
    /// Fails if a bundle that was signed later has run. Of two with the same time, the first to run counts as later.
    pub fn check(&self) -> Result<()> {
        let Some(latest) = store::read::<Latest>(&self.latest)? else { return Ok(()) };
        if self.signed_at > latest.signed_at
            || (self.signed_at, self.plan_hash) == (latest.signed_at, latest.plan_hash)
        {
            return Ok(());
        }
        Err(Diagnostic::coded(
            ErrorCode::BundleSuperseded,
            "the bundle was signed before the stack's latest one",
        )
        .with_note(format!("this one at {}, and the latest at {}", self.signed_at, latest.signed_at))
        .with_hint("to go back to it on purpose, sign it again: `bowline sign`, or --key"))
    }

    /// Makes this the latest, unless a later one has overtaken it. A run does so just before its first write.
    pub fn claim(&self) -> Result<()> {
        let path = self.latest.with_extension("lock");
        let turn = File::create(&path).and_then(|file| file.lock().map(|()| file));
        let _turn = turn.map_err(|error| store::unwritable(&path, error))?;
        self.check()?;
        store::write(
            &self.latest,
            &Latest { format: FORMAT, signed_at: self.signed_at, plan_hash: self.plan_hash },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_signature_or_the_same_one_follows_the_latest() {
        let folder = tempfile::tempdir().unwrap();
        let latest = folder.path().join("latest.json");
        let signing = |second, plan: &str| Signing {
            signed_at: Timestamp::from_second(second).unwrap(),
            plan_hash: Digest::of(plan),
            latest: latest.clone(),
        };
        let stored =
            format!(r#"{{"format":1,"signedAt":"1970-01-01T00:00:05Z","planHash":"{}"}}"#, Digest::of("a"));
        std::fs::write(&latest, &stored).unwrap();
        assert!(signing(5, "a").check().is_ok() && signing(6, "b").check().is_ok());
        assert!(signing(5, "b").check().is_err() && signing(4, "a").check().is_err());

        signing(7, "c").claim().unwrap();
        assert_eq!(signing(6, "b").claim().unwrap_err().code, ErrorCode::BundleSuperseded);

        std::fs::write(&latest, stored.replace(r#""format":1"#, r#""format":2"#)).unwrap();
        assert_eq!(signing(8, "d").check().unwrap_err().code, ErrorCode::NewerFormat);
        std::fs::write(&latest, "").unwrap();
        assert!(signing(8, "d").check().is_err());
    }
}
