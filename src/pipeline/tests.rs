use anyhow::bail;

use super::*;

/// Gives numbered events, one to a block, and then ends or fails.
struct Numbers {
    next: std::ops::Range<usize>,
    is_slow: bool,
    fails: bool,
}

fn line(number: usize) -> String {
    format!(r#"{{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"{number}"}}"#) + "\n"
}

impl Source for Numbers {
    fn read(&mut self, block: &mut Block) -> Result<bool> {
        match self.next.next() {
            Some(number) => block.extend(line(number).as_bytes()),
            None if self.fails => bail!("broken at {}", self.next.end),
            None => return Ok(false),
        }
        Ok(true)
    }

    fn is_slow(&self) -> bool {
        self.is_slow
    }
}

#[derive(Default)]
struct Collected {
    text: Vec<u8>,
    finished: bool,
}

impl Sink for Collected {
    type Encoder = JsonLines;

    fn encoder(&self) -> JsonLines {
        JsonLines::default()
    }

    fn write(&mut self, batch: Vec<u8>, _: Option<Position>) -> Result<Option<DeferredWork>> {
        self.text.extend(batch);
        Ok(Some(Box::new(std::thread::yield_now)))
    }

    fn finish(&mut self) -> Result<()> {
        self.finished = true;
        Ok(())
    }
}

/// Runs five sources of 500 events each, of which the one numbered `failing` ends in an error.
fn run(threads: usize, is_slow: bool, failing: Option<usize>) -> (Result<()>, Collected) {
    let source = |n| -> Box<dyn Source> {
        Box::new(Numbers { next: n * 500..(n + 1) * 500, is_slow, fails: failing == Some(n) })
    };
    let pipeline = Pipeline {
        processor: Arc::default(),
        rejects: Arc::default(),
        totals: Arc::default(),
        threads: NonZeroUsize::new(threads).unwrap(),
    };
    let mut sink = Collected::default();
    (pipeline.run((0..5).map(source).collect(), &mut sink), sink)
}

#[test]
fn output_is_in_input_order_with_any_number_of_threads() {
    for (threads, is_slow) in [(1, false), (2, false), (2, true), (9, false), (9, true)] {
        let (result, sink) = run(threads, is_slow, None);
        assert!(result.is_ok() && sink.finished);
        assert!(sink.text == (0..2500).map(line).collect::<String>().as_bytes());
    }
}

#[test]
fn a_failing_source_stops_the_run_after_all_that_came_before_it() {
    for threads in [1, 4] {
        let (result, sink) = run(threads, true, Some(2));
        assert_eq!(result.unwrap_err().to_string(), "broken at 1500");
        assert!(!sink.finished);
        assert!(sink.text == (0..1500).map(line).collect::<String>().as_bytes());
    }
}
