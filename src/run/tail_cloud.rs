//! `tail` of a cloud: one feed into the spool, and from there into the outputs as for `serve`.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::config::{CloudConfig, LiveConfig};
use super::live::{self, Live, OpenSource};
use super::metrics::{Lag, Metrics};
use super::progress;
use super::spooled::{log_stop, open_spool, spool_reader};
use crate::dataset::manifest::WriterCommand;
use crate::input::cloud::{CloudHealth, FeedSettings, InboxTarget, SpoolIntake};
use crate::input::follow::{Health, StartPoint};
use crate::input::spool::RecentBatches;
use crate::pipeline::{Block, Source};
use crate::serve::{Probes, Throttle};
use crate::sys::exit::Done;
use crate::sys::guard::lock;
use crate::sys::signals::Stop;
use crate::sys::threads;

const FREE_ROOM_EVERY: Duration = Duration::from_millis(50);

/// How long a stop waits for the feed, which may be in the middle of a slow request, and then for
/// the outputs to read the spool. What is left of either waits for the next start.
const WAIT_FOR_FEED: Duration = Duration::from_secs(2);
const WAIT_FOR_SPOOL: Duration = Duration::from_secs(1);

pub fn run(config: &LiveConfig, cloud: &CloudConfig, start: StartPoint) -> Result<Done> {
    // `closed` is set once nothing more is fetched.
    let (started, stop, closed) = (Instant::now(), Stop::default(), Stop::default());
    let Live { common, state, mut outputs } =
        live::start(config, WriterCommand::Tail, &[], &stop, &closed)?;
    let settings = FeedSettings {
        start,
        since: common.processor.selectors.time.as_ref().map(|time| time.start),
        max_lateness: cloud.max_lateness,
        poll_interval: cloud.poll_interval,
        stop: stop.clone(),
        health: Arc::<CloudHealth>::default(),
    };
    let main = config.main_output();
    let mut metrics = Metrics::new(common.totals.clone(), outputs[main].state.clone());
    metrics.registry.register_collector(Box::new(settings.health.clone()));

    let processors = Vec::from_iter(outputs.iter().map(|it| it.pipeline.processor.clone()));
    let (intake, target, open): (_, _, Box<OpenSource>);
    if let Some(state) = state {
        let no_ids = &mut RecentBatches::default();
        let spool = open_spool(config, &outputs, state, cloud.max_spool, no_ids, &mut metrics)?;
        let writing = Arc::new(SpoolIntake::new(spool.clone(), common.clone(), processors.clone()));
        (intake, target) = (Some(writing.clone()), InboxTarget::Spool(writing));
        let closed = closed.clone();
        open = Box::new(move |index| {
            let source = spool_reader(&spool, index, &processors, &closed)?;
            Ok(Box::new(EndingSoon { source, closed: closed.clone(), closed_at: None }))
        });
    } else {
        metrics.add_outputs(config, &outputs, |_| Lag::InLogs(Health::default()));
        let (direct, source) = InboxTarget::direct(closed.clone());
        let source = Mutex::new(Some(source));
        (intake, target) = (None, direct);
        open = Box::new(move |_| lock(&source).take().context("the source has been read"));
    }
    let fetch = cloud.source.fetcher(target, &settings)?;
    let probes = metrics.probes.clone();
    metrics.serve(config.metrics_listen)?;

    let result = std::thread::scope(|scope| {
        let delivery = threads::spawn_essential(scope, &stop, || {
            live::run_outputs(&mut outputs, &*open, &stop, &closed)
        })?;
        let closing = closed.set_on_drop();
        let fetched = fetch_until_stopped(fetch, intake.as_deref(), &probes, &stop);
        drop(closing);
        fetched.and(threads::join(delivery))
    });
    match intake {
        Some(intake) => {
            result.and(intake.free_room())?;
            log_stop(&common, &outputs);
        }
        None => drop(result.map(|()| progress::summarise(&common, started, true))?),
    }
    Ok(Done::Clean)
}

/// Runs `fetch` on a thread that may be left behind, and frees the spool meanwhile.
fn fetch_until_stopped(
    fetch: Box<dyn FnOnce() -> Result<()> + Send>,
    intake: Option<&SpoolIntake>,
    probes: &Probes,
    stop: &Stop,
) -> Result<()> {
    let ((sender, ended), own_stop) = (mpsc::channel(), stop.clone());
    let thread = std::thread::Builder::new().spawn(move || {
        let _stop = own_stop.set_on_drop();
        sender.send(fetch()).ok();
    });
    thread.context("cannot start a thread")?;
    let log = Throttle::default();
    while !stop.wait(FREE_ROOM_EVERY) {
        probes.is_healthy.store(intake.is_none_or(SpoolIntake::is_in_place), Ordering::Relaxed);
        if let Some(Err(error)) = intake.map(SpoolIntake::free_room) {
            log.warn("free", format_args!("{error:#}"));
        }
    }
    let ended = ended.recv_timeout(WAIT_FOR_FEED);
    intake.inspect(|intake| intake.close());
    match ended {
        Ok(result) => result,
        Err(mpsc::RecvTimeoutError::Timeout) => Ok(()),
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(anyhow!("a thread has failed")),
    }
}

/// Ends a reader of the spool soon after `closed` is set, even if it has a long backlog.
struct EndingSoon {
    source: Box<dyn Source>,
    closed: Stop,
    closed_at: Option<Instant>,
}

impl Source for EndingSoon {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        if self.closed.is_set()
            && self.closed_at.get_or_insert_with(Instant::now).elapsed() > WAIT_FOR_SPOOL
        {
            return Ok(false);
        }
        self.source.read(block)
    }
}
