//! The table of the fields that have names of their own. `docs/fields.md` lists the same, and a
//! test compares the two.

use std::hash::{Hash, Hasher};
use std::io::Write;

use Read::{Cluster, Json, Texts, Written};
use ValueType::{List, Number, Text, Time};

use super::derived;
use super::parts::Parts;
use crate::event::{Event, EventKey, RefKey, UserKey, time};
use crate::json::Value;
use crate::request::action::{self, Action};
use crate::request::{self, Outcome, client, controllers, object, rights, workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ValueType {
    Text,
    /// Values compare as numbers, and with nothing else.
    Number,
    /// An RFC 3339 time or the start of one, so that the order of the texts is that of the times.
    Time,
    /// Any number of texts.
    List,
}

/// How a field is read from an event. An empty text counts as a missing value.
#[derive(Debug, Clone, Copy)]
pub(super) enum Read {
    /// Finds the value, or the list of values, in the event.
    Json(for<'a> fn(&Event<'a>) -> Option<Value<'a>>),
    /// Appends the value to a buffer.
    Written(fn(&Event, &mut Vec<u8>)),
    Texts(fn(&Event) -> Vec<String>),
    /// The name of the cluster travels beside the event.
    Cluster,
}

#[derive(Debug)]
pub struct FieldDefinition {
    pub name: &'static str,
    pub value_type: ValueType,
    /// What the field is, in Markdown, as the manual has it.
    pub help: &'static str,
    /// The member of the event without which the field is missing, if that is not always there.
    pub(super) within: Option<EventKey>,
    /// All that `read` looks at. A dataset reads only the columns of these.
    pub(super) parts: Parts,
    pub(super) read: Read,
}

const fn field(
    name: &'static str,
    value_type: ValueType,
    help: &'static str,
    parts: Parts,
    read: Read,
) -> FieldDefinition {
    FieldDefinition { name, value_type, help, within: None, parts, read }
}

/// Who does what to which object.
const TASK: Parts = Parts::USER_NAME.and(Parts::VERB).and(Parts::RESOURCE).and(Parts::NAME);

#[rustfmt::skip]
pub static FIELDS: [FieldDefinition; 44] = [
    field("time", Time, "The stage time, in UTC",
        Parts::TIMES,
        Written(|event, out| event.time().into_iter().for_each(|micros| time::write(out, micros)))),
    field("second", Time, "The second in which the request came in, as in `2026-03-01T12:30:05Z`",
        Parts::TIMES,
        Written(|event, out| write_period(event, out, "2026-03-01T12:30:05".len(), "Z"))),
    field("minute", Time, "The minute in which the request came in, as in `2026-03-01T12:30Z`",
        Parts::MINUTE,
        Written(|event, out| write_period(event, out, "2026-03-01T12:30".len(), "Z"))),
    field("hour", Time, "The hour in which the request came in, as in `2026-03-01T12:00Z`",
        Parts::MINUTE,
        Written(|event, out| write_period(event, out, "2026-03-01T12".len(), ":00Z"))),
    field("day", Time, "The day on which the request came in, as in `2026-03-01`",
        Parts::MINUTE, Written(|event, out| write_period(event, out, "2026-03-01".len(), ""))),
    field("user", Text, "The caller's name",
        Parts::USER_NAME, Json(|event| event.user(UserKey::Username))),
    field("groups", List, "The caller's groups",
        Parts::user(UserKey::Groups), Json(|event| event.user(UserKey::Groups))),
    field("impersonated", Text, "The name of the user that the caller impersonated",
        Parts::IMPERSONATED_NAME, Json(request::impersonated_name)).within(EventKey::ImpersonatedUser),
    field("credential", Text, "The ID of the token or certificate that the caller used",
        Parts::user(UserKey::Extra), Json(|event| event.user(UserKey::Extra)?.get(request::USED_CREDENTIAL))),
    field("ip", Text, "The last of `sourceIPs`, which is the one that a client cannot choose",
        Parts::SOURCE_IPS, Json(request::peer_address)),
    field("agent", Text, "The `userAgent`",
        Parts::AGENT, Json(|event| event.get(EventKey::UserAgent))),
    field("verb", Text, "As in `get` or `deletecollection`",
        Parts::VERB, Json(|event| event.get(EventKey::Verb))),
    field("resource", Text, "As in `pods/exec` or `deployments.apps`",
        Parts::RESOURCE, Written(object::write_resource)),
    field("namespace", Text, "The namespace in which the server authorised the request",
        Parts::NAMESPACE, Written(|event, out| out.extend_from_slice(&object::namespace(event)))),
    field("name", Text, "The object's name",
        Parts::NAME, Json(|event| event.object_ref(RefKey::Name))),
    field("object", Text, "As in `deployments.apps shop/web`, or the path of a non-resource request",
        Parts::RESOURCE.and(Parts::NAMESPACE).and(Parts::NAME).and(Parts::URI),
        Written(object::write_object)),
    field("uri", Text, "The `requestURI`",
        Parts::URI, Json(|event| event.get(EventKey::RequestUri))),
    field("code", Number, "The status code of the answer",
        Parts::CODE,
        Written(|event, out| write_shown(event.response_code(), out))).within(EventKey::ResponseStatus),
    field("duration", Number, "The seconds from the time when the request came in to this stage",
        Parts::TIMES.and(Parts::STAGE),
        Written(|event, out| write_shown(request::duration_micros(event).map(as_seconds), out))),
    field("stage", Text, "As in `ResponseComplete`",
        Parts::STAGE, Json(|event| event.get(EventKey::Stage))),
    field("audit-id", Text, "The `auditID`",
        Parts::AUDIT_ID, Json(|event| event.get(EventKey::AuditId))),
    field("cluster", Text, "The `--cluster` that a dataset was written with",
        Parts::CLUSTER, Cluster),
    field("k8s.caller", Text, "As in `alice`, or `alice as bob`",
        Parts::USER_NAME.and(Parts::IMPERSONATED_NAME),
        Written(|event, out| write_shown(derived::caller(event), out))),
    field("k8s.resource", Text, "As in `pods/exec`, without the API group, or the path of a non-resource request",
        Parts::RESOURCE.and(Parts::URI),
        Written(|event, out| write_shown(Some(derived::resource(event)), out))),
    field("k8s.kind", Text, "As in `Pod`. A custom resource goes by its plural.",
        Parts::RESOURCE, Written(|event, out| write_shown(derived::kind(event), out))),
    field("k8s.name", Text, "As in `shop/web`, or `web` for a cluster-wide object. It has a generated name too.",
        Parts::WHOLE, Written(|event, out| write_shown(derived::name(event), out))),
    field("k8s.outcome", Text, "`succeeded`, `refused`, `failed`, `dry-run` or `unknown`",
        Parts::WHOLE,
        Written(|event, out| out.extend_from_slice(Outcome::of(event).name().as_bytes()))),
    field("k8s.command", Text, "An exec's command, as it would be typed",
        Parts::RESOURCE.and(Parts::URI),
        Written(|event, out| write_shown(event.exec_command(), out))),
    field("k8s.subjects", List, "The subjects of a binding, with a service account as `namespace:name`",
        Parts::WHOLE, Texts(derived::subjects)).within(EventKey::RequestObject),
    field("k8s.lifetime", Text, "How long a token was asked to last, as in `365 days`",
        Parts::WHOLE,
        Written(|event, out| write_shown(derived::lifetime(event), out))).within(EventKey::RequestObject),
    field("k8s.callerKind", Text, "`person`, `workload` or `controller`, by the caller's name",
        Parts::USER_NAME, Written(|event, out| write_shown(derived::caller_kind(event), out))),
    field("k8s.source", Text, "As in `alice from 192.0.2.7`, or `alice` where there is no address",
        Parts::USER_NAME.and(Parts::SOURCE_IPS), Written(|event, out| write_shown(derived::source(event), out))),
    field("k8s.client", Text, "The program in the user agent, without its version, as in `kubectl`",
        Parts::AGENT, Written(|event, out| write_shown(Some(client::client_program(event)), out))),
    field("k8s.tool", Text, "Like `k8s.client`, but only for kubectl, curl and other tools that no controller runs on",
        Parts::AGENT, Written(|event, out| write_shown(client::general_tool(event), out))),
    field("k8s.action", Text, "The [sensitive action](baseline.md#sensitive-actions), as in `reading a Secret`",
        TASK.and(Parts::IMPERSONATED_NAME).and(Parts::URI),
        Written(|event, out| write_shown(Action::of(event).map(Action::words), out))),
    field("k8s.controllerTask", Text, "`true` if a controller of Kubernetes or a kubelet does what it is there for, and not with a `k8s.tool`",
        TASK.and(Parts::AGENT),
        Written(|event, out| write_shown(controllers::is_controller_task(event).then_some(true), out))),
    field("k8s.otherNode", Text, "The node whose Node, Lease or CSINode a different node lists, watches or changes",
        TASK, Json(controllers::other_node)),
    field("k8s.kubeletPath", Text, "What `nodes/proxy` asks of the kubelet, as in `/metrics` or `/exec`",
        Parts::RESOURCE.and(Parts::URI),
        Written(|event, out| write_shown(action::kubelet_path(event), out))),
    field("k8s.workload", Text, "The name of the workload that is written, without the parts that are generated for each pod or Job",
        Parts::WHOLE, Written(|event, out| write_shown(workload::lasting_name(event), out))),
    field("k8s.powers", List, "What a role's rules allow: `read all Secrets`, `enter pods`, `reach kubelets`, `mint tokens`, `use any resource`, `escalate` or `impersonate`",
        Parts::WHOLE,
        Texts(|event| rights::granted_powers(event).into_iter().map(String::from).collect())).within(EventKey::RequestObject),
    field("k8s.assumed", List, "The users and groups whose rights a pod spec, a token or a certificate is to have",
        Parts::WHOLE, Texts(derived::assumed)),
    field("k8s.privileged", List, "Those of `k8s.assumed` that are administrators, nodes or the control plane in every cluster",
        Parts::WHOLE, Texts(derived::privileged)),
    field("k8s.certificate.user", Text, "The user that a CertificateSigningRequest asks to be, or `(undecodable)`",
        Parts::WHOLE, Written(|event, out| write_shown(derived::certificate_user(event), out))),
    field("k8s.certificate.groups", List, "The groups that it asks to be in",
        Parts::WHOLE, Texts(derived::certificate_groups)),
];

pub fn find(name: &str) -> Option<&'static FieldDefinition> {
    FIELDS.iter().find(|field| field.name == name)
}

impl FieldDefinition {
    const fn within(self, member: EventKey) -> Self {
        Self { within: Some(member), ..self }
    }
}

/// Definitions are told apart by their names, since functions cannot be compared.
impl PartialEq for FieldDefinition {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for FieldDefinition {}

impl Hash for FieldDefinition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Appends the first `length` bytes of the time at which the request came in, and then `end`.
fn write_period(event: &Event, out: &mut Vec<u8>, length: usize, end: &str) {
    if let Some(micros) = event.micros(EventKey::RequestReceivedTimestamp).or_else(|| event.time())
    {
        let start = out.len();
        time::write(out, micros);
        out.truncate(start + length);
        out.extend_from_slice(end.as_bytes());
    }
}

fn write_shown(value: Option<impl std::fmt::Display>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        write!(out, "{value}").expect("writing to memory cannot fail");
    }
}

fn as_seconds(micros: i64) -> String {
    let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::super::falco_field_names;
    use super::FIELDS;

    #[test]
    fn the_manual_lists_exactly_the_fields_that_there_are() {
        let manual = include_str!("../../docs/fields.md");
        let section = |title| manual.split("\n## ").find(|it| it.starts_with(title)).unwrap();
        let listed = section("Named fields").lines().filter(|line| line.starts_with("| `"));
        let row = |field: &super::FieldDefinition| {
            let value_type = format!("{:?}", field.value_type).to_lowercase();
            format!("| `{}` | {value_type} | {} |", field.name, field.help)
        };
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(FIELDS.iter().map(row)));

        let mut listed = Vec::new();
        let rows = section("Falco's fields").lines().take_while(|line| !line.starts_with("###"));
        for row in rows.filter(|line| line.starts_with("| `")) {
            let mut names = row.split('`').skip(1).step_by(2);
            let start = names.next().unwrap();
            let kinds = ["containers", "initContainers", "ephemeralContainers"];
            for name in names.map(|name| name.split('[').next().unwrap()) {
                listed.extend(kinds.map(|kind| start.replace("KIND", kind) + name));
            }
        }
        let sorted = |names: &[String]| std::collections::BTreeSet::from_iter(names.to_vec());
        assert_eq!(sorted(&listed), sorted(falco_field_names()));
    }
}
