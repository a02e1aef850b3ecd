//! The commands of `docs/investigate.md` print what that page shows.

use std::path::Path;
use std::process::Command;

use crate::support::{repository_file, run_command};

#[test]
fn the_walk_through_an_incident_shows_real_output() {
    let page = String::from_utf8(repository_file("docs/investigate.md")).unwrap();
    let program = Path::new(env!("CARGO_BIN_EXE_audit-proc"));
    let path =
        format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut commands = 0;
    for block in blocks {
        // A backslash at the end of a line continues the command.
        let block = format!("\n{}", block.replace("\\\n", ""));
        for example in block.split("\n$ ").skip(1) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{{ {command}; }} 2>&1")]).env("PATH", &path);
            let output = run_command(shell.current_dir(env!("CARGO_MANIFEST_DIR")), b"").text();
            // The page leaves out the closing summary, since that has the time taken.
            let printed = output.lines().filter(|line| !line.starts_with("read "));
            assert_eq!(Vec::from_iter(printed), Vec::from_iter(shown.lines()), "{command}");
            commands += 1;
        }
    }
    assert!(commands > 8);
}
