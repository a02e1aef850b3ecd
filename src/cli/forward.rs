//! The options of an HTTP output.
