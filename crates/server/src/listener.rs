//! Takes connections, gives each a thread, and ends them all.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use aggrow_engine::{Catalog, Engine, QueryPools, SharedLimit};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::activity::Activity;
use crate::cursors::Cursors;
use crate::databases::Databases;
use crate::replies::Replies;
use crate::turns::Turns;
use crate::{Account, connection, watch};

/// Commands are decoded by recursion, as deep as a document may nest.
const STACK_BYTES: usize = 16 << 20;

/// How often cursors are expired, and idle memory is given back.
const TICK: Duration = Duration::from_millis(500);

/// How long replies that are under way may take once the server is to stop.
const GRACE: Duration = Duration::from_secs(2);

pub struct Settings {
    pub engine: Engine,
    /// It has the options for reading, and no collection.
    pub catalog: Catalog,
    pub path: PathBuf,
    /// The only database to serve.
    pub database: Option<String>,
    pub account: Option<Account>,
    /// The files of the certificates and of the key.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub max_connections: usize,
    pub max_cursors: usize,
    pub cursor_timeout: Duration,
    /// The most that any query's `maxTimeMS` may be.
    pub max_time: Option<Duration>,
    /// How `$vectorSearch` compares vectors.
    pub similarity: Option<String>,
}

/// What all connections share.
pub(crate) struct Shared {
    pub engine: Engine,
    pools: QueryPools,
    pub limit: SharedLimit,
    pub turns: Turns,
    pub long_message_turns: Turns,
    pub replies: Replies,
    pub databases: Databases,
    pub activity: Activity,
    /// The address that it listens on.
    pub host: String,
    pub cursors: Cursors,
    pub account: Option<Account>,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub max_time: Option<Duration>,
    pub similarity: Option<String>,
    pub was_used: AtomicBool,
    is_stopping: AtomicBool,
    pub max_connections: usize,
    sockets: Mutex<HashMap<u64, Arc<TcpStream>>>,
}

pub struct Server {
    listener: TcpListener,
    shared: Arc<Shared>,
}

pub(crate) fn log(peer: SocketAddr, text: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "{peer}: {text}");
}

fn tls(certificates: &Path, key: &Path) -> io::Result<Arc<rustls::ServerConfig>> {
    let failed =
        |file: &Path, cause: &dyn std::fmt::Display| io::Error::other(format!("{file:?}: {cause}"));
    let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| failed(certificates, &cause))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|_| failed(key, &"it cannot be read as a private key in PEM"))?;
    rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
    .map(Arc::new)
    .map_err(|cause| failed(certificates, &cause))
}

impl Server {
    pub fn bind(address: SocketAddr, settings: Settings) -> io::Result<Server> {
        let Settings {
            engine,
            catalog,
            path,
            database,
            account,
            max_connections,
            max_time,
            ..
        } = settings;
        let mut engine = engine.strict(true).cancel_when(watch::is_time_to_stop);
        let pools = QueryPools::attach(&mut engine);
        let limit = SharedLimit::of(&engine);
        let databases =
            Databases::new(catalog.into(), path, database, &limit).map_err(io::Error::other)?;
        let tls = settings
            .tls
            .map(|(certificates, key)| tls(&certificates, &key));
        let tls = tls.transpose()?;
        let listener = TcpListener::bind(address)
            .map_err(|cause| io::Error::other(format!("cannot listen on {address}: {cause}")))?;
        let shared = Shared {
            engine,
            turns: Turns::new(pools.count()),
            long_message_turns: Turns::new(pools.count()),
            pools,
            replies: Replies::new(&limit),
            limit,
            databases,
            activity: Activity::new(),
            host: listener.local_addr()?.to_string(),
            cursors: Cursors::new(settings.max_cursors, settings.cursor_timeout),
            tls,
            account,
            max_time,
            similarity: settings.similarity,
            was_used: false.into(),
            is_stopping: false.into(),
            max_connections,
            sockets: Mutex::default(),
        };
        Ok(Server {
            listener,
            shared: Arc::new(shared),
        })
    }

    /// It has no password.
    pub fn connection_string(&self) -> io::Result<String> {
        let user = self
            .shared
            .account
            .as_ref()
            .map(|account| escaped(&account.user) + "@")
            .unwrap_or_default();
        let database = self
            .shared
            .databases
            .only()
            .as_deref()
            .map(escaped)
            .unwrap_or_default();
        let options = if self.shared.tls.is_some() {
            "?tls=true"
        } else {
            ""
        };
        Ok(format!(
            "mongodb://{user}{}/{database}{options}",
            self.listener.local_addr()?
        ))
    }

    /// Serves until something is sent to `stop`. It calls `release_memory` when it has fallen idle.
    pub fn run(self, stop: &Receiver<()>, release_memory: impl Fn()) -> io::Result<()> {
        let listener = self.listener;
        let shared = self.shared.clone();
        let own = self.shared;
        std::thread::Builder::new().spawn(move || {
            for number in 1.. {
                match listener.accept() {
                    Ok((socket, peer)) => shared
                        .admit(number, socket, peer)
                        .unwrap_or_else(|cause| log(peer, cause)),
                    // Out of descriptors, most likely, until some connection ends.
                    Err(_) => std::thread::sleep(TICK),
                }
            }
        })?;
        while stop.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            own.cursors.expire();
            if !own.was_used.swap(false, Relaxed) {
                own.pools.end_idle_threads();
                release_memory();
            }
        }
        own.is_stopping.store(true, Relaxed);
        for socket in own.sockets().values() {
            _ = socket.shutdown(Shutdown::Read);
        }
        let start = Instant::now();
        while !own.sockets().is_empty() && start.elapsed() < GRACE {
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

/// As a part of a URI.
fn escaped(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes()
        .map(|byte| {
            if is_plain(byte) {
                char::from(byte).into()
            } else {
                format!("%{byte:02X}")
            }
        })
        .collect()
}

/// A connection's place among the open ones.
struct Registration {
    shared: Arc<Shared>,
    number: u64,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.shared.sockets().remove(&self.number);
    }
}

impl Shared {
    fn sockets(&self) -> MutexGuard<'_, HashMap<u64, Arc<TcpStream>>> {
        self.sockets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn connection_count(&self) -> usize {
        self.sockets().len()
    }

    fn admit(self: &Arc<Self>, number: u64, socket: TcpStream, peer: SocketAddr) -> io::Result<()> {
        if self.is_stopping.load(Relaxed) {
            return Ok(());
        } else if self.sockets().len() >= self.max_connections {
            return Err(io::Error::other(format!(
                "refused, since {} connections are open",
                self.max_connections
            )));
        }
        let socket = Arc::new(socket);
        let registration = Registration {
            shared: self.clone(),
            number,
        };
        self.sockets().insert(number, socket.clone());
        let serve = move || {
            let outcome = connection::serve(&registration.shared, number, &socket, peer);
            if let Err(cause) = outcome
                && cause.kind() == io::ErrorKind::InvalidData
            {
                log(peer, format_args!("closed: {cause}"));
            }
            drop(registration);
        };
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(serve)
            .map(drop)
    }
}
