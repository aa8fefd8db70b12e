//! Who runs this process, and where.

use bowline_source::Environment;

pub(crate) fn user(environment: &Environment) -> String {
    let named = environment.text("USER").or_else(|| environment.text("LOGNAME"));
    named.map_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw()), str::to_owned)
}

pub(crate) fn host(environment: &Environment) -> String {
    let own = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    own.as_deref().or_else(|| environment.text("HOSTNAME")).map_or("localhost", str::trim).to_owned()
}
