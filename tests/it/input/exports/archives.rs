//! tar and zip, read as folders.

use crate::filter::ids;
use crate::support::archives::{Files, tar, zip};
use crate::support::{Folder, numbered, run};
use crate::tail::server::gzipped;

/// The events 0 to 5, with the files in another order than their events.
fn bundle() -> Files {
    let deep = format!("gather/{}/audit.log", "long-".repeat(30));
    let files = [
        ("./gather/cp0/audit.log", numbered(3..5).into_bytes()),
        ("gather/cp0/audit.log.1", numbered([2]).into_bytes()),
        ("gather/README", b"Notes\n".to_vec()),
        ("__MACOSX/audit.log", numbered([9]).into_bytes()),
        ("../gather/cp0/audit.log.2.gz", gzipped(numbered(0..2).as_bytes())),
        (&deep, numbered([5]).into_bytes()),
    ];
    files.map(|(name, bytes)| (name.to_owned(), bytes)).into()
}

fn one_file(name: &str, bytes: Vec<u8>) -> Files {
    vec![(name.to_owned(), bytes)]
}

#[test]
fn an_archive_is_read_as_its_folder_under_any_name_and_within_another() {
    let (tar_of, zip_of) = (tar(&bundle()), zip(&bundle()));
    let archives = [
        ("a.tar.gz", gzipped(&tar_of)),
        ("a.tar.zst", zstd::encode_all(&tar_of[..], 1).unwrap()),
        ("download", gzipped(&tar_of)),
        ("nested.zip", zip(&one_file("inner.tgz", gzipped(&tar_of)))),
        ("nested.tgz", gzipped(&tar(&one_file("inner.zip", zip_of.clone())))),
        ("a.tar", tar_of),
        ("a.zip", zip_of),
    ];
    for (name, bytes) in archives {
        let folder = Folder::new();
        folder.write(&format!("in/{name}"), &bytes);
        for input in ["in".to_owned(), format!("in/{name}")] {
            let output = folder.run(&["filter", &input]).exits(0).says("gather/README");
            assert_eq!(ids(&output), "0 1 2 3 4 5", "{input}");
        }
        let piped = ids(&run(&["filter"], &bytes).exits(0));
        assert!(piped == "0 1 2 3 4 5" || piped == "3 4 2 0 1 5", "{name}: {piped}");
        folder.run(&["convert", "in", "-o", "out"]).exits(0).says("kept 6");
        folder.run(&["convert", "in", "-o", "out"]).exits(0).says("kept 0");
    }
}

#[test]
fn convert_knows_the_logs_in_a_later_bundle() {
    let (folder, mut files) = (Folder::new(), bundle());
    folder.write("monday.zip", zip(&files));
    files[0].1.extend(numbered(6..8).bytes());
    folder.write("tuesday.tgz", gzipped(&tar(&files)));
    folder.run(&["convert", "monday.zip", "-o", "out"]).exits(0).says("kept 6");
    folder.run(&["convert", "tuesday.tgz", "-o", "out"]).exits(0).says("kept 2");
}

#[test]
fn no_cut_and_no_changed_byte_of_a_compressed_archive_passes_in_silence() {
    let files = vec![
        ("a.log".to_owned(), numbered(0..3).into_bytes()),
        ("b.log".to_owned(), numbered(3..6).into_bytes()),
    ];
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    for (name, whole) in
        [("a.zip", zip(&files)), ("a.tgz", gzipped(&tar(&files))), ("a.tar", tar(&files))]
    {
        for round in 0..40 {
            let (mut bytes, at) = (whole.clone(), random.usize(300..whole.len()));
            // A plain tar has no checksum of its files.
            if round % 2 == 0 || name == "a.tar" {
                bytes.truncate(if round % 4 == 0 && at > 512 { at / 512 * 512 } else { at });
            } else {
                bytes[at] ^= 1 << random.u8(..8);
            }
            folder.write(name, &bytes);
            for output in [folder.run(&["filter", name]), run(&["filter"], &bytes)] {
                let is_sound = output.code == Some(0) && output.text() == numbered(0..6);
                assert!(
                    is_sound || matches!(output.code, Some(1 | 2)),
                    "{name}, round {round}: {}",
                    output.stderr
                );
            }
        }
    }
}

#[test]
fn an_archive_that_expands_without_end_is_refused_at_a_stated_limit() {
    let (folder, mut nested) = (Folder::new(), numbered([9]).into_bytes());
    for _ in 0..5 {
        nested = zip(&one_file("again.zip", nested));
    }
    folder.write("nested.zip", nested);
    let zeros = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap().repeat(20_000);
    folder.write("zeros.gz", gzipped(&zeros));
    folder.write("next.log", numbered([1]));
    for (name, limit) in
        [("nested.zip", "within 4 other archives"), ("zeros.gz", "500 times its size")]
    {
        assert_eq!(ids(&folder.run(&["filter", name, "next.log"]).exits(1).says(limit)), "1");
    }
}
