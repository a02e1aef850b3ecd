//! How soon a query ends once it is cancelled, and how long a page takes.
//!
//! ```text
//! cargo bench --bench queries -- INPUT
//! ```

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use audit_proc::harness::{Cancelled, OpenInput, Stop};

const ROUNDS: u32 = 20;

fn main() {
    let input = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    let input = OpenInput::new(&input.map_or("samples/audit.log".into(), PathBuf::from));
    // The first runs on columns, and the second needs every event.
    for field in ["uri", "k8s.outcome"] {
        let started = Instant::now();
        input.count(&[field], &Stop::default()).unwrap();
        let whole = started.elapsed();
        let delays = (0..ROUNDS)
            .filter_map(|round| delay_of_cancelling(&input, field, whole * round / ROUNDS));
        let delays = Vec::from_iter(delays);
        let (count, longest) = (delays.len(), delays.into_iter().max().unwrap_or_default());
        println!(
            "count --by {field} takes {whole:.1?}; of {count} that were cancelled, the slowest ended in {longest:.1?}"
        );
    }

    let (size, mut cursor) = (NonZeroUsize::new(100).unwrap(), None::<String>);
    let times = (0..ROUNDS).map(|_| {
        let started = Instant::now();
        cursor = input.page(&[], size, cursor.as_deref()).unwrap().0.1;
        started.elapsed()
    });
    let mut times = Vec::from_iter(times);
    times.sort();
    println!("a page of {size} events takes {:.1?}", times[times.len() / 2]);
}

/// `None` if the query had ended before it was cancelled.
fn delay_of_cancelling(input: &OpenInput, field: &str, after: Duration) -> Option<Duration> {
    let stop = Stop::default();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| input.count(&[field], &stop));
        std::thread::sleep(after);
        let started = Instant::now();
        stop.set();
        query
            .join()
            .unwrap()
            .err()
            .filter(|error| error.is::<Cancelled>())
            .map(|_| started.elapsed())
    })
}
