//! The manifest, and the `dataset` commands.
