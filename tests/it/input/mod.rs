//! What every command reads: folders, archives, and the formats of providers and shippers.

mod exports;
pub mod folders;
mod formats;
