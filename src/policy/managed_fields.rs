//! `omitManagedFields`: removes `metadata.managedFields` from an object, from the items of a list
//! and from the rows of a Table, and from nowhere else.
//!
//! The walk descends while it scans, so each byte of a body is passed once.

use crate::event::{Event, EventKey, Level};
use crate::json::{Edits, Member, ObjectScan, Value, skip_space, value_end};

/// Removes the managed fields from the bodies that `level` keeps.
pub fn plan_edits(event: &Event, level: Level, edits: &mut Edits) {
    // The server logs a patch as the client's own bytes, and removes nothing from it.
    if level >= Level::Request && !event.get(EventKey::Verb).is_some_and(|verb| verb.is("patch")) {
        for body in event.members(EventKey::RequestObject) {
            strip(body.value.raw(), edits);
        }
    }
    if level == Level::RequestResponse {
        for body in event.members(EventKey::ResponseObject) {
            strip(body.value.raw(), edits);
        }
    }
}

/// Strips one body. Like the server, it changes nothing if `items` holds anything but objects.
fn strip(text: &[u8], edits: &mut Edits) -> Option<()> {
    let body = BodyScan(text);
    // A single object, the usual case, needs no allocation.
    let (mut own, mut others, mut in_rows) = (None, Vec::new(), Vec::new());
    let (mut is_table, mut is_meta) = (false, false);
    body.object(0, |key, at| match &*key.as_bytes()? {
        b"metadata" => body.metadata(at, &mut |found| others.extend(own.replace(found))),
        b"items" => body.array(at, |item| {
            (text[item] == b'{').then(|| body.item(item, &mut |found| others.push(found)))?
        }),
        b"rows" => body.array(at, |row| {
            body.within(row, "object", |item| body.item(item, &mut |found| in_rows.push(found)))
        }),
        b"kind" => body.skip(at).inspect(|&end| is_table = body.value(at, end).is("Table")),
        b"apiVersion" => body.skip(at).inspect(|&end| {
            is_meta =
                body.value(at, end).as_bytes().is_some_and(|v| v.starts_with(b"meta.k8s.io/"));
        }),
        _ => body.skip(at),
    })?;
    if is_table && is_meta {
        others.append(&mut in_rows);
    }
    own.into_iter().chain(others).for_each(|member| edits.remove(member));
    Some(())
}

/// Scans valid JSON. Each method takes the offset of a value and returns the offset of its end.
#[derive(Clone, Copy)]
struct BodyScan<'a>(&'a [u8]);

impl<'a> BodyScan<'a> {
    fn item(self, at: usize, found: &mut impl FnMut(Member<'a>)) -> Option<usize> {
        self.within(at, "metadata", |metadata| self.metadata(metadata, found))
    }

    fn metadata(self, at: usize, found: &mut impl FnMut(Member<'a>)) -> Option<usize> {
        self.object(at, |key, start| {
            let end = self.skip(start)?;
            if key.is("managedFields") {
                found(Member { key, value: self.value(start, end) });
            }
            Some(end)
        })
    }

    fn within(
        self,
        at: usize,
        wanted: &str,
        mut scan: impl FnMut(usize) -> Option<usize>,
    ) -> Option<usize> {
        self.object(at, |key, start| if key.is(wanted) { scan(start) } else { self.skip(start) })
    }

    fn object(
        self,
        at: usize,
        mut scan_member: impl FnMut(Value<'a>, usize) -> Option<usize>,
    ) -> Option<usize> {
        if self.0.get(at) != Some(&b'{') {
            return self.skip(at);
        }
        let mut object = ObjectScan::open(self.0, at);
        while let Some(key) = object.next_key().ok()? {
            let end = scan_member(self.value(key.start, key.end), object.value_start())?;
            object.value_ended(end).ok()?;
        }
        Some(object.end())
    }

    fn array(self, at: usize, mut scan_item: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        if self.0.get(at) != Some(&b'[') {
            return self.skip(at);
        }
        let mut at = skip_space(self.0, at + 1);
        loop {
            match self.0.get(at)? {
                b']' => return Some(at + 1),
                b',' => at = skip_space(self.0, at + 1),
                _ => at = skip_space(self.0, scan_item(at)?),
            }
        }
    }

    fn skip(self, at: usize) -> Option<usize> {
        value_end(self.0, at, 0).ok()
    }

    fn value(self, start: usize, end: usize) -> Value<'a> {
        Value::scanned(&self.0[start..end])
    }
}
