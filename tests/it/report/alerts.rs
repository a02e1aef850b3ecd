//! The incidents and the alerts of a report.

use serde_json::{Value, json};

use super::{columns, log, report, report_with, sum};
use crate::detect::requests::events_of;
use crate::detect::sigma;
use crate::support::{Folder, event, probes, run};

fn binding_of_cluster_admin(number: u64, user: &str) -> Value {
    let body = json!({"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
                      "subjects": [{"kind": "User", "name": format!("<u{number}>")}]});
    let target = json!({"resource": "clusterrolebindings", "apiGroup": "rbac.authorization.k8s.io", "name": format!("b{number}")});
    event(
        number,
        json!({"level": "Request", "verb": "create", "user": {"username": user}, "objectRef": target,
        "requestURI": "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", "requestObject": body}),
    )
}

#[test]
fn the_report_opens_with_the_alerts_that_detect_raises() {
    let log = [probes(), log([binding_of_cluster_admin(1, "ann")]).into()].concat();
    let detected = run(&["detect", "--format", "json"], &log).exits(0).events();
    let report = report(&log);
    let mut listed = Vec::new();
    for row in report["alerts"].as_array().unwrap() {
        listed.extend(vec![row.clone(); row["times"].as_u64().unwrap() as usize]);
    }
    let said = |alerts: Vec<Value>| {
        let mut said = Vec::from_iter(
            alerts.iter().map(|it| format!("{}{}{}", it["severity"], it["rule"], it["message"])),
        );
        said.sort();
        said
    };
    assert_eq!(report["totals"]["alerts"], detected.len());
    assert_eq!(said(listed), said(detected));
    for (format, next) in [("text", "\nPeople"), ("html", r#"<section id="people""#)] {
        let shown = run(&["report", "--format", format], &log).exits(0).text();
        let opening = shown.split_once(next).unwrap().0;
        assert!(opening.contains("cluster-admin") && opening.contains("ann"), "{opening}");
        assert!(format == "text" || !shown.contains("<u1>"));
    }
}

#[test]
fn a_flood_of_alerts_is_bounded_and_hides_none_of_a_person() {
    let flood =
        (0..300).map(|number| binding_of_cluster_admin(number, "system:serviceaccount:ci:bot"));
    let report = report(log(flood.chain([binding_of_cluster_admin(300, "ann")])));
    let (alerts, left_out) =
        (&report["alerts"], report["approximate"]["alerts"]["left_out"].as_u64().unwrap());
    assert!(
        left_out >= 200 && alerts.as_array().unwrap().iter().any(|alert| alert["user"] == "ann")
    );
    assert_eq!(report["totals"]["alerts"], sum(alerts, "times") + left_out);
}

#[test]
fn no_rule_loses_its_only_alert_to_the_many_of_another() {
    let deletions =
        (0..30).map(|number| format!("1 09:00 carol delete namespaces preview-{number}\n"));
    let webhook = "1 10:00 eve create mutatingwebhookconfigurations.admissionregistration.k8s.io w";
    let log = log(events_of(
        &(String::from_iter(deletions) + "1 09:30 dan delete namespaces shop\n" + webhook),
    ));
    let text = run(&["report"], &log).exits(0).text();
    let (before, alerts) = text.split_once("\nAlerts: 33 alerts").unwrap();
    assert!(before.contains("\nIncidents: 3 incidents"), "{text}");
    assert!(
        alerts.contains("Admission control changed") && alerts.contains("dan deleted"),
        "{text}"
    );
    let top = report_with(&["--top", "3"], &log);
    let rules = json!([["Namespace deleted"], ["Mass deletion"], ["Admission control changed"]]);
    assert_eq!(columns(&top["alerts"], &["rule"]), rules);
}

#[test]
fn it_takes_other_rules() {
    let folder = Folder::new();
    folder.write("own.yml", sigma("Own", "s: {verb: get}, condition: s"));
    folder.write(
        "in.log",
        log(events_of("1 09:00 bob get pods s/p\n1 09:00 bob delete namespaces s")),
    );
    let output =
        folder.run(&["report", "in.log", "--rules", "own.yml", "--format", "json"]).exits(0);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(columns(&report["alerts"], &["rule"]), json!([["Own"]]));
    assert_eq!(report["incidents"][0]["users"], json!(["bob"]));
}
