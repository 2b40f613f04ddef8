//! Parquet and Arrow that other tools wrote or edited.
