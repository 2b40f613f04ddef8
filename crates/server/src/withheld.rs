//! The collections that are never served: those in which MongoDB stores password hashes and keys, and its logs of
//! writes, which hold copies of them.
//!
//! The database does not count, since a dump's `admin` folder can be served under any name.

pub const REFUSAL: &str = "it may hold passwords or keys, and aggrow serve does not give it out";

/// These count also within a longer name, as in mongodump's `$admin.system.users`, `oplog.rs`, or `system.users (copy)`.
const NAMES: [&str; 10] = [
    "system.users",
    "system.keys",
    "external_validation_keys",
    // Copies that mongorestore and upgrades make.
    "tempusers",
    "system.backup_users",
    "system.new_users",
    // The data keys of field-level encryption.
    "__keyvault",
    // Logs of writes, and the documents before them.
    "oplog",
    "system.change_collection",
    "system.preimages",
];

pub fn is_withheld(collection: &str) -> bool {
    let collection = collection.to_lowercase();
    let is_within = |name: &&str| {
        collection.match_indices(name).any(|(start, _)| {
            let before = &collection[..start];
            let after = &collection[start + name.len()..];
            !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
        })
    };
    NAMES.iter().any(is_within)
}
