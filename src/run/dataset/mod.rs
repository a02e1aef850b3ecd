//! The commands that look after a dataset.
