//! Every command gives the same result from Parquet as from the log that it was made from.

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::support::{Folder, event, numbered, probes, sample};

/// Rows with many callers, of which some searches keep long runs and others a row here and there.
fn varied_log() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let lines = (0..3000).map(|number| {
        let pod = random.u32(..300);
        let groups = Vec::from_iter((0..pod % 4).map(|group| format!("group-{}", pod % 7 + group)));
        let extra = json!({
            "authentication.kubernetes.io/credential-id": [format!("JTI={pod}")],
            "other": [format!("JTI={}", pod + 1), "x"],
        });
        let mut changes = json!({
            "verb": if (2000..2100).contains(&number) { "delete" } else { "get" },
            "user": {"username": format!("user-{}", pod % 40), "groups": groups, "extra": extra},
            "sourceIPs": [format!("10.0.{}.{}", pod / 16, pod % 16)],
            "responseStatus": {"metadata": {}, "code": if pod == 9 { 403 } else { 200 }},
        });
        match random.u32(..100) {
            0 => changes["impersonatedUser"] = json!({"username": "user-7"}),
            1 => changes["responseObject"] = json!({"text": "<".repeat(random.usize(..3000))}),
            2 => changes["annotations"] = json!({ISSUED: "JTI=17"}),
            // These need `raw_event`.
            3 => changes["user"]["extra"]["odd"] = json!(1),
            _ => {}
        }
        format!("{}\n", event(number, changes))
    });
    // A server orders its keys and escapes its text as reading Parquet does.
    let folder = Folder::new();
    folder.write("in.log", lines.collect::<String>());
    folder.run(&["convert", "in.log", "-o", "out.parquet"]).exits(0);
    [folder.run(&["filter", "out.parquet"]).exits(0).stdout, sample(), probes()].concat()
}

const ISSUED: &str = "authentication.kubernetes.io/issued-credential-id";

#[test]
fn searches_and_summaries_do_not_depend_on_the_form() {
    let folder = Folder::new();
    // A report names its input, so both have the same name.
    let other = Folder::new();
    folder.write("events", varied_log());
    folder.run(&["convert", "events", "-o", "in.parquet"]).exits(0);
    other.write("events", folder.read("in.parquet"));
    let commands = [
        "filter --user user-7",
        "filter --user !user-1* --verb get --resource pods -n shop",
        "filter --verb delete --name web",
        "filter --user-group group-3 --user-group !group-4",
        "filter --source-ip 10.0.3.0/24 --code 2xx",
        "filter --code 403 --since 2026-03-01",
        "filter --credential 17",
        "filter --credential !JTI=1* --user user-2*",
        "filter --audit-id 2999 --audit-id nothing",
        "report",
        "count --by user,responseObject.kind",
        "rbac --user *",
        "rbac --user * --grep metadata.:..name",
    ];
    for command in commands {
        let arguments = Vec::from_iter(command.split(' ').chain(["events"]));
        let (from_log, from_parquet) = (folder.run(&arguments), other.run(&arguments));
        assert!(!from_log.stdout.is_empty(), "{command}: {}", from_log.stderr);
        assert!(from_parquet.stdout == from_log.stdout, "{command}");
        assert_eq!(from_parquet.code, from_log.code, "{command}");
    }
    let hint = |folder: &Folder| {
        let output = folder.run(&["filter", "events", "--credential", "JTI=1717"]).exits(0);
        output.says("matched nothing; seen: JTI=").stderr.lines().last().map(str::to_owned)
    };
    assert_eq!(hint(&other), hint(&folder));
}

#[test]
fn a_bloom_filter_rules_out_a_row_group_unless_it_is_damaged() {
    let folder = Folder::new();
    folder.write("in.log", numbered(0..5000));
    folder.run(&["convert", "in.log", "-o", "out.parquet"]).exits(0);
    let file = folder.read("out.parquet");
    let reader = SerializedFileReader::new(bytes::Bytes::from(file.clone())).unwrap();
    let ids = reader.metadata().row_group(0).column(0);
    let filter_end =
        ids.bloom_filter_offset().unwrap() + i64::from(ids.bloom_filter_length().unwrap());
    let filter_bits = ids.bloom_filter_offset().unwrap() as usize + 32..filter_end as usize;
    let search = |zeroed: std::ops::Range<usize>, id| {
        let mut damaged = file.clone();
        damaged[zeroed].fill(0);
        folder.write("out.parquet", damaged);
        folder.run(&["filter", "out.parquet", "--audit-id", id])
    };

    // The column is not read, so its damage goes unseen.
    search(10..20, "nothing").exits(0).says("--audit-id nothing matched nothing");
    search(10..20, "77").exits(1).says("wrong checksum");
    assert_eq!(search(filter_bits, "77").exits(0).events().len(), 1);
}
