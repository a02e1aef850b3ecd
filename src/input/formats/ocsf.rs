//! Amazon Security Lake: OCSF's API Activity for EKS, converted to events as far as it allows.

use super::envelope::{Envelope, Inside};
use super::object::ObjectWriter;
use crate::json::{Kind, Value};

const API_ACTIVITY: i64 = 6003;

pub fn open<'a>(envelope: &Envelope<'a>) -> Option<Inside<'a>> {
    let is_api_activity = envelope.get("class_uid")?.as_i64() == Some(API_ACTIVITY);
    let record = OcsfRecord(envelope.json);
    let version = record.get("metadata.product.version").and_then(Value::as_bytes);
    let is_audit = version.is_some_and(|version| version.starts_with(b"audit.k8s.io/"))
        || record.get("metadata.product.name").is_some_and(|name| name.is("Amazon EKS"));
    // CloudTrail's records are of the same class.
    Some(if is_api_activity && is_audit {
        Inside::Converted(Ok(record.convert()), None)
    } else {
        Inside::Foreign
    })
}

#[derive(Clone, Copy)]
struct OcsfRecord<'a>(Value<'a>);

impl<'a> OcsfRecord<'a> {
    fn get(self, path: &str) -> Option<Value<'a>> {
        path.split('.').try_fold(self.0, Value::get).filter(|value| value.kind() != Kind::Null)
    }

    /// An object with a key for each path that has a value.
    fn pick(self, paths: &[(&str, &str)]) -> ObjectWriter {
        let mut object = ObjectWriter::default();
        for (key, path) in paths {
            self.get(path).iter().for_each(|value| object.json(key, value.raw()));
        }
        object
    }

    /// Bodies and times keep OCSF's spelling here, and are restored like those of any exporter.
    fn convert(self) -> Vec<u8> {
        let mut event = self.pick(&[
            ("level", "metadata.log_level"),
            ("auditID", "api.request.uid"),
            ("stage", "message"),
            ("requestURI", "http_request.url.path"),
            ("verb", "api.operation"),
            ("userAgent", "http_request.user_agent"),
            ("requestObject", "api.request.data"),
            ("responseObject", "api.response.data"),
        ]);
        for (key, path) in [("requestReceivedTimestamp", "start_time"), ("stageTimestamp", "time")]
        {
            let time = self.get(&format!("{path}_dt")).or(self.get(path));
            time.iter().for_each(|time| event.json(key, time.raw()));
        }
        let mut user = self.pick(&[("username", "actor.user.name"), ("uid", "actor.user.uid")]);
        let groups = self.get("actor.user.groups").into_iter().flat_map(Value::items);
        user.list("groups", groups.filter_map(|group| group.get("name")));
        event.json("user", &user.finish());
        let proxies = self.get("src_endpoint.intermediate_ips").into_iter().flat_map(Value::items);
        event.list("sourceIPs", self.get("src_endpoint.ip").into_iter().chain(proxies));

        let resource = self.get("resources").and_then(|all| all.items().next()).map(OcsfRecord);
        if let Some(resource) = resource.filter(|resource| resource.get("type").is_some()) {
            event.json("objectRef", &self.object_ref(resource));
        }
        if self.get("api.response.code").is_some() {
            let status = self.pick(&[
                ("message", "api.response.error_message"),
                ("reason", "api.response.error"),
                ("code", "api.response.code"),
            ]);
            event.json("responseStatus", &status.finish());
        }
        let unmapped = self.get("unmapped").into_iter().flat_map(Value::members);
        for member in unmapped {
            let key = member.key.as_str().unwrap_or_default();
            if key.starts_with("annotations") || key.starts_with("impersonatedUser") {
                event.json(&key, member.value.raw());
            }
        }
        event.finish()
    }

    /// OCSF has no subresource, so that comes from the path: `…/RESOURCE/NAME/SUBRESOURCE`.
    fn object_ref(self, resource: OcsfRecord) -> Vec<u8> {
        let paths =
            [("resource", "type"), ("namespace", "namespace"), ("name", "name"), ("uid", "uid")];
        let mut object = resource.pick(&paths);
        let uri = self.get("http_request.url.path").and_then(Value::as_str).unwrap_or_default();
        let parts: Vec<_> = uri.split('?').next().unwrap_or_default().split('/').take(9).collect();
        let (group, rest) = match &parts[..] {
            ["", "apis", group, _, rest @ ..] => (*group, rest),
            ["", "api", _, rest @ ..] => ("", rest),
            _ => ("", &[][..]),
        };
        object.text("apiGroup", group);
        object.text("apiVersion", self.get("api.version").and_then(Value::as_str).as_deref());
        let rest = match rest {
            ["namespaces", _, "status" | "finalize"] => rest,
            ["namespaces", _, within @ ..] => within,
            _ => rest,
        };
        object.text("subresource", rest.get(2).copied());
        object.finish()
    }
}
