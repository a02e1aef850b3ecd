//! `detect --incidents`. It reads weeks of events, so it runs on a thread of its own while the page
//! asks how far it is. Its answer is kept until the inputs change.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde_json::json;

use super::parameters::Parameters;
use crate::commands::detect::incidents::{IncidentJson, Incidents};
use crate::detect::{Alert, Alerter, MatchedEvents, RuleConfig};
use crate::event::time::exact_time;
use crate::input::files;
use crate::output::alerts::{AlertFormat, Detection, MatchingEncoder};
use crate::pipeline::{DeferredWork, Position, Sink};
use crate::run::detect::DetectRun;
use crate::select::SelectorValues;
use crate::sys::exit::Done;
use crate::sys::guard::lock;
use crate::sys::plural::counted;
use crate::sys::threads;
use crate::ui::archive::{Archive, RunProgress};
use crate::ui::command_line::CommandLine;
use crate::ui::gaps::ReadingGaps;

const MAX_ROUTINE_ROWS: usize = 10_000;

pub struct IncidentSearch {
    detector: Arc<Detector>,
    /// The last run, and a hash of the listing that it started from.
    last: Mutex<Option<(blake3::Hash, SearchState)>>,
}

enum SearchState {
    Running(JoinHandle<Result<String>>),
    Ended(Result<String, String>),
}

struct Detector {
    archive: Arc<Archive>,
    detection: Arc<Detection>,
    baseline: Vec<PathBuf>,
    command: String,
    /// This is `None` while the inputs are listed and `--baseline` is read.
    progress: Mutex<Option<RunProgress>>,
}

impl IncidentSearch {
    /// Loads the rules and looks for `baseline` at once, so that a mistake is reported on the terminal.
    pub fn new(archive: Arc<Archive>, rules: RuleConfig, baseline: Vec<PathBuf>) -> Result<Self> {
        let route = &archive.scope.route;
        let detection = Detection::load(&rules, &route.redact_patterns, AlertFormat::Json)?;
        if !baseline.is_empty() {
            files::find(&baseline)?;
        }
        let are_own = rules.sources != RuleConfig::default().sources;
        let command = CommandLine::new(&["detect"], &archive.named)
            .switch("incidents", true)
            .flag("rules", rules.sources.iter().filter(|_| are_own))
            .flag("baseline", &baseline)
            .flag("min-severity", rules.min_severity.map(|severity| severity.name()))
            .flag("disable-rule", &rules.disabled)
            .switch("first-match", rules.first_match)
            .with_route(route);
        let detector = Detector { archive, detection, baseline, command, progress: None.into() };
        Ok(Self { detector: detector.into(), last: None.into() })
    }

    /// The incidents, or else the progress. With `refresh`, a search starts again if the last one
    /// has failed or the inputs have changed since.
    pub fn answer(&self, asked: &Parameters) -> Result<String> {
        let last = &mut *lock(&self.last);
        let (listing, state) = match last.take() {
            Some((listing, SearchState::Running(thread))) if thread.is_finished() => {
                let result = thread.join().unwrap_or_else(|_| Err(anyhow!("a worker has failed")));
                (listing, SearchState::Ended(result.map_err(|error| format!("{error:#}"))))
            }
            Some(known) => known,
            None => self.start()?,
        };
        let is_outdated = match &state {
            SearchState::Ended(result) if asked.get("refresh").is_some() => {
                result.is_err() || self.detector.listing()? != listing
            }
            _ => false,
        };
        match &last.insert(if is_outdated { self.start()? } else { (listing, state) }).1 {
            SearchState::Ended(result) => result.clone().map_err(anyhow::Error::msg),
            SearchState::Running(_) => {
                let progress = lock(&self.detector.progress).as_ref().map(RunProgress::now);
                Ok(json!({"is_running": true, "progress": progress}).to_string())
            }
        }
    }

    fn start(&self) -> Result<(blake3::Hash, SearchState)> {
        let (listing, detector) = (self.detector.listing()?, self.detector.clone());
        *lock(&detector.progress) = None;
        let thread = std::thread::Builder::new().spawn(move || detector.run());
        Ok((listing, SearchState::Running(thread.context("cannot start a thread")?)))
    }
}

impl Detector {
    fn listing(&self) -> Result<blake3::Hash> {
        let SelectorValues { since, until, .. } = self.archive.scope.route.selectors;
        let period = SelectorValues { since, until, ..SelectorValues::default() }.resolve()?;
        let mut hasher = blake3::Hasher::new();
        for input in files::find_for(self.archive.stored()?, &period)? {
            hasher.update(format!("{:?}", (input.name, input.size, input.modified)).as_bytes());
        }
        Ok(hasher.finalize())
    }

    fn run(&self) -> Result<String> {
        // Half of the workers' CPUs stay free for the other views.
        let mut processing = self.archive.scope.clone();
        let half = processing.threads.unwrap_or_else(threads::cpus).get().div_ceil(2);
        processing.threads = NonZeroUsize::new(half);
        let stored = self.archive.stored()?;
        let run = DetectRun::open(stored, &self.baseline, &processing, &self.detection)?;
        *lock(&self.progress) = Some(RunProgress::of(&run.pipeline, &run.inputs));
        let gaps = ReadingGaps::watch(&run.pipeline);
        let mut sink = FindingsSink::new(&self.detection);
        let done = run.read_into(&mut sink)?;

        let mut partial = self.archive.remarks(&gaps);
        if done != Done::Clean && gaps.remark().is_none() {
            partial.push("Some records of --baseline could not be read".into());
        }
        partial.extend(sink.remarks());
        let FindingsSink { mut alerter, incidents, routine, .. } = sink;
        let named = self.archive.named.iter().map(|input| input.to_string_lossy().into_owned());
        let (named, incidents) = (Vec::from_iter(named), incidents.ranked());
        let incidents = incidents.iter().map(|incident| {
            let mut json = json!(IncidentJson::new(incident, &named));
            let period = incident.period_of_requests();
            json["period"] = json!(period.map(|(since, until)| [since, until].map(exact_time)));
            json["headline"] = incident.headline().into();
            json
        });
        let routine = routine.into_iter().map(|(key, count)| json!({"of": key, "count": count}));
        let answer = json!({
            "incidents": Vec::from_iter(incidents),
            "routine": Vec::from_iter(routine),
            "rules": self.detection.rules().alerting().count(),
            "blind": alerter.take_blind(),
            "too_young_until": alerter.too_young_until().map(exact_time),
            "command": self.command,
            "partial": partial,
        });
        Ok(answer.to_string())
    }
}

/// Lowered alerts with the same key are counted together.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct RoutineKey {
    user: Arc<str>,
    credential: Option<Arc<str>>,
    ip: Option<Arc<str>>,
    rule: String,
}

/// Joins alerts into incidents, and counts those that were lowered as routine or as repeats.
struct FindingsSink<'a> {
    detection: &'a Arc<Detection>,
    alerter: Alerter,
    incidents: Incidents,
    routine: BTreeMap<RoutineKey, u64>,
    uncounted_routine: u64,
}

impl<'a> FindingsSink<'a> {
    fn new(detection: &'a Arc<Detection>) -> Self {
        let (alerter, incidents, routine, uncounted_routine) = Default::default();
        Self { detection, alerter, incidents, routine, uncounted_routine }
    }

    fn count_routine(&mut self, alert: &Alert) {
        let (rule, by) = (alert.rule().to_owned(), alert.requester.clone());
        let key = RoutineKey { user: by.user, credential: by.credential, ip: by.ip, rule };
        if self.routine.len() < MAX_ROUTINE_ROWS || self.routine.contains_key(&key) {
            *self.routine.entry(key).or_default() += 1;
        } else {
            self.uncounted_routine += 1;
        }
    }

    /// A sentence for each limit that was reached.
    fn remarks(&mut self) -> Vec<String> {
        let forgetful = self.alerter.take_incomplete().into_iter();
        let mut remarks = Vec::from_iter(
            forgetful.map(|rule| format!("The rule \"{rule}\" had to forget some requests")),
        );
        if self.alerter.is_full() {
            remarks.push("The baseline is full, so alerts of novelty may be missing".into());
        }
        let losses =
            [(self.incidents.left_out, "alert"), (self.uncounted_routine, "routine alert")];
        for (count, noun) in losses.into_iter().filter(|&(count, _)| count > 0) {
            remarks.push(format!("There was no room for {}; narrow --since", counted(count, noun)));
        }
        remarks
    }
}

impl Sink for FindingsSink<'_> {
    type Encoder = MatchingEncoder;

    fn encoder(&self) -> MatchingEncoder {
        MatchingEncoder::new(self.detection, None)
    }

    fn write(&mut self, block: MatchedEvents, _: Option<Position>) -> Result<Option<DeferredWork>> {
        let raised = self.alerter.raise(block);
        self.incidents.add(&raised);
        let all = raised.alerts.iter().chain(&raised.withheld);
        all.filter(|alert| alert.is_lowered).for_each(|alert| self.count_routine(alert));
        Ok(None)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
