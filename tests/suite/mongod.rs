//! A real mongod on loopback: the program that `AGGROW_MONGOD` names, or else the one on the path.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

pub struct Mongod {
    pub uri: String,
    process: Child,
    _folder: TempDir,
}

impl Mongod {
    pub fn start() -> Mongod {
        let folder = tempfile::tempdir().unwrap();
        let program = std::env::var_os("AGGROW_MONGOD").unwrap_or("mongod".into());
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let process = Command::new(&program)
            .args([
                "--bind_ip",
                "127.0.0.1",
                "--nounixsocket",
                "--port",
                &port.to_string(),
                "--dbpath",
            ])
            .arg(folder.path())
            .args([
                "--wiredTigerCacheSizeGB",
                "0.5",
                "--setParameter",
                "internalQueryFrameworkControl=forceClassicEngine",
            ])
            .stdout(Stdio::null())
            .spawn()
            .unwrap_or_else(|cause| panic!("{program:?}: {cause}; AGGROW_MONGOD names another"));
        let mut mongod = Mongod {
            uri: format!("mongodb://127.0.0.1:{port}/"),
            process,
            _folder: folder,
        };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(
                mongod.process.try_wait().unwrap().is_none(),
                "mongod has stopped"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        mongod.uri += "?serverSelectionTimeoutMS=60000&connectTimeoutMS=60000";
        mongod
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
