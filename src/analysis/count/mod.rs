//! `count`: requests and bytes for each combination of some fields.
