//! The password in a URL or a connection string, which stands before an `@`.

use std::ops::Range;

use memchr::memmem;

use super::lazy_regex::{LazyRegex, lazy_regex};
use super::names::{self, NameHint};
use super::ranges::{Ranges, length_at_end, length_of, shifted};
use super::word::{self, WordContext};

pub fn find(text: &[u8], found: &mut Ranges) {
    let is_in_word = |byte| !word::is_space(byte) && !word::is_quote(byte);
    let mut end = 0;
    while let Some(sign) = memchr::memchr(b'@', &text[end..]).map(|at| end + at) {
        let start = sign - length_at_end(&text[..sign], is_in_word);
        end = sign + length_of(&text[sign..], is_in_word);
        let address = &text[start..end];
        for place in places(address) {
            let login = &address[..place.end];
            let password = word::find(login, place.start, WordContext::Line, NameHint::Certain);
            found.extend(password.map(|password| shifted(password, start)));
        }
    }
}

/// Where the passwords stand in a word, which may list several URLs.
fn places(address: &[u8]) -> Ranges {
    static WITHOUT_SCHEME: LazyRegex = lazy_regex!(
        r"(?x-u)
              (?:^|=) [\w.-]+ : (.+) @ (?: \w*\( | / )
            | (?:^|=) [\w.-]+ : ([^/]+) @ [\w.-]+ (?: / | :\d{2,5} (?:$|[/?\\]) )
            | jdbc:oracle:\w+: \w+ / (.+) @"
    );
    let separators = Vec::from_iter(memmem::find_iter(address, b"://"));
    if separators.is_empty() {
        let groups = WITHOUT_SCHEME.captures(address);
        let password = groups.and_then(|it| it.iter().skip(1).flatten().next());
        return Vec::from_iter(password.map(|it| it.range()));
    }
    let ends = separators.iter().skip(1).copied().chain([address.len()]);
    let in_url = |(&at, end): (&usize, usize)| {
        let scheme = length_at_end(&address[..at], |it| it.is_ascii_alphanumeric() || it == b'+');
        let place = place_in_url(&address[at - scheme..at], &address[at + 3..end])?;
        Some(shifted(place, at + 3))
    };
    separators.iter().zip(ends).filter_map(in_url).collect()
}

fn place_in_url(scheme: &[u8], rest: &[u8]) -> Option<Range<usize>> {
    let user = &rest[..length_of(rest, |byte| !b":@/?#".contains(&byte))];
    let start = user.len() + 1;
    let authority = &rest[..length_of(rest, |byte| byte != b'/')];
    let end = match (*rest.get(user.len())?, memchr::memrchr(b'@', authority)) {
        (b'@', _) => start,
        (b':', Some(sign)) => sign,
        // Digits before a slash are a port. Anything else is a password with a slash in it.
        (b':', None) if !rest.get(start)?.is_ascii_digit() => memchr::memchr(b'@', rest)?,
        _ => return None,
    };
    if matches!(&rest[start..end], b"" | b"x-oauth-basic") {
        return names::is_token_in_url(scheme, user).then_some(0..user.len());
    }
    Some(start..end)
}
