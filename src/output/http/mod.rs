//! Forwards events to a receiver over HTTP.
