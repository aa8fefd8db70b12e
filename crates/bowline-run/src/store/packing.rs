//! Records as they are kept in the cluster: JSON, compressed.

use std::io::{Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::{Diagnose, ErrorCode, Limit, LimitExceeded, Limits};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// What the API server allows in one Secret or ConfigMap.
pub(crate) const MAX_STORED_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];

#[derive(Debug, thiserror::Error)]
pub(crate) enum PackError {
    #[error("it is not base64")]
    Base64,
    #[error(transparent)]
    Gzip(#[from] std::io::Error),
    /// The parser's own message could quote a value.
    #[error("it is not the JSON of such a record (at byte {0})")]
    Json(usize),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error(
        "the record of the revision would not fit the 1 MiB of a Secret: it takes {size} bytes compressed, and there is room for {room}"
    )]
    TooLarge { size: usize, room: usize },
}

impl Diagnose for PackError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Limit(..) | Self::TooLarge { .. } => ErrorCode::LimitExceeded,
            _ => ErrorCode::DamagedRecord,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Limit(limit) => limit.hint(),
            Self::TooLarge { .. } => Some(
                "split the node in two, or list files that a chart does not need in its .helmignore"
                    .to_owned(),
            ),
            _ => None,
        }
    }
}

pub(crate) fn pack(record: &impl Serialize, room: usize) -> Result<Vec<u8>, PackError> {
    let json = serde_json::to_vec(record).map_err(|error| PackError::Json(error.column()))?;
    let mut size = 0;
    // The slowest level is only worth its time for a record near the limit.
    for level in [Compression::new(3), Compression::best()] {
        let mut encoder = GzEncoder::new(Vec::new(), level);
        encoder.write_all(&json)?;
        let packed = encoder.finish()?;
        size = packed.len();
        if size <= room {
            return Ok(packed);
        }
    }
    Err(PackError::TooLarge { size, room })
}

/// The compression is optional, as it is for Helm.
pub(crate) fn unpack_base64<T: DeserializeOwned>(encoded: &[u8], limits: &Limits) -> Result<T, PackError> {
    let mut json = BASE64_STANDARD.decode(encoded).map_err(|_| PackError::Base64)?;
    if json.starts_with(&GZIP_MAGIC) {
        let compressed = std::mem::take(&mut json);
        let most = (limits.get(Limit::RenderBytes) as u64).saturating_add(1);
        MultiGzDecoder::new(&compressed[..]).take(most).read_to_end(&mut json)?;
        limits.check(Limit::RenderBytes, json.len())?;
    }
    serde_json::from_slice(&json).map_err(|error| PackError::Json(error.column()))
}
