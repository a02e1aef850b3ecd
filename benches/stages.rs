//! The stages of the pipeline on one core, each alone: `cargo bench --bench stages`.

use std::hint::black_box;
use std::num::NonZeroUsize;

use audit_proc::{Event, Policy, harness};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

fn stages(criterion: &mut Criterion) {
    let log = include_bytes!("../samples/audit.log").repeat(8);
    let lines: Vec<_> = log.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect();
    let events: Vec<_> = lines.iter().map(|line| Event::parse(line).unwrap()).collect();
    let mut group = criterion.benchmark_group("sample");
    group.throughput(Throughput::BytesDecimal(log.len() as u64));

    group.bench_function("scanner", |bencher| {
        bencher.iter(|| lines.iter().filter(|line| black_box(Event::parse(line)).is_ok()).count());
    });
    for name in ["default", "metadata"] {
        let policy = Policy::builtin(name).unwrap();
        group.bench_function(format!("policy/{name}"), |bencher| {
            bencher
                .iter(|| events.iter().filter_map(|event| black_box(policy.apply(event))).count());
        });
    }
    let events_in_a_block = NonZeroUsize::new(150).unwrap();
    group.bench_function("encoder", |bencher| {
        bencher.iter(|| harness::encode(&events, events_in_a_block).unwrap());
    });
}

criterion_group!(benches, stages);
criterion_main!(benches);
