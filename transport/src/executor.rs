//! The executor for one rank of a real job.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// Polls `future` until it is done. MPI makes progress only when polled, so nothing ever wakes this loop.
///
/// The core is given up between polls, since the awaited rank may need it. A long wait turns to naps.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    const EAGER: Duration = Duration::from_millis(20);
    const NAP: Duration = Duration::from_micros(20);
    let mut future = pin!(future);
    let mut context = Context::from_waker(Waker::noop());
    let start = Instant::now();
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut context) {
            return value;
        }
        if start.elapsed() < EAGER { std::thread::yield_now() } else { std::thread::sleep(NAP) }
    }
}
