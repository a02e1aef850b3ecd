//! What the commands that answer questions share: grouping, sorting in bounded memory, and tables.

pub mod aggregator;
pub mod arrange;
pub mod period;
pub mod sighting;
pub mod sort;
pub mod spill;
pub mod survey;
pub mod table;
