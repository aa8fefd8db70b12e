//! `bowline lock`.

use bowline::Error;
use bowline::stack::Pins;
use bowline::unstable::OpenOptions;
use bowline_stack::Flags;

use super::open_for_reading;
use crate::args::{GlobalArgs, SourceArgs};
use crate::output;

pub async fn lock(global: &GlobalArgs, update: bool, offline: bool) -> Result<(), Error> {
    let options = OpenOptions { offline, ..SourceArgs::default().open_options(global, Flags::default()) };
    let (stack, _) = open_for_reading(global, options)?;
    let changes = stack.write_lockfile(if update { Pins::Update } else { Pins::Keep }).await?;
    if changes.is_empty() {
        output::note("bowline.lock is up to date");
    }
    Ok(output::data(&changes.iter().map(|change| output::printable(change) + "\n").collect::<String>())?)
}
