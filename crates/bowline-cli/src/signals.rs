//! Ctrl-C and SIGTERM. The first lets running nodes close their records, and a second ends the process.

use std::time::Duration;

use bowline::stack::Cancel;
use bowline::{Diagnostic, ErrorCode};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::console::Screen;
use crate::exit::Exit;

/// How long output that nobody reads may keep an interrupted process alive.
const OUTPUT_GRACE: Duration = Duration::from_secs(3);
/// A terminal that has been paused takes nothing, not even the erasing of the live area.
const SCREEN_GRACE: Duration = Duration::from_millis(500);

/// Ctrl-C and SIGTERM, which no longer end the process by themselves.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn listen() -> Result<Self, Diagnostic> {
        let listen = |kind| {
            signal(kind).map_err(|error| {
                Diagnostic::coded(ErrorCode::System, "cannot listen for signals").with_cause(error)
            })
        };
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupts, terminations] = &mut self.0;
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = terminations.recv() => {}
        }
    }
}

/// The listener for signals. Drop it once the call that they cancel has returned, and only output is left to write.
pub struct Signals {
    pub cancel: Cancel,
    _is_at_work: oneshot::Sender<()>,
}

impl Signals {
    pub fn listen(screen: Screen) -> Result<Self, Diagnostic> {
        let mut stops = StopSignals::listen()?;
        let (is_at_work, work_ended) = oneshot::channel();
        let signals = Self { cancel: Cancel::new(), _is_at_work: is_at_work };
        let cancel = signals.cancel.clone();
        tokio::spawn(async move {
            stops.next().await;
            cancel.cancel();
            let output_is_stuck = async {
                work_ended.await.ok();
                sleep(OUTPUT_GRACE).await;
            };
            tokio::select! {
                () = stops.next() => {}
                () = output_is_stuck => {}
            }
            cancel.kill();
            timeout(SCREEN_GRACE, tokio::task::spawn_blocking(move || screen.close())).await.ok();
            std::process::exit(Exit::Interrupted as i32);
        });
        Ok(signals)
    }
}
