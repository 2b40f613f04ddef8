//! `aggrow serve`: its flags, and the refusals that must come before it listens, such as an open address without a
//! password.

use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use aggrow::Format;
use aggrow_server::{Account, Server, Settings};
use clap::Args;

use crate::arguments::{ReadArguments, time};
use crate::failure::Failure;
use crate::terminal::label;

const PASSWORD_VARIABLE: &str = "AGGROW_PASSWORD";

pub const EXAMPLES: &str = "\
Examples:
  aggrow serve --db dump
  aggrow serve --db exports --host 0.0.0.0 --user ana --password-file secret --tls-cert cert.pem --tls-key key.pem";

#[derive(Args)]
pub struct ServeArguments {
    /// A folder whose files are collections, or a mongodump folder or archive
    #[arg(long, value_name = "PATH")]
    db: PathBuf,

    /// With 0, any that is free
    #[arg(long, value_name = "N", default_value_t = 27017)]
    port: u16,

    /// The address to listen on; any but loopback needs --user
    #[arg(long, value_name = "ADDRESS", default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,

    /// How $vectorSearch compares vectors
    #[arg(long, value_name = "NAME", value_parser = aggrow_plan::parse::Similarity::NAMES)]
    similarity: Option<String>,

    /// Who may log in, with the password in --password-file or in the variable AGGROW_PASSWORD
    #[arg(long, value_name = "NAME", help_heading = "Access")]
    user: Option<String>,

    /// A file whose first line is the password
    #[arg(long, value_name = "FILE", requires = "user", help_heading = "Access")]
    password_file: Option<PathBuf>,

    /// Run the JavaScript that clients send, in $function, $accumulator and $where
    #[arg(long, help_heading = "Access")]
    javascript: bool,

    /// Take only TLS connections, with these certificates in PEM
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_key",
        help_heading = "Access"
    )]
    tls_cert: Option<PathBuf>,

    /// Their private key, in PEM
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_cert",
        help_heading = "Access"
    )]
    tls_key: Option<PathBuf>,

    /// More connections than this are closed at once
    #[arg(
        long,
        value_name = "N",
        default_value = "500",
        help_heading = "Resources"
    )]
    max_connections: NonZeroUsize,

    /// A query that would leave more cursors open than this fails
    #[arg(
        long,
        value_name = "N",
        default_value_t = 500,
        help_heading = "Resources"
    )]
    max_cursors: usize,

    /// A cursor that is not used for this long is closed
    #[arg(long, value_name = "TIME", default_value = "10min", value_parser = time, help_heading = "Resources")]
    cursor_timeout: Duration,

    #[command(flatten)]
    reading: ReadArguments,
}

impl ServeArguments {
    fn account(&self) -> Result<Option<Account>, Failure> {
        let Some(user) = &self.user else {
            let refusal = || {
                Failure::Usage(format!(
                    "others can reach {}, so it needs --user and a password",
                    self.host
                ))
            };
            return if self.host.is_loopback() {
                Ok(None)
            } else {
                Err(refusal())
            };
        };
        let absent = |_| {
            Failure::Usage(format!(
                "--user needs a password, in --password-file or {PASSWORD_VARIABLE}"
            ))
        };
        let text = match &self.password_file {
            Some(file) => {
                std::fs::read_to_string(file).map_err(|cause| Failure::io(file, &cause))?
            }
            None => std::env::var(PASSWORD_VARIABLE).map_err(absent)?,
        };
        let password = text
            .trim_start_matches('\u{feff}')
            .lines()
            .next()
            .unwrap_or_default();
        Account::new(user, password)
            .map(Some)
            .map_err(Failure::Usage)
    }

    fn check_secrets_are_not_served(&self) -> Result<(), Failure> {
        let mut catalog = self.reading.catalog(&[], false)?;
        catalog.set_database(&self.db)?;
        let mut secrets = self.password_file.iter().chain(&self.tls_key);
        let is_served = |file: &&PathBuf| Format::of_path(file).is_some() && catalog.is_input(file);
        match secrets.find(is_served) {
            Some(file) => Err(Failure::Usage(format!(
                "{file:?} would be served as a collection; move it out of {:?}",
                self.db
            ))),
            None => Ok(()),
        }
    }

    pub fn run(mut self) -> Result<(), Failure> {
        if self.reading.from.is_some() {
            return Err(Failure::Usage(
                "serve takes no --from: each query names its collection".to_owned(),
            ));
        }
        self.check_secrets_are_not_served()?;
        // A cursor's time is only that of its work, so the server keeps the clock, and not the engine.
        let max_time = self.reading.timeout.take();
        let database = self.reading.database.take();
        let settings = Settings {
            account: self.account()?,
            engine: self.reading.engine().javascript(self.javascript),
            catalog: self.reading.catalog(&[], false)?,
            tls: self.tls_cert.clone().zip(self.tls_key),
            max_connections: self.max_connections.get(),
            max_cursors: self.max_cursors,
            cursor_timeout: self.cursor_timeout,
            path: self.db,
            database,
            max_time,
            similarity: self.similarity,
        };
        let failed = |cause| Failure::io(Path::new("serve"), &cause);
        let server =
            Server::bind(SocketAddr::new(self.host, self.port), settings).map_err(failed)?;
        if !self.host.is_loopback() && self.tls_cert.is_none() {
            _ = writeln!(
                io::stderr(),
                "{} without --tls-cert, documents cross the network in the clear",
                label("warning", 33)
            );
        }
        let (sender, stop) = mpsc::channel();
        ctrlc::set_handler(move || {
            _ = sender.send(());
        })
        .map_err(|cause| failed(io::Error::other(cause)))?;
        _ = writeln!(
            io::stdout(),
            "{}",
            server.connection_string().map_err(failed)?
        );
        server
            .run(&stop, || mimalloc::collect(true))
            .map_err(failed)
    }
}
