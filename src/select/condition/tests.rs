use std::sync::Arc;

use super::*;

const POD: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"RequestResponse",
"auditID":"a1","stage":"ResponseComplete","verb":"create",
"requestURI":"/api/v1/namespaces/shop/pods?fieldManager=a+b%21\u0026x=1\u0026x=2",
"user":{"username":"Zoë","groups":["dev","system:authenticated"],
"extra":{"authentication.kubernetes.io/credential-id":["JTI=7"]}},
"sourceIPs":["10.0.0.1","10.0.0.2"],"userAgent":"bin/a2V5",
"objectRef":{"resource":"pods","namespace":"shop","name":"web"},"responseStatus":{"code":201},
"requestObject":{"metadata":{"labels":{"app.kubernetes.io/name":"web"},"finalizers":null},
"spec":{"hostPID":true,"priority":10,"tolerations":[],"securityContext":{"runAsUser":7},
"containers":[{"name":"a","image":"host:5000/app:1","command":["sh","-c","id"],
"ports":[{"hostPort":80,"containerPort":8080},{"containerPort":9090}],
"securityContext":{"privileged":false,"runAsUser":1,"capabilities":{"add":["NET_ADMIN","KILL"]}}},
{"name":"b","image":"nginx@sha256:0","securityContext":{"privileged":true}}],
"volumes":[{"name":"r","hostPath":{"path":"/etc/kubernetes"}},{"name":"t","emptyDir":{}}]}},
"responseObject":{"metadata":{"name":"web"}},"stageTimestamp":"2026-03-01T12:34:56.000007Z",
"annotations":{"authorization.k8s.io/decision":"allow"}}"#;

fn holds(condition: &str, event: &str) -> bool {
    let parsed = Where::parse(condition).unwrap_or_else(|cause| panic!("{condition}: {cause}"));
    let event = Event::parse(event.as_bytes()).unwrap();
    let holds = parsed.matches(&event, None);
    assert_ne!(sifted(&parsed.sieve(), &event), Some(!holds), "{condition}");
    holds
}

/// What a sieve says of an event, unless it leaves that to the whole event.
fn sifted(sieve: &Sieve, event: &Event) -> Option<bool> {
    let mut verdict = sieve.start;
    while let Verdict::NeedsStep { step, state } = verdict {
        let mut results = Vec::new();
        sieve.write_results(step as usize, event, None, &mut results);
        verdict = sieve.after(step as usize, state, &results);
    }
    (verdict != Verdict::NeedsEvent).then_some(verdict == Verdict::Holds)
}

#[test]
fn a_sieve_decides_what_needs_no_body_until_its_states_are_used_up() {
    let pod = Event::parse(POD.as_bytes()).unwrap();
    for (condition, verdict) in [
        ("verb = get and requestObject.spec.hostPID = true", Some(false)),
        ("code = 201 or requestObject.spec.hostPID = false", Some(true)),
        ("verb = create and requestObject.spec.hostPID = true", None),
    ] {
        assert_eq!(sifted(&Where::parse(condition).unwrap().sieve(), &pod), verdict, "{condition}");
    }

    let pairs = Vec::from_iter((0..30).map(|it| format!("(verb = v{it} and agent = a{it})")));
    let sieve = Where::parse(&pairs.join(" or ")).unwrap().sieve();
    let verdicts = Vec::from_iter((0..30).map(|it| {
        let event = format!(r#"{{"auditID":"1","verb":"v{it}","userAgent":"a{}"}}"#, it - it % 2);
        sifted(&sieve, &Event::parse(event.as_bytes()).unwrap())
    }));
    assert_eq!((&verdicts[..2], verdicts[29]), (&[Some(true), Some(false)][..], None));
}

/// One condition to a line, behind `+` if it holds for [`POD`] and `-` if it does not.
fn check(cases: &str) {
    for case in cases.lines().map(str::trim).filter(|case| !case.is_empty()) {
        assert_eq!(holds(&case[1..], POD), case.starts_with('+'), "{case}");
    }
}

#[test]
fn operators_mean_what_they_mean_in_falco() {
    check(
        r#"
        + ka.verb=create and ka.verb == "create" and ka.verb != 'get'
        + ka.verb=get or ka.verb=create and not ka.stage=Panic
        - (ka.verb=get or ka.verb=create) and not(ka.stage exists)
        - ka.impuser.name != x
        + not ka.impuser.name in (x)
        + ka.user.groups intersects (dev, x) and ka.user.groups in (dev, system:authenticated, x)
        - ka.user.groups in (dev)
        - ka.req.pod.initContainers.name in (a)
        - ka.verb in ()
        + ka.response.code < 3 and ka.response.code >= 201
        + ka.uri contains /shop/ and ka.uri icontains /SHOP/ and ka.uri endswith "x=2"
        + ka.uri glob '/api/*/pod[r-t]\\?*' and ka.uri iglob /API/v?/* and ka.verb glob [!x]reate
        - ka.uri glob /api
        - ka.verb regex creat
        + ka.verb regex 'get|cr[[:alpha:]]+'
        + ka.uri pmatch (/x, /api/v1/) and ka.uri pmatch (/) and ka.uri pmatch (/api/*/namespaces)
        - ka.uri pmatch (/api/v)
        + ka.uri pmatch (api//v1) and ka.useragent pmatch (/bin) and ka.verb pmatch (/)
        + ka.uri pmatch (/ap?/v[0-9]) and ka.uri glob /api?v1[!x]*
        - ka.uri pmatch (/api?v1, /api[!x]v1) or concat(ka.verb, "/") pmatch (create/*)
        + ka.verb contains oneof (cr, x) and ka.verb contains allof (cr, te)
        - ka.verb contains oneof (cr, te)
        - ka.verb contains allof () or ka.verb startswith anyof ()
        + ka.user.name = "Zo\xc3\xab" and ka.verb != "\"\\\/\n"
        "#,
    );
}

#[test]
fn transformers_nest_and_compare_fields() {
    check(
        r#"
        + toupper(b64(basename(ka.useragent))) = KEY and tolower(ka.stage) startswith response
        + len(ka.user.groups) = 2 and len(ka.uri) > 9 and len(ka.user.name) = 4
        - len(ka.req.pod.initContainers.name) >= 0
        + toupper(ka.user.groups) intersects (DEV)
        + join(",", ka.sourceips) = "10.0.0.1,10.0.0.2" and concat(ka.verb, "-", ka.auditid) = create-a1
        + ka.target.name = val(ka.resp.name) and ka.uri contains val(ka.target.namespace)
        - ka.target.name != val(ka.impuser.name)
        + getopt(("-ab", "x", "-c"), "ab:") in (a, b, x, ?)
        + getopt(("-bx", "-ab", "y"), "ab:")[b] = y and getopt(("-a"), "ab:")[a] exists
        - getopt(("-b", "-a"), "ab:")[a] exists
        "#,
    );
}

#[test]
fn falcos_fields_are_extracted() {
    check(
        r#"
        + ka.uri.param[fieldManager] = "a b!" and ka.uri.param[x] = 1 and ka.auth.decision = allow
        + ka.sourceips[1] in (10.0.0.2) and ka.target.pod.name = web
        - ka.sourceips[2] exists
        + ka.req.pod.host_pid = true and ka.req.pod.run_as_user = 7 and not ka.req.pod.host_ipc exists
        + join(" ", ka.req.pod.containers.image.repository) = "host nginx"
        + ka.req.container.image = host:5000/app:1 and ka.req.container.image.repository = host
        + ka.req.pod.containers.privileged[0] in (false) and ka.req.container.privileged = true
        + ka.req.pod.containers.command in ("sh -c id")
        + join(" ", ka.req.pod.containers.host_port) = "80 9090"
        + join(" ", ka.req.pod.containers.eff_run_as_user) = "1 7"
        + ka.req.pod.containers.eff_run_as_group in (0)
        + ka.req.pod.containers.add_capabilities intersects (NET_ADMIN)
        + join(" ", ka.req.pod.volumes.volume_type) = "hostPath emptyDir"
        + ka.req.volume.hostpath[/etc*] = true and ka.req.volume.hostpath[/etc] = false
        + jevt.value[/requestObject/spec/volumes/1] = '{"name":"t","emptyDir":{}}'
        + json.value[/requestObject/metadata/labels/app.kubernetes.io~1name] = web
        + jevt.value[/requestObject/metadata/finalizers] = null
        - jevt.value[/requestObject/spec/volumes/name] exists
        + jevt.rawtime = 1772368496000007000 and evt.time = 12:34:56.000007000
        + jevt.obj contains '\n  "verb": "create",\n' and jevt.obj contains '"emptyDir": {}\n'
        "#,
    );
}

#[test]
fn a_dotted_path_goes_through_lists_and_compares_numbers() {
    check(
        r#"
        + requestObject.spec.volumes.hostPath.path = /etc/kubernetes
        + user.groups = dev and user.groups != dev and user.groups in (dev)
        + annotations[authorization.k8s.io/decision] = allow
        + annotations.authorization.k8s.io/decision = allow
        + user.extra["authentication.kubernetes.io/credential-id"] = "JTI=7"
        + requestObject.metadata.labels.app.kubernetes.io/name = web
        + requestObject.spec.priority > 9 and requestObject.spec.priority = 1e1
        + responseStatus.code in (200, 201.0) and stageTimestamp > 2026-02-28
        + requestObject.spec.containers[1].name = b and sourceIPs.0 = 10.0.0.1
        - requestObject.spec.containers[0].name = b
        + requestObject.spec.tolerations exists and requestObject.metadata.finalizers = null
        + len(requestObject.spec.containers) = 2
        + k8s.container.securityContext.privileged = true and k8s.podSpec.hostPID = true
        + k8s.name = shop/web and k8s.outcome = succeeded
        "#,
    );
}

#[test]
fn a_patch_is_read_as_the_server_reads_it() {
    let cases = [
        (r#"{"spec":{"template":{"spec":{"hostPID":true}}}}"#, true),
        (r#"{ "spec" : { "host\u0050ID" : true } }"#, true),
        (r#"{"spec":{"hostPID":false,"hostPID":true}}"#, true),
        (r#"{"spec":{"hostPID":true},"spec":{}}"#, false),
        (r#"{"spec.hostPID":true}"#, false),
        (r#"[{"op":"add","path":"/spec/template/spec/hostPID","value":true}]"#, true),
        (r#"[{"op":"replace","path":"x/spec/template","value":{"spec":{"hostPID":true}}}]"#, true),
        (r#"[{"op":"replace","path":"","value":{"spec":{"hostPID":true}}}]"#, true),
        (r#"[{"op":"test","path":"/spec/hostPID","value":true}]"#, false),
    ];
    for (body, is_set) in cases {
        let event = format!(r#"{{"auditID":"1","verb":"patch","requestObject":{body}}}"#);
        assert_eq!(holds("k8s.podSpec.hostPID = true", &event), is_set, "{body}");
    }
    let deep = format!("{}{}", "[".repeat(10_000), "]".repeat(10_000));
    let event = format!(r#"{{"auditID":"1","verb":"patch","requestObject":{{"spec":{deep}}}}}"#);
    assert!(!holds("k8s.podSpec.hostPID exists or jevt.obj contains x", &event));
}

#[test]
fn a_refusal_names_the_cause() {
    let nested = format!("{}verb = x{}", "(".repeat(101), ")".repeat(101));
    let cases = [
        ("", "expected a field at the end"),
        ("verb", "expected an operator, such as =, in or exists, after verb"),
        ("verb is get", "expected an operator, such as =, in or contains, at `is get`"),
        ("verb = get verb = x", "expected and, or, or the end at `verb = x`"),
        ("verb in get", "expected a list in brackets"),
        ("verb = 'get", "closing quote"),
        (r"verb regex '\d'", "for each backslash"),
        ("vreb = get", "no audit event has the field vreb; did you mean verb?"),
        ("apiGroup = apps", "did you mean objectRef.apiGroup?"),
        ("ka.user.nmae = x", "did you mean ka.user.name?"),
        ("ka.user.groups = x", "takes only in, intersects and exists"),
        ("ka.verb > x", "need a number"),
        ("ka.verb bcontains 00", "do not take text"),
        ("ka.verb[0] = x", "takes no argument"),
        ("lower(verb) = x", "there is no transformer lower"),
        ("verb regex 'a)|(b'", "invalid regex: unopened group"),
        ("verb regex '(a{1000}){1000}'", "over the limit of 2 MiB"),
        (&nested, "nested deeper than the limit of 100"),
    ];
    for (condition, cause) in cases {
        let error = Where::parse(condition).unwrap_err();
        assert!(error.contains(cause), "{condition}: {error}");
    }
}

fn random_condition(random: &mut fastrand::Rng, depth: usize) -> String {
    let fields = ["verb", "stage", "ka.uri", "user.username", "user.groups", "objectRef.resource"];
    let rarer = ["requestObject.kind", "responseStatus.code", "impersonatedUser.username"];
    let words = ["get", "pods", "system", "ResponseComplete", "Pod", "200", "API", "ë", "k", "''"];
    let operators = ["=", "!=", "contains", "icontains", "startswith", "endswith"];
    let mut pick = |from: &[&'static str]| from[random.usize(..from.len())];
    let field = pick(&[&fields[..], &rarer].concat());
    let (operator, word, other) = (pick(&operators), pick(&words), pick(&words[..9]));
    match random.usize(..if depth == 0 { 5 } else { 10 }) {
        0 => format!("{field} in ({word}, {other})"),
        1 => format!("{field} regex '(?i).*({other}|sys)+[a-z]?.*'"),
        2..5 => format!("{field} {operator} {word}"),
        5 => format!("not {}", random_condition(random, depth - 1)),
        kind => {
            let parts = [(); 2].map(|()| random_condition(random, depth - 1));
            format!("({})", parts.join(if kind == 6 { " or " } else { " and " }))
        }
    }
}

#[test]
fn the_matcher_finds_the_conditions_that_hold_one_by_one() {
    let (mut random, mut tests) = (fastrand::Rng::with_seed(1), Tests::default());
    let texts = Vec::from_iter((0..150).map(|_| random_condition(&mut random, 3)));
    let exprs = texts.iter().map(|text| compile(&parse(text).unwrap(), &NoMacros, &mut tests));
    let exprs = exprs.map(Result::unwrap).collect();
    let conditions = Arc::new(Conditions::new(tests, exprs));
    let mut matcher = Matcher::new(conditions.clone());

    let kelvin = POD.replace('\n', "").replace("Zoë", "\u{212a}");
    let mut held = 0;
    for line in include_str!("../../../samples/audit.log").lines().chain([POD, &kelvin]) {
        let event = Event::parse(line.as_bytes()).unwrap();
        let scope = Evaluator::new(&event, None, &conditions.tests);
        let expected = (0..texts.len()).filter(|&each| scope.holds(&conditions.exprs[each]));
        let expected = Vec::from_iter(expected);
        assert_eq!(matcher.holding(&scope), expected, "{line}");
        held += expected.len();
    }
    assert!(held > 5000, "{held}");
}
