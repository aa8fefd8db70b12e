//! One call of a [`Stack`]: its reading of the files, its observers and its cancellation.

use std::sync::Arc;
use std::time::Duration;

use bowline_core::event::Command;
use bowline_core::sync::locked;
use bowline_run::{Access, Events};
use bowline_stack::Problems;
use tokio_util::sync::DropGuard;

use super::{Cancel, Stack};
use crate::engine::{self, OpenOptions};
use crate::{Diagnostic, Error, ErrorCode, Result};

/// How long a cancelled call waits for an observer that is behind.
const OBSERVER_GRACE: Duration = Duration::from_secs(2);

/// A call that has read the stack's files. Dropping it interrupts whatever it has started.
pub(crate) struct Call {
    pub loaded: Arc<engine::Stack>,
    pub access: Access,
    cancel: Cancel,
    _interrupt: DropGuard,
}

impl Stack {
    /// Reads the files with the settings of `command`, and does `work`.
    pub(crate) async fn call<T>(
        &self,
        command: Command,
        work: impl AsyncFnOnce(&Call) -> Result<T>,
    ) -> Result<T> {
        let call = self.begin(move |options| engine::Stack::open(options, command)).await?;
        let result = work(&call).await;
        call.flush().await;
        result
    }

    pub(super) async fn begin(
        &self,
        read: impl FnOnce(&OpenOptions) -> Result<engine::Stack, Problems> + Send + 'static,
    ) -> Result<Call> {
        let read_ahead = locked(&self.read_ahead).take();
        let loaded = match read_ahead {
            Some(loaded) => loaded,
            None => {
                let options = self.options.clone();
                tokio::task::spawn_blocking(move || read(&options))
                    .await
                    .map_err(panicked)?
                    .map_err(Error::of)?
            }
        };
        let context = loaded.context();
        self.attach_observers(&context.events)?;
        loaded.emit_warnings();
        self.cancel.register(context);
        Ok(Call {
            access: self.access_to(&loaded),
            cancel: self.cancel.clone(),
            _interrupt: context.interrupt.clone().drop_guard(),
            loaded: loaded.into(),
        })
    }

    /// Tells the observers of a run that was refused before it had a stream of events.
    pub(super) async fn announce_refusal(&self, error: &Error) {
        let events = Events::default();
        if self.attach_observers(&events).is_ok() {
            events.refuse(error.problems().to_vec());
            flush(&events, &self.cancel).await;
        }
    }

    fn attach_observers(&self, events: &Events) -> Result<(), Diagnostic> {
        if self.observers.is_empty() {
            return Ok(());
        }
        let observers = self.observers.clone();
        events.observe(Box::new(move |event| observers.iter().for_each(|observer| observer(event))))
    }

    #[cfg_attr(not(feature = "sandbox"), expect(unused_variables))]
    fn access_to(&self, loaded: &engine::Stack) -> Access {
        #[cfg(feature = "sandbox")]
        if let Some(sandboxes) = &self.sandboxes {
            return sandboxes.access(loaded.declared());
        }
        self.access.clone()
    }
}

impl Call {
    /// Waits until the observers have heard all events so far.
    pub(super) async fn flush(&self) {
        flush(&self.loaded.context().events, &self.cancel).await;
    }
}

async fn flush(events: &Events, cancel: &Cancel) {
    let given_up = async {
        cancel.cancelled().await;
        tokio::time::sleep(OBSERVER_GRACE).await;
    };
    tokio::select! {
        () = events.flush() => {}
        () = given_up => {}
    }
}

pub(super) fn panicked(cause: tokio::task::JoinError) -> Diagnostic {
    Diagnostic::coded(ErrorCode::Internal, "the call ended unexpectedly").with_cause(cause)
}
