//! `completions` and `man`, both made from the definitions of the commands.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::WholeCli;
use crate::sys::exit::Done;
use crate::sys::stdout::write_stdout;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc completions bash > /etc/bash_completion.d/audit-proc
  audit-proc completions fish > ~/.config/fish/completions/audit-proc.fish")]
pub struct Completions {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

impl Completions {
    pub fn run(self) -> Result<Done> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut WholeCli::command(), "audit-proc", &mut script);
        write_stdout(&script).map(|()| Done::Clean)
    }
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc man | man -l -
  audit-proc man --output /usr/local/share/man/man1")]
pub struct Man {
    /// Write all pages into this folder
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Man {
    pub fn run(self) -> Result<Done> {
        if let Some(folder) = self.output {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(WholeCli::command(), &folder))
                .with_context(|| format!("cannot write to {}", folder.display()))?;
        } else {
            let mut page = Vec::new();
            clap_mangen::Man::new(WholeCli::command()).render(&mut page)?;
            write_stdout(&page)?;
        }
        Ok(Done::Clean)
    }
}
