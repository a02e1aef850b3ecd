//! Notes who owns, creates and deletes the objects around the one that is asked for.

use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;

use super::{Collector, is_busy, list_of};
use crate::commands::history::body::{ObjectMetadata, text_at};
use crate::commands::history::relatives::{Fact, FactKind, generated_prefix};
use crate::commands::history::request::{self, HistoryRequest, status_text};
use crate::event::{Event, EventKey, RefKey};
use crate::query::survey::text;
use crate::request::Outcome;
use crate::request::object::containing_namespace;

impl Collector<'_> {
    pub(super) fn note_facts(
        &mut self,
        event: &Event,
        cluster: Option<&Arc<str>>,
        resource: &str,
        verb: &[u8],
    ) {
        static OWNERS: LazyLock<Finder> = LazyLock::new(|| Finder::new("\"ownerReferences\""));
        let subject = &self.query.subject;
        let is_deletion = verb.starts_with(b"delete");
        let sent = event.get(EventKey::RequestObject).filter(|_| verb != b"patch" && !is_deletion);
        let object = event.get(EventKey::ResponseObject).or(sent);
        let prefix = generated_prefix(&subject.name).filter(|_| {
            verb == b"create"
                && event.get(EventKey::ResponseObject).is_none()
                && event.object_ref(RefKey::Name).is_none()
                && subject
                    .resource
                    .has_resource(&text(event.object_ref(RefKey::ApiGroup)), resource)
        });
        // The owners and creations of busy resources are not noted. The answer to a Pod's deletion
        // still names its owners.
        let is_busy = is_busy(resource);
        let has_owners = || !is_busy && object.is_some_and(|it| OWNERS.find(it.raw()).is_some());
        let is_creation = !is_busy
            && event.object_ref(RefKey::Name).is_some()
            && event.object_ref(RefKey::Subresource).is_none()
            && verb != b"update"
            && event.response_code() == Some(201);
        if !(is_deletion || is_creation || prefix.is_some() || has_owners()) {
            return;
        }
        let namespace = containing_namespace(event);
        let is_near = namespace.is_empty() || subject.may_be_in(&namespace);
        if !is_near || Outcome::of(event) != Outcome::Succeeded {
            return;
        }

        let is_container = matches!(resource, "namespaces" | "customresourcedefinitions");
        let takes_along = is_deletion && (is_container || !request::leaves_orphans(event));
        let deletion = event.time().filter(|_| takes_along).map(|time| {
            let redacted = self.redacted(event);
            let shown = redacted.as_deref().map(Event::parse_edited);
            let is_selected = self.query.selectors.matches(event, cluster.map(|name| &**name));
            Arc::new(HistoryRequest::of(event, shown.as_ref().unwrap_or(event), time, is_selected))
        });
        let mut add = |name: &str, uid: &str, kind| {
            let [namespace, resource, name, uid] =
                [&namespace, resource, name, uid].map(String::from);
            let cluster = cluster.cloned();
            self.findings.facts.push(Fact { cluster, namespace, resource, name, uid, kind });
        };
        let mut objects = Vec::new();
        if verb != b"deletecollection" {
            let mut metadata = object.map(ObjectMetadata::of).unwrap_or_default();
            if let (Some(prefix), Some(sent)) = (prefix, sent)
                && text_at(sent, &["metadata", "generateName"]).starts_with(prefix)
            {
                add(prefix, "", FactKind::Generated(metadata.owners.clone()));
            }
            if metadata.name.is_empty() {
                metadata.name = text(event.object_ref(RefKey::Name)).into_owned();
                metadata.uid = status_text(event, &["details", "uid"]);
            }
            objects.extend(Some(metadata).filter(|it| !it.name.is_empty()));
        } else if let Some(list) = list_of(event) {
            objects.extend(list.items().map(ObjectMetadata::of));
        } else if !request::is_selective(event) {
            objects.push(ObjectMetadata::default());
        }
        let created_at = event.micros(EventKey::RequestReceivedTimestamp).filter(|_| is_creation);
        for ObjectMetadata { name, uid, owners, .. } in objects {
            if !owners.is_empty() {
                add(&name, &uid, FactKind::OwnedBy(owners));
            }
            if let Some(time) = created_at {
                add(&name, &uid, FactKind::Created(time));
            }
            if let Some(deletion) = &deletion {
                add(&name, &uid, FactKind::Deleted(deletion.clone()));
            }
        }
    }
}
