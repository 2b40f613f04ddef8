//! The commands that ask about the server itself. Of its machine they tell only the kind and the size.

use std::num::NonZeroUsize;

use ::bson::{DateTime, Document, doc};
use aggrow_value::{Error, Result, bail, codes, error};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::MAX_DOCUMENT_BYTES;
use crate::commands::Command;
use crate::connection::Connection;
use crate::listener::Shared;

codes! { UNKNOWN_PARAMETER = 72, NO_REPLICATION = 76, SEARCH_NOT_ENABLED = 31082 }

/// The release whose answers aggrow gives.
const VERSION: [i32; 4] = [8, 3, 0, 0];

fn version() -> String {
    let [major, minor, patch, _] = VERSION;
    format!("{major}.{minor}.{patch}")
}

/// As from a mongod that has no search service beside it. Clients ask, to learn whether to offer search.
pub fn no_search() -> Error {
    error!(SEARCH_NOT_ENABLED, "aggrow serve has no search indexes")
}

/// `None` if the command is not one of these.
pub fn answer(connection: &Connection<'_>, command: &Command<'_>) -> Result<Option<Document>> {
    let shared = command.shared;
    let [major, minor, ..] = VERSION;
    Ok(Some(match command.name {
        "ping" | "refreshSessions" => doc! {},
        "buildInfo" | "buildinfo" => doc! {
            "version": version(),
            "versionArray": VERSION.to_vec(),
            "aggrow": env!("CARGO_PKG_VERSION"),
            "modules": [],
            "bits": usize::BITS as i32,
            "debug": cfg!(debug_assertions),
            "maxBsonObjectSize": MAX_DOCUMENT_BYTES as i32,
        },
        "hostInfo" => host_info(shared),
        "serverStatus" => server_status(shared),
        "top" => doc! {"totals": shared.activity.totals()},
        "getCmdLineOpts" => doc! {"argv": ["aggrow", "serve"], "parsed": {}},
        "getParameter" if command.get("featureCompatibilityVersion").is_truthy() => {
            doc! {"featureCompatibilityVersion": {"version": format!("{major}.{minor}")}}
        }
        "getParameter" => bail!(UNKNOWN_PARAMETER, "aggrow has no such parameter"),
        "getLog" if command.get("getLog").as_str() == Some("*") => {
            doc! {"names": ["global", "startupWarnings"]}
        }
        "getLog" => doc! {"totalLinesWritten": 0, "log": []},
        "whatsmyuri" => doc! {"you": connection.peer.to_string()},
        "connectionStatus" => {
            let user = connection.login.user();
            let users = Vec::from_iter(user.map(|user| doc! {"user": user, "db": "admin"}));
            let mut status = doc! {"authenticatedUsers": users, "authenticatedUserRoles": []};
            if command.get("showPrivileges").is_truthy() {
                status.insert("authenticatedUserPrivileges", Vec::<Document>::new());
            }
            doc! {"authInfo": status}
        }
        "replSetGetStatus" | "replSetGetConfig" => {
            bail!(NO_REPLICATION, "aggrow serve is a standalone server")
        }
        "listSearchIndexes" => return Err(no_search()),
        _ => return Ok(None),
    }))
}

fn host_info(shared: &Shared) -> Document {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let limit = (shared.limit.bytes() >> 20) as i64;
    doc! {
        "system": {
            "currentTime": DateTime::now(),
            "hostname": &shared.host,
            "cpuAddrSize": usize::BITS as i32,
            "memSizeMB": limit,
            "memLimitMB": limit,
            "numCores": cores as i32,
            "cpuArch": std::env::consts::ARCH,
        },
        "os": {"type": std::env::consts::OS, "name": std::env::consts::OS, "version": ""},
        "extra": {},
    }
}

/// The `mem` of `serverStatus`, in MiB.
fn memory() -> Option<Document> {
    let own = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let parts = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, parts);
    let process = system.process(own)?;
    Some(doc! {
        "bits": usize::BITS as i32,
        "resident": (process.memory() >> 20) as i32,
        "virtual": (process.virtual_memory() >> 20) as i32,
        "supported": true,
    })
}

fn server_status(shared: &Shared) -> Document {
    let uptime = shared.activity.uptime();
    let traffic = shared.activity.traffic();
    let connections = shared.connection_count();
    let waiting = shared.turns.waiting();
    let working = shared.turns.taken();
    let readers =
        |count: usize| doc! {"total": count as i32, "readers": count as i32, "writers": 0};
    doc! {
        "host": &shared.host,
        "version": version(),
        "process": "aggrow",
        "pid": i64::from(std::process::id()),
        "uptime": uptime.as_secs() as f64,
        "uptimeMillis": uptime.as_millis() as i64,
        "uptimeEstimate": uptime.as_secs() as i64,
        "localTime": DateTime::now(),
        "connections": {
            "current": connections as i32,
            "available": shared.max_connections.saturating_sub(connections) as i32,
        },
        "globalLock": {
            "totalTime": uptime.as_micros() as i64,
            "currentQueue": readers(waiting),
            "activeClients": readers(working),
        },
        "network": {"bytesIn": traffic.bytes_in, "bytesOut": traffic.bytes_out, "numRequests": traffic.requests},
        "opcounters": shared.activity.counters(),
        "mem": memory().unwrap_or(doc! {"supported": false}),
        "storageEngine": {"name": "aggrow", "readOnly": true, "persistent": false},
        "aggrow": {"cacheBytes": shared.databases.cache.bytes() as i64},
    }
}
