//! The bad day that a pod asks for, by its annotations and images.

use std::time::Duration;

use bowline_core::duration;
use serde_json::Value;

const START_DELAY: &str = "sandbox.bowline.dev/start-delay";
const FAIL: &str = "sandbox.bowline.dev/fail";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    ImagePull,
    CrashLoop,
    Exit,
    Unschedulable,
}

const FAILURES: [(&str, Failure); 4] = [
    ("image-pull", Failure::ImagePull),
    ("crash-loop", Failure::CrashLoop),
    ("exit", Failure::Exit),
    ("unschedulable", Failure::Unschedulable),
];

pub struct Rehearsal {
    pub start_delay: Duration,
    pub failure: Option<Failure>,
}

impl Rehearsal {
    /// The error is a message for the pod's status.
    pub fn of(pod: &Value) -> Result<Self, String> {
        let annotation = |name| pod["metadata"]["annotations"][name].as_str().filter(|text| !text.is_empty());
        let start_delay = annotation(START_DELAY).map(duration::parse).transpose();
        let start_delay = start_delay.map_err(|error| format!("{START_DELAY}: {error}, such as `5s`"))?;
        let failure = annotation(FAIL).map(failure_named).transpose()?;
        Ok(Self { start_delay: start_delay.unwrap_or_default(), failure })
    }
}

fn failure_named(wanted: &str) -> Result<Failure, String> {
    let found = FAILURES.into_iter().find_map(|(name, failure)| (name == wanted).then_some(failure));
    found.ok_or_else(|| {
        format!("{FAIL}: `{wanted}` is not one of {}", FAILURES.map(|(name, _)| name).join(", "))
    })
}

/// The registry of an image, if it is under `.invalid`, which never resolves.
pub fn invalid_host(image: &str) -> Option<&str> {
    let host = image.split_once('/')?.0.split(':').next()?;
    host.to_ascii_lowercase().ends_with(".invalid").then_some(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_registry_of_an_image_counts() {
        assert_eq!(invalid_host("registry.invalid:5000/shop/api:1"), Some("registry.invalid"));
        for image in ["api.invalid", "shop/api.invalid:1", "invalid/api", "a.invalid.example.com/api", ""] {
            assert_eq!(invalid_host(image), None, "{image}");
        }
    }
}
