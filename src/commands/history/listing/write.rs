//! A listing as text, JSON lines or YAML. A change may have any number of follow-ups, so they are
//! written, or added up, as they come.

use super::{ChangedObject, ListedChange};
use crate::commands::history::entry::ObjectEffect;
use crate::commands::history::text::{WrappedLines, label};
use crate::commands::resource::resource_name;
use crate::json::{Value, write_yaml};
use crate::request::node_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeFormat {
    /// With `unfolds`, each follow-up is shown whole, instead of a line for each caller.
    Text {
        width: usize,
        unfolds: bool,
    },
    Json,
    Yaml,
}

/// Follow-ups that are alike in their caller, their action and their resource.
struct FollowUpGroup {
    caller: String,
    action: String,
    first_name: String,
    count: u64,
}

pub struct ChangeWriter {
    format: ChangeFormat,
    /// How many follow-ups the last change has had so far, or `None` before the first change.
    follow_ups: Option<u64>,
    groups: Vec<FollowUpGroup>,
}

impl ChangeWriter {
    pub fn new(format: ChangeFormat) -> Self {
        Self { format, follow_ups: None, groups: Vec::new() }
    }

    pub fn write(&mut self, change: &ListedChange, out: &mut Vec<u8>) {
        if change.is_follow_up {
            return self.write_follow_up(change, out);
        }
        self.end_change(out);
        self.follow_ups = Some(0);
        match self.format {
            ChangeFormat::Text { width, .. } => write_text(change, width, out),
            ChangeFormat::Json => {
                out.extend_from_slice(to_json(change).as_bytes());
                out.pop();
                out.extend_from_slice(br#","follow_ups":["#);
            }
            ChangeFormat::Yaml => {
                out.extend_from_slice(b"---\n");
                write_yaml(out, Value::scanned(to_json(change).as_bytes()));
            }
        }
    }

    /// Writes what is left of the last change. This must be called at the end.
    pub fn end_change(&mut self, out: &mut Vec<u8>) {
        match (self.format, self.follow_ups.take()) {
            (ChangeFormat::Text { width, .. }, _) => self.write_groups(width, out),
            (ChangeFormat::Json, Some(_)) => out.extend_from_slice(b"]}\n"),
            (ChangeFormat::Yaml, Some(0)) => out.extend_from_slice(b"follow_ups: []\n"),
            _ => {}
        }
    }

    fn write_follow_up(&mut self, change: &ListedChange, out: &mut Vec<u8>) {
        let is_first = self.follow_ups == Some(0);
        self.follow_ups = self.follow_ups.map(|count| count + 1);
        match self.format {
            ChangeFormat::Text { width, unfolds: true } => write_text(change, width, out),
            ChangeFormat::Text { .. } => self.add_to_group(change),
            ChangeFormat::Json => {
                out.extend((!is_first).then_some(b','));
                out.extend_from_slice(to_json(change).as_bytes());
            }
            ChangeFormat::Yaml => {
                out.extend_from_slice(if is_first { b"follow_ups:\n" } else { b"" });
                write_yaml(out, Value::scanned(format!("[{}]", to_json(change)).as_bytes()));
            }
        }
    }

    fn add_to_group(&mut self, ListedChange { object, entry, .. }: &ListedChange) {
        let user = &entry.request.user;
        let short = user.strip_prefix("system:serviceaccount:kube-system:").unwrap_or(user);
        let caller = if node_name(user).is_some() { "kubelets" } else { short };
        let action = match entry.effect {
            ObjectEffect::Created => "created".to_owned(),
            ObjectEffect::Deleting => "deleting".to_owned(),
            ObjectEffect::Deleted => "deleted".to_owned(),
            _ => label(entry),
        };
        // The namespace controller sweeps every resource, whether or not it has any objects.
        let is_sweep = object.name.is_empty() && entry.effect == ObjectEffect::Deleting;
        let (action, name) = match is_sweep {
            true => ("deletecollection".to_owned(), object.resource()),
            false => (format!("{action} {}", object.resource()), object.name.clone()),
        };
        match self.groups.iter_mut().find(|it| it.caller == caller && it.action == action) {
            Some(group) => group.count += 1,
            None => {
                let (caller, first_name) = (caller.to_owned(), name);
                self.groups.push(FollowUpGroup { caller, action, first_name, count: 1 });
            }
        }
    }

    /// Writes a line for each caller, in the order in which they first acted.
    fn write_groups(&mut self, width: usize, out: &mut Vec<u8>) {
        let mut text = String::new();
        while let Some(caller) = self.groups.first().map(|group| group.caller.clone()) {
            let mut pieces = vec![format!("then {caller}:")];
            for group in self.groups.extract_if(.., |group| group.caller == caller) {
                pieces.push(match group.count {
                    1 => {
                        format!("{} {}", group.action, group.first_name).trim_end().to_owned() + ","
                    }
                    count => format!("{} ×{count},", group.action),
                });
            }
            pieces.last_mut().and_then(String::pop);
            WrappedLines::new(&mut text, width).write_detail(pieces);
        }
        out.extend_from_slice(text.as_bytes());
    }
}

impl ChangedObject {
    fn resource(&self) -> String {
        resource_name([&self.group, &self.plural, ""])
    }

    /// The object as the field `object` has it: `deployments.apps shop/web`.
    fn full_name(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        let name = format!("{} {}{slash}{}", self.resource(), self.namespace, self.name);
        name.trim_end().to_owned()
    }
}

fn write_text(
    ListedChange { object, entry, is_follow_up }: &ListedChange,
    width: usize,
    out: &mut Vec<u8>,
) {
    let (mut text, mut about) = (String::new(), vec![object.full_name()]);
    about.extend((!object.cluster.is_empty()).then(|| format!("in cluster {}", object.cluster)));
    let mut lines = WrappedLines::new(&mut text, width);
    if *is_follow_up {
        lines.write_follow_up(entry, about);
    } else {
        lines.write_entry(entry, about);
    }
    out.extend_from_slice(text.as_bytes());
}

fn to_json(ListedChange { object, entry, .. }: &ListedChange) -> String {
    let [name, cluster] = [object.full_name(), object.cluster.clone()].map(serde_json::Value::from);
    let mut json = entry.to_json();
    json.pop();
    format!(r#"{json},"object":{name},"cluster":{cluster}}}"#)
}
