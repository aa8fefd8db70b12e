//! Filling a chart's caches on a second thread, while the first reads its values.

use std::thread;

use crate::chart::Chart;
use crate::render::Options;

/// Less than this is parsed in the time that a thread takes to start.
const LEAST_BYTES: usize = 8 << 10;
/// The render counts what parsed templates take against its limit. This thread does not, so it stops early.
const MOST_BYTES: usize = 4 << 20;

/// Runs `work`. Nothing but its speed depends on the second thread: an error is not cached, so `work` meets it too.
pub(crate) fn alongside<T>(chart: &Chart, options: &Options, work: impl FnOnce() -> T) -> T {
    let schema = chart.schema.as_ref().filter(|_| !options.skip_schema_validation);
    let files = chart.templates.iter().chain(schema.map(|schema| &schema.file));
    if files.map(|file| file.data.len()).sum::<usize>() < LEAST_BYTES || chart.read_ahead.set(()).is_err() {
        return work();
    }
    let limits = &options.limits;
    let fill = || {
        if let Some(schema) = schema {
            schema.compile_ahead(&chart.limits);
        }
        // The render starts from the subcharts and the last name, so the two meet in the middle.
        let mut bytes = 0;
        for file in &chart.templates {
            bytes += file.data.len();
            if bytes > MOST_BYTES || chart.parsed.parse(&file.name, &file.data, limits).is_err() {
                break;
            }
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, fill).ok();
        work()
    })
}
