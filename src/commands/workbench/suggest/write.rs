//! The suggested policy as commented YAML. Text from the log goes only into quoted strings.

use std::fmt::{self, Formatter};

use indicatif::DecimalBytes;

use super::choose::LearnedRule;
use super::routine::POLLS;
use super::{ALL_NODES, NODES_GROUP, SuggestNotes, Suggester, Weight};
use crate::commands::figures::percent;
use crate::commands::yaml::{quoted, quoted_list};
use crate::sys::plural::counted;

const WITHOUT_BASE: &str = "\
#
# WARNING: that saving holds only if the log was recorded in full. A log cannot show the requests
# that its own policy dropped, nor the bodies that it left out. This policy records them, so a server
# may write far MORE than before. To rule that out, suggest again with --base and the present policy.
";

const WITH_BASE: &str = "\
#
# No request is recorded at a higher level, or at more stages, than under the base policy.
# What the base drops stays dropped, even a request that an investigation would need.
# The sizes hold if the log has all that the base records.
";

const CLOSING: &str = "\
#
# Read each None rule before use: whoever steals that identity is as unseen in
# those requests as its owner. The first matching rule wins.
";

pub struct Suggestion<'a> {
    pub suggester: &'a Suggester,
    pub notes: &'a SuggestNotes,
}

impl fmt::Display for Suggestion<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (frame, learned) = (self.suggester.frame(), self.notes.learned_rules());
        let before = self.notes.frame.total().bytes;
        let mut framed = vec![Weight::default(); frame.rules.len()];
        for &(rule, weight) in &self.notes.frame.0 {
            framed[rule] = weight;
        }
        for &(rule, taken) in learned.iter().flat_map(|rule| &rule.weight.0) {
            framed[rule].requests -= taken.requests;
            framed[rule].bytes -= taken.bytes;
            framed[rule].kept_bytes -= taken.kept_bytes;
        }
        self.write_summary(f, before, framed.iter().map(|weight| weight.kept_bytes).sum())?;
        f.write_str(&frame.header)?;
        for (position, (rule, weight)) in frame.rules.iter().zip(framed).enumerate() {
            if position == frame.learned_at {
                learned.iter().try_for_each(|rule| write_learned(f, rule, before))?;
            }
            write_comment(f, &rule.comment, weight, before)?;
            f.write_str(&rule.text)?;
        }
        Ok(())
    }
}

impl Suggestion<'_> {
    pub fn is_empty(&self) -> bool {
        self.notes.bytes == 0
    }

    fn write_summary(&self, f: &mut Formatter<'_>, before: u64, kept: u64) -> fmt::Result {
        let SuggestNotes { requests, bytes, period, .. } = self.notes;
        let saved = percent(before.saturating_sub(kept), before);
        writeln!(f, "# Suggested by audit-proc from a log of {},", counted(*requests, "request"))?;
        writeln!(f, "# from {period}.")?;
        write!(f, "# It keeps {kept} of that log's {bytes} bytes")?;
        let has_base = self.suggester.base.is_some();
        if has_base {
            write!(f, ", where the base keeps {before}")?;
        }
        writeln!(f, ", a saving of {saved}.")?;
        if !self.notes.candidates.is_complete() {
            writeln!(f, "# The log was too varied to count in full: the savings are approximate.")?;
        }
        f.write_str(if has_base { WITH_BASE } else { WITHOUT_BASE })?;
        f.write_str(CLOSING)
    }
}

fn write_comment(f: &mut Formatter<'_>, what: &str, weight: Weight, input: u64) -> fmt::Result {
    let saved = weight.bytes.saturating_sub(weight.kept_bytes);
    let (size, share) = (DecimalBytes(saved), percent(saved, input));
    let requests = counted(weight.requests, "request");
    writeln!(f, "\n  # {what}\n  # Saves {size} ({share}) on {requests}.")
}

fn write_learned(f: &mut Formatter<'_>, rule: &LearnedRule, input: u64) -> fmt::Result {
    let weight = Weight { kept_bytes: 0, ..rule.weight.total() };
    write_comment(f, &format!("{}.", rule.class), weight, input)?;
    writeln!(f, "  - level: None")?;
    match rule.caller {
        ALL_NODES => writeln!(f, "    userGroups: {}", quoted_list([NODES_GROUP]))?,
        user => writeln!(f, "    users: {}", quoted_list([user]))?,
    }
    writeln!(f, "    verbs: {}", quoted_list(&rule.verbs))?;
    if rule.class == POLLS {
        let urls = quoted_list(rule.patterns.values().flatten());
        return writeln!(f, "    nonResourceURLs: {urls}");
    }
    writeln!(f, "    namespaces: {}", quoted_list(&rule.namespaces))?;
    writeln!(f, "    resources:")?;
    rule.patterns.iter().try_for_each(|(group, patterns)| {
        writeln!(f, "      - group: {}", quoted(group))?;
        writeln!(f, "        resources: {}", quoted_list(patterns))
    })
}
