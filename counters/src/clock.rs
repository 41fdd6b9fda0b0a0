//! Clocks. The hot path stores raw ticks of a [`Clock`]. They are converted to nanoseconds only when the measurement is
//! read, at the [`TickRate`] between two [`Stamp`]s that lie far apart.

/// The time on `CLOCK_MONOTONIC`, in nanoseconds.
pub fn monotonic_nanos() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The CPU time of the calling thread, in nanoseconds. This function is async-signal-safe.
pub fn thread_cpu_nanos() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The CPU time of all threads of this process, including those that have exited, in nanoseconds.
pub fn process_cpu_nanos() -> u64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The time on a POSIX clock in nanoseconds, or 0 if there is no such clock.
pub(crate) fn read(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid `timespec` for the call to write to.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// A source of ticks, the unit in which the recorder measures time.
#[derive(Clone, Copy, Debug)]
pub enum Clock {
    /// The processor's time-stamp counter, or Arm's generic timer, which is much faster to read than the system's clock.
    Cycles,
    /// A function whose ticks are nanoseconds: the system's clock, or a test's fake one.
    Nanos(fn() -> u64),
}

impl Clock {
    /// Chooses the time-stamp counter if the kernel uses it as its own clock source, which shows that it runs at a
    /// steady rate and is equal on all cores. Otherwise chooses `CLOCK_MONOTONIC`.
    pub fn best() -> Self {
        match std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource") {
            Ok(source) if source.trim() == popmeter_arch::CYCLE_CLOCK_SOURCE => Self::Cycles,
            _ => Self::Nanos(monotonic_nanos),
        }
    }

    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            Self::Cycles => popmeter_arch::cycles(),
            Self::Nanos(now) => {
                popmeter_arch::cold_path();
                now()
            }
        }
    }

    /// The ticks in a millisecond, to within a few per cent. For the processor's counter, this takes some 20 µs to find.
    pub fn ticks_per_millisecond(self) -> u64 {
        const CALIBRATION_NANOS: u64 = 20_000;
        if let Self::Nanos(_) = self {
            return 1_000_000;
        }
        let first = self.stamp();
        while monotonic_nanos() < first.nanos + CALIBRATION_NANOS {}
        1_000_000_000_000 / TickRate::between(first, self.stamp()).nanos(1_000_000).max(1)
    }

    /// The present time in both ticks and nanoseconds. The thread may be interrupted between reading the two clocks, so
    /// this makes several tries, and takes the one that took least time.
    pub fn stamp(self) -> Stamp {
        if let Self::Nanos(now) = self {
            let nanos = now();
            return Stamp { ticks: nanos, nanos };
        }
        let bracket = |_| {
            let (before, nanos, after) = (self.now(), monotonic_nanos(), self.now());
            let width = after.saturating_sub(before);
            (width, Stamp { ticks: before + width / 2, nanos })
        };
        (0..5).map(bracket).min_by_key(|&(width, _)| width).expect("there were tries").1
    }
}

/// One moment on two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub ticks: u64,
    /// The time on `CLOCK_MONOTONIC`, or on the function of a [`Clock::Nanos`].
    pub nanos: u64,
}

/// The length of a tick, as the ratio of the nanoseconds and the ticks that passed in one interval.
#[derive(Clone, Copy, Debug)]
pub struct TickRate {
    ticks: u64,
    nanos: u64,
}

impl TickRate {
    pub const ONE_NANOSECOND: Self = Self { ticks: 1, nanos: 1 };

    pub fn between(first: Stamp, last: Stamp) -> Self {
        Self { ticks: last.ticks.saturating_sub(first.ticks).max(1), nanos: last.nanos.saturating_sub(first.nanos) }
    }

    /// Converts a duration from ticks to nanoseconds.
    pub fn nanos(self, ticks: u64) -> u64 {
        (u128::from(ticks) * u128::from(self.nanos) / u128::from(self.ticks)).try_into().unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_of_ticks_converts_exactly() {
        let month = 30 * 86_400 * 1_000_000_000;
        let rate = TickRate::between(Stamp { ticks: 7, nanos: 5 }, Stamp { ticks: 7 + 3 * month, nanos: 5 + month });
        assert_eq!(rate.nanos(3 * month - 3), month - 1);
    }

    #[test]
    fn a_clock_that_stood_still_causes_no_division_by_zero() {
        let stamp = Stamp { ticks: 9, nanos: 9 };
        assert_eq!(TickRate::between(stamp, stamp).nanos(100), 0);
    }
}
