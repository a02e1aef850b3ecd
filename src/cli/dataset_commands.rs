//! `audit-proc dataset verify|compact|prune|seal`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::Date;

use super::{selectors, units};
use crate::dataset::manifest::{PublicKey, SigningKey};
use crate::dataset::upkeep::{self, TimeBounds};
use crate::event::time;
use crate::sys::exit::Done;

/// Verify a dataset against its manifest, merge its small files, or expire its old days
#[derive(clap::Subcommand)]
#[command(after_help = "\
Examples:
  audit-proc dataset verify archive/ --public-key audit.pub
  audit-proc dataset compact s3://audit/prod --sign-key audit.key
  audit-proc dataset prune archive/ --keep 400d --sign-key audit.key")]
pub enum DatasetSubcommand {
    Verify(VerifyArgs),
    Compact(CompactArgs),
    Prune(PruneArgs),
    /// Take files that no record lists into the manifest, and accept unsigned records, gaps and silent writers
    #[command(after_help = "\
Example:
  audit-proc dataset seal archive/ --sign-key audit.key

Run `verify` first: a seal vouches for the files as they are now.")]
    Seal(EditArgs),
}

/// Report changed, missing and unlisted files, broken chains, gaps and silent writers
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc dataset verify archive/ --public-key audit.pub
  audit-proc dataset verify s3://audit/prod --public-key audit.pub --heads heads --save-heads heads

Exit status: 0 no findings; 1 findings; 2 failed.")]
pub struct VerifyArgs {
    /// A folder, or a prefix in s3://, gs:// or az://
    dataset: PathBuf,
    /// An Ed25519 public key in PEM that records may be signed with; can be repeated
    #[arg(long, value_name = "FILE")]
    public_key: Vec<PathBuf>,
    #[command(flatten)]
    period: PeriodArgs,
    /// Heads that the dataset must still have: a file from --save-heads, or a writer's log
    #[arg(long, value_name = "FILE")]
    heads: Vec<PathBuf>,
    /// Write the last record of each chain to this file, to be kept away from the dataset
    #[arg(long, value_name = "FILE")]
    save_heads: Option<PathBuf>,
    /// How the result is written to stdout
    #[arg(long, value_enum, default_value_t = VerifyFormatArg::Text)]
    format: VerifyFormatArg,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum VerifyFormatArg {
    /// A summary for people
    Text,
    /// One object
    Json,
}

/// Merge each day's small files in place, in time order and without exact repeats
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  audit-proc dataset compact archive/ --sign-key audit.key --since 7d
  audit-proc dataset compact s3://audit/prod --dedupe --dry-run

Exit status: 0 done; 1 done, but files that do not fit the manifest were left alone; 2 failed.")]
pub struct CompactArgs {
    #[command(flatten)]
    edit: EditArgs,
    /// A public key that the inputs' records may be signed with, besides the signing key's own
    #[arg(long, value_name = "FILE")]
    public_key: Vec<PathBuf>,
    #[command(flatten)]
    period: PeriodArgs,
    /// Drop every row that equals another of its day, also in large files and without an audit ID
    #[arg(long)]
    dedupe: bool,
    /// Say what would be merged, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Remove whole days, and record it
#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("retention").required(true),
    after_help = "\
Examples:
  audit-proc dataset prune archive/ --keep 400d --sign-key audit.key
  audit-proc dataset prune s3://audit/prod --before 2026-01-01 --dry-run"
)]
pub struct PruneArgs {
    #[command(flatten)]
    edit: EditArgs,
    /// Remove the days that ended longer ago than this, as in 90d; at least 1d
    #[arg(long, value_name = "DURATION", value_parser = retention, group = "retention")]
    keep: Option<Duration>,
    /// Remove the days before this UTC date
    #[arg(long, value_name = "DATE", value_parser = date, group = "retention")]
    before: Option<Date>,
    /// Say what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct EditArgs {
    /// A folder, or a prefix in s3://, gs:// or az://
    dataset: PathBuf,
    /// Sign the manifest's records with this Ed25519 private key in PEM
    #[arg(long, value_name = "FILE")]
    sign_key: Option<PathBuf>,
}

#[derive(clap::Args)]
struct PeriodArgs {
    /// Only the days from this time on: RFC 3339, a UTC date, or how long ago, as in 7d
    #[arg(long, value_name = "TIME", value_parser = selectors::time)]
    since: Option<i64>,
    /// Only the days that start before this time
    #[arg(long, value_name = "TIME", value_parser = selectors::time)]
    until: Option<i64>,
}

fn date(text: &str) -> Result<Date, String> {
    crate::dataset::day_of_key(&format!("date={text}"))
        .filter(|_| !text.contains('/'))
        .ok_or_else(|| "expected a date such as 2026-03-01".into())
}

/// Parses `--keep`. Less than a day is refused as a likely slip that would delete nearly
/// everything.
fn retention(text: &str) -> Result<Duration, String> {
    let keep = units::duration(text).ok().filter(|keep| *keep >= Duration::from_hours(24));
    Ok(keep.ok_or(
        "expected a day or more, such as 90d or 13w. The unit m is minutes. Months and years \
         differ in length, so give them in days, as in 366d",
    )?)
}

fn public_keys(paths: &[PathBuf]) -> Result<Vec<PublicKey>> {
    let keys = paths.iter().map(|path| PublicKey::load_all(path)).collect::<Result<Vec<_>>>()?;
    Ok(keys.concat())
}

impl EditArgs {
    fn signing_key(&self) -> Result<Option<SigningKey>> {
        self.sign_key.as_deref().map(SigningKey::load).transpose()
    }
}

impl DatasetSubcommand {
    pub fn run(self) -> Result<Done> {
        match self {
            Self::Verify(flags) => upkeep::VerifyConfig {
                keys: public_keys(&flags.public_key)?,
                period: TimeBounds::new(flags.period.since, flags.period.until)?,
                heads: flags.heads,
                save_heads: flags.save_heads,
                as_json: flags.format == VerifyFormatArg::Json,
            }
            .run(&flags.dataset),
            Self::Compact(CompactArgs { edit, public_key, period, dedupe, dry_run }) => {
                let key = edit.signing_key()?;
                let mut trusted = public_keys(&public_key)?;
                trusted.extend(key.as_ref().map(SigningKey::public_key));
                let period = TimeBounds::new(period.since, period.until)?;
                upkeep::CompactConfig { key, trusted, period, dedupe, dry_run }.run(&edit.dataset)
            }
            Self::Prune(PruneArgs { edit, keep, before, dry_run }) => {
                let key = edit.signing_key()?;
                let start = Timestamp::now().checked_sub(keep.unwrap_or_default());
                let first_kept = time::date(start.context("--keep is too long")?.as_microsecond());
                let before = before.unwrap_or(first_kept);
                upkeep::PruneConfig { key, before, dry_run }.run(&edit.dataset)
            }
            Self::Seal(edit) => upkeep::seal(&edit.dataset, edit.signing_key()?.as_ref()),
        }
    }
}
