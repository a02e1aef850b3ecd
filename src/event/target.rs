//! The request as kube-apiserver saw it when it chose a policy rule.
//!
//! That is not always what the event says. On a create or an update the server later fills empty
//! `objectRef` fields from the body, so the caller can choose them; only the URL tells the truth.

use std::borrow::Cow;

use super::{Event, EventKey, RefKey};
use crate::json::{Value, unescape};

/// The name and namespace of a resource request. Either is empty where the request has none.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RequestTarget<'a> {
    pub namespace: Cow<'a, [u8]>,
    pub name: Cow<'a, [u8]>,
}

impl<'a> Event<'a> {
    /// The percent-decoded path of `requestURI`, without its query.
    pub(crate) fn path(&self) -> Cow<'a, [u8]> {
        // The query is where the escapes are, so it is cut off before they are undone.
        let uri = match self.get(EventKey::RequestUri).map(Value::raw) {
            Some([b'"', uri @ .., b'"']) => without_query(uri),
            _ => b"",
        };
        match unescape(uri) {
            Cow::Borrowed(uri) => decoded_path(uri),
            Cow::Owned(uri) => Cow::Owned(decoded_path(&uri).into_owned()),
        }
    }

    /// The name and namespace that the policy saw.
    pub(crate) fn target(&self) -> RequestTarget<'a> {
        let logged = |field| self.object_ref(field).and_then(|v| v.as_bytes()).unwrap_or_default();
        let filled_from_body =
            self.text(EventKey::Verb).is_some_and(|verb| is_filled_from_body(&verb));
        let from_url = filled_from_body.then(|| match self.path() {
            Cow::Borrowed(path) => ResourcePath::parse(path).map(|url| RequestTarget {
                namespace: url.namespace.into(),
                name: url.name.into(),
            }),
            Cow::Owned(path) => ResourcePath::parse(&path).map(|url| RequestTarget {
                namespace: url.namespace.to_vec().into(),
                name: url.name.to_vec().into(),
            }),
        });
        from_url.flatten().unwrap_or_else(|| RequestTarget {
            namespace: logged(RefKey::Namespace),
            name: logged(RefKey::Name),
        })
    }
}

/// Whether the server fills `objectRef` from the body of a request with this verb.
#[inline]
pub fn is_filled_from_body(verb: &[u8]) -> bool {
    matches!(verb, b"create" | b"update")
}

fn without_query(uri: &[u8]) -> &[u8] {
    &uri[..memchr::memchr(b'?', uri).unwrap_or(uri.len())]
}

/// The percent-decoded path of a request URI, without its query.
pub fn decoded_path(uri: &[u8]) -> Cow<'_, [u8]> {
    let path = without_query(uri);
    if path.contains(&b'%') { percent_encoding::percent_decode(path).into() } else { path.into() }
}

/// The parts of a resource request's path. Absent ones are empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct ResourcePath<'a> {
    pub group: &'a [u8],
    pub version: &'a [u8],
    /// `watch` or `proxy`, in the old paths that name their verb.
    pub verb: &'a [u8],
    pub namespace: &'a [u8],
    pub resource: &'a [u8],
    pub name: &'a [u8],
    pub subresource: &'a [u8],
}

impl<'a> ResourcePath<'a> {
    /// Splits a decoded path as the server does. `None` is a non-resource request.
    pub fn parse(path: &'a [u8]) -> Option<Self> {
        let start = path.iter().position(|&byte| byte != b'/')?;
        let end = path.iter().rposition(|&byte| byte != b'/')?;
        let mut segments = path[start..=end].split(|&byte| byte == b'/').peekable();
        let mut url = Self::default();
        match segments.next()? {
            b"api" => {}
            b"apis" => url.group = segments.next()?,
            _ => return None,
        }
        url.version = segments.next()?;
        url.verb = segments.next_if(|&s| s == b"watch" || s == b"proxy").unwrap_or_default();

        let (mut resource, mut name, mut subresource) =
            (segments.next(), segments.next(), segments.next());
        if let (Some(b"namespaces"), Some(namespace)) = (resource, name) {
            url.namespace = namespace;
            if !matches!(subresource, None | Some(b"status" | b"finalize")) {
                (resource, name, subresource) = (subresource, segments.next(), segments.next());
            }
        }
        url.resource = resource?;
        url.name = name.unwrap_or_default();
        url.subresource = subresource.filter(|_| url.verb != b"proxy").unwrap_or_default();
        Some(url)
    }
}
