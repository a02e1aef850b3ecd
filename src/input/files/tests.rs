//! The stream of records, under every way of reading it and under damage.

use std::io::{self, Cursor, Read};

use serde_json::{Value, json};

use super::decode::{DecodedContent, decode};
use super::text::TextSource;
use crate::event::EventKey;
use crate::input::formats::{Unwrapped, Unwrapper};
use crate::pipeline::{Block, Source};

/// Gives at most so many bytes to each read.
pub struct Trickle<R>(pub R, pub usize);

impl<R: Read> Read for Trickle<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let size = self.1.min(into.len());
        self.0.read(&mut into[..size])
    }
}

#[derive(Debug, Default, PartialEq)]
struct Stream {
    records: Vec<(u64, String)>,
    source_rejects: Vec<(u64, Option<String>, String)>,
}

#[derive(Default)]
struct Reading {
    stream: Stream,
    ids: Vec<String>,
    rejected: usize,
}

impl Reading {
    fn add(&mut self, block: &Block) {
        let lossy = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut unwrapper = Unwrapper::default();
        let mut note = |found: Unwrapped| match found {
            Unwrapped::Event(event) => {
                self.ids.push(lossy(&event.text(EventKey::AuditId).unwrap_or_default()));
            }
            Unwrapped::Broken { .. } => self.rejected += 1,
            Unwrapped::Foreign => {}
        };
        for (index, line) in block.bytes().split_inclusive(|&byte| byte == b'\n').enumerate() {
            self.stream.records.push((block.lines.of(index), lossy(line)));
            unwrapper.line(line, &mut note);
        }
        unwrapper.end_block(&mut note);
        for reject in &block.rejects {
            self.rejected += usize::from(reject.cause.is_some());
            let noted = (reject.line, reject.cause.clone(), lossy(&reject.bytes));
            self.stream.source_rejects.push(noted);
        }
    }
}

fn read(text: &[u8], size: usize) -> Reading {
    let stored = Box::new(Trickle(Cursor::new(text.to_vec()), size));
    let DecodedContent::Text(text) = decode(stored, None).unwrap() else { panic!("it is text") };
    let (mut log, mut block) = (TextSource::new("test".into(), text), Block::default());
    let mut reading = Reading::default();
    while log.read(&mut block).unwrap() {
        reading.add(&block);
        block.clear();
    }
    reading
}

/// Its body holds what looks like an event, in every position that a value can have.
fn event(id: u32) -> Value {
    let forged = json!({"auditID": "forged", "verb": "get"});
    let patch = json!([{"text": "}}]}\"}{[\\", "value": forged}, forged, forged]);
    json!({"auditID": id.to_string(), "requestObject": patch, "verb": "patch"})
}

/// Each holds the events 1, 2 and 3.
fn layouts() -> Vec<String> {
    let [a, b, c] = [1, 2, 3].map(event);
    let (start, end) = (&a.to_string()[..30], &a.to_string()[30..]);
    let docker = |text: &str| json!({"log": text, "stream": "stdout"});
    vec![
        format!("{a}\n{b}\r\n\n\0\0{c}"),
        format!("{a}{b} {c}\n"),
        format!("\u{feff}{a:#}\n{b:#}{c:#}\n"),
        format!("{:#}\n", json!([a, b, c])),
        format!("[{a},{b},{c}]\n"),
        format!("[\n{a},\n{b},\n{c}\n]\n"),
        format!("{:#}\n", json!({"a": 1, "items": [a, b, c], "z": {"y": [2]}})),
        format!("{}\n{}\n", json!({"items": [a, b]}), json!({"items": [c]})),
        format!("{:#}\n", json!({"hits": {"hits": [{"doc": a}, {"doc": b}, {"doc": c}]}})),
        format!("node {a}\n{b:#}\nnode {c}\n"),
        format!("1Z stdout P {start}\n1Z stderr F x\n1Z stdout F {end}\n{b}\n{c}\n"),
        format!("{:#}\n", json!([docker(start), docker(&format!("{end}\n")), b, c])),
    ]
}

#[test]
fn every_layout_gives_its_events_however_it_is_read() {
    for text in layouts() {
        let whole = read(text.as_bytes(), usize::MAX);
        for size in [1, 2, 7, 100, usize::MAX] {
            let reading = read(text.as_bytes(), size);
            assert_eq!((reading.ids.join(" "), reading.rejected), ("1 2 3".into(), 0), "{text}");
            assert_eq!(reading.stream, whole.stream, "{text}");
        }
    }
}

#[test]
fn damaged_input_gives_the_same_records_however_it_is_read() {
    let (mut random, layouts) = (fastrand::Rng::with_seed(5), layouts());
    for _ in 0..400 {
        let mut text = [0; 2].map(|_| random.choice(&layouts).unwrap().as_bytes()).concat();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(4..text.len());
            let end = text.len().min(start + random.usize(..3).pow(5));
            let inserted = random.choice(b"\n\n\"{}[],: \\\0x").copied().filter(|_| random.bool());
            text.splice(start..end, inserted);
        }
        let (whole, trickled) = (read(&text, usize::MAX), read(&text, random.usize(8..60)));
        assert_eq!(whole.stream, trickled.stream, "{}", text.escape_ascii());
    }
}

#[test]
fn input_that_is_cut_anywhere_forges_nothing_and_says_so() {
    for text in layouts() {
        for cut in 1..text.len() {
            let reading = read(&text.as_bytes()[..cut], usize::MAX);
            let shown = text.as_bytes()[..cut].escape_ascii();
            assert!("1 2 3".starts_with(&reading.ids.join(" ")), "{:?} from {shown}", reading.ids);
            let rest = text.as_bytes()[cut..].trim_ascii();
            let is_within_last = reading.ids.len() == 2 && rest.len() < 60;
            assert!(!is_within_last || reading.rejected > 0, "{shown}");
        }
    }
}

#[test]
fn a_line_torn_anywhere_costs_no_other_event() {
    let [a, b, c] = [1, 2, 3].map(|id| event(id).to_string());
    for cut in 1..a.len() {
        let reading = read(format!("{}{b}\n{c}\n", &a[..cut]).as_bytes(), usize::MAX);
        // Where a body could go on with an object, a whole event there may be the caller's.
        let is_in_body =
            a[..cut].contains(r#""requestObject":"#) && a[..cut].ends_with([':', ',', '[']);
        let expected = if is_in_body { "3" } else { "2 3" };
        assert_eq!(
            (reading.ids.join(" "), reading.rejected),
            (expected.into(), 1),
            "{}",
            &a[..cut]
        );

        let reading = read(format!("{}\n{b}\n{c}\n", &a[..cut]).as_bytes(), usize::MAX);
        assert_eq!((reading.ids.join(" "), reading.rejected), ("2 3".into(), 1), "{}", &a[..cut]);
    }
}

#[test]
fn what_is_behind_a_tear_is_recovered_in_other_forms_too() {
    let docker = |text: &str| json!({"log": text, "stream": "stdout"});
    let (a, b) = (event(1), event(2));
    let line = format!("{a}\n");
    let pieces = format!("{}\n{}\n{b}\n", docker(&line[..30]), docker(&line[30..]));
    let list = format!("{}\n", json!({"items": [a, b]}));
    for text in [pieces, list, format!("{a:#}\n{b:#}\n"), format!("node {a}\nnode {b}\n")] {
        let reading = read(format!("{}{text}", &text[..13]).as_bytes(), usize::MAX);
        assert_eq!((reading.ids.join(" "), reading.rejected), ("1 2".into(), 1), "{text}");
    }
}

#[test]
fn a_line_that_lost_its_start_forges_nothing() {
    let [a, b] = [1, 2].map(|id| event(id).to_string());
    for cut in 1..a.len() {
        let reading = read(format!("{}\n{b}\n", &a[cut..]).as_bytes(), usize::MAX);
        assert_eq!(reading.ids, ["2"], "{}", &a[cut..]);
        assert!(reading.rejected > 0);
    }
}

#[test]
fn a_broken_item_costs_no_other_item() {
    let [a, b, c] = [1, 2, 3].map(event);
    for text in [format!("[{a},{b},{c}]\n"), format!("{:#}\n", json!({"items": [a, b, c]}))] {
        let reading = read(text.replace(r#""2""#, "two").as_bytes(), usize::MAX);
        assert_eq!((reading.ids.join(" "), reading.rejected), ("1 3".into(), 1), "{text}");
    }
    let unquoted = format!("{a:#}\n{b:#}\n{c:#}\n").replace(r#""2""#, r#""2"#);
    let reading = read(unquoted.as_bytes(), usize::MAX);
    assert_eq!((reading.ids.join(" "), reading.rejected), ("1 3".into(), 1));
}

#[test]
fn a_gzipped_file_shows_that_it_is_slow_before_it_is_decompressed() {
    let line = b"{\"auditID\":\"1\",\"verb\":\"get\"}\n";
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut packed = flate2::read::GzEncoder::new(&line[..], flate2::Compression::fast());
    io::copy(&mut packed, &mut file).unwrap();
    let inputs = super::find(&[file.path().to_owned()]).unwrap();

    let (mut source, mut block) =
        (inputs[0].sources(&Default::default()).remove(0), Block::default());
    assert!(source.read(&mut block).unwrap() && block.bytes().is_empty() && source.is_slow());
    assert!(source.read(&mut block).unwrap());
    assert_eq!(block.bytes(), line);
}
