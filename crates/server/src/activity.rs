//! What the server is doing and has done, for `serverStatus`, `top` and `$currentOp`. Compass draws its charts from these.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ::bson::{DateTime, Document, doc};

use crate::lock;

/// Clients choose the names, so only so many namespaces have totals, and a name is cut.
const MAX_NAMESPACES: usize = 1000;
const MAX_NAME_BYTES: usize = 255;

pub struct Activity {
    pub start_time: DateTime,
    start: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    traffic: Traffic,
    counts: [i64; Kind::ALL.len()],
    by_namespace: BTreeMap<String, [Total; Kind::ALL.len()]>,
    /// By the numbers of their connections.
    running: BTreeMap<u64, Running>,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub requests: i64,
    pub bytes_in: i64,
    pub bytes_out: i64,
}

#[derive(Clone, Copy)]
enum Kind {
    Query,
    GetMore,
    Command,
}

impl Kind {
    const ALL: [Kind; 3] = [Kind::Query, Kind::GetMore, Kind::Command];

    fn name(self) -> &'static str {
        match self {
            Kind::Query => "query",
            Kind::GetMore => "getmore",
            Kind::Command => "command",
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Total {
    count: i64,
    time: Duration,
}

impl Total {
    fn sum(totals: &[Total]) -> Total {
        Total {
            count: totals.iter().map(|own| own.count).sum(),
            time: totals.iter().map(|own| own.time).sum(),
        }
    }

    fn document(self) -> Document {
        doc! {"time": self.time.as_micros() as i64, "count": self.count}
    }
}

struct Running {
    kind: Kind,
    command: String,
    namespace: String,
    start: Instant,
}

/// A command is running until this is dropped.
pub struct Operation<'a> {
    activity: &'a Activity,
    connection: u64,
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.activity.state);
        let running = state
            .running
            .remove(&self.connection)
            .expect("it has begun");
        let has_room = state.by_namespace.len() < MAX_NAMESPACES;
        if has_room || state.by_namespace.contains_key(&running.namespace) {
            let total = &mut state.by_namespace.entry(running.namespace).or_default()
                [running.kind as usize];
            total.count += 1;
            total.time += running.start.elapsed();
        }
    }
}

impl Activity {
    pub fn new() -> Activity {
        Activity {
            start_time: DateTime::now(),
            start: Instant::now(),
            state: Mutex::default(),
        }
    }

    pub fn uptime(&self) -> Duration {
        self.start.elapsed()
    }

    pub fn count_exchange(&self, bytes_in: usize, bytes_out: usize) {
        let traffic = &mut lock(&self.state).traffic;
        traffic.requests += 1;
        traffic.bytes_in += bytes_in as i64;
        traffic.bytes_out += bytes_out as i64;
    }

    pub fn traffic(&self) -> Traffic {
        lock(&self.state).traffic
    }

    pub fn begin(&self, connection: u64, command: &str, namespace: &str) -> Operation<'_> {
        let cut = |name: &str| name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        let running = Running {
            kind: match command {
                "find" | "aggregate" => Kind::Query,
                "getMore" => Kind::GetMore,
                _ => Kind::Command,
            },
            command: cut(command),
            namespace: cut(namespace),
            start: Instant::now(),
        };
        let mut state = lock(&self.state);
        state.counts[running.kind as usize] += 1;
        state.running.insert(connection, running);
        Operation {
            activity: self,
            connection,
        }
    }

    /// The `opcounters` of `serverStatus`.
    pub fn counters(&self) -> Document {
        let counts = lock(&self.state).counts;
        let mut counters = doc! {"insert": 0_i64, "update": 0_i64, "delete": 0_i64};
        for kind in Kind::ALL {
            counters.insert(kind.name(), counts[kind as usize]);
        }
        counters
    }

    /// The documents of `$currentOp`. They have no command's arguments.
    pub fn running(&self) -> Vec<Document> {
        let entry = |(&connection, running): (&u64, &Running)| {
            let time = running.start.elapsed();
            let (_, collection) = running.namespace.split_once('.').unwrap_or_default();
            doc! {
                "type": "op",
                "desc": format!("conn{connection}"),
                "connectionId": connection as i32,
                "opid": connection as i32,
                "active": true,
                "secs_running": time.as_secs() as i64,
                "microsecs_running": time.as_micros() as i64,
                "op": running.kind.name(),
                "ns": &running.namespace,
                "command": {&running.command: collection},
            }
        };
        lock(&self.state).running.iter().map(entry).collect()
    }

    /// The `totals` of `top`.
    pub fn totals(&self) -> Document {
        let mut all = doc! {"note": "all times in microseconds"};
        let none = Total::default().document();
        for (namespace, totals) in &lock(&self.state).by_namespace {
            let [queries, more, commands] = totals.map(Total::document);
            let sum = Total::sum(totals).document();
            let entry = doc! {
                "total": &sum, "readLock": &sum, "writeLock": &none, "queries": queries, "getmore": more,
                "insert": &none, "update": &none, "remove": &none, "commands": commands,
            };
            all.insert(namespace, entry);
        }
        all
    }

    /// The `latencyStats` of `$collStats`.
    pub fn latencies(&self, namespace: &str) -> Document {
        let totals = lock(&self.state).by_namespace.get(namespace).copied();
        let [queries, more, commands] = totals.unwrap_or_default();
        let entry =
            |total: Total| doc! {"latency": total.time.as_micros() as i64, "ops": total.count};
        doc! {
            "reads": entry(Total::sum(&[queries, more])),
            "writes": entry(Total::default()),
            "commands": entry(commands),
            "transactions": entry(Total::default()),
        }
    }
}
