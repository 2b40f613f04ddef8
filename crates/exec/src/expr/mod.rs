//! Evaluates an expression for all rows of a batch at once.
//!
//! An operator compiles its expressions once for the query (`compiled`), to trees of `node`s. A call is bound to its
//! kernel and prepares its constants then (`function`), and what occurs twice is marked (`common`). For each batch the
//! operator makes a `scope`, which holds the rows, their variables and the common subexpressions' values so far.

mod append;
mod branch;
mod call;
mod coded;
mod common;
mod compiled;
mod field_test;
mod function;
mod guard;
mod invariant;
pub mod kernels;
mod loops;
mod memo;
mod node;
pub mod points;
mod predicate;
mod projection;
mod scope;
mod short_circuit;
#[cfg(test)]
mod tests;
mod values;

pub use compiled::{Compiler, PhysicalExpr, constant_evaluator};
pub use function::apply;
pub use guard::Guard;
pub use kernels::choose;
pub use predicate::PhysicalPredicate;
pub use projection::{PhysicalProjection, assign};
pub use scope::Scope;
