//! `policy explain`.

use super::bench;
use crate::policy::members;
use crate::support::{lines, probes, run};

const EXPLAINED_RULES: &str = "\
- {level: None, users: [bob]}
- {level: None, nonResourceURLs: [/healthz]}
- {level: None, resources: [{resources: [pods], resourceNames: [web]}]}
- {level: Request, userGroups: ['system:authenticated'], omitStages: [RequestReceived]}
";

#[test]
fn explain_says_why_each_earlier_rule_did_not_match() {
    let folder = bench(EXPLAINED_RULES, "");
    let explain = |request: &[&str]| {
        folder.run(&[&["policy", "explain", "--policy", "policy.yaml"], request].concat())
    };
    let create = ["--user", "alice", "--verb", "POST", "--uri", "/api/v1/namespaces/shop/pods"];
    assert_eq!(
        explain(&create).exits(0).text(),
        r#"create pods in namespace "shop" by "alice" (groups: system:authenticated)
  rule 1 (line 4): users does not list "alice"
  rule 2 (line 5): nonResourceURLs never matches a resource request
  rule 3 (line 6): it has resourceNames, and the URL names no object
  rule 4 (line 7) matches
  result: recorded, level Request, omitting RequestReceived

"#
    );
    let selected =
        explain(&["--uri", "/api/v1/pods?watch=1&fieldSelector=metadata.name%3Dweb"]).text();
    assert!(
        selected.starts_with("watch pods \"web\"") && selected.contains("rule 3 (line 6) matches")
    );
    // The server decodes the keys of a query, and leaves out a malformed pair.
    assert!(explain(&["--uri", "/api/v1/pods?w%61tch=1"]).text().starts_with("watch pods"));
    assert!(explain(&["--uri", "/api/v1/pods?watch=%zz"]).text().starts_with("list pods"));
    assert!(explain(&["--uri", "/livez"]).text().contains("no rule matches"));
    explain(&["--verb", "read", "--uri", "/api/v1/pods"]).exits(2).says("unknown verb");
}

#[test]
fn explain_agrees_with_filter_on_every_event() {
    let folder = bench(EXPLAINED_RULES, probes());
    let written = folder.run(&["filter", "--policy", "policy.yaml", "audit.log"]).stdout;
    let written = lines(&written).map(members).map(|e| format!("{} {}", e["auditID"], e["stage"]));
    let policy = folder.path("policy.yaml");
    let arguments = ["policy", "explain", "--format", "json", "--policy", policy.to_str().unwrap()];
    let explained = run(&arguments, probes()).exits(0).events();
    let recorded = explained.iter().filter(|each| {
        let omits = each["omitted_stages"].as_array().unwrap().contains(&each["stage"]);
        assert_eq!(each["recorded"], each["level"] != "None" && !omits, "{each}");
        each["recorded"] == true
    });
    let recorded: Vec<_> = recorded.map(|e| format!("{} {}", e["audit_id"], e["stage"])).collect();
    assert!(recorded.len() > 100 && recorded.len() < explained.len());
    assert_eq!(recorded, Vec::from_iter(written));
}
