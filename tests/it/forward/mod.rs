//! HTTP outputs, against a receiver whose answers the tests decide.

pub mod receiver;

use crate::support::{numbered, run};
use receiver::Receiver;

#[test]
fn events_arrive_in_order_with_their_own_bytes() {
    let (receiver, events) = (Receiver::start(), numbered(0..3000));
    run(&["filter", "--output", &receiver.url(), "--batch-size", "100kB"], &events).exits(0);
    let requests = receiver.requests();
    assert!(requests.iter().all(|request| request.body.len() <= 100_000));
    assert!(requests.iter().flat_map(|request| request.body.clone()).eq(events.bytes()));
}
