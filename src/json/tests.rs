//! Tests of the scanner, most of them against serde_json and simd-json.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::IgnoredAny;
use serde_json::json;

use super::scan::{find_special, find_special_bytewise};
use super::*;

/// The settings of every property test: a fixed seed, so that a failure comes back.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(0x00a0_d175),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub(crate) fn any_text() -> impl Strategy<Value = String> {
    prop_oneof!["[a-c]{0,3}", "[ -~]{0,70}", "[\\x00-\\x22\\\\é東😀]{0,8}"]
}

pub(crate) fn any_json() -> impl Strategy<Value = serde_json::Value> {
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(|b| json!(b)),
        any::<i64>().prop_map(|n| json!(n)),
        (-1000..1000).prop_map(|n| json!(f64::from(n) / 8.0)),
        any_text().prop_map(|text| json!(text)),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(|items| json!(items)),
            prop::collection::btree_map(any_text(), inner, 0..5).prop_map(|map| json!(map)),
        ]
    })
}

fn written(tree: &serde_json::Value, pretty: bool) -> Vec<u8> {
    if pretty { format!("{tree:#}") } else { tree.to_string() }.into_bytes()
}

fn tree(value: Value) -> serde_json::Value {
    match value.kind() {
        Kind::String => json!(value.as_str().unwrap()),
        Kind::Array => value.items().map(tree).collect(),
        Kind::Object => value
            .members()
            .map(|member| (member.key.as_str().unwrap().into_owned(), tree(member.value)))
            .collect(),
        _ => serde_json::from_slice(value.raw()).unwrap(),
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn reads_the_same_tree_as_both_referees(expected in any_json(), pretty: bool) {
        let text = written(&expected, pretty);
        let found = tree(Value::parse(&text).unwrap());
        prop_assert_eq!(&found, &expected);
        let by_simd_json: serde_json::Value = simd_json::from_slice(&mut text.clone()).unwrap();
        prop_assert_eq!(found, by_simd_json);
    }

    #[test]
    fn judges_damaged_text_as_serde_json_does(
        original in any_json(),
        pretty: bool,
        damage in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],:0-.eEu \n\0\xfft"[..]), 0..3),
            1..3,
        ),
    ) {
        let mut text = written(&original, pretty);
        for (index, byte, how) in damage {
            let at = index.index(text.len() + 1);
            match how {
                0 if at < text.len() => text[at] = byte,
                1 if at < text.len() => drop(text.remove(at)),
                _ => text.insert(at, byte),
            }
        }
        // Skipping a value, serde_json checks the grammar alone, as Go does.
        let referee = serde_json::from_slice::<IgnoredAny>(&text);
        prop_assert_eq!(Value::parse(&text).is_ok(), referee.is_ok(), "{}", text.escape_ascii());
    }

    #[test]
    fn every_prefix_of_a_container_is_cut_short(inner in any_json(), cut: prop::sample::Index) {
        let text = written(&json!([inner]), false);
        let error = Value::parse(&text[..cut.index(text.len())]).unwrap_err();
        prop_assert_eq!(error.cause, Cause::CutShort);
    }

    #[test]
    fn written_strings_read_back(text in any_text()) {
        let mut out = Vec::new();
        write_string(&mut out, text.as_bytes());
        prop_assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
    }

    #[test]
    fn compacting_gives_the_compact_form(value in any_json()) {
        let mut out = Vec::new();
        write_compact(&mut out, &written(&value, true));
        prop_assert_eq!(out, written(&value, false));
    }

    #[test]
    fn any_members_can_be_removed_and_one_added(
        mut map in prop::collection::btree_map("[a-z]", any_json(), 0..6),
        removed: [bool; 6],
        pretty: bool,
        add: bool,
    ) {
        let text = written(&json!(map), pretty);
        let object = Value::parse(&text).unwrap();
        let mut edits = Edits::default();
        if add {
            edits.append(object, br#""NEW":1"#);
            map.insert("NEW".into(), json!(1));
        }
        for (member, _) in object.members().zip(removed).filter(|(_, removed)| *removed) {
            edits.replace(member.value, b"0");
            edits.remove(member);
            map.remove(&*member.key.as_str().unwrap());
        }
        let mut out = Vec::new();
        edits.apply(&text, &mut out);
        prop_assert_eq!(serde_json::from_slice::<serde_json::Value>(&out).unwrap(), json!(map));
    }
}

#[test]
fn the_vector_search_agrees_with_the_bytewise_one() {
    for length in [1, 31, 32, 33, 70] {
        for (byte, place) in (0..=u8::MAX).flat_map(|byte| (0..length).map(move |at| (byte, at))) {
            let mut text = vec![b'x'; length];
            text[place] = byte;
            for from in [0, 1, place, place + 1, length, length + 1] {
                assert_eq!(find_special(&text, from), find_special_bytewise(&text, from));
            }
        }
    }
}

#[test]
fn takes_what_go_takes() {
    let odd: [&[u8]; 5] =
        [b"\"caf\xe9\"", br#""\ud800""#, br#"{"k":1,"k":2}"#, b"1e999", br#""\u0000""#];
    for text in odd {
        assert_eq!(Value::parse(text).map(Value::raw), Ok(text));
    }
    assert_eq!(Value::parse(odd[2]).unwrap().get("k").unwrap().as_i64(), Some(2));
}

#[test]
fn nesting_stops_exactly_at_the_limit() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
    assert!(Value::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
    assert_eq!(Value::parse(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().cause, Cause::TooDeep);
}

#[test]
fn repair_replaces_only_what_unicode_cannot_hold() {
    let odd = b"[\"\\ud83d\\ude00 \\\\ud800 \\ud800\\u0041 \\uDC00 \xe9\"]";
    assert!(!is_unicode(odd));
    let repaired = repair(odd);
    assert_eq!(repaired, "[\"\\ud83d\\ude00 \\\\ud800 \u{fffd}\\u0041 \u{fffd} \u{fffd}\"]");
    assert!(is_unicode(repaired.as_bytes()));
    let item = Value::parse(odd).unwrap().items().next().unwrap();
    assert_eq!(item.as_str().unwrap(), "😀 \\ud800 \u{fffd}A \u{fffd} \u{fffd}");
}

#[test]
fn an_escape_is_undone_at_any_place_in_a_string_of_any_length() {
    for (before, after) in (0..20).flat_map(|before| (0..20).map(move |after| (before, after))) {
        let (before, after) = ("]".repeat(before), "Ü".repeat(after / 2) + &"[".repeat(after % 2));
        let json = format!(r#""{before}\t{after}""#);
        assert_eq!(Value::scanned(json.as_bytes()).as_str().unwrap(), format!("{before}\t{after}"));
    }
}
