//! Picks out the events that are about the object.

use std::sync::Arc;

use memchr::memmem;

use super::{Collector, leaves_object_alone, list_of};
use crate::commands::history::body::{at, text_at};
use crate::commands::history::record::{
    ObjectEvent, ObjectMention, ObjectPlace, ObjectRecord, is_of_resource,
};
use crate::commands::history::request::{HistoryRequest, is_selective};
use crate::event::{Event, EventKey, RefKey};
use crate::query::survey::text;
use crate::request::object::containing_namespace;

impl Collector<'_> {
    pub(super) fn note_record(
        &mut self,
        event: &Event,
        cluster: Option<&Arc<str>>,
        plural: &str,
        is_read: bool,
    ) {
        let subject = &self.query.subject;
        let verb = text(event.get(EventKey::Verb));
        let is_for_many = verb == "list" || verb == "deletecollection";
        let answer = event.get(EventKey::ResponseObject);
        // Only the answer has a name that the server has generated.
        let is_named = match (text(event.object_ref(RefKey::Name)), answer) {
            (name, Some(answer)) if name.is_empty() && verb == "create" => {
                at(answer, &["metadata", "name"]).is_some_and(|name| name.is(&subject.name))
            }
            (name, _) => name == subject.name,
        };
        if !(is_named || is_for_many) || leaves_object_alone(event, is_read) {
            return;
        }

        let namespace = containing_namespace(event);
        let mut found = Vec::new();
        if !is_for_many {
            found.push((namespace, None, ObjectMention::Named));
        } else if let Some(items) = self.find_in_list(event) {
            let is_whole = answer.is_some_and(|list| is_of_resource(event, list));
            for (index, namespace) in items {
                found.push((namespace, is_whole.then_some(index), ObjectMention::Named));
            }
        } else if !is_read && !was_refused_outright(event) {
            let is_of_all = matches!(event.response_code(), Some(..400)) && !is_selective(event);
            let mention = if is_of_all { ObjectMention::AmongAll } else { ObjectMention::Perhaps };
            found.push((namespace, None, mention));
        }
        if found.is_empty() && !is_read {
            found.push((containing_namespace(event), None, ObjectMention::NotAmong));
        }
        found.retain(|(namespace, ..)| subject.may_be_in(namespace));
        if found.is_empty() {
            return;
        }
        let Some(time) = event.time() else {
            self.findings.undated += u64::from(!is_read);
            return;
        };

        let redacted = self.redacted(event);
        let shown = redacted.as_deref().map(Event::parse_edited);
        let resource = match subject.is_built_in() {
            true => plural.to_owned(),
            false => format!("{plural}.{}", text(event.object_ref(RefKey::ApiGroup))),
        };
        for (namespace, item, mention) in found {
            let source = ObjectEvent { event, shown: shown.as_ref().unwrap_or(event), item };
            let place =
                ObjectPlace { cluster: cluster.cloned(), namespace, resource: resource.clone() };
            let is_selected = self.query.selectors.matches(event, cluster.map(|name| &**name));
            let request = HistoryRequest::of(event, source.shown, time, is_selected);
            let record = ObjectRecord::new(&source, request, place, mention);
            self.findings.records.extend(record.tells_of_object().then_some(record));
        }
    }

    /// The index and namespace of each item in the answer's list that has the object's name.
    /// Returns `None` if the answer has no list.
    fn find_in_list(&self, event: &Event) -> Option<Vec<(usize, String)>> {
        let name = &self.query.subject.name;
        let list = event.get(EventKey::ResponseObject)?;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte));
        let is_read = event.get(EventKey::Verb).is_some_and(|verb| verb.is("list"));
        let lacks_name = || memmem::find(list.raw(), format!("\"{name}\"").as_bytes()).is_none();
        if is_read && is_plain && lacks_name() {
            return Some(Vec::new());
        }
        let has_name = |item| text(at(item, &["metadata", "name"])) == **name;
        let items = list_of(event)?.items().enumerate().filter(|&(_, item)| has_name(item));
        let namespace = |item| text_at(item, &["metadata", "namespace"]);
        Some(items.map(|(index, item)| (index, namespace(item))).collect())
    }
}

/// Whether the server refused the request before acting on it. A `deletecollection` that fails in
/// any other way may have deleted some of the objects.
fn was_refused_outright(event: &Event) -> bool {
    let decision =
        event.get(EventKey::Annotations).and_then(|it| it.get("authorization.k8s.io/decision"));
    matches!(event.response_code(), Some(401 | 404 | 405 | 429))
        || decision.is_some_and(|decision| decision.is("forbid"))
}
