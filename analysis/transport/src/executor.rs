//! The executor for one rank of a real job.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

#[derive(Default)]
struct Activity(AtomicBool);

impl Wake for Activity {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Polls `future` until it is done. MPI makes progress only when polled, so this loop never waits to be woken.
///
/// The core is given up between polls, since the awaited rank may need it. A long wait turns to naps. A transport
/// calls the waker whenever something has happened, which starts the wait anew.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    const EAGER: Duration = Duration::from_millis(20);
    const NAP: Duration = Duration::from_micros(20);
    let mut future = pin!(future);
    let activity = Arc::new(Activity::default());
    let waker = Waker::from(Arc::clone(&activity));
    let mut since = Instant::now();
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return value;
        }
        if activity.0.swap(false, Ordering::Relaxed) {
            since = Instant::now();
        }
        if since.elapsed() < EAGER { std::thread::yield_now() } else { std::thread::sleep(NAP) }
    }
}
