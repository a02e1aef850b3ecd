//! Credentials in text that is not a whole event, such as a torn line, a name or a message.

use super::escapes::Escapes;
use super::inline::{self, Syntax};
use super::lazy_regex::{LazyRegex, lazy_regex};
use super::ranges::{self, Ranges, shifted};
use super::rewrite::PLACEHOLDER;
use super::{encoded, logins, url};

/// The length of an OpenShift token before 4.6, when it was the name of its object.
const OPENSHIFT_TOKEN_BYTES: usize = 43;

/// The credentials in URLs and in the names of OpenShift's tokens.
pub fn find(text: &[u8]) -> Ranges {
    let named = Escapes::Json.find(text, |decoded| {
        let mut found = openshift_tokens(decoded);
        logins::find(decoded, &mut found);
        ranges::merged(found)
    });
    ranges::merged([named, find_in_queries(text)].concat())
}

/// The credentials in the queries of URLs, and in GKE's label for the command line of an exec.
pub fn find_in_queries(text: &[u8]) -> Ranges {
    static GKE_COMMAND: LazyRegex =
        lazy_regex!(r#"(?s-u)command\.gke\.io\\?/command"\s*:\s*"((?:[^"\\]|\\.)*)"#);
    let mut found = Escapes::Json.find(text, |decoded| {
        let mut found = Ranges::new();
        for (start, word) in ranges::split(decoded, |byte| byte == b'"' || byte <= b' ') {
            found.extend(url::find(word).into_iter().map(|range| shifted(range, start)));
        }
        ranges::merged(found)
    });
    for label in GKE_COMMAND.captures_iter(text).filter_map(|groups| groups.get(1)) {
        let within = Escapes::Json.find(label.as_bytes(), |it| inline::find(it, Syntax::Command));
        found.extend(within.into_iter().map(|range| shifted(range, label.start())));
    }
    ranges::merged(found)
}

fn openshift_tokens(text: &[u8]) -> Ranges {
    static NAMED: LazyRegex =
        lazy_regex!(r#"(?-u)oauth(?:access|authorize)tokens(?:/|"\s*,\s*"name"\s*:\s*")([\w~-]+)"#);
    let named = NAMED.captures_iter(text).filter_map(|groups| groups.get(1));
    let named =
        named.filter(|it| it.len() > PLACEHOLDER.len() && !it.as_bytes().starts_with(b"sha256~"));
    // A name may come without its resource. Those of other objects have no capitals.
    let words = ranges::split(text, |byte| !encoded::is_base64_url(byte) && byte != b'~');
    let bare = words.filter(|(_, word)| {
        word.len() == OPENSHIFT_TOKEN_BYTES
            && !word.contains(&b'~')
            && word.iter().any(u8::is_ascii_uppercase)
            && word.iter().any(u8::is_ascii_lowercase)
    });
    named.map(|it| it.range()).chain(bare.map(|(start, word)| start..start + word.len())).collect()
}
