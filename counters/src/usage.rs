//! What the operating system has counted for a thread or for the process, mostly read from `/proc`. A value that the
//! system does not provide is `None`.

use popmeter_recording::Usage;

use crate::clock::{self, thread_cpu_nanos};

/// The kernel's id of the calling thread.
pub fn thread_id() -> i32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// The first word of the line `name:` in the text of a `/proc` status file.
fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next())
}

/// The text of a file below `/proc/self`.
fn read(file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/self/{file}"));
    // The text includes the thread's name, which need not be valid UTF-8.
    bytes.ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The usage of a living thread of this process since that thread started. `thread` is its [`thread_id`].
pub fn thread_usage(thread: i32) -> Option<Usage> {
    let [stat, status, schedstat] = ["stat", "status", "schedstat"].map(|file| read(&format!("task/{thread}/{file}")));
    parse(&stat?, &status?, schedstat.as_deref(), clock::read(cpu_clock_of(thread)))
}

/// The id of a thread's CPU-time clock, encoded as `pthread_getcpuclockid` does.
pub(crate) fn cpu_clock_of(thread: i32) -> libc::clockid_t {
    !thread << 3 | 6
}

/// The signals that a living thread of this process blocks, with signal 1 in the lowest bit.
pub fn blocked_signals(thread: i32) -> Option<u64> {
    u64::from_str_radix(field(&read(&format!("task/{thread}/status"))?, "SigBlk")?, 16).ok()
}

#[inline(always)]
fn rusage_of_thread() -> libc::rusage {
    // SAFETY: all zeros is a valid value, and the call only fills it in.
    unsafe {
        let mut counts: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut counts);
        counts
    }
}

/// How often the calling thread has been preempted. This runs on the program's stack, and is not inlined so that its large
/// frame is gone when the caller goes on.
#[inline(never)]
pub(crate) fn forced_switches() -> u64 {
    rusage_of_thread().ru_nivcsw as u64
}

/// The usage of the calling thread, as far as `getrusage` gives it. This is much cheaper than [`thread_usage`], but
/// lacks the time spent waiting for a core and the set of allowed cores.
pub fn brief_usage() -> Usage {
    let counts = rusage_of_thread();
    Usage {
        cpu_nanos: thread_cpu_nanos(),
        kernel_nanos: Some(counts.ru_stime.tv_sec as u64 * 1_000_000_000 + counts.ru_stime.tv_usec as u64 * 1000),
        voluntary_switches: counts.ru_nvcsw as u64,
        forced_switches: counts.ru_nivcsw as u64,
        page_faults: (counts.ru_minflt + counts.ru_majflt) as u64,
        ..Usage::default()
    }
}

/// The unit of the times in a `stat` file, in nanoseconds. It is 10 ms on all common processors.
fn tick_nanos() -> Option<u64> {
    // SAFETY: the call takes only a number.
    let ticks_per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    1_000_000_000u64.checked_div(ticks_per_second.try_into().ok()?)
}

/// Builds a [`Usage`] from the texts of a thread's files `stat`, `status` and `schedstat` (see proc(5)).
fn parse(stat: &str, status: &str, schedstat: Option<&str>, cpu_nanos: u64) -> Option<Usage> {
    // These are the fields minflt, majflt and stime of `stat`, counted from the one after the thread's name.
    const MINOR_FAULTS: usize = 7;
    const MAJOR_FAULTS: usize = 9;
    const KERNEL_TICKS: usize = 12;
    // The name is in parentheses, and may itself contain spaces and parentheses.
    let after_name: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |text: Option<&str>| text?.parse::<u64>().ok();
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    // `schedstat` starts with the nanoseconds spent running and those spent waiting for a core. A kernel that does not
    // keep these statistics gives 0 for both.
    let times = schedstat.and_then(|text| text.split_once(' ')).filter(|&(running, _)| running != "0");
    Some(Usage {
        cpu_nanos,
        kernel_nanos: number(after_name.get(KERNEL_TICKS).copied()).zip(tick_nanos()).map(|(ticks, tick)| ticks * tick),
        core_wait_nanos: times.and_then(|(_, rest)| number(rest.split(' ').next())),
        voluntary_switches: number(field(status, "voluntary_ctxt_switches"))?,
        forced_switches: number(field(status, "nonvoluntary_ctxt_switches"))?,
        page_faults: number(after_name.get(MINOR_FAULTS).copied())? + number(after_name.get(MAJOR_FAULTS).copied())?,
        cores: field(status, "Cpus_allowed_list")?.split(',').filter_map(range).flatten().collect(),
    })
}

/// The most memory that the process has had resident, in bytes.
pub fn peak_memory() -> Option<u64> {
    Some(field(&read("status")?, "VmHWM")?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_name_with_a_parenthesis_and_a_list_of_core_ranges_are_parsed() {
        let status =
            "Name:\ta) b\nCpus_allowed_list:\t0-2,7\nvoluntary_ctxt_switches:\t4\nnonvoluntary_ctxt_switches:\t5\n";
        let usage = parse("12 (a) b) R 1 2 3 4 5 6 70 8 9 10 11 12 13", status, Some("100 20 3\n"), 99).unwrap();
        let cores = [0, 1, 2, 7].into();
        assert_eq!(
            usage,
            Usage {
                cpu_nanos: 99,
                kernel_nanos: Some(120_000_000),
                core_wait_nanos: Some(20),
                voluntary_switches: 4,
                forced_switches: 5,
                page_faults: 79,
                cores
            }
        );
    }
}
