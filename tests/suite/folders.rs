//! Folders, globs, partitions and the names of collections.
