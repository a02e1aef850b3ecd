//! Paths and URLs where no shell has seen them: in a configuration, a Pod's `args`, or after `=`.

use std::any::TypeId;
use std::path::PathBuf;
use std::sync::LazyLock;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Arg, Command};
use regex::Regex;

/// Makes every argument of `command` that is a path go through [`resolve`].
pub fn with_resolved_paths(command: Command) -> Command {
    let resolving = |argument: Arg| {
        if argument.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            argument.value_parser(PathBufValueParser::new().try_map(resolve))
        } else {
            argument
        }
    };
    command.mut_args(resolving).mut_subcommands(with_resolved_paths)
}

/// Expands `~`, and refuses what was meant to be expanded by something else.
pub fn resolve(path: PathBuf) -> Result<PathBuf, String> {
    if let Ok(rest) = path.strip_prefix("~") {
        let home = std::env::home_dir().ok_or("there is no home folder for ~ to stand for")?;
        return Ok(home.join(rest));
    }
    let text = path.to_string_lossy();
    if !path.exists() {
        if text.starts_with('~') {
            return Err("only ~/ is expanded; write the whole path".into());
        }
        refuse_variable(&text)?;
    }
    Ok(path)
}

pub fn refuse_variable(text: &str) -> Result<(), String> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\$\{[^}]*\}|\$\([^)]*\)|\$[A-Z_][A-Z0-9_]*|\{\{.*\}\}").expect("it is valid")
    });
    let Some(found) = VARIABLE.find(text) else { return Ok(()) };
    Err(format!("{} is not expanded; put its value in its place", found.as_str()))
}
