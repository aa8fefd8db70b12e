//! A sandbox that ends with the process that started it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bowline_programs::Progress;

use crate::control_plane::{ControlPlane, Programs, Remains};
use crate::folder::{Folder, ensure_parent, folders_in, take_lock};
use crate::task::unblocked;
use crate::{Error, Options};

/// Dropping it ends its processes and removes its state. So does the death of this process, however it
/// comes about.
///
/// The stand-in node has a thread of its own, so a sandbox works on after the thread and the runtime that
/// started it have ended.
pub struct Sandbox {
    // Fields drop in this order: the processes go before their folder.
    control_plane: ControlPlane,
    kubeconfig: PathBuf,
    folder: Temporary,
}

struct Temporary(Folder);

impl Sandbox {
    /// Returns once a Deployment would roll out. `progress` hears of the downloads on first use.
    pub async fn start(
        options: &Options,
        progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let options = options.clone();
        let (folder, lock) = unblocked(move || prepare(&options, &progress)).await?;
        let control_plane = ControlPlane::start(&folder.0, lock, Remains::Removed).await?;
        Ok(Self { control_plane, kubeconfig: folder.0.kubeconfig(), folder })
    }

    /// Holds the credentials of an administrator.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Such as `https://127.0.0.1:40123`.
    pub fn server(&self) -> &str {
        &self.control_plane.server
    }

    /// Such as `v1.34.3`.
    pub fn version(&self) -> &str {
        &self.control_plane.version
    }

    /// Kills the API server, starts another after `downtime`, and returns once that serves. All objects stay.
    pub async fn restart_api_server(&mut self, downtime: Duration) -> Result<(), Error> {
        self.control_plane.restart_api_server(&self.folder.0, downtime).await
    }

    /// As dropping it, but fails if one of its programs had already ended, with the end of that one's log.
    pub fn stop(mut self) -> Result<(), Error> {
        self.control_plane.check()
    }
}

fn prepare(options: &Options, progress: &(dyn Fn(Progress) + Sync)) -> Result<(Temporary, File), Error> {
    let programs = Programs::fetch(&options.programs, progress)?;
    let parent = ensure_parent(&options.root.join("throwaway"))?;
    // A folder is made before its own lock is taken; meanwhile nobody may take it for abandoned.
    let _turn = take_lock(&parent.join(".lock"))?;
    for abandoned in folders_in(&parent)?.into_iter().filter(|folder| !folder.is_alive()) {
        drop(Temporary(abandoned));
    }
    let name = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
    let folder = Temporary(Folder::at(parent.join(name)));
    let lock = folder.0.create(options.webhooks)?;
    programs.link_into(&folder.0)?;
    Ok((folder, lock))
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // If this fails, the next start tries again.
        let _ = self.0.remove();
    }
}
