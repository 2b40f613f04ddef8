//! Collections on a running MongoDB, which is only ever read. Only the modules that talk to it need the feature.
//!
//! ```text
//! a scan's request -> find (what the server may leave out) -> ranges (cursors, in parallel) -> chunks of BSON -> columns
//! ```

#[cfg(feature = "mongodb")]
mod collection;
#[cfg(feature = "mongodb")]
pub mod connection;
mod find;
#[cfg(feature = "mongodb")]
mod ranges;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aggrow_column::ScanRequest;
use aggrow_value::{Constant, Result};
use bytes::Bytes;
#[cfg(feature = "mongodb")]
pub use collection::list;
pub use find::Find;

const SCHEMES: [&str; 2] = ["mongodb://", "mongodb+srv://"];

/// BSON documents, many at a time. It ends only with the last document, or with an error.
pub type Chunks = Box<dyn Iterator<Item = Result<Bytes>> + Send>;

pub trait LiveCollection: Send + Sync {
    /// How messages name it.
    fn name(&self) -> String;

    /// Its `options` and `indexes`, as mongodump notes them.
    fn metadata(&self) -> Result<Constant>;

    /// The size of its documents, if the server tells.
    fn bytes(&self) -> Option<u64>;

    /// How many there are by the server's statistics, which may be a little off.
    fn estimated_count(&self) -> Option<u64> {
        None
    }

    fn find(&self, find: Find, request: &Arc<ScanRequest>) -> Result<Chunks>;
}

impl fmt::Debug for dyn LiveCollection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}

/// A collection or a view.
pub struct ServerEntry {
    pub database: String,
    pub name: String,
    pub collection: Arc<dyn LiveCollection>,
}

#[cfg(not(feature = "mongodb"))]
pub fn list(_: &str, _: Option<&str>) -> Result<Vec<ServerEntry>> {
    Err(aggrow_value::Error::unsupported(
        "a server without the Cargo feature \"mongodb\"",
    ))
}

/// The path, if it is a connection string.
pub fn uri(path: &Path) -> Option<&str> {
    let is_uri = |text: &&str| SCHEMES.iter().any(|scheme| text.starts_with(scheme));
    path.to_str().filter(is_uri)
}

/// A valid connection string without its login and its options, either of which may hold a secret.
pub fn shown(uri: &str) -> String {
    let (scheme, rest) = uri.split_once("://").unwrap_or_default();
    let (_, after_login) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = after_login.split('?').next().unwrap_or_default();
    format!("{scheme}://{}", place.trim_end_matches('/'))
}
