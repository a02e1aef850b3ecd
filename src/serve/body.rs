//! Takes a request's body apart as it arrives, holding no more than one item of it.

use anyhow::{Result, anyhow, bail, ensure};

use crate::event::{Event, MAX_EVENT_BYTES, ParseFault};
use crate::json::{Extent, Value};
use crate::untrusted::printable;

/// How much of an item past the size limit is kept with the rejects.
const KEPT_OF_LONG_ITEM: usize = 64 << 10;

pub enum ListItem<'a> {
    Event(&'a Event<'a>),
    /// An item that is no event. In a log it might be another program's line and be skipped, but
    /// here it was sent as an event, so it is rejected.
    Unreadable {
        record: &'a [u8],
        cause: String,
    },
}

/// Finds the `items` of an `EventList` by following strings and brackets, so that a broken item
/// does not take the others with it. All else is gathered, and judged at the end.
#[derive(Default)]
pub struct ListSplitter {
    /// The body so far, without what is inside `items`.
    outline: Vec<u8>,
    place: ListPlace,
    /// Follows the key, value or item that has begun and not ended.
    token: Option<Extent>,
    /// Where in `outline` the last key of the top level starts.
    key_start: usize,
    has_items: bool,
    /// The start of an item whose end is yet to come.
    partial: Vec<u8>,
    is_too_long: bool,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum ListPlace {
    #[default]
    Start,
    Key,
    Value,
    ValueOfItems,
    Items,
    End,
}

impl ListSplitter {
    pub fn memory(&self) -> usize {
        self.outline.capacity() + self.partial.capacity()
    }

    /// Calls `take` for each item that ends in `piece`.
    pub fn feed(&mut self, mut piece: &[u8], take: &mut impl FnMut(ListItem)) -> Result<()> {
        while let Some(&byte) = piece.first() {
            let used = match (self.token.as_mut().map(|token| token.feed(piece)), self.place) {
                // Nearly every item is whole and valid, and needs no other scan than this.
                (None, ListPlace::Items) if let Some(event) = &Event::at_start_of(piece) => {
                    take(ListItem::Event(event));
                    event.as_bytes().len()
                }
                (None, _) => self.between_tokens(byte)?,
                (Some(end), ListPlace::Items) => self.within_item(piece, end, take),
                (Some(end), _) => self.within_outline(piece, end),
            };
            piece = &piece[used..];
        }
        ensure!(
            self.outline.len() <= MAX_EVENT_BYTES,
            "apart from its items, it is longer than the limit of {} MiB for one event",
            MAX_EVENT_BYTES >> 20
        );
        Ok(())
    }

    /// Checks that the body was an `EventList`, or else gives it to `take` as one `Event`.
    pub fn finish(&self, take: &mut impl FnMut(ListItem)) -> Result<()> {
        ensure!(self.place != ListPlace::Start, "it is empty");
        ensure!(self.place != ListPlace::Items, "the JSON is cut short within `items`");
        let outline = Value::parse(&self.outline).map_err(|error| anyhow!("{}", error.cause))?;
        check_list_header(outline, self.has_items)?;
        if outline.get("kind").is_some_and(|kind| kind.is("EventList")) {
            let is_list = |items: Value| matches!(items.raw(), b"[]" | b"null");
            let mut lists = outline.members().filter(|member| member.key.is("items"));
            ensure!(lists.all(|member| is_list(member.value)), "`items` is no array");
            return Ok(());
        }
        ensure!(!self.has_items, "it has `items`, but no `kind`");
        take(ListItem::Event(&Event::parse(&self.outline)?));
        Ok(())
    }

    /// Handles a byte outside any token. Returns 1 if it has used `byte`, or 0 if a token starts
    /// there.
    fn between_tokens(&mut self, byte: u8) -> Result<usize> {
        self.place = match (self.place, byte) {
            (ListPlace::Items, b',' | b'}' | ..=b' ') => return Ok(1),
            (ListPlace::Items, b']') => ListPlace::Value,
            (_, b' ' | b'\t' | b'\n' | b'\r') if self.outline.last() == Some(&b' ') => {
                return Ok(1);
            }
            // One space is kept, so that two tokens do not become one.
            (_, b' ' | b'\t' | b'\n' | b'\r') => {
                self.outline.push(b' ');
                return Ok(1);
            }
            (ListPlace::Start, b'{') => ListPlace::Key,
            (ListPlace::Start, _) => bail!("it is no JSON object"),
            (ListPlace::End, _) => bail!("there is text after the end of the JSON object"),
            (ListPlace::Key, b':') if self.is_at_items() => ListPlace::ValueOfItems,
            (_, b':') => ListPlace::Value,
            (_, b',') => ListPlace::Key,
            (_, b'}') => ListPlace::End,
            (_, b']' | ..b' ') => bail!("unexpected '{}' in the JSON", byte.escape_ascii()),
            (ListPlace::ValueOfItems, b'[') => self.enter_items()?,
            (place, _) => {
                if place == ListPlace::Key {
                    self.key_start = self.outline.len();
                }
                self.token = Some(Extent::default());
                return Ok(0);
            }
        };
        self.outline.push(byte);
        Ok(1)
    }

    fn is_at_items(&mut self) -> bool {
        let key = std::mem::replace(&mut self.key_start, self.outline.len());
        Value::parse(&self.outline[key..]).is_ok_and(|key| key.is("items"))
    }

    fn enter_items(&mut self) -> Result<ListPlace> {
        ensure!(!self.has_items, "it has `items` twice");
        self.has_items = true;
        // A list of something else is refused before its items are taken for rejects.
        if let Ok(so_far) = Value::parse(&[&self.outline[..], b"[]}"].concat()) {
            check_list_header(so_far, true)?;
        }
        Ok(ListPlace::Items)
    }

    fn within_outline(&mut self, piece: &[u8], end: Option<usize>) -> usize {
        let used = end.unwrap_or(piece.len());
        self.outline.extend_from_slice(&piece[..used]);
        self.token.take_if(|_| end.is_some());
        used
    }

    fn within_item(
        &mut self,
        piece: &[u8],
        end: Option<usize>,
        take: &mut impl FnMut(ListItem),
    ) -> usize {
        let used = end.unwrap_or(piece.len());
        self.token.take_if(|_| end.is_some());
        if end.is_some() && self.partial.is_empty() {
            take_whole(&piece[..used], take);
            return used;
        }
        if !self.is_too_long {
            self.partial.extend_from_slice(&piece[..used]);
        }
        if self.partial.len() > MAX_EVENT_BYTES {
            (self.partial, self.is_too_long) = (self.partial[..KEPT_OF_LONG_ITEM].to_vec(), true);
        }
        if end.is_some() {
            let item = std::mem::take(&mut self.partial);
            if std::mem::take(&mut self.is_too_long) {
                let cause = format!("{}; {} KiB are kept", ParseFault::TooLong, item.len() >> 10);
                take(ListItem::Unreadable { record: &item, cause });
            } else {
                take_whole(&item, take);
            }
        }
        used
    }
}

fn take_whole(record: &[u8], take: &mut impl FnMut(ListItem)) {
    match &Event::parse(record) {
        Ok(event) => take(ListItem::Event(event)),
        Err(error) => take(ListItem::Unreadable { record, cause: error.to_string() }),
    }
}

/// Checks `kind` and `apiVersion`, as far as `object` has them.
fn check_list_header(object: Value, has_items: bool) -> Result<()> {
    let shown = |value: Value| {
        printable(&String::from_utf8_lossy(&value.raw()[..value.raw().len().min(80)])).into_owned()
    };
    if let Some(kind) = object.get("kind") {
        let fits = kind.is("EventList") || (kind.is("Event") && !has_items);
        ensure!(fits, "its kind is {}", shown(kind));
    }
    if let Some(version) = object.get("apiVersion") {
        let fits = version.as_bytes().is_some_and(|version| version.starts_with(b"audit.k8s.io/"));
        ensure!(fits, "its apiVersion is {}", shown(version));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::json::tests::{any_json, seeded};

    fn split(body: &[u8], piece_size: usize) -> Result<Vec<String>> {
        let (mut splitter, mut items) = (ListSplitter::default(), Vec::new());
        let mut take = |item: ListItem| match item {
            ListItem::Event(event) => items.push(String::from_utf8_lossy(event.as_bytes()).into()),
            ListItem::Unreadable { record, .. } => {
                items.push(String::from_utf8_lossy(record).into())
            }
        };
        body.chunks(piece_size).try_for_each(|piece| splitter.feed(piece, &mut take))?;
        splitter.finish(&mut take).map(|()| items)
    }

    fn any_item() -> impl Strategy<Value = serde_json::Value> {
        let event = |body| json!({"auditID": "a", "verb": "get", "requestObject": body});
        prop_oneof![any_json(), any_json().prop_map(event)]
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn finds_the_items_however_the_body_is_cut(
            items in proptest::collection::vec(any_item(), 0..4),
            other in any_json(),
            size in prop_oneof![1..60usize, 60..2000usize],
        ) {
            let list = json!({"a": {"items": [1]}, "items": items, "kind": "EventList", "z": other});
            let parse = |text: &String| serde_json::from_str::<serde_json::Value>(text).unwrap();
            let expected: Vec<_> = items.iter().map(|item| parse(&item.to_string())).collect();
            for body in [format!("{list}"), format!("{list:#}\n")] {
                let found = split(body.as_bytes(), size).unwrap();
                prop_assert_eq!(&found.iter().map(parse).collect::<Vec<_>>(), &expected);
            }
        }

        #[test]
        fn any_text_comes_to_an_end(body in r#"\{("items":\[)?[\[\]{}:,"\\a \x00]{0,20}"#) {
            prop_assert!(split(body.as_bytes(), 3).is_err());
        }
    }

    #[test]
    fn a_broken_item_leaves_the_others_whole() {
        let body = br#"{"kind":"EventList","items":[{"a":1},{"b":,"]"},oops,{"c":3}]}"#;
        assert_eq!(split(body, 5).unwrap(), [r#"{"a":1}"#, r#"{"b":,"]"}"#, "oops", r#"{"c":3}"#]);
    }

    #[test]
    fn an_item_past_the_limit_is_not_held() {
        let long = "x".repeat(MAX_EVENT_BYTES);
        let mut splitter = ListSplitter::default();
        let mut kept = Vec::new();
        let mut take = |item: ListItem| match item {
            ListItem::Event(event) => kept.push(Ok(event.as_bytes().len())),
            ListItem::Unreadable { record, cause } => kept.push(Err((record.len(), cause))),
        };
        splitter.feed(br#"{"kind":"EventList","items":[""#, &mut take).unwrap();
        splitter.feed(long.as_bytes(), &mut take).unwrap();
        assert!(splitter.memory() < 1 << 20);
        splitter.feed(br#"",{"auditID":"a","verb":"get"}]}"#, &mut take).unwrap();
        let cause = "longer than the limit of 128 MiB for one event; 64 KiB are kept";
        assert_eq!(kept, [Err((64 << 10, cause.into())), Ok(28)]);
    }

    #[test]
    fn a_body_that_is_no_list_or_event_is_refused_with_the_cause() {
        for (body, cause) in [
            (" ", "it is empty"),
            ("[]", "it is no JSON object"),
            ("{}", "a JSON object, but no audit event"),
            (r#"{"kind":"PodList","items":["#, r#"its kind is "PodList""#),
            (r#"{"kind":"EventList","apiVersion":"v1"}"#, r#"its apiVersion is "v1""#),
            (r#"{"kind":"EventList","items":{}}"#, "`items` is no array"),
            (r#"{"kind":"EventList","items":[{}"#, "the JSON is cut short within `items`"),
            (r#"{"kind":"EventList","items":[]"#, "the JSON is cut short"),
            (r#"{"kind":"EventList","items":[],"items":[]}"#, "it has `items` twice"),
            (r#"{"kind":"EventList"}{}"#, "there is text after the end of the JSON object"),
            (r#"{"items":[]}"#, "it has `items`, but no `kind`"),
        ] {
            assert_eq!(split(body.as_bytes(), 7).unwrap_err().to_string(), cause, "{body}");
        }
    }
}
