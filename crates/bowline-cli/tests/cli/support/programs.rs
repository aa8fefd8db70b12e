//! The pinned programs, from the cache of whoever runs the tests.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use bowline_programs::{Program, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Helm {
    V3,
    V4,
}

impl Helm {
    pub(super) fn path(self) -> PathBuf {
        path_of(if self == Self::V3 { Program::Helm3 } else { Program::Helm4 })
    }
}

/// Fills a folder for `BOWLINE_PROGRAMS_DIR`, so that a test downloads nothing yet has a chart cache of its own.
pub(super) fn link_control_plane(folder: &Path) {
    fs::create_dir(folder).unwrap();
    for program in [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager] {
        symlink(path_of(program), folder.join(program.name())).unwrap();
    }
}

fn path_of(program: Program) -> PathBuf {
    Store::from_env().unwrap().path(program, &|_| ()).unwrap()
}
