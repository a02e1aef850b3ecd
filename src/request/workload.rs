//! Which workload a pod, a ReplicaSet or a Job belongs to.

use super::controllers::is_task_of_caller;
use crate::event::{Event, EventKey, RefKey};
use crate::json::Value;

/// The resource and the name of a workload, within the namespace of the request.
pub type WorkloadName = (String, String);

/// The name that a request gives its object, or else the prefix for a generated one.
fn written_name(event: &Event) -> Option<String> {
    let in_body = |key| event.get(EventKey::RequestObject)?.get("metadata")?.get(key);
    let names = [event.object_ref(RefKey::Name), in_body("name"), in_body("generateName")];
    names.into_iter().flatten().filter_map(Value::as_str).find(|it| !it.is_empty()).map(Into::into)
}

/// The object that a request writes.
pub fn written_workload(event: &Event) -> Option<WorkloadName> {
    Some((event.object_ref(RefKey::Resource)?.as_str()?.into_owned(), written_name(event)?))
}

/// The workloads whose template a controller copies with this request, the nearest first: a pod's
/// ReplicaSet, and then the Deployment that its name points to. It is empty for any other request.
pub fn copied_templates(event: &Event) -> Vec<WorkloadName> {
    let owner = || {
        let owners = event.get(EventKey::RequestObject)?.get("metadata")?.get("ownerReferences")?;
        let controls = |it: &Value| it.get("controller").is_some_and(|it| it.raw() == b"true");
        let owner = owners.items().find(controls)?;
        let text = |key| owner.get(key).and_then(Value::as_str).unwrap_or_default().into_owned();
        Some((text("kind").to_lowercase() + "s", text("name")))
    };
    let Some((resource, name)) = owner().filter(|_| is_task_of_caller(event)) else {
        return Vec::new();
    };
    let parent = match resource.as_str() {
        "replicasets" => Some("deployments"),
        "jobs" => Some("cronjobs"),
        _ => None,
    };
    let parent = parent.zip(name.rsplit_once('-'));
    let parent = parent.map(|(resource, (stem, _))| (resource.to_owned(), stem.to_owned()));
    [(resource, name)].into_iter().chain(parent).collect()
}

/// The name of the workload, which stays the same from one of its pods or Jobs to the next.
pub fn lasting_name(event: &Event) -> Option<String> {
    let (resource, name) = copied_templates(event).pop().or_else(|| written_workload(event))?;
    if !matches!(resource.as_str(), "pods" | "jobs") {
        return Some(name);
    }
    // The server generates five of these letters, or of digits.
    let is_generated = |part: &str| {
        part.is_empty()
            || part.contains(|it: char| it.is_ascii_digit())
            || part.len() == 5 && !part.contains(['a', 'e', 'i', 'o', 'u', 'y'])
    };
    let mut parts = name.split('-');
    let first = parts.next().into_iter();
    Some(Vec::from_iter(first.chain(parts.take_while(|part| !is_generated(part)))).join("-"))
}
