//! Showing a run. All of it follows from the events, so that a recorded run reads like a live one.

mod echo;
mod frame;
mod lines;
mod screen;
mod state;
mod summary;
#[cfg(test)]
mod tests;
mod words;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bowline::unstable::event::{Event, EventKind};
use bowline::unstable::{Diagnostic, NodeId, Observer};
use jiff::Timestamp;
use serde_json::json;
use tokio::task::JoinHandle;

pub use self::screen::Screen;
use self::state::State;
pub use self::words::output_text;
use crate::args::{ConsoleArgs, LogLevel};
use crate::output;
use crate::report::{self, Severity};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);

pub struct Console {
    shared: Arc<Shared>,
    painter: Option<JoinHandle<()>>,
}

struct Shared {
    screen: Screen,
    state: Mutex<State>,
    level: LogLevel,
    is_json: bool,
}

impl Console {
    /// With `is_json`, events go to standard output and nothing is drawn.
    pub fn open(args: &ConsoleArgs, is_json: bool) -> Self {
        let screen = if is_json { Screen::plain() } else { Screen::open() };
        let shared = Arc::new(Shared { screen, state: Mutex::default(), level: args.log_level, is_json });
        let painter = (!is_json).then(|| tokio::spawn(paint(shared.clone(), args.console_details)));
        Self { shared, painter }
    }

    pub fn screen(&self) -> &Screen {
        &self.shared.screen
    }

    pub fn observer(&self) -> Observer {
        let shared = self.shared.clone();
        Box::new(move |event| shared.show(event))
    }

    /// `refusals` are the errors that kept the run from starting, which a reader of JSON would otherwise miss.
    pub fn close(self, refusals: &[Diagnostic]) {
        self.painter.iter().for_each(JoinHandle::abort);
        self.shared.screen.close();
        if self.shared.is_json && !refusals.is_empty() {
            print_refusal(refusals);
        }
    }
}

/// The JSON line that stands for a run that never started.
pub fn print_refusal(errors: &[Diagnostic]) {
    let line = json!({"ts": Timestamp::now(), "type": "run-refused", "errors": errors});
    output::data(&format!("{line}\n")).ok();
}

impl Shared {
    fn show(&self, event: &Event) {
        if self.is_json {
            // A reader that has gone away is no reason to abandon a deployment.
            serde_json::to_string(event).map(|line| output::data(&(line + "\n"))).ok();
            return;
        }
        let mut state = self.state();
        let is_news = state.record(event);
        let line = match self.screen.is_live() {
            _ if !is_news && self.level < LogLevel::Debug => None,
            true => lines::on_terminal(&state, event, self.level, self.screen.size().0),
            false => lines::in_log(&state, event, self.level),
        };
        line.iter().for_each(|text| self.screen.print(text));
        if matches!(event.kind, EventKind::RunFinished { .. }) {
            self.screen.close();
            summary::render(&state, self.level).iter().for_each(|text| output::note(text));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Redraws a terminal. In a log, says now and then what each slow node is waiting for.
async fn paint(shared: Arc<Shared>, with_details: bool) {
    loop {
        tokio::time::sleep(FRAME_INTERVAL).await;
        let (mut state, now) = (shared.state(), Timestamp::now());
        if !state.is_under_way() {
            continue;
        }
        if shared.screen.is_live() {
            shared.screen.draw(&frame::render(&state, now, shared.screen.size(), with_details));
        } else if shared.level >= LogLevel::Info {
            state.overdue(now).into_iter().for_each(|node| shared.screen.print(&lines::reminder(node, now)));
        }
    }
}

pub fn warning_report(node: Option<&NodeId>, warning: &Diagnostic) -> String {
    let named =
        node.into_iter().fold(warning.clone(), |warning, node| warning.with_note(format!("for {node}")));
    report::render(Severity::Warning, &named)
}
