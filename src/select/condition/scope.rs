//! Reads the fields of one event, and evaluates tests on them.

use std::cell::OnceCell;

use super::expr::{Expr, Test, Tests};
use super::predicate::{Predicate, Relation};
use crate::event::path::member;
use crate::event::{self, Event, RefField};
use crate::field::{Body, Field, Found, Item, Path, Visit, indented, query_parameter};
use crate::json::{self, Kind, Value};

pub struct Scope<'s, 'a> {
    pub event: &'s Event<'a>,
    tests: &'s Tests,
    /// A body is walked when the first test asks for it.
    bodies: [OnceCell<Found<'a>>; 3],
}

impl<'s, 'a> Scope<'s, 'a> {
    #[inline]
    pub fn new(event: &'s Event<'a>, tests: &'s Tests) -> Self {
        Self { event, tests, bodies: Default::default() }
    }

    pub fn holds(&self, expr: &Expr) -> bool {
        expr.holds(&|id| self.passes(self.tests.get(id)))
    }

    pub fn passes(&self, Test { field, predicate }: &Test) -> bool {
        let exists = || self.any_whole(field, &mut |_| true);
        match predicate {
            Predicate::Exists => exists(),
            Predicate::Null => !exists() || self.any_whole(field, &mut |item| item.is_null()),
            Predicate::Every(inner) => {
                exists() && !self.any(field, &mut |item| !inner.accepts(&item.text()))
            }
            Predicate::Related(relation, other) => {
                let others = self.texts(other);
                let is_related = |item: Item| relation.holds_for_any(&item.text(), &others);
                if *relation == Relation::Subset {
                    exists()
                        && !others.is_empty()
                        && !self.any(field, &mut |item| !is_related(item))
                } else {
                    self.any(field, &mut |item| is_related(item))
                }
            }
            _ => self.any(field, &mut |item| predicate.accepts(&item.text())),
        }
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
            Item::Json(list) if list.kind() == Kind::Array => {
                list.items().map(Item::Json).any(|item| !item.is_null() && visit(item))
            }
            _ => !item.is_null() && visit(item),
        })
    }

    /// As [`Self::any`], but a list at the end of a dotted path is one value.
    pub fn any_whole(&self, field: &Field, visit: Visit) -> bool {
        let event = self.event;
        let mut visit_text = |text: Option<&[u8]>| text.is_some_and(|text| visit(Item::Text(text)));
        match field {
            Field::Pointer(path) => at_pointer(event, path).is_some_and(|it| visit(Item::Json(it))),
            Field::Dotted(paths) => paths.iter().any(|Path { start, rest }| {
                start.value(event).is_some_and(|value| any_at(value, rest, visit))
            }),
            Field::InBody(body, nodes) => {
                let found = self.found_in(*body);
                nodes.iter().any(|node| {
                    let from = found.partition_point(|(known, _)| known < node);
                    let mut own = found[from..].iter().take_while(|(known, _)| known == node);
                    own.any(|&(_, value)| visit(Item::Json(value)))
                })
            }
            Field::FalcoList(list, taken) => self.any_whole(list, &mut |list| match list {
                Item::Json(list) => {
                    taken.values(list, event).iter().any(|text| visit(Item::Text(text)))
                }
                Item::Text(_) => false,
            }),
            Field::QueryParameter(key) => visit_text(query_parameter(event, key).as_deref()),
            Field::PodName => pod_name(event).is_some_and(|name| visit(Item::Json(name))),
            Field::Clock(clock) => visit_text(clock.read(event).as_deref().map(str::as_bytes)),
            Field::Constant(text) => visit_text(text.as_deref().map(str::as_bytes)),
            Field::Indented => visit_text(Some(&indented(event.root()))),
            Field::Strings => json::strings(event.root()).any(|text| visit(Item::Json(text))),
            Field::Derived(derived) => {
                derived.values(event).iter().any(|text| visit(Item::Text(text.as_bytes())))
            }
            Field::Transformed(transformer, inputs) => {
                let is_list = inputs[0].is_falco_list() || self.holds_list(&inputs[0]);
                let inputs = inputs.iter().map(|input| self.texts(input)).collect();
                transformer.apply(inputs, is_list).iter().any(|text| visit(Item::Text(text)))
            }
        }
    }

    /// Whether a dotted path ends at a list, or has gone through one to several values.
    pub fn holds_list(&self, field: &Field) -> bool {
        let mut count = 0;
        field.is_dotted()
            && self.any_whole(field, &mut |item| {
                count += 1;
                count > 1 || matches!(item, Item::Json(value) if value.kind() == Kind::Array)
            })
    }

    fn found_in(&self, body: Body) -> &Found<'a> {
        let value = self.event.get(body.source());
        let is_json_patch = value.is_some_and(|value| value.kind() == Kind::Array);
        let body = if body == Body::Written && !is_json_patch { Body::Request } else { body };
        self.bodies[body as usize].get_or_init(|| match (value, body) {
            (None, _) => Found::new(),
            (Some(patch), Body::Written) => self.tests.paths.collect_from_patch(patch),
            (Some(value), _) => self.tests.paths.collect(value),
        })
    }
}

fn at_pointer<'a>(event: &Event<'a>, path: &Path) -> Option<Value<'a>> {
    path.rest.iter().try_fold(path.start.value(event)?, |value, key| match value.kind() {
        Kind::Array => value.items().nth(key.parse().ok()?),
        _ => member(value, key),
    })
}

fn any_at(value: Value, keys: &[String], visit: Visit) -> bool {
    let Some((key, rest)) = keys.split_first() else { return visit(Item::Json(value)) };
    if let (Kind::Array, Ok(index)) = (value.kind(), key.parse()) {
        return value.items().nth(index).is_some_and(|item| any_at(item, rest, visit));
    }
    let mut inside = |object: Value| member(object, key).is_some_and(|it| any_at(it, rest, visit));
    if value.kind() == Kind::Array { value.items().any(inside) } else { inside(value) }
}

fn pod_name<'a>(event: &Event<'a>) -> Option<Value<'a>> {
    let is_pod = event.object_ref(RefField::Resource)?.is("pods")
        && event.object_ref(RefField::Subresource).is_none();
    event.get(event::Field::ResponseObject).filter(|_| is_pod)?.get("metadata")?.get("name")
}
