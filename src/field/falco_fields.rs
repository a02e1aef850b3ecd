//! The fields of Falco's `k8saudit` and `json` plugins. `docs/fields.md` lists where they
//! depart from Falco's.

use std::sync::LazyLock;

use super::body::{BodyPaths, pointer_keys};
use super::falco_values::{Clock, FromList, ListSelection};
use super::kinds::{BodyKind, Field, FieldPath};
use super::table;

/// The fields that are one value of the event, each with its JSON pointer.
const POINTERS: [(&str, &str); 32] = [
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
const LISTS: [(&str, &str, ListSelection); 21] = [
    ("user.groups", "/user/groups", ListSelection::Member(&[])),
    ("sourceips", "/sourceIPs", ListSelection::Member(&[])),
    ("req.binding.subjects", SUBJECTS, ListSelection::Member(&[])),
    ("req.binding.subjects.user_names", SUBJECTS, ListSelection::SubjectNames("User")),
    ("req.binding.subjects.group_names", SUBJECTS, ListSelection::SubjectNames("Group")),
    (
        "req.binding.subjects.serviceaccount_names",
        SUBJECTS,
        ListSelection::SubjectNames("ServiceAccount"),
    ),
    ("req.binding.subjects.serviceaccount_ns_names", SUBJECTS, ListSelection::AccountNames),
    ("req.role.rules", RULES, ListSelection::Member(&[])),
    ("req.role.rules.apiGroups", RULES, ListSelection::Flattened(&["apiGroups"])),
    ("req.role.rules.resources", RULES, ListSelection::Flattened(&["resources"])),
    ("req.role.rules.verbs", RULES, ListSelection::Flattened(&["verbs"])),
    ("req.role.rules.nonResourceURLs", RULES, ListSelection::Flattened(&["nonResourceURLs"])),
    (
        "req.pod.supplemental_groups",
        "/requestObject/spec/securityContext/supplementalGroups",
        ListSelection::Member(&[]),
    ),
    ("req.pod.volumes.hostpath", VOLUMES, ListSelection::Member(&["hostPath", "path"])),
    (
        "req.pod.volumes.flexvolume_driver",
        VOLUMES,
        ListSelection::Member(&["flexVolume", "driver"]),
    ),
    ("req.pod.volumes.volume_type", VOLUMES, ListSelection::VolumeTypes),
    ("req.service.ports", "/requestObject/spec/ports", ListSelection::Whole),
    ("req.volume.hostpath", VOLUMES, ListSelection::HasHostPath),
    ("req.container.image.repository", CONTAINERS, ListSelection::FirstRepository),
    ("req.container.privileged", CONTAINERS, ListSelection::AnyPrivileged),
    ("req.binding.subject.has_name", "", ListSelection::True),
];

const SUBJECTS: &str = "/requestObject/subjects";
const RULES: &str = "/requestObject/rules";
const VOLUMES: &str = "/requestObject/spec/volumes";
const CONTAINERS: &str = "/requestObject/spec/containers";

const CONTAINER_KINDS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

/// The fields under `req.pod.KIND.`, for each kind of container.
const OF_CONTAINERS: [(&str, ListSelection); 15] = [
    ("name", ListSelection::Required("name")),
    ("image", ListSelection::Required("image")),
    ("image.repository", ListSelection::Repositories),
    ("command", ListSelection::Joined("command")),
    ("args", ListSelection::Joined("args")),
    ("privileged", ListSelection::Member(&["securityContext", "privileged"])),
    (
        "allow_privilege_escalation",
        ListSelection::Member(&["securityContext", "allowPrivilegeEscalation"]),
    ),
    ("read_only_fs", ListSelection::Member(&["securityContext", "readOnlyRootFilesystem"])),
    ("run_as_user", ListSelection::Member(&["securityContext", "runAsUser"])),
    ("run_as_group", ListSelection::Member(&["securityContext", "runAsGroup"])),
    ("proc_mount", ListSelection::Member(&["securityContext", "procMount"])),
    ("add_capabilities", ListSelection::Flattened(&["securityContext", "capabilities", "add"])),
    ("eff_run_as_user", ListSelection::EffectiveId("runAsUser")),
    ("eff_run_as_group", ListSelection::EffectiveId("runAsGroup")),
    ("host_port", ListSelection::HostPorts),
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

const OTHERS: [&str; 12] = [
    "ka.target.namespace",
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

pub fn all_names() -> &'static [String] {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(list_names);
    &NAMES
}

fn list_names() -> Vec<String> {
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
    let pointer = |text: &str| Field::Pointer(FieldPath::new(&Vec::from_iter(pointer_keys(text))));
    let needs_argument = || Err(format!("{name} needs an argument in square brackets"));
    let field = match (name, argument) {
        ("ka.uri.param", Some(key)) => return Some(Ok(Field::QueryParameter(key.to_owned()))),
        ("ka.uri.param" | "ka.req.volume.hostpath", None) => return Some(needs_argument()),
        ("jevt.value" | "json.value", Some(text)) if !text.is_empty() && !text.starts_with('/') => {
            return Some(Ok(pointer(&format!("/{text}"))));
        }
        ("jevt.value" | "json.value", text) => return Some(Ok(pointer(text.unwrap_or_default()))),
        // Falco reads `objectRef`, where a caller can make a cluster-wide object look local.
        ("ka.target.namespace", _) => Field::Named(table::find("namespace")?),
        ("ka.target.pod.name", _) => Field::PodName,
        ("jevt.obj" | "json.obj", _) => Field::Indented,
        ("evt.source", _) => Field::Constant(Some("k8s_audit".to_owned())),
        ("evt.pluginname", _) => Field::Constant(Some("k8saudit".to_owned())),
        // These would differ between two runs over one input.
        ("evt.hostname" | "evt.plugininfo", _) => Field::Constant(None),
        // Rules write `evt.num>=0` for "always", and `evt.num=0` for "never".
        ("evt.num", _) => Field::Constant(Some("1".to_owned())),
        _ => match (CLOCKS.iter().find(|row| row.0 == name), name.strip_prefix("ka.")) {
            (Some((_, format)), _) => {
                Field::Clock(Clock { format, is_number: name.starts_with("evt.rawtime") })
            }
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
    let takes_text = matches!(take, ListSelection::HasHostPath | ListSelection::True);
    if !takes_text && argument.is_some_and(|index| index.parse::<usize>().is_err()) {
        return Some(Err(format!("the argument of ka.{name} must be an index, as in [0]")));
    }
    let keys = Vec::from_iter(pointer_keys(&pointer));
    let list = match keys.split_first() {
        Some((first, rest)) if first == "requestObject" => {
            Field::InBody(BodyKind::Request, vec![paths.add(rest)])
        }
        _ => Field::Pointer(FieldPath::new(&keys)),
    };
    let is_list = !takes_text
        && !matches!(take, ListSelection::FirstRepository | ListSelection::AnyPrivileged);
    let argument = argument.map(String::from);
    Some(Ok(Field::FalcoList(Box::new(list), FromList { take, argument, is_list })))
}
