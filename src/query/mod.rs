//! What the commands that answer questions share: the engine that runs them on columns, pairing
//! stages, grouping, sorting in bounded memory, pages and tables.

pub mod aggregator;
pub mod engine;
mod framing;
pub mod grouping;
pub mod output_order;
pub mod page;
pub mod pairing;
pub mod period;
pub mod sort;
pub mod spill;
pub mod survey;
pub mod table;
