//! Sigma's correlations. `tests/real/test_sigma.py` compares random ones with SQL.

use serde_json::{Value, json};

use super::{correlation, detect, event_at, fired, sigma, texts};

fn base_rules() -> String {
    let rule = |verb| sigma(verb, &format!("s: {{verb: {verb}}}, condition: s"));
    rule("get") + &rule("list")
}

/// Each request is `SECONDS VERB USER NAME`. They are numbered from 1.
fn requests(text: &str) -> Vec<Value> {
    let request = |(number, text): (u64, &str)| {
        let words = Vec::from_iter(text.split_whitespace());
        let changes = json!({"verb": words[1], "user": {"username": words[2]}, "objectRef": {"name": words[3]}});
        event_at(number, words[0].parse().unwrap(), changes)
    };
    (1..).zip(text.split(',')).map(request).collect()
}

#[track_caller]
fn windows(keys: &str, events: &str) -> Vec<String> {
    let keys = format!("{keys}, group-by: [user.username], timespan: 10s");
    let all = fired(detect(&(base_rules() + &correlation("C", &keys)), &requests(events), &[]));
    all.iter().filter_map(|alert| alert.strip_prefix("C:")).map(String::from).collect()
}

const THREE_GETS: &str = "type: event_count, rules: [get], condition: {gte: 3}";

#[test]
fn a_window_slides_includes_its_ends_and_fires_once_for_a_timespan() {
    assert_eq!(
        windows(THREE_GETS, "0 get a x, 6 get a x, 11 get a x, 12 get b x, 16 get A x"),
        ["2,3,5"]
    );
    let steady = Vec::from_iter((0..8).map(|step| format!("{} get a x", step * 4))).join(",");
    assert_eq!(windows(THREE_GETS, &steady), ["1,2,3", "4,5,6"]);
}

#[test]
fn the_logs_of_two_servers_may_come_one_after_the_other() {
    let events = "1 get a x, 9 get a x, 9000 get a x, 0 get b x, 5 get a x, 9001 get a x";
    assert_eq!(windows(THREE_GETS, events), ["1,5,2"]);
}

#[test]
fn each_type_has_its_measure() {
    let of_name = |kind, bound| {
        format!("type: {kind}, rules: [get], condition: {{field: objectRef.name, {bound}}}")
    };
    let events = "0 get a 1, 1 get a 1, 2 get a 7, 3 get a word, 4 get a 3, 20 get a 2";
    assert_eq!(windows(&of_name("value_count", "gt: 2"), events), ["1,2,3,4"]);
    assert_eq!(windows(&of_name("value_sum", "gte: 10"), events), ["1,2,3,5"]);
    assert_eq!(windows(&of_name("value_avg", "gt: 1, lt: 3"), events), ["6"]);
    assert_eq!(windows(&of_name("value_percentile", "percentile: 75, eq: 4"), events), ["1,2,3"]);

    let steady = (1..60).map(|step| format!("{} get a 1", step / 2));
    let after_huge =
        Vec::from_iter(["0 get a 1e300".to_owned()].into_iter().chain(steady)).join(",");
    assert_eq!(windows(&of_name("value_sum", "eq: 22"), &after_huge).len(), 2);

    let events = "0 list a x, 1 get a x, 30 get b x, 31 list b x, 40 get c x, 51 list c x";
    assert_eq!(windows("type: temporal, rules: [get, list]", events), ["1,2", "3,4"]);
    assert_eq!(windows("type: temporal_ordered, rules: [get, list]", events), ["3,4"]);
}

#[test]
fn requests_are_counted_and_not_their_stages_or_rules() {
    let rules = base_rules()
        + &sigma("any", "s: {verb: '*'}, condition: s")
        + &correlation(
            "C",
            "type: event_count, rules: [get, any], timespan: 1m, condition: {gte: 2}",
        );
    let stage = |number, stage| event_at(number, 0, json!({"stage": stage}));
    let mut events = vec![stage(1, "RequestReceived"), stage(1, "ResponseComplete")];
    assert_eq!(fired(detect(&rules, &events, &[])), [""; 0]);
    events.push(stage(2, "RequestReceived"));
    assert_eq!(fired(detect(&rules, &events, &[])), ["C:1,2"]);
}

#[test]
fn correlations_chain_and_match_up_fields_by_alias() {
    let burst = format!("{THREE_GETS}, group-by: [user.username], timespan: 10s");
    let then = "type: temporal_ordered, rules: [burst, list], timespan: 1m, group-by: [who], \
                aliases: {who: {burst: user.username, list: objectRef.name}}";
    let rules = base_rules() + &correlation("burst", &burst) + &correlation("then", then);
    let events = requests("0 get a x, 1 get a x, 2 get a x, 30 list b b, 40 list b a");
    let alerts = detect(&rules, &events, &[]).exits(0).events();
    assert_eq!(
        texts(&alerts, "message"),
        ["2 rules matched in order within 1m, with objectRef.name=a"]
    );
    assert_eq!(alerts[0]["audit_ids"], json!(["1", "2", "3", "5"]));

    let generating = rules.replace("group-by: [who]", "generate: true, group-by: [who]");
    assert_eq!(
        fired(detect(&generating, &events, &[])),
        ["burst:1,2,3", "list:4", "list:5", "then:1,2,3,5"]
    );
    assert_eq!(
        fired(detect(&generating, &events, &["--disable-rule", "then", "--disable-rule", "list"])),
        ["burst:1,2,3"]
    );
}

/// The limit is reached with few events by windows of 100 requests that feed another correlation.
#[test]
fn forgetting_a_request_that_is_still_needed_is_a_finding() {
    let rules = |timespan| {
        let keys = |rule, bound| {
            format!(
                "type: event_count, rules: [{rule}], timespan: {timespan}, condition: {{gte: {bound}}}"
            )
        };
        base_rules()
            + &correlation("inner", &keys("get", 1))
            + &correlation("outer", &keys("inner", 40_000))
    };
    let events = Vec::from_iter((0..1500).map(|number| event_at(number, number as i64, json!({}))));
    detect(&rules("100s"), &events, &[]).exits(0);
    detect(&rules("1h"), &events, &[]).exits(1).says("had to be forgotten for: outer");
}

#[test]
fn a_value_count_of_several_fields_counts_their_combinations() {
    let keys =
        "type: value_count, rules: [get, list], condition: {field: [verb, objectRef.name], gte: 3}";
    assert_eq!(windows(keys, "1 get a x, 2 get a x, 3 list a x, 4 get a y"), ["1,2,3,4"]);
}

#[test]
fn a_window_keeps_only_the_start_of_a_long_audit_id() {
    let mut events = requests("1 get a x, 2 get a x, 3 get a x");
    events[1]["auditID"] = json!("é".repeat(500));
    let rules = base_rules() + &correlation("C", &format!("{THREE_GETS}, timespan: 1m"));
    assert_eq!(fired(detect(&rules, &events, &[])), [format!("C:1,{}…,3", "é".repeat(32))]);
}
