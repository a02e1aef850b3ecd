//! Messages on stderr.

use std::fmt;
use std::io::{self, Write};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields, FormattedFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use crate::run::progress;

/// Sets up logging. Commands that keep running pass `with_time`, to put the time before each
/// message.
pub fn start(with_time: bool) {
    tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_writer(|| AboveProgressBar)
        .event_format(Plain { with_time })
        .finish()
        .with(Targets::new().with_target("audit_proc", Level::INFO).with_default(Level::ERROR))
        .init();
}

struct Plain {
    with_time: bool,
}

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut out: Writer,
        event: &Event,
    ) -> fmt::Result {
        if self.with_time {
            write!(out, "{:.3} ", jiff::Timestamp::now())?;
        }
        match *event.metadata().level() {
            Level::ERROR => out.write_str("error: ")?,
            Level::WARN => out.write_str("warning: ")?,
            _ => {}
        }
        for span in context.event_scope().into_iter().flat_map(|scope| scope.from_root()) {
            // Only our own spans say something to a user: the name of an output.
            if let Some(fields) = span.extensions().get::<FormattedFields<N>>()
                && span.metadata().target().starts_with("audit_proc")
            {
                write!(out, "{fields}: ")?;
            }
        }
        context.format_fields(out.by_ref(), event)?;
        writeln!(out)
    }
}

struct AboveProgressBar;

impl Write for AboveProgressBar {
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stderr().write_all(message)).map(|()| message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
