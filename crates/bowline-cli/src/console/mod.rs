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

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bowline::event::{Event, EventKind};
use bowline::{Diagnostic, Error, NodeId};
use bowline_core::event::facts;
use jiff::Timestamp;

pub use self::screen::Screen;
use self::state::State;
pub use self::words::output_text;
use crate::args::{LogLevel, NodeFilter, View};
use crate::output;
use crate::report::{self, Severity};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);

/// What shows a run's events. It may block, so it runs on the observers' thread and on one of its own.
pub struct Console(Arc<Shared>);

/// How a [`Console`] shows events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// On standard error, with a live area if that is a terminal.
    Text(View),
    /// On standard output, one a line.
    Json,
}

struct Shared {
    screen: Screen,
    state: Mutex<State>,
    level: LogLevel,
    style: Style,
    is_closed: AtomicBool,
}

impl Console {
    pub fn open(level: LogLevel, style: Style) -> Self {
        Self::on(if style == Style::Json { Screen::plain() } else { Screen::open() }, level, style)
    }

    /// On a screen that is in use already.
    pub fn on(screen: Screen, level: LogLevel, style: Style) -> Self {
        let view = if let Style::Text(view) = style { view } else { View::default() };
        let shared = Arc::new(Shared {
            screen,
            state: Mutex::new(State::new(view)),
            level,
            style,
            is_closed: AtomicBool::new(false),
        });
        if style != Style::Json {
            let shared = shared.clone();
            std::thread::spawn(move || paint(&shared));
        }
        Self(shared)
    }

    pub fn screen(&self) -> &Screen {
        &self.0.screen
    }

    pub fn observer(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let shared = self.0.clone();
        move |event| shared.show(event)
    }

    pub fn close(self) {
        self.0.is_closed.store(true, Ordering::Relaxed);
        self.0.screen.close();
    }
}

/// Prints the one JSON event of a run that was refused before the library had it.
pub fn print_refusal(error: &Error) {
    let refused = facts::RunRefused { errors: error.problems().to_vec() };
    print_json(&Event::new(1, Timestamp::now(), refused.into()));
}

/// A reader that has gone away is no reason to abandon a deployment.
fn print_json(event: &Event) {
    serde_json::to_string(event).map(|line| output::data(&(line + "\n"))).ok();
}

impl Shared {
    fn show(&self, event: &Event) {
        if self.style == Style::Json {
            return print_json(event);
        }
        match event.kind {
            // The command reports its errors in full.
            EventKind::RunRefused { .. } => return,
            EventKind::RunStarted { .. } => self.screen.clear(),
            _ => {}
        }
        let mut state = self.state();
        let is_news = state.record(event);
        let line = match self.screen.is_live() {
            _ if !lines::passes_filter(&state, &event.kind) => None,
            _ if !is_news
                && !lines::is_asked_for(&state.view, &event.kind)
                && self.level < LogLevel::Debug =>
            {
                None
            }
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
fn paint(shared: &Shared) {
    while !shared.is_closed.load(Ordering::Relaxed) {
        std::thread::sleep(FRAME_INTERVAL);
        let (mut state, now) = (shared.state(), Timestamp::now());
        if !state.is_under_way() {
            continue;
        }
        if shared.screen.is_live() {
            shared.screen.draw(&frame::render(&state, now, shared.screen.size()));
        } else if shared.level >= LogLevel::Info && state.view.console_filter != Some(NodeFilter::Failed) {
            state.overdue(now).into_iter().for_each(|node| shared.screen.print(&lines::reminder(node, now)));
        }
    }
}

pub fn warning_report(node: Option<&NodeId>, warning: &Diagnostic) -> String {
    let named =
        node.into_iter().fold(warning.clone(), |warning, node| warning.with_note(format!("for {node}")));
    report::render(Severity::Warning, &named)
}
