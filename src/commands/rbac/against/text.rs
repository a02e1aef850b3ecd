//! What was never used, for a person.

use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use super::judge::GrantVerdict;
use super::{JudgedBinding, Unused};
use crate::commands::cells::text_cell;
use crate::commands::rbac::right::Right;
use crate::query::table::{Cell, TableLayout, write_table};
use crate::untrusted::printable;

/// How many of a wildcard's uses are named.
const PURPOSES_SHOWN: usize = 5;

const CAVEAT: &str =
    "A right may still be needed: the audit policy may drop its use, or only a restart use it.";
const NARROWED: &str =
    "Selectors or a policy narrowed the log: what they left out counts as unused.";

impl fmt::Display for Unused<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "Granted and never used in a log of {}.", self.period)?;
        writeln!(f, "{CAVEAT}")?;
        if self.is_narrowed {
            writeln!(f, "{NARROWED}")?;
        }
        for identity in &self.identities {
            let silence =
                if identity.has_requests { "" } else { " (no allowed request in the log)" };
            writeln!(f, "\n{}{silence}", printable(identity.name))?;
            if identity.bindings.is_empty() {
                writeln!(f, "  It has no binding beyond those that every user has.")?;
            }
            identity.bindings.iter().try_for_each(|binding| write_binding(f, binding))?;
        }
        Ok(())
    }
}

fn write_binding(f: &mut Formatter<'_>, judged: &JudgedBinding) -> fmt::Result {
    let JudgedBinding { binding, group, verdict } = judged;
    let (metadata, role) = (&binding.metadata, &binding.role_ref);
    let slash = if metadata.namespace.is_empty() { "" } else { "/" };
    let mut title = format!(
        "{} {}{slash}{} to {} {}",
        binding.kind, metadata.namespace, metadata.name, role.kind, role.name
    );
    if let Some(group) = group {
        title += &format!(", shared with the group {group}");
    }
    let summary = match verdict {
        None => "the role is not in the file",
        Some(verdict) if !verdict.is_used && verdict.invisible.is_empty() => "never used",
        Some(verdict) if !verdict.is_used => "no use that a log can show",
        Some(_) if judged.has_findings() => "partly used",
        Some(_) => "used",
    };
    writeln!(f, "  {}: {summary}", printable(&title))?;
    let rows = verdict.as_ref().map(rows).unwrap_or_default();
    if rows.is_empty() {
        return Ok(());
    }
    let headings = ["Resource", "Name", "Verbs", "Use"].map(text_cell);
    write_table(f, &TableLayout { indent: "    ", max_padded_width: 60 }, &headings, &rows)
}

fn rows(verdict: &GrantVerdict) -> Vec<Vec<Cell>> {
    let row = |granted: &Right, verbs: &str, usage: &str| {
        let kind = Right { verb: "", name: "", ..*granted }.to_string();
        let columns = match granted.is_for_url() {
            true => [granted.name, "", verbs, usage],
            false => [kind.trim_start(), granted.name, verbs, usage],
        };
        Vec::from(columns.map(text_cell))
    };
    let joined = |verbs: &BTreeSet<&str>| Vec::from_iter(verbs.iter().copied()).join(",");
    let mut rows = Vec::new();
    for (granted, verbs) in &verdict.unused {
        rows.push(row(granted, &joined(verbs), "never"));
    }
    for (granted, purposes) in &verdict.wildcards {
        let shown = Vec::from_iter(purposes.iter().take(PURPOSES_SHOWN).map(Right::to_string));
        let more = match purposes.len() - shown.len() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        rows.push(row(granted, granted.verb, &format!("only for {}{more}", shown.join(", "))));
    }
    for (granted, verbs) in &verdict.invisible {
        rows.push(row(granted, &joined(verbs), "unknown: it may leave no event"));
    }
    rows
}
