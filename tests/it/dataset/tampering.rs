//! Every change to a dataset that we can think of, and the finding that names it.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Archive, Key, SIGN, sha256};

/// Changes a dataset, and returns the findings that must come of it.
type Change = fn(&Archive, &mut Rng) -> Vec<String>;

/// The first day is pruned, the second compacted, and the third has the writers' own files.
/// `replaced.parquet` and `expired.parquet` are copies of files that are gone, beside the dataset.
fn archive() -> Archive {
    let mut archive = Archive::with_runs(2);
    let running = archive.tail(&[]);
    (0..3).for_each(|_| archive.commit_live());
    running.terminate().exits(0);
    for (day, copy) in [("date=2026-03-01", "expired"), ("date=2026-03-02", "replaced")] {
        let key = archive.keys(day).remove(0);
        archive.folder.write(&format!("{copy}.parquet"), fs::read(archive.path(&key)).unwrap());
        archive.folder.write(&format!("{copy}.name"), key);
    }
    archive.compact(&["--until=2026-03-03"]).exits(0);
    archive.run(&["dataset", "prune", "out", "--before=2026-03-02"], &SIGN).exits(0);
    assert_eq!(archive.findings(&["--save-heads=heads"]), [""; 0]);
    archive
}

fn any(mut keys: Vec<String>, random: &mut Rng) -> String {
    keys.swap_remove(random.usize(..keys.len()))
}

fn any_file(archive: &Archive, random: &mut Rng) -> String {
    any(archive.keys("date="), random)
}

/// Two neighbours in the chain of `tail`, neither of which is its last record.
fn neighbours(archive: &Archive, random: &mut Rng) -> (String, String) {
    let chain = archive.live_chain();
    let first = random.usize(..chain.len() - 2);
    (chain[first].clone(), chain[first + 1].clone())
}

fn folder_of(key: &str) -> &str {
    key.rsplit_once('/').unwrap().0
}

fn rename(archive: &Archive, from: &str, to: &str) {
    fs::create_dir_all(archive.path(to).parent().unwrap()).unwrap();
    fs::rename(archive.path(from), archive.path(to)).unwrap();
}

fn copy(archive: &Archive, from: &str, to: &str) {
    archive.folder.write(&format!("out/{to}"), fs::read(archive.path(from)).unwrap());
}

fn swap(archive: &Archive, one: &str, other: &str) {
    rename(archive, one, "aside");
    rename(archive, other, one);
    rename(archive, "aside", other);
}

fn remove(archive: &Archive, key: &str) {
    fs::remove_file(archive.path(key)).unwrap();
}

/// Removes a record and those of its files that are still there, which leaves no trace but its hash.
fn remove_with_files(archive: &Archive, key: &str) {
    for file in archive.record(key)["added"].as_array().into_iter().flatten() {
        fs::remove_file(archive.path(file["path"].as_str().unwrap())).ok();
    }
    remove(archive, key);
}

fn put_back(archive: &Archive, copy: &str) -> Vec<String> {
    let key = String::from_utf8(archive.folder.read(&format!("{copy}.name"))).unwrap();
    archive.folder.write(&format!("out/{key}"), archive.folder.read(&format!("{copy}.parquet")));
    vec![format!("leftover {key}")]
}

fn fingerprint(name: &str) -> Value {
    sha256(&Key::named(name).public_der()).into()
}

/// A record that follows the last one of `tail`, and lists a file that is planted for it.
fn next_record(archive: &Archive, key: Value) -> Value {
    let (last, bytes) =
        (archive.live_chain().pop().unwrap(), archive.folder.read("expired.parquet"));
    let path = "date=2026-03-03/planted.parquet";
    archive.folder.write(&format!("out/{path}"), &bytes);
    let mut record = archive.record(&last);
    record["sequence"] = (record["sequence"].as_u64().unwrap() + 1).into();
    record["previous"] = sha256(&fs::read(archive.path(&last)).unwrap()).into();
    record["key"] = key;
    record["added"] = json!([{"path": path, "size": bytes.len(), "sha256": sha256(&bytes), "rows": 2, "times": null}]);
    record
}

const CHANGES_TO_FILES: [(&str, Change); 12] = [
    ("a bit is flipped", |archive, random| {
        let key = any_file(archive, random);
        archive.flip_a_bit(&key, random);
        vec![format!("changed {key}")]
    }),
    ("a file is cut or grown", |archive, random| {
        let key = any_file(archive, random);
        let file = fs::OpenOptions::new().write(true).open(archive.path(&key)).unwrap();
        let size = file.metadata().unwrap().len();
        file.set_len([0, size - 1, size + 1][random.usize(..3)]).unwrap();
        vec![format!("changed {key}")]
    }),
    ("a file is rewritten with another user", |archive, random| {
        let key = any_file(archive, random);
        let events = archive.run(&["filter", &format!("out/{key}")], &[]).exits(0).text();
        archive.folder.write("edited.log", events.replace("alice", "carol"));
        archive.run(&["convert", "edited.log", "-o", "edited.parquet"], &[]).exits(0);
        fs::rename(archive.folder.path("edited.parquet"), archive.path(&key)).unwrap();
        vec![format!("changed {key}")]
    }),
    ("a file is deleted", |archive, random| {
        let key = any_file(archive, random);
        remove(archive, &key);
        vec![format!("missing {key}")]
    }),
    ("a day is deleted", |archive, random| {
        let day = folder_of(&any_file(archive, random)).to_owned();
        let missing = archive.keys(&day).iter().map(|key| format!("missing {key}")).collect();
        fs::remove_dir_all(archive.path(&day)).unwrap();
        missing
    }),
    ("a file is added", |archive, random| {
        let places = "date=2026-03-03/a.parquet date=2026-04-01/a.parquet a.parquet more/a.parquet \
                      date=2026-03-03/a.log date=2026-03-03/_a.parquet _staging/a.parquet";
        let key = any(places.split_whitespace().map(String::from).collect(), random);
        copy(archive, &any_file(archive, random), &key);
        vec![format!("unlisted {key}")]
    }),
    ("two files are swapped", |archive, random| {
        let mut keys = archive.keys("date=");
        random.shuffle(&mut keys);
        swap(archive, &keys[0], &keys[1]);
        keys[..2].iter().map(|key| format!("changed {key}")).collect()
    }),
    ("a file is renamed", |archive, random| {
        let key = any_file(archive, random);
        let other = format!("{}/other.parquet", folder_of(&key));
        rename(archive, &key, &other);
        vec![format!("missing {key}"), format!("unlisted {other}")]
    }),
    ("a file is moved to another day", |archive, random| {
        let key = any_file(archive, random);
        let other = key.replace("date=2026-03", "date=2025-03");
        rename(archive, &key, &other);
        vec![format!("missing {key}"), format!("unlisted {other}")]
    }),
    ("a file is hidden", |archive, random| {
        let key = any_file(archive, random);
        rename(archive, &key, &key.replace('/', "/."));
        vec![format!("missing {key}")]
    }),
    ("a replaced file is put back", |archive, _| put_back(archive, "replaced")),
    ("an expired file is put back", |archive, _| put_back(archive, "expired")),
];

const CHANGES_TO_RECORDS: [(&str, Change); 17] = [
    ("a bit is flipped", |archive, random| {
        let key = any(archive.live_chain(), random);
        archive.flip_a_bit(&key, random);
        vec![format!("bad-record {key}")]
    }),
    ("a record is dropped with its files", |archive, random| {
        let (key, next) = neighbours(archive, random);
        remove_with_files(archive, &key);
        vec![format!("broken-chain {next}")]
    }),
    ("two records are reordered", |archive, random| {
        let (one, other) = neighbours(archive, random);
        swap(archive, &one, &other);
        vec![format!("bad-record {one}"), format!("bad-record {other}")]
    }),
    ("a record is replayed at the end", |archive, random| {
        let (key, count) = (any(archive.live_chain(), random), archive.live_chain().len());
        let replayed =
            format!("{}/{:010}-{}", folder_of(&key), count + 1, key.rsplit('-').next().unwrap());
        copy(archive, &key, &replayed);
        vec![format!("bad-record {replayed}")]
    }),
    ("a chain is replayed as another writer's", |archive, _| {
        let replay = |key: &String| {
            let replayed = key.replace(folder_of(key), "_manifest/another");
            copy(archive, key, &replayed);
            format!("bad-record {replayed}")
        };
        archive.live_chain().iter().map(replay).collect()
    }),
    ("a prune is replayed for another day", |archive, _| {
        let key = archive.keys("_manifest/days/2026-03-01").remove(2);
        let replayed = key.replace("03-01", "03-02");
        copy(archive, &key, &replayed);
        vec![format!("bad-record {replayed}")]
    }),
    ("a record is edited, and named to fit", |archive, random| {
        let (key, next) = neighbours(archive, random);
        let mut record = archive.record(&key);
        record["added"] = json!([]);
        record["rejects"] = 1.into();
        remove_with_files(archive, &key);
        let forged = archive.forge(&record, Some("other"));
        vec![format!("broken-chain {next}"), format!("bad-signature {forged}")]
    }),
    ("a record of a day is edited", |archive, _| {
        let key = archive.keys("_manifest/days/2026-03-02").pop().unwrap();
        let text = fs::read_to_string(archive.path(&key)).unwrap();
        fs::write(archive.path(&key), text.replace(r#""time":"2"#, r#""time":"1"#)).unwrap();
        vec![format!("bad-signature {key}")]
    }),
    ("the last signature is stripped", |archive, _| {
        let key = archive.live_chain().pop().unwrap();
        let record = archive.record(&key);
        remove(archive, &key);
        vec![format!("bad-signature {}", archive.forge(&record, None))]
    }),
    ("an unsigned record is appended", |archive, _| {
        vec![format!("unsigned {}", archive.forge(&next_record(archive, Value::Null), None))]
    }),
    ("a record is appended under another key", |archive, _| {
        let record = next_record(archive, fingerprint("other"));
        vec![format!("unknown-key {}", archive.forge(&record, Some("other")))]
    }),
    ("a record is appended in the name of our key", |archive, _| {
        let record = next_record(archive, fingerprint("own"));
        vec![format!("bad-signature {}", archive.forge(&record, Some("other")))]
    }),
    ("a chain is forked", |archive, random| {
        let key = any(archive.live_chain(), random);
        let mut record = archive.record(&key);
        record["time"] = "2999-01-01T00:00:00Z".into();
        archive.forge(&record, Some("own"));
        vec![format!("forked-chain {key}")]
    }),
    ("a day is pruned under another key", |archive, _| {
        let files = archive.keys("date=2026-03-03");
        archive
            .run(&["dataset", "prune", "out", "--before=2026-03-04", "--sign-key=other.key"], &[])
            .exits(0);
        let forged = "unknown-key _manifest/days/2026-03-03/0000000001.jsonl".to_owned();
        files.iter().map(|key| format!("missing {key}")).chain([forged]).collect()
    }),
    ("a chain is cut", |archive, random| {
        let chain = archive.live_chain();
        chain[random.usize(1..chain.len())..]
            .iter()
            .for_each(|key| remove_with_files(archive, key));
        vec![format!("rolled-back {}", folder_of(&chain[0]))]
    }),
    ("a writer is removed", |archive, random| {
        let chain = folder_of(&any(archive.keys("_manifest/convert"), random)).to_owned();
        archive.keys(&chain).iter().for_each(|key| remove_with_files(archive, key));
        vec![format!("writer-removed {chain}")]
    }),
    ("the manifest is removed", |archive, _| {
        let chain = folder_of(&archive.live_chain()[0]).to_owned();
        fs::remove_dir_all(archive.path("_manifest")).unwrap();
        let unlisted = archive.keys("date=").into_iter().map(|key| format!("unlisted {key}"));
        unlisted.chain([format!("writer-removed {chain}")]).collect()
    }),
];

/// Only the heads can show that the end of a chain, or all of it, is gone.
fn needs_heads(finding: &str) -> bool {
    finding.starts_with("rolled-back") || finding.starts_with("writer-removed")
}

fn assert_each_is_named(changes: &[(&str, Change)]) {
    let original = archive();
    for (name, change) in changes {
        for seed in 0..4 {
            let archive = original.copy();
            let expected = change(&archive, &mut Rng::with_seed(seed));
            let heads = expected.iter().any(|it| needs_heads(it)).then_some("--heads=heads");
            let found = archive.findings(heads.as_slice());
            assert!(!expected.is_empty(), "{name}");
            for finding in expected {
                assert!(
                    found.contains(&finding),
                    "{name}, seed {seed}: no {finding} in {found:#?}"
                );
            }
        }
    }
}

#[test]
fn verify_names_each_change_to_the_files() {
    assert_each_is_named(&CHANGES_TO_FILES);
}

#[test]
fn verify_names_each_change_to_the_records() {
    assert_each_is_named(&CHANGES_TO_RECORDS);
}

#[test]
fn no_flipped_bit_in_any_record_passes_and_no_command_makes_it_pass() {
    let (original, mut random) = (archive(), Rng::with_seed(1));
    for key in original.keys("_manifest/") {
        let archive = original.copy();
        archive.flip_a_bit(&key, &mut random);
        assert!(!archive.findings(&[]).is_empty(), "{key}");
        for command in ["compact", "seal"] {
            let output = archive.run(&["dataset", command, "out"], &SIGN);
            assert!(matches!(output.code, Some(0..=2)), "{key}: {}", output.stderr);
        }
        assert!(!archive.findings(&[]).is_empty(), "{key} after compact and seal");
    }
}
