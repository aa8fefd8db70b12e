//! `bowline lock`.

use bowline::unstable::{Flags, OpenOptions};

use super::open_for_reading;
use crate::args::{GlobalArgs, SourceArgs};
use crate::exit::Failure;
use crate::output;

pub async fn lock(global: &GlobalArgs, update: bool, offline: bool) -> Result<(), Failure> {
    let options = OpenOptions { offline, ..SourceArgs::default().open_options(global, Flags::default()) };
    let changes = open_for_reading(&options)?.lock(update).await?;
    if changes.is_empty() {
        output::note("bowline.lock is up to date");
    }
    Ok(output::data(
        &changes.iter().map(|change| output::printable(&change.to_string()) + "\n").collect::<String>(),
    )?)
}
