//! The pause between two attempts.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(800);
const LONGEST: Duration = Duration::from_secs(20);

/// Doubles with each failed attempt, and is spread by a fifth either way so that retries do not come at once.
pub(super) fn delay(seed: u64, node: usize, failed_attempt: u32) -> Duration {
    let base = FIRST.saturating_mul(2u32.saturating_pow(failed_attempt.saturating_sub(1))).min(LONGEST);
    let random =
        [node as u64, failed_attempt.into()].into_iter().fold(mix(seed), |state, part| mix(state ^ part));
    base.mul_f64(0.8 + 0.4 * (random as f64 / u64::MAX as f64))
}

/// One round of SplitMix64.
fn mix(state: u64) -> u64 {
    let state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}
