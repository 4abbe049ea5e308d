//! The thread pool runs everything once, in parallel, and survives panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use surefoot_nn::ThreadPool;

#[test]
fn every_item_is_visited_once_with_its_index() {
    for threads in 1..=9 {
        let mut pool = ThreadPool::new(threads);
        for len in (0..40).cycle().take(2000) {
            let mut items = vec![0; len];
            pool.team().for_each(&mut items, |index, item| *item += index + 1);
            assert!(items.iter().copied().eq(1..=len));
        }
    }
}

#[test]
fn parked_helpers_wake_and_run_at_the_same_time() {
    let mut pool = ThreadPool::new(4);
    std::thread::sleep(std::time::Duration::from_millis(20));
    let (barrier, mut leaders) = (Barrier::new(4), [false; 4]);
    pool.team().for_each(&mut leaders, |_, leader| *leader = barrier.wait().is_leader());
    assert_eq!(leaders.iter().filter(|&&leader| leader).count(), 1);
}

#[test]
fn a_panic_on_either_side_reaches_the_caller_and_leaves_the_pool_usable() {
    let mut pool = ThreadPool::new(2);
    for guilty in 0..2 {
        let attempt =
            AssertUnwindSafe(|| pool.team().for_each(&mut [(); 2], |index, _| assert_ne!(index, guilty)));
        assert!(catch_unwind(attempt).is_err());
        assert_eq!(pool.team().join(|_| 1, |_| 2), (1, 2));
    }
}
