//! Connections through the official driver, and its errors in our words.

use std::collections::HashMap;
use std::time::Duration;

use aggrow_value::{Code, Error, Result, ensure, error};
use mongodb::Client;
use mongodb::error::ErrorKind;
use mongodb::options::ClientOptions;

use crate::network::{Pending, PerProcess, runtime};

/// The password of a connection string that has a user and no password.
const PASSWORD_VARIABLE: &str = "AGGROW_MONGODB_PASSWORD";

/// How long to wait for a server, unless the connection string says.
const PATIENCE: Duration = Duration::from_secs(4);

const AUTHENTICATION_FAILED: Code = Code(18);

/// A program that lists its database for each query connects once.
static CLIENTS: PerProcess<HashMap<Login, Client>> = PerProcess::new();

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Login {
    uri: String,
    password: Option<String>,
}

impl Login {
    pub fn new(uri: &str) -> Login {
        Login {
            uri: uri.to_owned(),
            password: std::env::var(PASSWORD_VARIABLE).ok(),
        }
    }

    pub fn client(&self) -> Result<Client> {
        let all = || Ok(HashMap::new());
        if let Some(client) = CLIENTS.with(all, |clients| Ok(clients.get(self).cloned()))? {
            return Ok(client);
        }
        let options = self.options()?;
        let client = call(async { Client::with_options(options) })?;
        CLIENTS.with(all, |clients| {
            Ok(clients.entry(self.clone()).or_insert(client).clone())
        })
    }

    fn options(&self) -> Result<ClientOptions> {
        // The driver would take the start of such a password for a port, and its end for a database or an option.
        let login = self
            .uri
            .split_once("://")
            .and_then(|(_, rest)| rest.rsplit_once('@'));
        ensure!(
            !login.is_some_and(|(login, _)| login.contains(['/', '?'])),
            Code::BAD_VALUE,
            "in a connection string, write a / or a ? of the password as %2F or %3F, and an @ of an option as %40"
        );
        let uri = self.uri.clone();
        let parse = async move {
            ClientOptions::parse(uri).await.map_err(|cause| match *cause.kind {
                // Its message may quote any part of the string.
                ErrorKind::InvalidArgument { .. } => error!(
                    Code::BAD_VALUE,
                    "this is no connection string such as mongodb://user:***@host:27017/database"
                ),
                _ => worded(&cause),
            })
        };
        let mut options = Pending::new(&runtime()?, parse).wait()?;
        options.server_selection_timeout.get_or_insert(PATIENCE);
        options.connect_timeout.get_or_insert(PATIENCE);
        options.app_name.get_or_insert_with(|| "aggrow".to_owned());
        if let Some(credential) = &mut options.credential
            && credential.username.is_some()
            && credential.password.is_none()
        {
            credential.password = self.password.clone();
        }
        Ok(options)
    }
}

/// What a connection string says, with our defaults and the environment's password.
pub fn options(uri: &str) -> Result<ClientOptions> {
    Login::new(uri).options()
}

/// Waits for a short request.
pub(super) fn call<T: Send + 'static>(
    request: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
) -> Result<T> {
    let request = async { request.await.map_err(|cause| worded(&cause)) };
    Pending::new(&runtime()?, request).wait()
}

pub fn worded(cause: &mongodb::error::Error) -> Error {
    match &*cause.kind {
        ErrorKind::ServerSelection { message, .. } => {
            let after = |label, end| message.split_once(label)?.1.split(end).next();
            error!(
                Code::FILE_STREAM_FAILED,
                "cannot reach MongoDB at {}: {}",
                after("Address: ", ",").unwrap_or("its address"),
                after("Error: Kind: ", ", labels")
                    .unwrap_or("no member answers that suits the read preference")
            )
        }
        ErrorKind::Authentication { .. } => error!(
            AUTHENTICATION_FAILED,
            "MongoDB refused the login; check the user, authSource, and the password, which may be in {PASSWORD_VARIABLE}"
        ),
        ErrorKind::Command(refusal) => error!(
            Code(refusal.code),
            "MongoDB refused: {} (code {})", refusal.message, refusal.code
        ),
        kind @ (ErrorKind::Io(_) | ErrorKind::ConnectionPoolCleared { .. }) => {
            error!(
                Code::FILE_STREAM_FAILED,
                "the connection to MongoDB was lost: {kind}"
            )
        }
        kind => error!(Code::FILE_STREAM_FAILED, "MongoDB: {kind}"),
    }
}
