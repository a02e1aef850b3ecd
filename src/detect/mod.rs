//! Rules, and the alerts that they raise.
//!
//! ```text
//! files -load (falco, sigma)-> RuleDrafts -link-> RuleSet
//! events -RuleMatcher (on every worker)-> MatchedEvents -Alerter (in input order)-> Alerts
//! ```
//!
//! A [`RuleMatcher`] matches events and notes what an alert will show of them. The [`Alerter`] does
//! what needs memory: one alert for a request, and the windows of correlations.
//! `output/alerts/sink.rs` joins the two to the pipeline.

mod alert;
mod alerter;
mod builtin;
mod draft;
mod falco;
mod files;
mod link;
mod load;
mod problems;
mod reach;
mod recent;
mod rule;
mod rule_matcher;
mod sigma;
mod template;
mod window;
mod windows;

pub use alert::Alert;
pub use alerter::Alerter;
pub use load::{check_rules, load_rules, rules_from_text};
pub use rule::{RuleConfig, RuleSet, Severity};
pub use rule_matcher::{MatchedEvents, RuleMatcher};
pub use template::Shown;
