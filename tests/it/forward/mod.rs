//! HTTP outputs.
