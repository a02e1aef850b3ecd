//! `history`: the changes to one object.
