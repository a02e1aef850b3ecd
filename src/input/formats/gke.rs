//! GKE: Cloud Logging's entries, converted to events as far as they allow.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use simd_json::prelude::*;
use simd_json::tape;

use super::envelope::{Envelope, Inside, Provider};
use super::object::ObjectWriter;
use crate::event::Level;
use crate::json::{self, Edits, Kind, Member, Value};

/// Cloud Logging splits a large entry, and each piece has only a part of the bodies.
const PIECE_ANNOTATION: &str = "audit-proc/piece";

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let payload = envelope.get("protoPayload")?;
    if !payload.get("serviceName").is_some_and(|service| service.is("k8s.io")) {
        return Some(Inside::Foreign);
    }
    Some(Inside::Converted(convert(envelope, payload), Some(Provider::Gke)))
}

fn convert(envelope: &Envelope, payload: Value) -> Result<Vec<u8>, String> {
    // A caller writes the bodies, and can write what no tree will hold. They are copied as text.
    let body = |key| payload.get(key).filter(|body| body.kind() != Kind::Null);
    let (request, response) = (body("request"), body("response"));
    let (mut edits, mut rest) = (Edits::default(), Vec::new());
    request.into_iter().chain(response).for_each(|body| edits.replace(body, b"null"));
    edits.apply(envelope.json.raw(), &mut rest);
    let mut rest = json::repair(&rest).into_bytes();
    let tape = simd_json::to_tape(&mut rest)
        .map_err(|error| format!("a Cloud Logging entry that cannot be read: {error}"))?;
    let entry = GkeEntry(tape.as_value());

    let level = match (request, response) {
        (_, Some(_)) => Level::RequestResponse,
        (Some(_), None) => Level::Request,
        (None, None) => Level::Metadata,
    };
    let mut event = ObjectWriter::default();
    event.text("level", level.name());
    let labels = envelope.get("labels");
    let command = labels.and_then(|all| all.get("command.gke.io/command")?.as_str());
    entry.write_request(&mut event, command.as_deref().unwrap_or_default())?;
    let decision = labels.and_then(|labels| labels.get("authorization.k8s.io/decision"));
    event.json("responseStatus", &entry.status(decision.is_some_and(|it| it.is("allow"))));
    for (key, body) in [("requestObject", request), ("responseObject", response)] {
        if let Some(body) = body {
            event.json(key, &without_type(body));
        }
    }
    event.time("stageTimestamp", entry.text("timestamp"));
    let mut annotations = ObjectWriter::default();
    for Member { key, value } in labels.into_iter().flat_map(Value::members) {
        annotations.json(&key.as_str().unwrap_or_default(), value.raw());
    }
    let piece = entry.piece();
    annotations.text(PIECE_ANNOTATION, piece.as_deref());
    if labels.is_some() || piece.is_some() {
        event.json("annotations", &annotations.finish());
    }
    Ok(event.finish())
}

fn without_type(body: Value) -> Vec<u8> {
    let (mut edits, mut out) = (Edits::default(), Vec::new());
    let is_type = |member: &Member| member.key.is("@type");
    body.members().filter(is_type).for_each(|member| edits.remove(member));
    edits.apply(body.raw(), &mut out);
    out
}

struct GkeEntry<'t>(tape::Value<'t, 't>);

impl<'t> GkeEntry<'t> {
    fn get(&self, path: &str) -> Option<tape::Value<'t, 't>> {
        path.split('.').try_fold(self.0, |value, key| value.get(key))
    }

    fn text(&self, path: &str) -> Option<&'t str> {
        self.get(path)?.into_string()
    }

    fn is_set(&self, path: &str) -> bool {
        self.get(path).and_then(|flag| flag.as_bool()) == Some(true)
    }

    /// Protobuf's JSON may write a number as a string.
    fn number(&self, path: &str) -> Option<u64> {
        self.get(path).and_then(|number| number.as_u64().or_else(|| number.as_str()?.parse().ok()))
    }

    fn piece(&self) -> Option<String> {
        let count = self.number("split.totalSplits").filter(|count| *count > 1)?;
        Some(format!("{} of {count}", self.number("split.index").unwrap_or(0).saturating_add(1)))
    }

    /// `command` is that of an exec, which the server has in the URL.
    fn write_request(&self, event: &mut ObjectWriter, command: &str) -> Result<(), String> {
        let lacks = |field| format!("a Cloud Logging entry without {field}");
        let id = self.text("operation.id").filter(|id| !id.is_empty()).or(self.text("insertId"));
        event.text("auditID", id.ok_or_else(|| lacks("operation.id"))?);
        let has_only_started = self.is_set("operation.first") && !self.is_set("operation.last");
        event.text("stage", if has_only_started { "ResponseStarted" } else { "ResponseComplete" });

        let method = self.text("protoPayload.methodName").ok_or_else(|| lacks("methodName"))?;
        let (about, verb) = method.rsplit_once('.').unwrap_or(("", method));
        let path = self.text("protoPayload.resourceName").unwrap_or_default();
        let path = path.trim_start_matches('/');
        let resource = if about == "io.k8s" { None } else { GkeResource::parse(path) };
        let mut uri = resource.as_ref().map_or_else(|| uri([path]), |resource| resource.uri(verb));
        for (index, word) in command.split_whitespace().enumerate() {
            let word = utf8_percent_encode(word, NON_ALPHANUMERIC);
            uri += &format!("{}command={word}", if index == 0 { '?' } else { '&' });
        }
        event.text("requestURI", &*uri);
        event.text("verb", verb);

        let mut user = ObjectWriter::default();
        user.text("username", self.text("protoPayload.authenticationInfo.principalEmail"));
        event.json("user", &user.finish());
        let impersonated = self.text("protoPayload.authenticationInfo.authoritySelector");
        if let Some(name) = impersonated.filter(|name| !name.is_empty()) {
            let mut user = ObjectWriter::default();
            user.text("username", name);
            event.json("impersonatedUser", &user.finish());
        }
        if let Some(address) = self.text("protoPayload.requestMetadata.callerIp") {
            event.json("sourceIPs", serde_json::json!([address]).to_string().as_bytes());
        }
        event.text("userAgent", self.text("protoPayload.requestMetadata.callerSuppliedUserAgent"));
        if let Some(resource) = resource {
            event.json("objectRef", &resource.object_ref());
        }
        Ok(())
    }

    fn status(&self, was_allowed: bool) -> Vec<u8> {
        const UNKNOWN: u64 = 2;
        let path = "protoPayload.status.code";
        let grpc =
            self.get(path).filter(|code| !code.is_null()).map_or(Some(0), |_| self.number(path));
        let method = self.text("protoPayload.methodName").unwrap_or_default();
        let is_stream = [".pods.exec.", ".pods.attach.", ".pods.portforward."]
            .iter()
            .any(|it| method.contains(it));
        // gRPC has no code for "switching protocols".
        let code =
            if grpc == Some(UNKNOWN) && is_stream && was_allowed { 101 } else { http_code(grpc) };
        let mut status = ObjectWriter::default();
        status.json("metadata", b"{}");
        if code >= 400 {
            status.text("status", "Failure");
            status.text("message", self.text("protoPayload.status.message"));
        }
        status.json("code", code.to_string().as_bytes());
        status.finish()
    }
}

/// gRPC's usual mapping. A code that is not known is still a failure.
fn http_code(grpc: Option<u64>) -> u64 {
    match grpc {
        Some(0) => 200,
        Some(1) => 499,
        Some(3 | 9 | 11) => 400,
        Some(4) => 504,
        Some(5) => 404,
        Some(6 | 10) => 409,
        Some(7) => 403,
        Some(8) => 429,
        Some(12) => 501,
        Some(14) => 503,
        Some(16) => 401,
        _ => 500,
    }
}

/// `GROUP/VERSION/[namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]]`, with `""` for what is
/// absent.
struct GkeResource<'a> {
    group: &'a str,
    version: &'a str,
    namespace: &'a str,
    resource: &'a str,
    name: &'a str,
    subresource: &'a str,
}

impl<'a> GkeResource<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let parts: Vec<_> = path.split('/').take(8).collect();
        let [group, version, rest @ ..] = &parts[..] else { return None };
        let (namespace, rest) = match rest {
            // As for the server, a Namespace is in itself.
            ["namespaces", name] | ["namespaces", name, "status" | "finalize"] => (*name, rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index| rest.get(index).copied().unwrap_or_default();
        Some(Self {
            group: if *group == "core" { "" } else { group },
            version,
            namespace,
            resource: rest.first()?,
            name: part(1),
            subresource: part(2),
        })
    }

    /// The path that the server was asked for, from which a policy takes the name and namespace.
    fn uri(&self, verb: &str) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let is_scoped = !self.namespace.is_empty() && self.resource != "namespaces";
        let scope = if is_scoped { ["namespaces", self.namespace] } else { [""; 2] };
        let name = if verb == "create" && self.subresource.is_empty() { "" } else { self.name };
        let parts = [root, self.group, self.version, scope[0], scope[1], self.resource, name];
        uri(parts.into_iter().chain([self.subresource]).filter(|part| !part.is_empty()))
    }

    fn object_ref(&self) -> Vec<u8> {
        let mut object = ObjectWriter::default();
        object.text("resource", self.resource);
        object.text("namespace", self.namespace);
        object.text("name", self.name);
        object.text("apiGroup", self.group);
        object.text("apiVersion", self.version);
        object.text("subresource", self.subresource);
        object.finish()
    }
}

fn uri<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    const RESERVED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#');
    parts.into_iter().map(|part| format!("/{}", utf8_percent_encode(part, RESERVED))).collect()
}
