//! The options that choose among rules, for `detect` and for `--detect`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::detect::{RuleConfig, Severity};

#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct RuleArgs {
    /// Leave out the alerts below this severity; info also shows routine ones and repeats
    #[arg(long, value_name = "SEVERITY", value_parser = severity(), ignore_case = true)]
    min_severity: Option<Severity>,
    /// Turn off the rule with this title, name or ID; * is a wildcard
    #[arg(long, value_name = "RULE")]
    disable_rule: Vec<String>,
    /// Of Falco's rules, let only the first that matches an event fire, as Falco does
    #[arg(long)]
    first_match: bool,
}

/// The options of the commands that run rules on stored events.
#[derive(clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct DetectionArgs {
    /// builtin, or a file or folder of Falco or Sigma rules; can be repeated [default: builtin]
    #[arg(long, value_name = "RULES")]
    pub rules: Vec<PathBuf>,
    /// Learn what is usual from this input, not from the 30 days before --since; can be repeated
    #[arg(long, value_name = "INPUT")]
    pub baseline: Vec<PathBuf>,
    #[command(flatten)]
    pub choice: RuleArgs,
}

impl DetectionArgs {
    /// With `finds_handovers`, the alerts can be joined into incidents.
    pub fn config(&self, finds_handovers: bool) -> RuleConfig {
        RuleConfig { finds_handovers, ..self.choice.config(&self.rules) }
    }
}

pub fn severity() -> impl TypedValueParser<Value = Severity> {
    let names = Severity::ALL.map(|severity| PossibleValue::new(severity.name()));
    PossibleValuesParser::new(names).try_map(|name| Severity::parse(&name).ok_or("unknown"))
}

impl RuleArgs {
    /// Chooses among the rules of `sources`, or among the built-in ones if that is empty.
    pub fn config(&self, sources: &[PathBuf]) -> RuleConfig {
        let given = (!sources.is_empty()).then(|| sources.to_vec());
        RuleConfig {
            sources: given.unwrap_or_else(|| RuleConfig::default().sources),
            disabled: self.disable_rule.clone(),
            min_severity: self.min_severity,
            first_match: self.first_match,
            finds_handovers: false,
        }
    }

    /// One of these flags that was given, with its dashes.
    pub fn given_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--min-severity", self.min_severity.is_some()),
            ("--disable-rule", !self.disable_rule.is_empty()),
            ("--first-match", self.first_match),
        ];
        flags.into_iter().find(|&(_, is_given)| is_given).map(|(name, _)| name)
    }
}
