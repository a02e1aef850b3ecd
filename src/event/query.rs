//! What the query of a request says: its parameters, a dry run, the command of an exec.

use std::borrow::Cow;

use super::{Event, EventKey, Level, RefKey, Stage};
use crate::json::Value;
use crate::untrusted::shell_word;

pub struct UrlQuery<'a> {
    uri: Cow<'a, [u8]>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DryRun {
    No,
    Yes,
    /// A deletion asks for it in its query, but may have had a body that the event does not show.
    Perhaps,
}

impl<'a> UrlQuery<'a> {
    /// `uri` is a path with its query, as in `requestURI`.
    pub fn of(uri: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { uri: uri.into() }
    }

    fn pairs(&self) -> impl Iterator<Item = &[u8]> {
        let query = memchr::memchr(b'?', &self.uri).map_or(&b""[..], |at| &self.uri[at + 1..]);
        query.split(|&byte| byte == b'&')
    }

    pub fn is_well_formed(&self) -> bool {
        self.pairs().all(is_well_formed)
    }

    /// The decoded values of a parameter. The server leaves out a malformed one, so this does too.
    pub fn values(&self, key: &str) -> impl Iterator<Item = Vec<u8>> {
        self.pairs().filter(|pair| is_well_formed(pair)).filter_map(move |pair| {
            let mut halves = pair.splitn(2, |&byte| byte == b'=');
            let is_wanted = decode(halves.next()?) == key.as_bytes();
            is_wanted.then(|| decode(halves.next().unwrap_or_default()))
        })
    }
}

fn is_well_formed(pair: &[u8]) -> bool {
    let is_escape = |rest: &[u8]| rest.len() >= 2 && rest[..2].iter().all(u8::is_ascii_hexdigit);
    !pair.contains(&b';') && pair.split(|&byte| byte == b'%').skip(1).all(is_escape)
}

fn decode(text: &[u8]) -> Vec<u8> {
    let spaced = Vec::from_iter(text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }));
    percent_encoding::percent_decode(&spaced).collect()
}

impl<'a> Event<'a> {
    pub(crate) fn query(&self) -> UrlQuery<'a> {
        UrlQuery::of(self.text(EventKey::RequestUri).unwrap_or_default())
    }

    /// Anyone can add `dryRun=All` to a URL, so it counts only where the server obeys it.
    pub(crate) fn dry_run(&self) -> DryRun {
        let subresource = self.object_ref(RefKey::Subresource).and_then(Value::as_bytes);
        let subresource = subresource.as_deref().unwrap_or_default();
        let ignores_it =
            matches!(subresource, b"exec" | b"attach" | b"portforward" | b"proxy" | b"token");
        let verb = self.text(EventKey::Verb).filter(|_| self.is_resource_request() && !ignores_it);
        let in_query = || {
            self.query().values("dryRun").any(|value| value == b"All")
                || self.has_gke_dry_run_label()
        };
        let in_options = |options: Value| {
            options.get("dryRun").is_some_and(|values| values.items().any(|value| value.is("All")))
        };
        let is_dry = match (verb.as_deref().unwrap_or_default(), self.get(EventKey::RequestObject))
        {
            // The server ignores the query of a deletion that has a body.
            (b"delete" | b"deletecollection", Some(options)) => in_options(options),
            (b"delete" | b"deletecollection", None) if in_query() => {
                let would_show_body = self.level() >= Some(Level::Request)
                    && self.stage() != Some(Stage::RequestReceived);
                return if would_show_body { DryRun::Yes } else { DryRun::Perhaps };
            }
            (b"create", Some(eviction)) if subresource == b"eviction" => {
                in_query() || eviction.get("deleteOptions").is_some_and(in_options)
            }
            (b"create" | b"update" | b"patch", _) => in_query(),
            _ => false,
        };
        if is_dry { DryRun::Yes } else { DryRun::No }
    }

    /// GKE's entries have no query, but a label for this parameter, which becomes an annotation. They
    /// have no receive time either, so a webhook's annotation in a server's own event never counts.
    fn has_gke_dry_run_label(&self) -> bool {
        let label = || self.get(EventKey::Annotations)?.get("command.gke.io/dryRun");
        self.get(EventKey::RequestReceivedTimestamp).is_none()
            && label().is_some_and(|it| it.is("All"))
    }

    /// The command of an exec, as it would be typed into a shell.
    pub(crate) fn exec_command(&self) -> Option<String> {
        let is = |field, text| self.object_ref(field).is_some_and(|value| value.is(text));
        if !is(RefKey::Subresource, "exec") || !is(RefKey::Resource, "pods") {
            return None;
        }
        let as_typed = |word: Vec<u8>| shell_word(&String::from_utf8_lossy(&word));
        let words = Vec::from_iter(self.query().values("command").map(as_typed));
        (!words.is_empty()).then(|| words.join(" "))
    }
}
