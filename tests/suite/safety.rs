//! What is never overwritten, and what is never shown.
