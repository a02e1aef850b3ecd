//! `filter`: stored events to stdout, or to a receiver.
