//! What the commands that answer questions share: pairing stages, grouping, sorting in bounded
//! memory, and tables.

pub mod aggregator;
pub mod output_order;
pub mod pairing;
pub mod period;
pub mod sort;
pub mod spill;
pub mod survey;
pub mod table;
