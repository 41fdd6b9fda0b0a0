//! The executor for one rank of a real job.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

/// A waker that only notes that it was called.
#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Polls `future` until it is done. MPI makes progress only when polled, so this loop never waits to be woken.
///
/// The thread yields its core between polls, since the rank that it waits for may need that core. After 20 ms without
/// progress it sleeps between polls instead. A transport reports progress by calling the waker.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    const YIELD_FOR: Duration = Duration::from_millis(20);
    const SLEEP: Duration = Duration::from_micros(20);
    let mut future = pin!(future);
    let woken = Arc::new(WakeFlag::default());
    let waker = Waker::from(Arc::clone(&woken));
    let mut last_progress = Instant::now();
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        if woken.0.swap(false, Ordering::Relaxed) {
            last_progress = Instant::now();
        }
        if last_progress.elapsed() < YIELD_FOR { std::thread::yield_now() } else { std::thread::sleep(SLEEP) }
    }
}
