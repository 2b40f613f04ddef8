//! A collection that may not be read.

use std::sync::Arc;

use aggrow_io::Provided;
use aggrow_value::{Code, Error};

use crate::Collection;

impl Collection {
    /// One that fails with code 13 and that reason. It is for the server, and not part of the stable interface.
    #[doc(hidden)]
    pub fn refused(reason: &'static str) -> Collection {
        Collection(Provided::Stream(Arc::new(move |_| {
            Err(Error::new(Code::UNAUTHORIZED, reason))
        })))
    }
}
