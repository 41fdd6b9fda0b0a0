//! Times the kernels of `popmeter_arch` on several cores at once.

use std::io;
use std::sync::{Barrier, Mutex, OnceLock};
use std::time::{Duration, Instant};

use popmeter_arch::{CacheLine, run_arithmetic, run_triad};
use rustix::thread::{CpuSet, sched_setaffinity};

/// A kernel is repeated for this long, and at least so many times.
const DURATION: Duration = Duration::from_millis(600);
const FEWEST_REPEATS: usize = 3;
/// The rounds of arithmetic that are timed together. They take some 20 ms.
const ROUNDS: u64 = 10_000_000;

#[derive(Clone, Copy)]
pub struct BenchmarkCore {
    pub cpu: u32,
    pub domain: u32,
    /// The size of its three arrays together.
    pub bytes: u64,
}

/// Runs a kernel on all `cores` in step, and returns their work per second in the fastest repeat. `prepare` is called on
/// each core, so that memory is placed in that core's domain. The kernel that it gives returns its amount of work.
fn best_rate<K: FnMut() -> u64>(
    cores: &[BenchmarkCore],
    prepare: impl Fn(&BenchmarkCore) -> io::Result<K> + Sync,
) -> io::Result<f64> {
    let (barrier, failure) = (Barrier::new(cores.len()), Mutex::new(None));
    let (began, repeats) = (OnceLock::new(), OnceLock::new());
    let run = |core: &BenchmarkCore| {
        // The lock is held until all threads have been started. If one is missing, none may wait at the barrier.
        if failure.lock().unwrap().is_some() {
            return Vec::new();
        }
        let mut only_this = CpuSet::new();
        only_this.set(core.cpu as usize);
        let kernel = sched_setaffinity(None, &only_this).map_err(io::Error::from).and_then(|()| prepare(core));
        barrier.wait();
        let kernel = kernel.map_err(|error| *failure.lock().unwrap() = Some(error));
        barrier.wait();
        let is_failed = failure.lock().unwrap().is_some();
        let (Ok(mut kernel), false) = (kernel, is_failed) else { return Vec::new() };
        let mut timed = Vec::new();
        while repeats.get().is_none() {
            timed.push((Instant::now(), kernel(), Instant::now()));
            // One thread decides for all whether to go on.
            let is_long_enough =
                began.get_or_init(|| timed[0].0).elapsed() >= DURATION && timed.len() >= FEWEST_REPEATS;
            if barrier.wait().is_leader() && is_long_enough {
                repeats.get_or_init(|| timed.len());
            }
            barrier.wait();
        }
        timed
    };
    let run = &run;
    let by_core = std::thread::scope(|scope| {
        let mut not_started = failure.lock().unwrap();
        let start = |core| std::thread::Builder::new().spawn_scoped(scope, move || run(core));
        let threads =
            Vec::from_iter(cores.iter().map_while(|core| start(core).map_err(|error| *not_started = Some(error)).ok()));
        drop(not_started);
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().expect("a kernel does not panic")))
    });
    if let Some(error) = failure.into_inner().unwrap() {
        return Err(error);
    }
    let rate = |repeat: usize| {
        let all = || by_core.iter().map(|timed| timed[repeat]);
        let seconds = (all().map(|it| it.2).max()? - all().map(|it| it.0).min()?).as_secs_f64();
        Some(all().map(|it| it.1).sum::<u64>() as f64 / seconds)
    };
    Ok((0..repeats.into_inner().unwrap_or(0)).filter_map(rate).fold(0.0, f64::max))
}

/// The floating-point operations per second of all `cores` together.
pub fn flops(cores: &[BenchmarkCore]) -> io::Result<f64> {
    best_rate(cores, |_| Ok(|| run_arithmetic(ROUNDS)))
}

/// The bytes per second of a triad on all `cores` together. As in STREAM, each array counts once.
pub fn bandwidth(cores: &[BenchmarkCore]) -> io::Result<f64> {
    best_rate(cores, |core| {
        let lines = core.bytes as usize / 3 / size_of::<CacheLine>();
        let mut memory = Vec::new();
        memory.try_reserve_exact(3 * lines)?;
        memory.resize(3 * lines, CacheLine([1.0; 8]));
        Ok(move || {
            let (written, read) = memory.split_at_mut(lines);
            run_triad(written, &read[..lines], &read[lines..]);
            size_of_val(&*memory) as u64
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_triad_writes_all_of_its_result_and_no_more() {
        let [mut a, b, c] = [(0.0, 4), (2.0, 3), (3.0, 5)].map(|(value, lines)| vec![CacheLine([value; 8]); lines]);
        run_triad(&mut a, &b, &c);
        assert_eq!(a, [11.0, 11.0, 11.0, 0.0].map(|value| CacheLine([value; 8])));
    }
}
