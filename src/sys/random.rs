//! Names that no other writer will choose.

use anyhow::{Context, Result};

/// 64 random bits, as hex digits.
pub fn random_id() -> Result<String> {
    Ok(format!("{:016x}", getrandom::u64().context("cannot get random numbers")?))
}
