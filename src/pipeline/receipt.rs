//! What `serve` did to a batch before it spooled it.
//!
//! An output may read the batch under other settings. The receipt tells it which of its steps the
//! events have passed already, and what its own selectors made of those that were then redacted.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Processor, SelectorVerdict, StepsLeft};
use crate::select::Selector;

/// A receipt is a line that starts with this, which no event does.
const MARK: u8 = b'#';

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The hash of each selector that the events have passed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    selectors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<Arc<str>>,
    /// By the hash of an output's selectors: the index of a line, and whether they match it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    verdicts: BTreeMap<String, Vec<(usize, bool)>>,
    #[serde(skip)]
    lines: usize,
}

impl Receipt {
    /// Notes that more events are about to pass `processor`.
    pub fn begin_pass(&mut self, processor: &Processor) {
        let policy = processor.policy_hash();
        // After a reload in the middle of a batch, no one policy has seen all of it.
        self.policy = policy.filter(|now| self.lines == 0 || self.policy.as_ref() == Some(now));
        let hashes = &processor.selector_hashes().each;
        self.selectors = hashes.iter().map(|(_, hash)| hash.clone()).collect();
    }

    /// Notes that a pass has added `lines` to the batch.
    pub fn end_pass(
        &mut self,
        lines: usize,
        judges: &[Arc<Processor>],
        verdicts: Vec<SelectorVerdict>,
    ) {
        for SelectorVerdict { judge, event, is_selected } in verdicts {
            let hash = judges[judge].selector_hashes().of_all.clone();
            self.verdicts.entry(hash).or_default().push((self.lines + event, is_selected));
        }
        self.lines += lines;
    }

    /// Puts it after the `lines` that it is about, if there are any.
    pub fn append_to(self, lines: &mut Vec<u8>) {
        if !lines.is_empty() {
            lines.push(MARK);
            serde_json::to_writer(&mut *lines, &self).expect("writing to memory cannot fail");
            lines.push(b'\n');
        }
    }

    /// Takes the receipt off the batch that begins at `start` in `lines`. Spool format 1 had none.
    pub fn take_from(lines: &mut Vec<u8>, start: usize) -> Option<Self> {
        let batch = lines[start..].strip_suffix(b"\n")?;
        let last_line = memchr::memrchr(b'\n', batch)? + 1;
        let receipt = serde_json::from_slice(batch[last_line..].strip_prefix(&[MARK])?).ok()?;
        lines.truncate(start + last_line);
        Some(receipt)
    }

    /// What `output`'s own selectors made of some lines, in the order of those.
    pub fn verdicts_of(&self, output: &Processor) -> &[(usize, bool)] {
        self.verdicts.get(&output.selector_hashes().of_all).map_or(&[], Vec::as_slice)
    }
}

impl Processor {
    /// The steps of this processor that a batch with this receipt has yet to pass.
    pub fn steps_left(&self, receipt: Option<&Receipt>) -> StepsLeft {
        let policy = self.policy_hash();
        let is_left = |(selector, hash): &&(Selector, String)| match receipt {
            Some(receipt) => !receipt.selectors.contains(hash),
            // These two may have matched a body, which the policy then removed.
            None => policy.is_none() || !matches!(selector, Selector::Grep | Selector::Where),
        };
        let left = self.selector_hashes().each.iter().filter(is_left);
        StepsLeft {
            selectors: left.map(|(selector, _)| *selector).collect(),
            policy: receipt.is_none_or(|receipt| receipt.policy != policy),
        }
    }
}
