//! Damage to a Parquet file never passes for events.
