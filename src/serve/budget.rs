//! Bounds the memory of the bodies in flight.
//!
//! A request is charged for what it holds, not for what it announces, and reads no further while
//! the budget is spent. One request at a time may go on regardless. So there is always one that
//! finishes, and an event larger than the whole budget still gets in.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::refusal::RequestRefusal;
use crate::sys::guard::lock;

const BUDGET: usize = 96 << 20;

/// Requests that hold more than `LARGE` stop at this, which leaves room for ordinary ones.
const BUDGET_FOR_LARGE: usize = 64 << 20;
const LARGE: usize = 1 << 20;

/// What a request takes besides its body.
const OVERHEAD: usize = 8 << 10;

/// Waiting requests are limited, since each has a full buffer in the HTTP layer that the budget
/// does not see.
const MAX_WAITING: usize = 256;
const MAX_WAIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

/// How long a shortage counts, so that every slow request gets to notice it.
const SHORTAGE_LASTS: Duration = Duration::from_millis(500);

pub struct Budget {
    account: Mutex<Account>,
    waiting: Semaphore,
}

#[derive(Default)]
struct Account {
    /// The bytes held by all requests but the exempt one.
    used: usize,
    /// Whether a request is using the one exemption from the budget.
    has_exempt: bool,
    last_shortage: Option<Instant>,
}

/// One request's part of the budget, which is given back when it is dropped.
pub struct BudgetShare {
    budget: Arc<Budget>,
    bytes: usize,
    is_exempt: bool,
}

impl Budget {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { account: Mutex::default(), waiting: Semaphore::new(MAX_WAITING) })
    }

    pub fn share(self: &Arc<Self>) -> BudgetShare {
        BudgetShare { budget: self.clone(), bytes: 0, is_exempt: false }
    }

    /// Says that a request lacks something that slow ones may be holding.
    pub fn note_shortage(&self) {
        lock(&self.account).last_shortage = Some(Instant::now());
    }

    pub fn is_short(&self) -> bool {
        lock(&self.account).last_shortage.is_some_and(|last| last.elapsed() < SHORTAGE_LASTS)
    }
}

impl BudgetShare {
    /// Records what the request holds now, and says whether it may take more.
    pub fn hold(&mut self, bytes: usize) -> bool {
        let budget = self.budget.clone();
        let mut account = lock(&budget.account);
        self.give_back(&mut account);
        self.bytes = bytes + OVERHEAD;
        let fits =
            account.used + self.bytes <= if bytes > LARGE { BUDGET_FOR_LARGE } else { BUDGET };
        self.is_exempt = !fits && !account.has_exempt;
        if self.is_exempt {
            account.has_exempt = true;
        } else {
            account.used += self.bytes;
        }
        fits || self.is_exempt
    }

    /// Like [`Self::hold`], but waits until the request may take more, or refuses it after a while.
    pub async fn hold_and_wait(&mut self, bytes: usize) -> Result<(), RequestRefusal> {
        if self.hold(bytes) {
            return Ok(());
        }
        let (budget, deadline) = (self.budget.clone(), Instant::now() + MAX_WAIT);
        let place = budget.waiting.try_acquire();
        while place.is_ok() && Instant::now() < deadline {
            budget.note_shortage();
            tokio::time::sleep(POLL).await;
            if self.hold(bytes) {
                return Ok(());
            }
        }
        Err(RequestRefusal::unavailable("the memory for requests in flight is used up"))
    }

    fn give_back(&self, account: &mut Account) {
        if self.is_exempt {
            account.has_exempt = false;
        } else {
            account.used -= self.bytes;
        }
    }
}

impl Drop for BudgetShare {
    fn drop(&mut self) {
        self.give_back(&mut lock(&self.budget.account));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_request_may_pass_the_budget_and_large_ones_leave_room_for_small_ones() {
        let budget = Budget::new();
        let [mut huge, mut large, mut next, mut small] = [(); 4].map(|()| budget.share());
        assert!(huge.hold(2 * BUDGET));
        assert!(large.hold(BUDGET_FOR_LARGE - LARGE));
        assert!(!next.hold(2 * LARGE));
        assert!(small.hold(LARGE));

        drop(huge);
        assert!(next.hold(2 * LARGE));
        drop((large, next, small));
        let account = lock(&budget.account);
        assert_eq!((account.used, account.has_exempt), (0, false));
    }
}
