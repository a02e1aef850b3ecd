//! Searching a log: hints, order, `count` and the formats for people.
