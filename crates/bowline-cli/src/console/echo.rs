//! A terminal shows Ctrl-C as `^C`. That wraps the live area's last line, and its first is then never erased.

use std::io::stderr;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::getpgrp;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

static IS_HIDDEN: AtomicBool = AtomicBool::new(false);

pub fn hide_control_keys() {
    IS_HIDDEN.fetch_or(show_control_keys(false).is_some(), Ordering::Relaxed);
}

pub fn restore() {
    if IS_HIDDEN.swap(false, Ordering::Relaxed) {
        show_control_keys(true);
    }
}

/// `None` if nothing was changed. A job in the background would be stopped for trying.
fn show_control_keys(is_shown: bool) -> Option<()> {
    tcgetpgrp(stderr()).ok().filter(|&foreground| foreground == getpgrp())?;
    let mut modes = tcgetattr(stderr()).ok()?;
    (modes.local_modes.contains(LocalModes::ECHOCTL) != is_shown).then_some(())?;
    modes.local_modes.set(LocalModes::ECHOCTL, is_shown);
    tcsetattr(stderr(), OptionalActions::Now, &modes).ok()
}
