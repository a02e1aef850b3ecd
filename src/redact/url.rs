//! The query of a request: the command line of an exec, and parameters that are credentials.

use std::borrow::Cow;

use super::escapes::Escapes;
use super::names::{self, NameHint};
use super::ranges::{self, Ranges, shifted};
use super::{inline, word};

/// The credentials in `url`, in order.
pub fn find(url: &[u8]) -> Ranges {
    let Some(query) = memchr::memchr(b'?', url).map(|mark| mark + 1) else { return Ranges::new() };
    let (mut found, mut command) = (Ranges::new(), Vec::new());
    for (start, parameter) in ranges::split(&url[query..], |byte| byte == b'&') {
        let Some(equals) = memchr::memchr(b'=', parameter) else { continue };
        let (start, value) = (query + start + equals + 1, &parameter[equals + 1..]);
        match &*Escapes::Query.decode(&parameter[..equals]) {
            // The kubelet's `/run`, which a node's proxy leads to, has `cmd`.
            b"command" | b"cmd" => command.push((start, value)),
            name => {
                let hint = names::of_setting(name);
                if hint != NameHint::Other {
                    let find = |text: &[u8]| Vec::from_iter(word::find_in_whole(text, hint));
                    let within = Escapes::Query.find(value, find);
                    found.extend(within.into_iter().map(|range| shifted(range, start)));
                }
            }
        }
    }
    let items: Vec<Cow<_>> = command.iter().map(|item| Escapes::Query.decode(item.1)).collect();
    for ((start, item), within) in command.into_iter().zip(inline::find_in_items(&items)) {
        found.extend(Escapes::Query.locate(item, within).into_iter().map(|it| shifted(it, start)));
    }
    ranges::merged(found)
}

/// Whether [`find`] may find something in this URL, which may still have JSON's escapes.
#[inline]
pub fn may_hold_credentials(url: &[u8]) -> bool {
    let Some(mark) = memchr::memchr(b'?', url) else { return false };
    let query = &url[mark + 1..];
    // Letters are never percent-encoded, unless someone hides a name.
    let has_encoded_letter = || query.windows(2).any(|it| matches!(it, [b'%', b'4'..=b'7']));
    names::find_stem(query).is_some() || has_encoded_letter()
}
