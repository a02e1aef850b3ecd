//! Rows of a table in place of a block's lines. A source is read by one worker at a time, so it
//! leaves making events of them to whichever worker gets the block.

use std::fmt::Debug;

use anyhow::Result;

use crate::event::EventLayout;

/// One line with its newline, or the reason why the row is damaged. The layout is missing if the
/// line must be scanned.
pub type RowAsLine<'a> = Result<(&'a [u8], Option<&'a EventLayout>)>;

pub trait StoredRows: Debug + Send {
    fn for_each(&self, take: &mut dyn FnMut(RowAsLine));
}

/// What is done with the request and response bodies of events.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum BodyUse {
    /// Bodies may reach an output, so their grammar is checked.
    #[default]
    Copied,
    /// Bodies are only weighed or looked into, so a file's checksums can stand for their grammar.
    Inspected,
    /// Not even the size of a body matters, so a source may leave it out.
    Ignored,
}
