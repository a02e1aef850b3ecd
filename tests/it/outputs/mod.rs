//! Several outputs under `--config`.
