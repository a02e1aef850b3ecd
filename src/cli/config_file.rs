//! `--config`: several named outputs.
