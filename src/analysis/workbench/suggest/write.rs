//! The suggested policy as commented YAML. Text from the log goes only into quoted strings.

use std::fmt::{self, Formatter};

use indicatif::DecimalBytes;

use super::choose::Learned;
use super::routine::POLLS;
use super::{ALL_NODES, NODES_GROUP, Notes, Weight, frame};
use crate::analysis::workbench::percent;

impl fmt::Display for Notes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let learned = self.learned_rules();
        let input: u64 = self.frame.iter().map(|weight| weight.bytes).sum();
        let mut framed = self.frame;
        for (left, taken) in learned.iter().flat_map(|rule| rule.taken_from.iter().enumerate()) {
            framed[left].requests -= taken.requests;
            framed[left].bytes -= taken.bytes;
            framed[left].kept_bytes -= taken.kept_bytes;
        }
        self.write_summary(f, input, framed.iter().map(|weight| weight.kept_bytes).sum())?;
        f.write_str(frame::HEADER)?;
        for (position, ((comment, rule), weight)) in frame::RULES.iter().zip(framed).enumerate() {
            if position == frame::PROTECTING {
                learned.iter().try_for_each(|rule| write_learned(f, rule, input))?;
            }
            write_comment(f, comment, weight, input)?;
            f.write_str(rule)?;
        }
        Ok(())
    }
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.frame.iter().all(|weight| weight.bytes == 0)
    }

    fn write_summary(&self, f: &mut Formatter<'_>, input: u64, kept: u64) -> fmt::Result {
        let requests: u64 = self.frame.iter().map(|weight| weight.requests).sum();
        let saved = percent(input.saturating_sub(kept), input);
        writeln!(f, "# Suggested by audit-proc from a log of {requests} requests.")?;
        writeln!(f, "# It keeps {kept} of that log's {input} bytes, a saving of {saved}.")?;
        writeln!(f, "# Where that log has no request bodies, a server will write more than this.")?;
        if self.candidates.rest.is_some() {
            writeln!(f, "# The log was too varied to count in full: the savings are approximate.")?;
        }
        writeln!(
            f,
            "#\n# Read each None rule before use: whoever steals that identity is as unseen in"
        )?;
        writeln!(f, "# those requests as its owner. The first matching rule wins.")
    }
}

fn write_comment(f: &mut Formatter<'_>, what: &str, weight: Weight, input: u64) -> fmt::Result {
    let saved = weight.bytes.saturating_sub(weight.kept_bytes);
    let (size, share) = (DecimalBytes(saved), percent(saved, input));
    writeln!(f, "\n  # {what}\n  # Saves {size} ({share}) on {} requests.", weight.requests)
}

fn write_learned(f: &mut Formatter<'_>, rule: &Learned, input: u64) -> fmt::Result {
    write_comment(f, &format!("{}.", rule.class), Weight { kept_bytes: 0, ..rule.weight }, input)?;
    writeln!(f, "  - level: None")?;
    match rule.caller {
        ALL_NODES => writeln!(f, "    userGroups: {}", list([&NODES_GROUP]))?,
        user => writeln!(f, "    users: {}", list([&user]))?,
    }
    writeln!(f, "    verbs: {}", list(&rule.verbs))?;
    if rule.class == POLLS {
        return writeln!(f, "    nonResourceURLs: {}", list(rule.patterns.values().flatten()));
    }
    writeln!(f, "    resources:")?;
    rule.patterns.iter().try_for_each(|(group, patterns)| {
        writeln!(f, "      - group: {}\n        resources: {}", quoted(group), list(patterns))
    })
}

fn list<'a>(items: impl IntoIterator<Item = &'a &'a str>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| quoted(item))).join(", "))
}

/// In printable ASCII, so that neither YAML nor a terminal reads anything into it.
fn quoted(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}
