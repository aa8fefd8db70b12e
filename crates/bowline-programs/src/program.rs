//! The programs, and the conda-forge packages that hold them.

use std::env::consts::{ARCH, OS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    /// etcd 3.4.16
    Etcd,
    /// Kubernetes 1.34.3
    KubeApiserver,
    /// Kubernetes 1.34.3
    KubeControllerManager,
    /// Helm 3.19.0
    Helm3,
    /// Helm 4.2.0
    Helm4,
}

/// One archive of a conda channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Package<'a> {
    /// The channel's folder for the platform.
    pub subdir: &'a str,
    pub file: &'a str,
    pub sha256: &'a str,
    /// What to keep of the archive's `bin/`.
    pub binaries: &'a [&'a str],
}

const ETCD: Package = Package {
    subdir: "linux-64",
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    binaries: &["etcd"],
};

const KUBERNETES: Package = Package {
    subdir: "linux-64",
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    binaries: &["kube-apiserver", "kube-controller-manager"],
};

const HELM_3: Package = Package {
    subdir: "linux-64",
    file: "kubernetes-helm-3.19.0-h519d9b9_0.conda",
    sha256: "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    binaries: &["helm"],
};

const HELM_4: Package = Package {
    subdir: "linux-64",
    file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    binaries: &["helm"],
};

impl Program {
    /// The name in messages, and in a folder of ready binaries.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Helm3 => "helm3",
            Self::Helm4 => "helm4",
        }
    }

    /// The name inside the package.
    pub(crate) fn binary(self) -> &'static str {
        match self {
            Self::Helm3 | Self::Helm4 => "helm",
            _ => self.name(),
        }
    }

    /// The package for this machine, if one is pinned.
    pub(crate) fn package(self) -> Option<Package<'static>> {
        ((OS, ARCH) == ("linux", "x86_64")).then_some(match self {
            Self::Etcd => ETCD,
            Self::KubeApiserver | Self::KubeControllerManager => KUBERNETES,
            Self::Helm3 => HELM_3,
            Self::Helm4 => HELM_4,
        })
    }
}

impl Package<'_> {
    /// The file name without its extension: name, version and build.
    pub fn stem(&self) -> &str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}
