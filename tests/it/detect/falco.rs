//! Falco's rule files. The unit tests of `select/condition` have its operators and fields.

use serde_json::{Value, json};

use super::{detect, falco, fired, texts};
use crate::support::event;

/// Requests 1 to 3, by alice, bob and carol.
fn three_users() -> Vec<Value> {
    let users = [("alice", "get"), ("bob b", "delete"), ("carol", "get")];
    let request =
        |(number, (user, verb))| event(number, json!({"user": {"username": user}, "verb": verb}));
    (1..).zip(users).map(request).collect()
}

/// The requests that the rule `R` fires on, as in `13`.
#[track_caller]
fn matching(rules: &str) -> String {
    fired(detect(rules, &three_users(), &[])).concat().replace("R:", "")
}

#[test]
fn lists_are_substituted_as_text() {
    let rule = falco("R", "ka.user.name in (none, people, none)") + "- {list: none, items: []}\n";
    let with = |lists: &str| matching(&format!("{rule}{lists}"));
    assert_eq!(with("- {list: people, items: [alice, bob b]}"), "12");
    assert_eq!(with("- {list: a, items: [carol]}\n- {list: people, items: [a, none]}"), "3");
    assert_eq!(with("- {list: people, items: [a]}\n- {list: a, items: ['\"bob b\"']}"), "2");
    assert_eq!(with("- {list: people, items: [alice]}\n- {list: people, items: [carol]}"), "3");
    assert_eq!(
        with("- {list: people, items: [alice]}\n- {list: people, items: [carol], append: true}"),
        "13"
    );
    assert_eq!(with("- {list: people, items: [people]}"), "");
    assert_eq!(with(""), "");
}

#[test]
fn macros_act_as_if_bracketed_and_appended_text_does_not() {
    let either = "- {macro: m, condition: ka.user.name=alice or ka.verb=delete}\n";
    assert_eq!(matching(&(falco("R", "m and ka.verb=delete") + either)), "2");
    let appended = "- {macro: m, condition: and ka.verb=get, override: {condition: append}}\n";
    assert_eq!(matching(&(falco("R", "not m") + either + appended)), "23");
}

#[test]
fn later_items_edit_earlier_rules() {
    let with =
        |edit: &str| matching(&format!("{}- {{rule: R, {edit}}}", falco("R", "ka.verb=get")));
    assert_eq!(with("condition: and ka.user.name=carol, append: true"), "3");
    assert_eq!(with("condition: ka.verb=delete, override: {condition: replace}"), "2");

    let edits = "
- {rule: Off, enabled: false}
- {rule: R, enabled: false}
- {rule: R, enabled: true, override: {enabled: replace}}
- rule: R
  output: and %toupper(ka.verb)/%3ka.stage|%6ka.verb|%ka.user.groups %ka.impuser.name.
  priority: emergency
  tags: [b, a]
  override: {output: append, priority: replace, tags: append}";
    let rules = falco("Off", "ka.verb=get") + &falco("R", "ka.verb=get") + edits;
    let alerts = detect(&rules, &[event(1, json!({}))], &[]).exits(0).events();
    assert_eq!(texts(&alerts, "message"), ["by alice and GET/Res|get   |(dev) <NA>."]);
    assert_eq!(
        (&alerts[0]["severity"], &alerts[0]["tags"]),
        (&json!("critical"), &json!(["a", "b"]))
    );
    assert_eq!(alerts[0]["fields"]["ka.user.groups"], json!(["dev"]));
}

#[test]
fn exceptions_take_requests_out() {
    let with = |exceptions: &str, more: &str| {
        let rule = falco("R", "ka.verb=get or ka.verb=delete");
        matching(&format!(
            "{rule}  exceptions: [{exceptions}]\n- {{list: l, items: [carol]}}\n{more}"
        ))
    };
    assert_eq!(with("{name: e, fields: ka.user.name, values: [bob b, l]}", ""), "1");
    assert_eq!(with("{name: e, fields: [ka.user.name]}", ""), "123");
    let rows = "{name: e, fields: [ka.user.name, ka.verb], comps: [startswith, in], \
                values: [[a, [get, list]], [b, [get]]]}";
    assert_eq!(with(rows, ""), "23");
    let more = "- {rule: R, exceptions: [{name: e, values: [[bob b, delete]]}], override: {exceptions: append}}";
    assert_eq!(with(rows, more), "3");
    assert_eq!(
        with("{name: e, fields: ka.user.name, comps: endswith anyof, values: [ce, ol]}", ""),
        "2"
    );
}

#[test]
fn all_matching_rules_fire_at_each_stage_unless_the_first_is_asked_for() {
    let rules = falco("B", "ka.verb=get") + &falco("A", "ka.verb exists");
    let stages =
        ["RequestReceived", "ResponseComplete"].map(|stage| event(1, json!({"stage": stage})));
    let all = detect(&rules, &stages, &[]).exits(0).events();
    assert_eq!(texts(&all, "rule"), ["B", "A", "B", "A"]);
    assert_eq!(std::collections::BTreeSet::from_iter(texts(&all, "id")).len(), 4);
    assert_eq!(fired(detect(&rules, &three_users(), &["--first-match"])), ["B:1", "A:2", "B:3"]);
}

#[test]
fn an_event_of_several_megabytes_is_judged() {
    let body =
        json!({"metadata": {"annotations": {"a": "x".repeat(3 << 20)}}, "spec": {"hostPID": true}});
    let large = [event(1, json!({"verb": "create", "requestObject": body}))];
    assert_eq!(fired(detect(&falco("R", "ka.req.pod.host_pid=true"), &large, &[])), ["R:1"]);
}

#[test]
fn the_number_and_the_raw_time_of_an_event_are_numbers_and_a_pointer_needs_no_slash() {
    let with = |condition| matching(&falco("R", condition));
    assert_eq!([with("evt.num>=0"), with("evt.num=0 or ka.verb=delete")], ["123", "2"]);
    assert_eq!([with("evt.rawtime > 999"), with("evt.rawtime.s < 999")], ["123", ""]);
    assert_eq!(
        [with("jevt.value[verb]=get"), with("json.value[user/username]=carol")],
        ["13", "3"]
    );
}
