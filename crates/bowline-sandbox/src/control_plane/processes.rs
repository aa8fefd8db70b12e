//! Child processes that cannot outlive this one.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::Error;
use crate::folder::Folder;

/// What becomes of the state folder if this process dies.
#[derive(Clone, Copy)]
pub enum Remains {
    Removed,
    Kept,
}

/// A process group, led by a shell that waits on a pipe from this process and kills the group when the
/// pipe closes. Unlike a parent-death signal, that is not tied to the thread that started the group. Ctrl-C
/// in a terminal does not reach it.
pub struct Processes {
    folder: Folder,
    lock: File,
    warden: Child,
    children: Vec<(&'static str, Child)>,
}

impl Processes {
    pub fn new(folder: Folder, lock: File, remains: Remains) -> Result<Self, Error> {
        let script = match remains {
            Remains::Removed => r#"read -r _; command -p rm -rf -- "$1"; kill -s KILL 0"#,
            Remains::Kept => "read -r _; kill -s KILL 0",
        };
        let warden = Command::new("/bin/sh")
            .args(["-c", script, "bowline-sandbox"])
            .arg(folder.path())
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(Error::spawn("/bin/sh"))?;
        Ok(Self { folder, lock, warden, children: Vec::new() })
    }

    /// Runs a program in the state folder, without the caller's proxy and kubeconfig variables.
    pub fn spawn(
        &mut self,
        name: &'static str,
        executable: &Path,
        arguments: &[String],
    ) -> Result<(), Error> {
        let child = Command::new(executable)
            .args(arguments)
            .current_dir(self.folder.path())
            .env_clear()
            // Collecting less often trades some memory for much CPU.
            .env("GOGC", "200")
            .process_group(self.group().as_raw_pid())
            .stdin(self.lock.try_clone().map_err(Error::spawn(name))?)
            .stdout(self.folder.open_log(name)?)
            .stderr(self.folder.open_log(name)?)
            .spawn()
            .map_err(Error::spawn(name))?;
        self.children.push((name, child));
        Ok(())
    }

    pub fn kill(&mut self, name: &str) {
        for (_, mut child) in self.children.extract_if(.., |(program, _)| *program == name) {
            // An error means that it has already ended.
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Fails if a program has ended.
    pub fn check(&mut self) -> Result<(), Error> {
        self.children.iter_mut().try_for_each(|(program, child)| match child.try_wait() {
            Ok(Some(status)) => Err(Error::Exited { program, status, log: self.folder.log_tail(program) }),
            _ => Ok(()),
        })
    }

    /// The warden is reaped only on drop, so until then this id cannot be recycled.
    fn group(&self) -> Pid {
        Pid::from_child(&self.warden)
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        // Nothing in a sandbox is worth a graceful stop. An error means that the processes are already gone.
        let _ = kill_process_group(self.group(), Signal::KILL);
        for child in self.children.iter_mut().map(|(_, child)| child).chain([&mut self.warden]) {
            let _ = child.wait();
        }
    }
}
