//! The settings under `runner`: how much runs at once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Layer, SettingError, given_or, value};
use crate::Problems;

const DEFAULT_CONCURRENCY: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Runner {
    pub concurrency: usize,
    pub progressive_concurrency: bool,
    /// Zero leaves the rate to the client.
    #[serde(rename = "kubeQPS")]
    pub kube_qps: f64,
    pub kube_burst: u32,
    pub limits: RunnerLimits,
    pub adaptive: Adaptive,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunnerLimits {
    /// Zero is no limit.
    pub max_parallel_per_namespace: usize,
    pub max_parallel_kind: BTreeMap<String, usize>,
    pub parallelism_group_limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Adaptive {
    pub mode: AdaptiveMode,
    pub min: usize,
    pub window: usize,
    pub ramp_after_successes: usize,
    pub ramp_max_failure_rate: f64,
    pub cooldown_severe: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AdaptiveMode {
    Conservative,
    Balanced,
    Aggressive,
}

impl AdaptiveMode {
    pub(crate) fn preset(self) -> Adaptive {
        let (window, ramp_after_successes, ramp_max_failure_rate, cooldown_severe) = match self {
            Self::Conservative => (30, 3, 0.10, 6),
            Self::Balanced => (20, 2, 0.30, 4),
            Self::Aggressive => (12, 1, 0.40, 2),
        };
        Adaptive { mode: self, min: 1, window, ramp_after_successes, ramp_max_failure_rate, cooldown_severe }
    }
}

impl Layer {
    pub(super) fn runner(&self, problems: &mut Problems) -> Runner {
        let preset = value(&self.adaptive_mode).unwrap_or(AdaptiveMode::Balanced).preset();
        let concurrency = given_or(&self.concurrency, DEFAULT_CONCURRENCY);
        let min = given_or(&self.adaptive_min, preset.min);
        if min.value > concurrency.value {
            problems.error(SettingError::MinAboveConcurrency {
                min: min.clone().into(),
                max: concurrency.clone().into(),
            });
        }
        Runner {
            concurrency: concurrency.value,
            progressive_concurrency: value(&self.progressive_concurrency).unwrap_or(false),
            kube_qps: value(&self.kube_qps).unwrap_or(0.0),
            kube_burst: value(&self.kube_burst).unwrap_or(0),
            limits: RunnerLimits {
                max_parallel_per_namespace: value(&self.max_parallel_per_namespace).unwrap_or(0),
                max_parallel_kind: value(&self.max_parallel_kind).unwrap_or_default(),
                parallelism_group_limit: value(&self.parallelism_group_limit).unwrap_or(1),
            },
            adaptive: Adaptive {
                mode: preset.mode,
                min: min.value,
                window: value(&self.adaptive_window).unwrap_or(preset.window),
                ramp_after_successes: value(&self.adaptive_ramp_successes)
                    .unwrap_or(preset.ramp_after_successes),
                ramp_max_failure_rate: value(&self.adaptive_ramp_max_failure_rate)
                    .unwrap_or(preset.ramp_max_failure_rate),
                cooldown_severe: value(&self.adaptive_cooldown_severe).unwrap_or(preset.cooldown_severe),
            },
        }
    }
}
