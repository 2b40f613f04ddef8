//! Random numbers.

use aggrow_value::Value;

use crate::Function;
use crate::Signature::Exactly;

/// A double from 0 to below 1.
pub const RAND: Function = Function::new("$rand", Exactly(0), |_, _| {
    Ok(Value::Double(fastrand::f64()))
})
.infallible()
.volatile();
