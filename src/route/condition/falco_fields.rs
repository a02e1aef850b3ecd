//! The fields of Falco's `k8saudit` and `json` plugins. `docs/conditions.md` lists where they
//! depart from Falco's.

use std::borrow::Cow;

use super::body::{BodyPaths, pointer_keys};
use super::field::{Body, Field, Item, Path};
use crate::event::{self, Event, time};
use crate::json::{Value, skip_space, string_end, write_compact};

/// The fields that are one value of the event, each with its JSON pointer.
const POINTERS: [(&str, &str); 33] = [
    ("auditid", "/auditID"),
    ("stage", "/stage"),
    ("verb", "/verb"),
    ("uri", "/requestURI"),
    ("useragent", "/userAgent"),
    ("user.name", "/user/username"),
    ("impuser.name", "/impersonatedUser/username"),
    ("auth.decision", "/annotations/authorization.k8s.io~1decision"),
    ("auth.reason", "/annotations/authorization.k8s.io~1reason"),
    ("auth.openshift.decision", "/annotations/authentication.openshift.io~1decision"),
    ("auth.openshift.username", "/annotations/authentication.openshift.io~1username"),
    (
        "validations.admission.policy.failure",
        "/annotations/validation.policy.admission.k8s.io~1validation_failure",
    ),
    ("security.pod.violations", "/annotations/pod-security.kubernetes.io~1audit-violations"),
    ("cluster.name", "/annotations/cluster_name"),
    ("target.name", "/objectRef/name"),
    ("target.namespace", "/objectRef/namespace"),
    ("target.resource", "/objectRef/resource"),
    ("target.subresource", "/objectRef/subresource"),
    ("req.configmap.name", "/objectRef/name"),
    ("resp.name", "/responseObject/metadata/name"),
    ("response.code", "/responseStatus/code"),
    ("response.reason", "/responseStatus/reason"),
    ("req.configmap.obj", "/requestObject/data"),
    ("req.service.type", "/requestObject/spec/type"),
    ("req.binding.role", "/requestObject/roleRef/name"),
    ("req.pod.host_ipc", "/requestObject/spec/hostIPC"),
    ("req.pod.host_network", "/requestObject/spec/hostNetwork"),
    ("req.pod.host_pid", "/requestObject/spec/hostPID"),
    ("req.container.host_network", "/requestObject/spec/hostNetwork"),
    ("req.pod.run_as_user", "/requestObject/spec/securityContext/runAsUser"),
    ("req.pod.run_as_group", "/requestObject/spec/securityContext/runAsGroup"),
    ("req.pod.fs_group", "/requestObject/spec/securityContext/fsGroup"),
    ("req.container.image", "/requestObject/spec/containers/0/image"),
];

/// The fields that are worked out from a list: the list's pointer, and what is taken from it.
const LISTS: [(&str, &str, Take); 21] = [
    ("user.groups", "/user/groups", Take::Member(&[])),
    ("sourceips", "/sourceIPs", Take::Member(&[])),
    ("req.binding.subjects", SUBJECTS, Take::Member(&[])),
    ("req.binding.subjects.user_names", SUBJECTS, Take::SubjectNames("User")),
    ("req.binding.subjects.group_names", SUBJECTS, Take::SubjectNames("Group")),
    ("req.binding.subjects.serviceaccount_names", SUBJECTS, Take::SubjectNames("ServiceAccount")),
    ("req.binding.subjects.serviceaccount_ns_names", SUBJECTS, Take::AccountNames),
    ("req.role.rules", RULES, Take::Member(&[])),
    ("req.role.rules.apiGroups", RULES, Take::Flattened(&["apiGroups"])),
    ("req.role.rules.resources", RULES, Take::Flattened(&["resources"])),
    ("req.role.rules.verbs", RULES, Take::Flattened(&["verbs"])),
    ("req.role.rules.nonResourceURLs", RULES, Take::Flattened(&["nonResourceURLs"])),
    (
        "req.pod.supplemental_groups",
        "/requestObject/spec/securityContext/supplementalGroups",
        Take::Member(&[]),
    ),
    ("req.pod.volumes.hostpath", VOLUMES, Take::Member(&["hostPath", "path"])),
    ("req.pod.volumes.flexvolume_driver", VOLUMES, Take::Member(&["flexVolume", "driver"])),
    ("req.pod.volumes.volume_type", VOLUMES, Take::VolumeTypes),
    ("req.service.ports", "/requestObject/spec/ports", Take::Whole),
    ("req.volume.hostpath", VOLUMES, Take::HasHostPath),
    ("req.container.image.repository", CONTAINERS, Take::FirstRepository),
    ("req.container.privileged", CONTAINERS, Take::AnyPrivileged),
    ("req.binding.subject.has_name", "", Take::True),
];

const SUBJECTS: &str = "/requestObject/subjects";
const RULES: &str = "/requestObject/rules";
const VOLUMES: &str = "/requestObject/spec/volumes";
const CONTAINERS: &str = "/requestObject/spec/containers";

const CONTAINER_KINDS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The fields under `req.pod.KIND.`, for each kind of container.
const OF_CONTAINERS: [(&str, Take); 15] = [
    ("name", Take::Required("name")),
    ("image", Take::Required("image")),
    ("image.repository", Take::Repositories),
    ("command", Take::Joined("command")),
    ("args", Take::Joined("args")),
    ("privileged", Take::Member(&["securityContext", "privileged"])),
    ("allow_privilege_escalation", Take::Member(&["securityContext", "allowPrivilegeEscalation"])),
    ("read_only_fs", Take::Member(&["securityContext", "readOnlyRootFilesystem"])),
    ("run_as_user", Take::Member(&["securityContext", "runAsUser"])),
    ("run_as_group", Take::Member(&["securityContext", "runAsGroup"])),
    ("proc_mount", Take::Member(&["securityContext", "procMount"])),
    ("add_capabilities", Take::Flattened(&["securityContext", "capabilities", "add"])),
    ("eff_run_as_user", Take::EffectiveId("runAsUser")),
    ("eff_run_as_group", Take::EffectiveId("runAsGroup")),
    ("host_port", Take::HostPorts),
];

/// The fields that are the event's time, each with its format for `strftime`.
const CLOCKS: [(&str, &str); 9] = [
    ("jevt.rawtime", "%s%N"),
    ("json.rawtime", "%s%N"),
    ("evt.rawtime", "%s%N"),
    ("evt.rawtime.s", "%s"),
    ("evt.time", "%T%.9f"),
    ("evt.time.s", "%T"),
    ("evt.time.iso8601", "%FT%T%.9f%z"),
    ("evt.datetime", "%F %T%.9f"),
    ("evt.datetime.s", "%F %T"),
];

const OTHERS: [&str; 11] = [
    "ka.uri.param",
    "ka.target.pod.name",
    "jevt.value",
    "json.value",
    "jevt.obj",
    "json.obj",
    "evt.source",
    "evt.pluginname",
    "evt.hostname",
    "evt.plugininfo",
    "evt.num",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Take {
    /// What lies under these keys, from each element that has it.
    Member(&'static [&'static str]),
    /// The elements of the list that lies there.
    Flattened(&'static [&'static str]),
    /// The field is missing if any element lacks this key.
    Required(&'static str),
    Repositories,
    Joined(&'static str),
    EffectiveId(&'static str),
    HostPorts,
    VolumeTypes,
    SubjectNames(&'static str),
    AccountNames,
    Whole,
    HasHostPath,
    FirstRepository,
    AnyPrivileged,
    True,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ListField {
    pub list: Field,
    take: Take,
    /// An index into the list, or the path that `HasHostPath` asks for.
    argument: Option<String>,
    pub is_list: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Clock(&'static str);

pub fn all_names() -> Vec<String> {
    let plain = POINTERS.iter().map(|row| row.0).chain(LISTS.iter().map(|row| row.0));
    let mut names = Vec::from_iter(plain.map(|name| format!("ka.{name}")));
    for kind in CONTAINER_KINDS {
        names.extend(OF_CONTAINERS.iter().map(|(name, _)| format!("ka.req.pod.{kind}.{name}")));
    }
    names.extend(CLOCKS.iter().map(|row| row.0).chain(OTHERS).map(String::from));
    names
}

/// `None` if Falco has no field of that name.
pub fn field(
    name: &str,
    argument: Option<&str>,
    paths: &mut BodyPaths,
) -> Option<Result<Field, String>> {
    let pointer = |text: &str| Field::Pointer(Path::new(&Vec::from_iter(pointer_keys(text))));
    let needs_argument = || Err(format!("{name} needs an argument in square brackets"));
    let field = match (name, argument) {
        ("ka.uri.param", Some(key)) => return Some(Ok(Field::QueryParameter(key.to_owned()))),
        ("ka.uri.param" | "ka.req.volume.hostpath", None) => return Some(needs_argument()),
        ("jevt.value" | "json.value", Some(text)) if !text.starts_with('/') => {
            return Some(Err(format!("the pointer of {name} must start with /")));
        }
        ("jevt.value" | "json.value", text) => return Some(Ok(pointer(text.unwrap_or_default()))),
        ("ka.target.pod.name", _) => Field::PodName,
        ("jevt.obj" | "json.obj", _) => Field::Indented,
        ("evt.source", _) => Field::Constant(Some("k8s_audit".to_owned())),
        ("evt.pluginname", _) => Field::Constant(Some("k8saudit".to_owned())),
        // These would differ between two runs over one input.
        ("evt.hostname" | "evt.plugininfo" | "evt.num", _) => Field::Constant(None),
        _ => match (CLOCKS.iter().find(|row| row.0 == name), name.strip_prefix("ka.")) {
            (Some((_, format)), _) => Field::Clock(Clock(format)),
            (None, short) => match POINTERS.iter().find(|row| Some(row.0) == short) {
                Some((_, text)) => pointer(text),
                None => return list_field(short?, argument, paths),
            },
        },
    };
    Some(if argument.is_none() { Ok(field) } else { Err(format!("{name} takes no argument")) })
}

fn list_field(
    name: &str,
    argument: Option<&str>,
    paths: &mut BodyPaths,
) -> Option<Result<Field, String>> {
    let (pointer, take) = match LISTS.iter().find(|row| row.0 == name) {
        Some(&(_, pointer, take)) => (pointer.to_owned(), take),
        None => {
            let (kind, rest) = name.strip_prefix("req.pod.")?.split_once('.')?;
            let row = OF_CONTAINERS.iter().find(|row| row.0 == rest);
            let take = row.filter(|_| CONTAINER_KINDS.contains(&kind))?.1;
            (format!("/requestObject/spec/{kind}"), take)
        }
    };
    let takes_text = matches!(take, Take::HasHostPath | Take::True);
    if !takes_text && argument.is_some_and(|index| index.parse::<usize>().is_err()) {
        return Some(Err(format!("the argument of ka.{name} must be an index, as in [0]")));
    }
    let keys = Vec::from_iter(pointer_keys(&pointer));
    let list = match keys.split_first() {
        Some((first, rest)) if first == "requestObject" => {
            Field::InBody(Body::Request, vec![paths.add(rest)])
        }
        _ => Field::Pointer(Path::new(&keys)),
    };
    let is_list = !takes_text && !matches!(take, Take::FirstRepository | Take::AnyPrivileged);
    let argument = argument.map(String::from);
    Some(Ok(Field::FalcoList(Box::new(ListField { list, take, argument, is_list }))))
}

fn under<'a>(value: Value<'a>, keys: &[&str]) -> Option<Value<'a>> {
    keys.iter().try_fold(value, |value, key| value.get(key))
}

fn text(value: Value<'_>) -> Cow<'_, [u8]> {
    Item::Json(value).text()
}

/// Falco cuts at the first colon, even if that is a registry's port, and users' lists rely on it.
fn repository(container: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let image = text(container.get("image")?);
    Some(image.split(|byte| b":@".contains(byte)).next()?.to_vec().into())
}

impl ListField {
    pub fn values<'a>(&self, list: Value<'a>, event: &Event<'a>) -> Vec<Cow<'a, [u8]>> {
        let argument = self.argument.as_deref();
        let index = argument.filter(|_| self.is_list).and_then(|index| index.parse().ok());
        let mut elements =
            list.items().skip(index.unwrap_or(0)).take(index.map_or(usize::MAX, |_| 1));
        let truth = |holds: bool| vec![Cow::Borrowed(if holds { &b"true"[..] } else { b"false" })];
        let of_kind =
            |kind| move |subject: &Value| subject.get("kind").is_some_and(|it| it.is(kind));
        match self.take {
            Take::Member(keys) => elements.filter_map(|each| under(each, keys)).map(text).collect(),
            Take::Flattened(keys) => {
                let lists = elements.filter_map(|each| under(each, keys));
                lists.flat_map(Value::items).map(text).collect()
            }
            Take::Required(key) => {
                Option::from_iter(elements.map(|each| each.get(key).map(text))).unwrap_or_default()
            }
            Take::Repositories => Option::from_iter(elements.map(repository)).unwrap_or_default(),
            Take::Joined(key) => {
                let joined = |words: Value| Vec::from_iter(words.items().map(text)).join(&b' ');
                elements
                    .filter_map(|each| each.get(key))
                    .map(|words| joined(words).into())
                    .collect()
            }
            Take::EffectiveId(key) => {
                let pod = event.get(event::Field::RequestObject);
                let of_pod = pod.and_then(|pod| under(pod, &["spec", "securityContext", key]));
                let ids = elements.map(|each| under(each, &["securityContext", key]).or(of_pod));
                ids.map(|id| id.map_or(b"0".into(), text)).collect()
            }
            Take::HostPorts => {
                let ports = elements.filter_map(|each| each.get("ports")).flat_map(Value::items);
                let number = |port: Value<'a>| port.get("hostPort").or(port.get("containerPort"));
                ports.filter_map(number).map(text).collect()
            }
            Take::VolumeTypes => {
                let keys = elements.flat_map(Value::members).map(|member| member.key);
                keys.filter(|key| !key.is("name")).map(text).collect()
            }
            Take::SubjectNames(kind) => elements
                .filter(of_kind(kind))
                .filter_map(|each| each.get("name"))
                .map(text)
                .collect(),
            Take::AccountNames => {
                let name = |each: Value| {
                    let parts = ["namespace", "name"].map(|key| each.get(key).map(text));
                    parts.map(Option::unwrap_or_default).join(&b':').into()
                };
                elements.filter(of_kind("ServiceAccount")).map(name).collect()
            }
            Take::Whole => vec![text(list)],
            Take::HasHostPath => {
                let wanted = argument.unwrap_or_default().as_bytes();
                let mut paths = elements.filter_map(|each| under(each, &["hostPath", "path"]));
                truth(paths.any(|path| match wanted.strip_suffix(b"*") {
                    Some(prefix) => text(path).starts_with(prefix),
                    None => *text(path) == *wanted,
                }))
            }
            Take::FirstRepository => Vec::from_iter(elements.next().and_then(repository)),
            Take::AnyPrivileged => truth(elements.any(|each| {
                under(each, &["securityContext", "privileged"])
                    .is_some_and(|it| it.raw() == b"true")
            })),
            Take::True => truth(true),
        }
    }
}

impl Clock {
    pub fn read(self, event: &Event) -> Option<String> {
        let micros = event.time()?;
        // Falco's stock rules ask for this one on every event.
        if self.0 == "%s%N" {
            return Some((i128::from(micros) * 1000).to_string());
        }
        Some(time::timestamp(micros).strftime(self.0).to_string())
    }
}

/// The first value of `key`. As in Falco, it is missing if any part of the query is malformed.
pub fn query_parameter(event: &Event, key: &str) -> Option<Vec<u8>> {
    let query = event.query();
    let first = query.values(key).next();
    first.filter(|_| query.is_well_formed())
}

/// Levels below this one are not indented further, or deep nesting would take quadratic room.
const MAX_INDENT: usize = 32;

/// `value` with an indentation of two.
pub fn indented(value: Value) -> Vec<u8> {
    let (mut json, mut out) = (Vec::new(), Vec::new());
    write_compact(&mut json, value.raw());
    let new_line = |out: &mut Vec<u8>, depth: usize| {
        out.push(b'\n');
        out.resize(out.len() + 2 * depth.min(MAX_INDENT), b' ');
    };
    let (mut at, mut depth) = (skip_space(&json, 0), 0);
    while let Some(&byte) = json.get(at) {
        let is_empty = matches!(json.get(at..at + 2), Some(b"{}" | b"[]"));
        let end = match byte {
            b'"' => string_end(&json, at).unwrap_or(json.len()),
            _ => at + 1 + usize::from(is_empty),
        };
        if matches!(byte, b'}' | b']') {
            depth -= 1;
            new_line(&mut out, depth);
        }
        out.extend_from_slice(&json[at..end]);
        match byte {
            b'{' | b'[' if !is_empty => {
                depth += 1;
                new_line(&mut out, depth);
            }
            b',' => new_line(&mut out, depth),
            b':' => out.push(b' '),
            _ => {}
        }
        at = end;
    }
    out
}
