//! Reads the values of fields from one event.

use std::cell::OnceCell;

use super::body::{BodyPaths, FoundValues};
use super::falco_values::{indented, query_parameter};
use super::item::{FieldValue, Visit};
use super::kinds::{BodyKind, Field, FieldPath};
use super::path::{member, without_dots};
use super::table::{Read, ValueType};
use crate::event::{self, Event, RefKey};
use crate::json::{self, Kind, Value};

pub struct FieldReader<'s, 'a> {
    pub event: &'s Event<'a>,
    pub cluster: Option<&'s str>,
    /// The paths that the fields were named with.
    paths: &'s BodyPaths,
    /// A body is walked when the first field asks for it.
    bodies: [OnceCell<FoundValues<'a>>; 3],
}

impl<'s, 'a> FieldReader<'s, 'a> {
    #[inline]
    pub fn new(event: &'s Event<'a>, cluster: Option<&'s str>, paths: &'s BodyPaths) -> Self {
        Self { event, cluster, paths, bodies: Default::default() }
    }

    /// Appends the field's values as one cell of a table, with commas between them. A string is its
    /// text, null is nothing, and all else is JSON.
    #[inline]
    pub fn write_cell(&self, field: &Field, out: &mut Vec<u8>) {
        if let Field::Named(definition) = field
            && let Read::Written(write) = definition.read
        {
            return write(self.event, out);
        }
        let mut is_first = true;
        self.any_whole(field, &mut |item| {
            out.extend((!std::mem::take(&mut is_first)).then_some(b','));
            if !item.is_null() {
                out.extend_from_slice(&item.text());
            }
            false
        });
    }

    /// The text of each value. There is none if the field is missing.
    pub fn texts(&self, field: &Field) -> Vec<Vec<u8>> {
        let mut texts = Vec::new();
        self.any(field, &mut |item| {
            texts.push(item.text().into_owned());
            false
        });
        texts
    }

    /// Whether `visit` takes one of the field's values.
    #[inline]
    pub fn any(&self, field: &Field, visit: Visit) -> bool {
        if !field.is_dotted() {
            return self.any_whole(field, visit);
        }
        self.any_whole(field, &mut |item| match item {
            FieldValue::Json(list) if list.kind() == Kind::Array => {
                list.items().map(FieldValue::Json).any(|item| !item.is_null() && visit(item))
            }
            _ => !item.is_null() && visit(item),
        })
    }

    /// As [`Self::any`], but a list at the end of a dotted path is one value.
    pub fn any_whole(&self, field: &Field, visit: Visit) -> bool {
        let event = self.event;
        let mut visit_text =
            |text: Option<&[u8]>| text.is_some_and(|text| visit(FieldValue::Text(text)));
        match field {
            Field::Pointer(path) => {
                at_pointer(event, path).is_some_and(|it| visit(FieldValue::Json(it)))
            }
            Field::Dotted(paths) => paths.iter().any(|FieldPath { start, rest }| {
                start.value(event).is_some_and(|value| any_at(value, rest, visit))
            }),
            Field::InBody(body, nodes) => {
                let found = self.found_in(*body);
                nodes.iter().any(|node| {
                    let from = found.partition_point(|(known, _)| known < node);
                    let mut own = found[from..].iter().take_while(|(known, _)| known == node);
                    own.any(|&(_, value)| visit(FieldValue::Json(value)))
                })
            }
            Field::FalcoList(list, taken) => self.any_whole(list, &mut |list| match list {
                FieldValue::Json(list) => {
                    taken.values(list, event).iter().any(|text| visit(FieldValue::Text(text)))
                }
                FieldValue::Text(_) => false,
            }),
            Field::QueryParameter(key) => visit_text(query_parameter(event, key).as_deref()),
            Field::PodName => pod_name(event).is_some_and(|name| visit(FieldValue::Json(name))),
            Field::Clock(clock) => visit_text(clock.read(event).as_deref().map(str::as_bytes)),
            Field::Constant(text) => visit_text(text.as_deref().map(str::as_bytes)),
            Field::Indented => visit_text(Some(&indented(event.root()))),
            Field::Strings => {
                visit(FieldValue::Text(event.as_bytes()))
                    || json::strings_and_keys(event.root())
                        .any(|(text, _)| visit(FieldValue::Json(text)))
            }
            Field::Named(definition) => self.any_of_named(definition.read, visit),
            Field::Cell(inner) => any_written(|out| self.write_cell(inner, out), visit),
            Field::Transformed(transformer, inputs) => {
                let is_list = inputs[0].is_falco_list()
                    || inputs[0].value_type() == Some(ValueType::List)
                    || self.holds_list(&inputs[0]);
                let inputs = inputs.iter().map(|input| self.texts(input)).collect();
                transformer.apply(inputs, is_list).iter().any(|text| visit(FieldValue::Text(text)))
            }
        }
    }

    fn any_of_named(&self, read: Read, visit: Visit) -> bool {
        let mut visit_json = |value: Value| {
            !matches!(value.raw(), b"null" | b"\"\"") && visit(FieldValue::Json(value))
        };
        match read {
            Read::Json(find) => find(self.event).is_some_and(|value| match value.kind() {
                Kind::Array => value.items().any(visit_json),
                _ => visit_json(value),
            }),
            Read::Written(write) => any_written(|out| write(self.event, out), visit),
            Read::Texts(list) => {
                list(self.event).iter().any(|it| visit(FieldValue::Text(it.as_bytes())))
            }
            Read::Cluster => {
                self.cluster.is_some_and(|name| visit(FieldValue::Text(name.as_bytes())))
            }
        }
    }

    /// Whether a dotted path ends at a list, or has gone through one to several values.
    pub fn holds_list(&self, field: &Field) -> bool {
        let mut count = 0;
        field.is_dotted()
            && self.any_whole(field, &mut |item| {
                count += 1;
                count > 1 || matches!(item, FieldValue::Json(value) if value.kind() == Kind::Array)
            })
    }

    fn found_in(&self, body: BodyKind) -> &FoundValues<'a> {
        let value = self.event.get(body.source());
        let is_json_patch = value.is_some_and(|value| value.kind() == Kind::Array);
        let body =
            if body == BodyKind::Written && !is_json_patch { BodyKind::Request } else { body };
        self.bodies[body as usize].get_or_init(|| match (value, body) {
            (None, _) => FoundValues::new(),
            (Some(patch), BodyKind::Written) => self.paths.collect_from_patch(patch),
            (Some(value), _) => self.paths.collect(value),
        })
    }
}

fn any_written(write: impl FnOnce(&mut Vec<u8>), visit: Visit) -> bool {
    let mut text = Vec::new();
    write(&mut text);
    !text.is_empty() && visit(FieldValue::Text(&text))
}

fn at_pointer<'a>(event: &Event<'a>, path: &FieldPath) -> Option<Value<'a>> {
    path.rest.iter().try_fold(path.start.value(event)?, |value, key| match value.kind() {
        Kind::Array => value.items().nth(key.parse().ok()?),
        _ => member(value, key).or_else(|| member(value, &without_dots(key)?)),
    })
}

fn any_at(value: Value, keys: &[String], visit: Visit) -> bool {
    let Some((key, rest)) = keys.split_first() else { return visit(FieldValue::Json(value)) };
    if let (Kind::Array, Ok(index)) = (value.kind(), key.parse()) {
        return value.items().nth(index).is_some_and(|item| any_at(item, rest, visit));
    }
    let mut inside = |object: Value| member(object, key).is_some_and(|it| any_at(it, rest, visit));
    if value.kind() == Kind::Array { value.items().any(inside) } else { inside(value) }
}

fn pod_name<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    let is_pod = event.object_ref(RefKey::Resource)?.is("pods")
        && event.object_ref(RefKey::Subresource).is_none();
    event.get(event::EventKey::ResponseObject).filter(|_| is_pod)?.get("metadata")?.get("name")
}
