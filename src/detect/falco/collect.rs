//! Collects lists, macros and rules from Falco's files, and applies overrides to earlier ones.

use self::OverrideMode::{Append, Replace};
use super::definitions::Definitions;
use super::exceptions::{self, Exception};
use crate::detect::draft::Switch;
use crate::detect::problems::RulePlace;
use crate::detect::rule::{Priority, RuleInfo, RuleOrigin};
use crate::diagnostic::Diagnostic;
use crate::policy::{YamlData, YamlNode};

const LIST_KEYS: [&str; 4] = ["list", "items", "append", "override"];
const MACRO_KEYS: [&str; 5] = ["macro", "condition", "source", "append", "override"];

/// The keys of a rule that an override can append to or replace.
const APPENDABLE_KEYS: &[&str] = &["condition", "output", "desc", "tags", "exceptions"];

/// The keys of a rule that an override can only replace.
const REPLACEABLE_KEYS: &[&str] = &[
    "priority",
    "enabled",
    "skip-if-unknown-filter",
    "warn_evttypes",
    "capture",
    "capture_duration",
];

/// The keys of a rule that no override can change.
const FIXED_KEYS: &[&str] = &["rule", "source", "append", "override"];

/// The lists, macros and rules of all Falco files, still as text.
#[derive(Default)]
pub struct FalcoDefinitions {
    pub(super) lists: Definitions<Vec<String>>,
    pub(super) macros: Definitions<Condition>,
    pub(super) rules: Definitions<RuleText>,
    /// Items that only turn a rule on or off and name no Falco rule. They may name a Sigma rule.
    pub switches: Vec<Switch>,
}

#[derive(Default)]
pub(super) struct Condition {
    pub text: String,
    pub place: RulePlace,
}

#[derive(Default)]
pub(super) struct RuleText {
    pub about: RuleInfo,
    pub source: String,
    pub condition: Condition,
    pub output: String,
    pub output_place: RulePlace,
    pub exceptions: Vec<Exception>,
    pub is_enabled: bool,
    /// An error stopped the reading of this rule. Compiling it would add a misleading error.
    pub is_broken: bool,
    pub skips_unknown_fields: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OverrideMode {
    Append,
    Replace,
}

impl FalcoDefinitions {
    pub fn add(&mut self, items: &[YamlNode], file: &RulePlace, problems: &mut Vec<Diagnostic>) {
        let rule_keys = [APPENDABLE_KEYS, REPLACEABLE_KEYS, FIXED_KEYS].concat();
        for item in items {
            let has = |key| item.get(key).is_some();
            let (keys, added) = if has("rule") {
                (&rule_keys[..], self.add_rule(item, file))
            } else if has("macro") {
                (&MACRO_KEYS[..], self.add_macro(item, file))
            } else if has("list") {
                (&LIST_KEYS[..], self.add_list(item, file))
            } else {
                if !has("required_engine_version") && !has("required_plugin_versions") {
                    let cause = "skipped, since this item is no rule, macro or list of Falco's";
                    problems.push(file.at(item).warning(cause));
                }
                continue;
            };
            problems.extend(file.unknown_keys(item, keys).into_iter().chain(added.err()));
        }
    }

    /// The items of a list, for Sigma's `expand`.
    pub fn list(&self, name: &str) -> Option<&[String]> {
        Some(&self.lists.get(name)?.item)
    }

    fn add_list(&mut self, item: &YamlNode, file: &RulePlace) -> Result<(), Diagnostic> {
        let name = name_of(item, "list", file)?;
        let mut items = file.texts(file.required(item, "items")?, "items")?;
        match edits(item, &["items"], file)?.map(|edits| edits[0].1) {
            Some(Append) => {
                let earlier = self.lists.change(name);
                earlier.ok_or_else(|| nothing_to_edit(item, "list", file))?.append(&mut items);
            }
            _ => self.lists.define(name, items),
        }
        Ok(())
    }

    fn add_macro(&mut self, item: &YamlNode, file: &RulePlace) -> Result<(), Diagnostic> {
        let name = name_of(item, "macro", file)?;
        let condition = Condition::read(file.required(item, "condition")?, file)?;
        match edits(item, &["condition"], file)?.map(|edits| edits[0].1) {
            Some(Append) => {
                let earlier = self.macros.change(name);
                earlier.ok_or_else(|| nothing_to_edit(item, "macro", file))?.append(condition);
            }
            _ => self.macros.define(name, condition),
        }
        Ok(())
    }

    fn add_rule(&mut self, item: &YamlNode, file: &RulePlace) -> Result<(), Diagnostic> {
        let name = name_of(item, "rule", file)?;
        let source = item.get("source").map(|node| file.text(node, "source")).transpose()?;
        let earlier_source = self.rules.get(name).map(|earlier| earlier.item.source.as_str());
        let has = |key: &&str| item.get(key).is_some();
        let is_switch = has(&"enabled") && !has(&"priority") && !APPENDABLE_KEYS.iter().any(has);
        let keys = [APPENDABLE_KEYS, REPLACEABLE_KEYS].concat();
        let edits = edits(item, &keys, file)?;
        let is_new = edits.is_none() && !is_switch;
        let source = source.or(is_new.then_some("syscall"));
        if earlier_source.zip(source).is_some_and(|(earlier, given)| earlier != given) {
            let cause = format!("the rule {name:?} may not change its source");
            return Err(file.at(item).error(cause));
        }
        if let (None, Some(enabled), true) = (earlier_source, item.get("enabled"), is_switch) {
            self.switches.push((name.to_owned(), file.flag(enabled, "enabled")?, file.at(item)));
            return Ok(());
        }
        if is_new {
            for key in ["desc", "condition", "output", "priority"] {
                file.required(item, key)?;
            }
            // The edits below fill in the rest, or mark the rule as broken.
            let (title, place) = (name.to_owned(), file.at(item));
            let about = RuleInfo { title, place, origin: RuleOrigin::Falco, ..RuleInfo::default() };
            let source = source.unwrap_or_default().to_owned();
            let rule = RuleText { about, source, is_enabled: true, ..RuleText::default() };
            self.rules.define(name, rule);
        }
        let rule = self.rules.change(name).ok_or_else(|| nothing_to_edit(item, "rule", file))?;
        let all = || keys.iter().map(|&key| (key, Replace)).collect();
        for (key, edit) in edits.unwrap_or_else(all) {
            if let Some(node) = item.get(key) {
                rule.edit(key, edit, node, file).inspect_err(|_| rule.is_broken = true)?;
            }
        }
        Ok(())
    }
}

fn name_of<'n>(item: &'n YamlNode, kind: &str, file: &RulePlace) -> Result<&'n str, Diagnostic> {
    file.text(file.required(item, kind)?, &format!("the name of a {kind}"))
}

fn nothing_to_edit(item: &YamlNode, kind: &str, file: &RulePlace) -> Diagnostic {
    let name = item.text_of(kind).unwrap_or_default();
    file.at(item).error(format!("no {kind} {name:?} is defined before this change to it"))
}

/// The keys that the item edits, which are one or more, or `None` if it is a whole definition.
fn edits<'k>(
    item: &YamlNode,
    keys: &[&'k str],
    file: &RulePlace,
) -> Result<Option<Vec<(&'k str, OverrideMode)>>, Diagnostic> {
    let given = keys.iter().copied().filter(|key| item.get(key).is_some());
    let appends = item.get("append").map(|node| file.flag(node, "append")).transpose()?;
    let overrides = item.get("override").filter(|node| !matches!(node.data, YamlData::Null));
    let Some(overrides) = overrides else {
        // Falco's older `append: true` appends to these keys and ignores all others.
        let old = given.filter(|key| ["items", "condition", "exceptions"].contains(key));
        let edits = Vec::from_iter(old.map(|key| (key, Append)));
        return match appends {
            Some(true) if edits.is_empty() => {
                Err(file.at(item).error("there is nothing to append"))
            }
            Some(true) => Ok(Some(edits)),
            _ => Ok(None),
        };
    };
    let place = file.at(overrides);
    if appends == Some(true) {
        return Err(place.error("override cannot stand beside append: true"));
    }
    let lacks = |key: &str| !keys.contains(&key) || item.get(key).is_none();
    if let Some((key, _)) = overrides.entries().iter().find(|(key, _)| lacks(&key.value)) {
        return Err(place.error(format!("override names {}, which is not given", key.value)));
    }
    let mut edits = Vec::new();
    for key in given {
        edits.push(match overrides.text_of(key) {
            Some("replace") => (key, Replace),
            Some("append") if !REPLACEABLE_KEYS.contains(&key) => (key, Append),
            Some("append") => return Err(place.error(format!("{key} can only be replaced"))),
            _ => return Err(place.error(format!("override must say append or replace for {key}"))),
        });
    }
    if edits.is_empty() { Err(place.error("override names no key")) } else { Ok(Some(edits)) }
}

impl Condition {
    fn read(node: &YamlNode, file: &RulePlace) -> Result<Self, Diagnostic> {
        Ok(Self { text: file.text(node, "condition")?.to_owned(), place: file.at(node) })
    }

    /// Appends without brackets, as Falco does. Errors are then reported at the appended text,
    /// which is their likelier cause.
    fn append(&mut self, more: Self) {
        self.text += " ";
        self.text += &more.text;
        self.place = more.place;
    }
}

impl RuleText {
    fn edit(
        &mut self,
        key: &str,
        edit: OverrideMode,
        node: &YamlNode,
        file: &RulePlace,
    ) -> Result<(), Diagnostic> {
        match (key, edit) {
            ("condition", Append) => self.condition.append(Condition::read(node, file)?),
            ("condition", Replace) => self.condition = Condition::read(node, file)?,
            ("output", _) => {
                let earlier = if edit == Append { self.output.trim_end() } else { "" };
                self.output = format!("{earlier} {}", file.text(node, key)?);
                self.output_place = file.at(node);
            }
            ("tags", _) => {
                let tags = &mut self.about.tags;
                tags.retain(|_| edit == Append);
                tags.extend(file.texts(node, key)?);
                tags.sort();
                tags.dedup();
            }
            ("exceptions", _) => {
                self.exceptions.retain(|_| edit == Append);
                exceptions::append(&mut self.exceptions, node, file)?;
            }
            ("priority", _) => {
                let cause = "priority must be Emergency, Alert, Critical, Error, Warning, Notice, \
                             Informational or Debug";
                let priority = Priority::parse(file.text(node, key)?);
                (self.about.priority, self.about.severity) =
                    priority.ok_or_else(|| file.at(node).error(cause))?;
            }
            ("enabled", _) => self.is_enabled = file.flag(node, key)?,
            ("skip-if-unknown-filter", _) => self.skips_unknown_fields = file.flag(node, key)?,
            _ => {}
        }
        Ok(())
    }
}
