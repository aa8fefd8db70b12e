//! Starting etcd, the API server, the controller manager and the stand-in node.

mod credentials;
mod flags;
mod processes;
mod relay;

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::symlink;
use std::path::{self, PathBuf};
use std::time::Duration;
use std::{fs, io};

use bowline_kube::{Client, Target};
use bowline_programs::{Program, Progress, Store};
use tokio::net::TcpSocket;
use tokio::time::timeout;

use self::processes::Processes;
pub use self::processes::Remains;
use self::relay::Relay;
use crate::folder::Folder;
use crate::node::{self, Node};
use crate::task::{pause, poll};
use crate::{Error, Webhooks, kinds};

const PROGRAMS: [Program; 3] = [Program::Etcd, Program::KubeApiserver, Program::KubeControllerManager];

/// Generous, since a busy CI machine is many times slower than an idle one.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// The executables of a control plane.
pub struct Programs(Vec<(Program, PathBuf)>);

impl Programs {
    /// Blocks while it downloads those that are missing.
    pub fn fetch(store: &Store, progress: &(dyn Fn(Progress) + Sync)) -> Result<Self, Error> {
        let found = PROGRAMS.into_iter().map(|program| Ok((program, store.path(program, progress)?)));
        found.collect::<Result<_, Error>>().map(Self)
    }

    /// Links them into the state folder, from where whichever process starts the sandbox runs them.
    pub fn link_into(&self, folder: &Folder) -> Result<(), Error> {
        let bin = folder.path().join("bin");
        fs::create_dir(&bin).map_err(Error::state(&bin))?;
        self.0.iter().try_for_each(|(program, executable)| {
            path::absolute(executable)
                .and_then(|executable| symlink(executable, bin.join(program.name())))
                .map_err(Error::state(&bin))
        })
    }
}

/// Dropping it stops everything.
pub struct ControlPlane {
    _node: Node,
    _relay: Option<Relay>,
    processes: Processes,
    port: u16,
    pub server: String,
    pub version: String,
}

impl ControlPlane {
    /// Returns once a Deployment would roll out.
    pub async fn start(folder: &Folder, lock: File, remains: Remains) -> Result<Self, Error> {
        let (reservation, address) = reserve_port(0).map_err(Error::Port)?;
        let server = format!("https://{address}");
        credentials::write(folder, &server)?;
        let webhooks = folder.webhooks();
        folder.write(flags::EGRESS_FILE, flags::egress(webhooks).to_string())?;
        let relay = match webhooks {
            Webhooks::Skipped => None,
            Webhooks::Loopback => {
                Some(Relay::start(folder.path()).map_err(Error::spawn("the relay to webhooks"))?)
            }
        };
        let client = connect(folder).await?;
        let prober = client.with_retry_budget(Duration::ZERO);
        let mut processes = Processes::new(folder.clone(), lock, remains)?;
        let mut startup = Startup { folder, processes: &mut processes };

        // Were the API server to find no socket, it would wait a second before it tried again.
        let socket = folder.path().join(flags::ETCD_SOCKET);
        startup.run(Program::Etcd, flags::etcd(), poll(|| socket.exists().then_some(()))).await?;
        startup
            .run(Program::KubeApiserver, flags::api_server(address.port(), webhooks), serving(&prober))
            .await?;
        drop(reservation);

        let ready = async {
            let version = client.version().await?.git_version;
            node::register(&client, &version).await?;
            let node = Node::start(folder).await?;
            controllers_working(&prober).await;
            Ok::<_, Error>((node, version))
        };
        let (node, version) =
            startup.run(Program::KubeControllerManager, flags::controller_manager(), ready).await??;
        Ok(Self { _node: node, _relay: relay, processes, port: address.port(), server, version })
    }

    /// Kills the API server, and returns once a new one serves at its address.
    pub async fn restart_api_server(&mut self, folder: &Folder, downtime: Duration) -> Result<(), Error> {
        let _reservation = reserve_port(self.port).map_err(Error::Port)?;
        self.processes.kill(Program::KubeApiserver.name());
        tokio::time::sleep(downtime).await;
        let prober = connect(folder).await?.with_retry_budget(Duration::ZERO);
        let mut startup = Startup { folder, processes: &mut self.processes };
        startup
            .run(Program::KubeApiserver, flags::api_server(self.port, folder.webhooks()), serving(&prober))
            .await
    }

    /// Fails if a program has ended.
    pub fn check(&mut self) -> Result<(), Error> {
        self.processes.check()
    }
}

struct Startup<'a> {
    folder: &'a Folder,
    processes: &'a mut Processes,
}

impl Startup<'_> {
    /// Starts a program and awaits `ready`, unless a program ends first.
    async fn run<T>(
        &mut self,
        program: Program,
        flags: Vec<String>,
        ready: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let program = program.name();
        self.processes.spawn(program, &self.folder.path().join("bin").join(program), &flags)?;
        tokio::select! {
            exit = poll(|| self.processes.check().err()) => Err(exit),
            outcome = timeout(START_TIMEOUT, ready) => outcome.map_err(|_| {
                Error::NotReady { program, waited: START_TIMEOUT, log: self.folder.log_tail(program) }
            }),
        }
    }
}

async fn serving(prober: &Client) {
    while prober.probe("/readyz").await.is_err() {
        pause().await;
    }
}

/// The controllers begin together, and no pod is admitted until one of them has made this service account.
async fn controllers_working(prober: &Client) {
    while !matches!(prober.get(&kinds::service_accounts(), Some("default"), "default").await, Ok(Some(_))) {
        pause().await;
    }
}

pub async fn connect(folder: &Folder) -> Result<Client, Error> {
    let target = Target { kubeconfig: Some(folder.kubeconfig()), context: None };
    Client::new(&target, None).await.map_err(|error| Error::Connect(Box::new(error)))
}

/// Binds a port, or with 0 a free one, without listening on it. While the socket lives, the system gives the port to nobody
/// else, so there is no race between choosing it and the API server's start.
fn reserve_port(port: u16) -> io::Result<(TcpSocket, SocketAddr)> {
    let socket = TcpSocket::new_v4()?;
    // A given port is shared with the server that has it now.
    socket.set_reuseport(port != 0)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.set_reuseport(true)?;
    let address = socket.local_addr()?;
    Ok((socket, address))
}
