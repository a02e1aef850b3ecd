//! Rules, and the alerts that they raise.
//!
//! ```text
//! files -load (falco, sigma)-> RuleDrafts -link-> RuleSet
//! events -RuleMatcher (on every worker)-> MatchedEvents -Alerter (in order)-> Alerts
//! ```
//!
//! A [`RuleMatcher`] matches events and notes what an alert will show of them. The [`Alerter`] does
//! what needs memory: one alert for a request, the windows of correlations, and the [`baseline`].
//! `output/alerts/sink.rs` joins the two to the pipeline. For stored input, `commands/detect/` puts
//! the matched events into the order of time between them.

mod alert;
mod alerter;
mod baseline;
mod builtin;
mod correlator;
mod describe;
mod draft;
mod falco;
mod files;
mod handover;
mod link;
mod load;
mod matched;
mod memory;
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
pub use alerter::{Alerter, Raised};
pub use baseline::DAYS_REMEMBERED;
pub use handover::HandoverKind;
pub use load::{check_rules, load_rules, rules_from_text};
pub use matched::{MatchedEvents, Requester};
pub use memory::AlerterMemory;
pub use rule::{RuleConfig, RuleSet, Severity};
pub use rule_matcher::RuleMatcher;
