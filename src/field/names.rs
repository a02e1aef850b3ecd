//! From the name of a field to the field: the names of the table, Falco's names, and dotted paths.

use super::body::{BodyPaths, POD_SPECS};
use super::kinds::{BodyKind, Field, FieldPath, PathStart};
use super::path::{DottedPath, without_dots};
use super::{falco_fields, table};
use crate::diagnostic::closest;
use crate::event::{self, Keys, RefKey, UserKey};

const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The keys of these maps often have dots, which Sigma has no way to tell from those of a path.
const MAPS: [&str; 11] = [
    "annotations",
    "labels",
    "matchLabels",
    "selector",
    "nodeSelector",
    "extra",
    "data",
    "stringData",
    "limits",
    "requests",
    "hard",
];

const STATUS_KEYS: [&str; 8] =
    ["kind", "apiVersion", "metadata", "status", "message", "reason", "details", "code"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FieldError {
    pub cause: String,
    /// The name is well formed, but is no field of an audit event.
    pub is_unknown: bool,
}

impl From<String> for FieldError {
    fn from(cause: String) -> Self {
        Self { cause, is_unknown: false }
    }
}

impl Field {
    /// Refuses a name that no event has.
    pub fn named(name: &str, paths: &mut BodyPaths) -> Result<Self, FieldError> {
        let (field, why_never) = Self::named_leniently(name, paths)?;
        why_never.map_or(Ok(field), |cause| Err(FieldError { cause, is_unknown: true }))
    }

    /// Takes any path, as shippers add their own keys. Also says if no event of a server has it.
    pub fn named_leniently(
        name: &str,
        paths: &mut BodyPaths,
    ) -> Result<(Self, Option<String>), String> {
        let (bare, argument) = match name.strip_suffix(']').and_then(|it| it.split_once('[')) {
            Some((bare, argument)) => (bare, Some(argument)),
            None => (name, None),
        };
        if let Some(field) = falco_fields::field(bare, argument, paths) {
            return Ok((field?, None));
        }
        // `verb` and `stage` are paths too, and as paths the matcher settles them for a whole
        // class.
        if let Some(definition) = table::find(name).filter(|_| !["verb", "stage"].contains(&name)) {
            return Ok((Self::Named(definition), None));
        }

        let path = DottedPath::parse(name).map_err(|cause| format!("{name}: {cause}"))?;
        let keys = Vec::from_iter(path.keys.iter().map(String::as_str));
        let has_index = keys.iter().any(|key| key.parse::<usize>().is_ok());
        let mut in_body = |body, starts: Vec<Vec<&str>>, rest: &[&str]| {
            let whole = starts.iter().flat_map(|start| spellings(&[start, rest].concat()));
            let whole = whole.flat_map(|keys| {
                let shipped =
                    keys.iter().map(|key| without_dots(key).unwrap_or_else(|| key.clone()));
                let shipped = Some(Vec::from_iter(shipped)).filter(|shipped| *shipped != keys);
                [keys].into_iter().chain(shipped)
            });
            Ok((Self::InBody(body, whole.map(|keys| paths.add(&keys)).collect()), None))
        };
        let pod_specs = POD_SPECS.map(Vec::from);
        match &keys[..] {
            ["k8s", "object" | "podSpec" | "container", ..] if has_index => {
                Err(format!("{name}: this field goes through lists, and takes no index"))
            }
            ["k8s", "object", rest @ ..] => in_body(BodyKind::Written, vec![vec![]], rest),
            ["k8s", "podSpec", rest @ ..] => in_body(BodyKind::Written, pod_specs.into(), rest),
            ["k8s", "container", rest @ ..] => {
                let lists = |spec| CONTAINER_LISTS.map(|list| [spec, &[list][..]].concat());
                in_body(BodyKind::Written, POD_SPECS.into_iter().flat_map(lists).collect(), rest)
            }
            ["requestObject", rest @ ..] if !has_index => {
                in_body(BodyKind::Request, vec![vec![]], rest)
            }
            ["responseObject", rest @ ..] if !has_index => {
                in_body(BodyKind::Response, vec![vec![]], rest)
            }
            _ => {
                let mut paths =
                    Vec::from_iter(spellings(&keys).iter().map(|it| FieldPath::new(it)));
                if name.starts_with('[') && paths[0].start == PathStart::Root {
                    paths.iter_mut().for_each(|path| path.start = PathStart::AddedKeys);
                }
                let field = Self::Dotted(paths);
                let why_never = field.is_in_no_event().then(|| why_never(name));
                Ok((field, why_never))
            }
        }
    }

    /// Whether it is a dotted path that no event of a server has.
    pub fn is_in_no_event(&self) -> bool {
        let is_unknown = |FieldPath { start, rest }: &FieldPath| !may_follow(*start, rest);
        matches!(self, Self::Dotted(paths) if paths.iter().all(is_unknown))
    }
}

/// The path as it is, and with all that follows a map taken as one key.
fn spellings(keys: &[&str]) -> Vec<Vec<String>> {
    let owned = |keys: &[&str]| Vec::from_iter(keys.iter().map(|&key| key.to_owned()));
    let mut all = vec![owned(keys)];
    for (at, key) in keys.iter().enumerate() {
        if MAPS.contains(key) && at + 2 < keys.len() {
            all.push([owned(&keys[..=at]), vec![keys[at + 1..].join(".")]].concat());
        }
    }
    // All annotations of an event have text, so only the last spelling can find one.
    if keys[..].first() == Some(&"annotations") && all.len() > 1 {
        all.remove(0);
    }
    all
}

fn names_of<K: Keys>() -> Vec<&'static str> {
    K::ALL.iter().map(|key| key.name()).collect()
}

/// The keys that the server writes under a top-level key. `None` if they can be any.
fn keys_under(top: event::EventKey) -> Option<Vec<&'static str>> {
    use event::EventKey::*;
    match top {
        User | ImpersonatedUser => Some(names_of::<UserKey>()),
        ObjectRef => Some(names_of::<RefKey>()),
        ResponseStatus => Some(STATUS_KEYS.into()),
        SourceIps | AuthenticationMetadata | RequestObject | ResponseObject | Annotations => None,
        _ => Some(Vec::new()),
    }
}

/// Whether a server can write anything at the keys `rest` below `start`.
fn may_follow(start: PathStart, rest: &[String]) -> bool {
    use event::EventKey::{ImpersonatedUser, ResponseStatus, SourceIps};
    let is_index = |keys: &[String]| matches!(keys, [index] if index.parse::<usize>().is_ok());
    match (start, rest) {
        (PathStart::Root, _) => false,
        (PathStart::AddedKeys | PathStart::User(UserKey::Extra), _) | (_, []) => true,
        (PathStart::Top(SourceIps) | PathStart::User(UserKey::Groups), _) => is_index(rest),
        (PathStart::User(_) | PathStart::ObjectRef(_), _) => false,
        (PathStart::Top(ImpersonatedUser), [key, rest @ ..]) => UserKey::from_name(key.as_bytes())
            .is_some_and(|it| may_follow(PathStart::User(it), rest)),
        (PathStart::Top(ResponseStatus), [key, _, ..]) => key == "details" || key == "metadata",
        (PathStart::Top(top), [key, ..]) => keys_under(top).is_none_or(|it| it.contains(&&**key)),
    }
}

fn why_never(name: &str) -> String {
    use event::EventKey::{ImpersonatedUser, ObjectRef, ResponseStatus, User};
    let mut known = Vec::from_iter(table::FIELDS.iter().map(|field| field.name.to_owned()));
    known.extend(names_of::<event::EventKey>().into_iter().map(String::from));
    for top in [ObjectRef, User, ResponseStatus, ImpersonatedUser] {
        let inner = keys_under(top).unwrap_or_default();
        known.extend(inner.iter().map(|key| format!("{}.{key}", top.name())));
    }
    known.extend_from_slice(falco_fields::all_names());
    let known = Vec::from_iter(known.iter().map(String::as_str));
    let by_last_key = known.iter().find(|each| each.split_once('.').is_some_and(|it| it.1 == name));
    // The keys of a body can be any, so a slip in `requestObjet.spec` is in the first key alone.
    let by_first_key = || {
        let (first, rest) = name.split_at(name.find(['.', '['])?);
        let starts = [names_of::<event::EventKey>(), vec!["k8s"]].concat();
        Some(format!("{}{rest}", closest(first, &starts).filter(|meant| *meant != first)?))
    };
    let meant = by_last_key.copied().or(closest(name, &known)).map(String::from);
    let advice = match meant.or_else(by_first_key) {
        Some(meant) => format!("did you mean {meant}?"),
        None if name.contains('.') => "`audit-proc count --help` lists the fields".to_owned(),
        None => format!(
            "a key of a body needs its whole path, as in requestObject.spec.hostPID, and one that a \
             log shipper has added stands in brackets, as in [{name}]"
        ),
    };
    format!("no audit event has the field {name}; {advice}")
}
