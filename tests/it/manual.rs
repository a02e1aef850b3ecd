//! The commands in the `console` blocks of `docs/` print what their pages show.

use std::path::Path;
use std::process::Command;

use crate::support::{Folder, run_command};

#[test]
fn the_examples_of_the_manual_show_real_output() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let mut commands = 0;
    for entry in std::fs::read_dir(docs).unwrap() {
        let page = entry.unwrap().path();
        if page.extension().is_some_and(|extension| extension == "md") {
            commands += check_page(&page);
        }
    }
    assert!(commands > 50);
}

/// Runs the examples of one page in order, in a folder of their own, and returns their number.
fn check_page(page: &Path) -> usize {
    let folder = Folder::new();
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples");
    std::os::unix::fs::symlink(samples, folder.path("samples")).unwrap();
    let text = std::fs::read_to_string(page).unwrap();
    let blocks = text.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut commands = 0;
    for block in blocks {
        // A backslash at the end of a line continues the command.
        let block = format!("\n{}", block.replace("\\\n", ""));
        for example in block.split("\n$ ").skip(1) {
            let (command, shown) = example.split_once('\n').unwrap_or((example, ""));
            // A page uses `cat` to show a file that the reader is to write.
            if let Some(name) = command.strip_prefix("cat ") {
                folder.write(name, shown);
                continue;
            }
            let output = run_in_shell(&folder, command);
            let printed = Vec::from_iter(output.lines().filter(|line| is_repeatable(line)));
            assert_eq!(printed, Vec::from_iter(shown.lines()), "{}: {command}", page.display());
            commands += 1;
        }
    }
    commands
}

/// Returns stdout and stderr together, as a terminal would show them.
fn run_in_shell(folder: &Folder, command: &str) -> String {
    let program = Path::new(env!("CARGO_BIN_EXE_audit-proc"));
    let path =
        format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{{ {command}; }} 2>&1")]).env("PATH", path);
    shell.current_dir(folder.path(".")).env("XDG_STATE_HOME", folder.path("home"));
    run_command(&mut shell, b"").text()
}

/// The pages leave out the closing summary, which has the time taken, and the manifest's hashes.
fn is_repeatable(line: &str) -> bool {
    !line.starts_with("read ") && !line.contains("manifest-head=")
}
