//! A concurrency target that grows while attempts succeed and shrinks when the cluster struggles.

use std::collections::VecDeque;

use bowline_core::ErrorClass;

use crate::Adaptive;

/// The share of failures at which a single timeout or broken connection lowers the target.
const STRAINED_FAILURE_RATE: f64 = 0.30;

#[derive(Debug)]
pub(super) struct Governor {
    options: Adaptive,
    max: usize,
    target: usize,
    /// The latest attempts, each with its failure if it had one.
    recent: VecDeque<Option<ErrorClass>>,
    streak: usize,
    /// Successes to go before the target may grow again.
    cooldown: usize,
}

impl Governor {
    pub fn new(options: Adaptive, max: usize) -> Self {
        Self { options, max, target: options.min, recent: VecDeque::new(), streak: 0, cooldown: 0 }
    }

    pub fn target(&self) -> usize {
        self.target
    }

    pub fn record(&mut self, failure: Option<ErrorClass>) {
        if self.recent.len() == self.options.window {
            self.recent.pop_front();
        }
        self.recent.push_back(failure);
        let target = match failure {
            None => self.after_success(),
            Some(class) => self.after_failure(class),
        };
        self.target = target.max(self.options.min).min(self.max);
    }

    fn after_success(&mut self) -> usize {
        if self.cooldown > 0 {
            self.cooldown -= 1;
            return self.target;
        }
        self.streak += 1;
        if self.streak < self.options.ramp_after_successes {
            return self.target;
        }
        self.streak = 0;
        let overloaded = self.count(ErrorClass::RateLimit) + self.count(ErrorClass::Server5xx) > 0;
        let may_grow = !overloaded && self.failure_rate() <= self.options.ramp_max_failure_rate;
        self.target.saturating_add(may_grow.into())
    }

    fn after_failure(&mut self, class: ErrorClass) -> usize {
        let repeated = self.count(class) >= 2;
        let lower_if = |condition: bool| self.target.saturating_sub(condition.into());
        let (target, cooldown) = match class {
            ErrorClass::RateLimit | ErrorClass::Server5xx | ErrorClass::Unavailable => {
                (self.target / 2, self.options.cooldown_severe)
            }
            ErrorClass::Timeout | ErrorClass::Transport => {
                (lower_if(repeated || self.failure_rate() >= STRAINED_FAILURE_RATE), 3)
            }
            ErrorClass::Conflict => (lower_if(repeated), 1),
            _ => (self.target, 1),
        };
        self.streak = 0;
        self.cooldown = self.cooldown.max(cooldown);
        target
    }

    fn count(&self, class: ErrorClass) -> usize {
        self.recent.iter().filter(|&&failure| failure == Some(class)).count()
    }

    fn failure_rate(&self) -> f64 {
        self.recent.iter().flatten().count() as f64 / self.recent.len() as f64
    }
}
