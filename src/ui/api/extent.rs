//! The first and the last time of all events, which a chart needs before it can choose its unit.
//! Most row groups tell these in their footers.

use anyhow::Result;
use serde_json::{Value, json};

use crate::event::Event;
use crate::event::time::exact_time;
use crate::field::Parts;
use crate::pipeline::{BodyUse, PassedOver};
use crate::query::period::Period;
use crate::query::survey::{CountsAs, OutputSizer, Survey, SurveySink};
use crate::run::Processing;
use crate::select::RowTest;
use crate::sys::signals::Stop;
use crate::ui::archive::Archive;

struct TimesSurvey;

impl Survey for TimesSurvey {
    type Notes = Period;

    const BODY_USE: BodyUse = BodyUse::Ignored;

    fn note(&self, event: &Event, _: CountsAs, _: &mut OutputSizer, period: &mut Period) {
        period.include(event.time());
    }

    fn pairs(&self, _: &Event) -> bool {
        false
    }

    fn row_test(&self) -> Option<RowTest> {
        Some(RowTest::new(Parts::NONE, |_, _| false))
    }

    fn note_passed_over(&self, events: PassedOver, period: &mut Period) {
        for time in events.times.into_iter().flat_map(<[i64; 2]>::from) {
            period.include(Some(time));
        }
    }
}

pub fn answer(archive: &Archive, stop: &Stop) -> Result<Value> {
    let route = archive.scope.route.without_redaction();
    let mut sink = SurveySink::new(&TimesSurvey);
    archive.read(&Processing { route, ..archive.scope.clone() }, &mut sink, stop)?;
    Ok(json!(sink.notes.ends().map(|ends| ends.map(exact_time))))
}
