//! Says which selector let nothing through, so that "kept 0" does not read as "it did not happen".

use super::misses::{Blocker, Misses};
use super::selector::Selector;
use super::values::SelectorValues;
use crate::event::time;
use crate::untrusted::{printable, shell_word};

const MAX_SHOWN_VALUES: usize = 5;

/// Comparing two values takes the product of their lengths.
const MAX_COMPARED_CHARACTERS: usize = 100;

/// Words that people take for verbs, and the selector that finds what they mean.
const NO_VERBS: [(&str, &str); 15] = [
    ("exec", "--resource pods/exec"),
    ("cp", "--resource pods/exec"),
    ("attach", "--resource pods/attach"),
    ("port-forward", "--resource pods/portforward"),
    ("portforward", "--resource pods/portforward"),
    ("log", "--resource pods/log"),
    ("logs", "--resource pods/log"),
    ("evict", "--resource pods/eviction"),
    ("drain", "--resource pods/eviction"),
    ("scale", "--resource '*/scale'"),
    ("apply", "--verb create,patch"),
    ("edit", "--verb patch"),
    ("replace", "--verb update"),
    ("describe", "--verb get"),
    ("read", "--verb get,list,watch"),
];

/// What follows a slash in `--resource` and is none of these is probably an object's name.
const SUBRESOURCES: [&str; 14] = [
    "approval",
    "attach",
    "binding",
    "ephemeralcontainers",
    "eviction",
    "exec",
    "finalize",
    "log",
    "portforward",
    "proxy",
    "resize",
    "scale",
    "status",
    "token",
];

/// `None` if an event has matched, or there was none.
pub fn explain_no_match(values: &SelectorValues, misses: &Misses) -> Option<String> {
    let blocker = misses.blocker()?;
    let selector = blocker.selector;
    let mut hint = format!("{} matched nothing", as_typed(values, selector));

    let lists = values.lists().into_iter().map(|(selector, _)| selector);
    let mut passed = Vec::from_iter(lists.filter(|&earlier| earlier < selector));
    if selector > Selector::Time || selector < Selector::Time && misses.times().is_some() {
        passed.push(Selector::Time);
    }
    let passed = passed.into_iter().map(|earlier| as_typed(values, earlier));
    let passed = Vec::from_iter(passed.filter(|flags| !flags.is_empty()));
    if !passed.is_empty() {
        hint += &format!(" among the events of {}", passed.join(" "));
    }

    let typed = values.of(selector);
    if let Some([first, last]) = misses.times().filter(|_| selector == Selector::Time) {
        hint += &format!("; seen: times within {} to {}", moment(first), moment(last));
    } else if !blocker.seen.is_empty() {
        hint += &format!("; seen: {}", nearest(typed, &blocker));
    }
    if let Some(advice) = typed.iter().find_map(|value| advice(selector, value)) {
        hint += &format!("; {advice}");
    }
    Some(printable(&hint).into_owned())
}

fn moment(micros: i64) -> String {
    time::timestamp(micros).to_string()
}

/// The selector's flags and values, or nothing if it was not given.
fn as_typed(values: &SelectorValues, selector: Selector) -> String {
    let flags: Vec<_> = if selector == Selector::Time {
        let times = [("since", values.since), ("until", values.until)].into_iter();
        times.filter_map(|(flag, time)| Some(format!("--{flag} {}", moment(time?)))).collect()
    } else {
        let flag = |value: &String| format!("--{} {}", selector.flag(), shell_word(value));
        values.of(selector).iter().map(flag).collect()
    };
    flags.join(" ")
}

/// The values seen that resemble a typed one, or else the least unlike of all.
fn nearest(typed: &[String], blocker: &Blocker) -> String {
    let comparable = |text: &str| {
        String::from_iter(text.trim_matches('*').chars().take(MAX_COMPARED_CHARACTERS))
            .to_lowercase()
    };
    let wanted = typed.iter().filter(|value| !value.starts_with('!'));
    let wanted = wanted.flat_map(|value| value.split(',')).map(comparable);
    let wanted = Vec::from_iter(wanted.filter(|value| !value.is_empty()).take(MAX_SHOWN_VALUES));
    let mut ranked = Vec::from_iter(blocker.seen.iter().map(|seen| {
        let lower = comparable(seen);
        let distances = wanted.iter().map(|wanted| distance(wanted, &lower));
        (distances.min().unwrap_or((true, 0)), seen.as_str())
    }));
    ranked.sort_unstable();
    if ranked.first().is_some_and(|((is_far, _), _)| !is_far) {
        ranked.retain(|((is_far, _), _)| !is_far);
    }
    let shown = Vec::from_iter(ranked.iter().take(MAX_SHOWN_VALUES).map(|(_, seen)| *seen));
    match (blocker.is_full(), ranked.len() - shown.len()) {
        (true, _) => format!("{} (of the first {} values)", shown.join(", "), blocker.seen.len()),
        (false, 0) => shown.join(", "),
        (false, more) => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether the two are too far apart for a slip or an abbreviation, and the edits between them.
fn distance(wanted: &str, seen: &str) -> (bool, usize) {
    // A resource's group is seldom typed.
    let without_group = seen.split_once('.').filter(|_| !wanted.contains('.'));
    let forms = [seen].into_iter().chain(without_group.map(|(resource, _)| resource));
    let edits = forms.map(|seen| strsim::osa_distance(wanted, seen)).min().unwrap_or(0);
    (edits > (wanted.len() / 4).clamp(1, 3) && !seen.contains(wanted), edits)
}

fn advice(selector: Selector, typed: &str) -> Option<String> {
    match selector {
        Selector::Verb => {
            let (_, meant) = NO_VERBS.iter().find(|(word, _)| word.eq_ignore_ascii_case(typed))?;
            Some(format!("{typed} is no verb of the API, so try {meant}"))
        }
        Selector::Resource => {
            let (resource, rest) = typed.split_once('/').filter(|_| !typed.contains(['*', '!']))?;
            let is_meant = |known: &&str| strsim::osa_distance(known, rest) <= 1;
            match SUBRESOURCES.into_iter().find(is_meant) {
                Some(known) if known == rest => None,
                Some(known) => Some(format!("try --resource {resource}/{known}")),
                None if rest.is_empty() => None,
                None => Some(format!("for one object, try --resource {resource} --name {rest}")),
            }
        }
        Selector::User | Selector::UserGroup | Selector::Name if typed.contains(',') => {
            Some(format!("a name may hold a comma, so repeat --{} for each", selector.flag()))
        }
        Selector::Name => {
            let (namespace, name) = typed.split_once('/')?;
            Some(format!("try -n {namespace} --name {name}"))
        }
        _ => None,
    }
}
