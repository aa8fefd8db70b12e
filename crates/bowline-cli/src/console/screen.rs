//! Standard error, with an area at the bottom that is redrawn in place if it is a terminal.

use std::time::Duration;

use bowline_sandbox::Progress;
use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::echo;
use crate::output;

const SPINNER_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Screen(Option<ProgressBar>);

impl Screen {
    pub fn open() -> Self {
        // The lines of a trace would run through the redrawn area.
        let target =
            if crate::trace::is_on() { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        if !target.is_hidden() {
            echo::hide_control_keys();
        }
        Self(
            (!target.is_hidden())
                .then(|| ProgressBar::with_draw_target(None, target).with_style(layout("{msg}"))),
        )
    }

    pub fn plain() -> Self {
        Self(None)
    }

    pub fn is_live(&self) -> bool {
        self.0.is_some()
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let (rows, columns) = Term::stderr().size();
        (columns.into(), rows.into())
    }

    /// Text that stays, above the redrawn area.
    pub fn print(&self, text: &str) {
        match &self.0 {
            Some(bar) if !bar.is_finished() => bar.println(text),
            _ => output::note(text),
        }
    }

    pub fn draw(&self, lines: &[String]) {
        self.0.iter().filter(|bar| !bar.is_finished()).for_each(|bar| bar.set_message(lines.join("\n")));
    }

    pub fn say_busy(&self, activity: &str) {
        if let Some(bar) = &self.0 {
            bar.set_style(layout("{spinner} {msg}"));
            bar.set_message(activity.to_owned());
            bar.enable_steady_tick(SPINNER_INTERVAL);
        }
    }

    pub fn clear(&self) {
        if let Some(bar) = &self.0 {
            bar.disable_steady_tick();
            bar.set_style(layout("{msg}"));
            // Drawn at once, where a new message could be put off to keep the frame rate.
            bar.set_message("");
            bar.force_draw();
        }
    }

    pub fn close(&self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
        echo::restore();
    }

    /// Shows the download of the sandbox's programs.
    pub fn download_reporter(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let screen = self.clone();
        move |progress| match (progress, &screen.0) {
            (Progress::Downloading { package, received, total }, Some(bar)) => {
                if received == 0 {
                    bar.set_style(layout("{msg} {wide_bar} {bytes}/{total_bytes}"));
                    bar.set_message(format!("Downloading {package}"));
                }
                bar.set_length(total.unwrap_or(received));
                bar.set_position(received);
            }
            (Progress::Downloading { package, received: 0, .. }, None) => {
                screen.print(&format!("Downloading {package}"))
            }
            (Progress::Downloading { .. }, None) => {}
            (Progress::Waiting { package }, _) => {
                screen.print(&format!("Waiting for another process to download {package}"))
            }
            (Progress::Unpacking { package }, _) => screen.say_busy(&format!("Unpacking {package}")),
            (Progress::Finished { .. }, _) => screen.say_busy("Starting the sandbox"),
        }
    }
}

fn layout(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
