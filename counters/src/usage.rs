//! What the operating system has counted for a thread or for the process. What it does not tell is `None`.

use std::ffi::c_int;

use popmeter_recording::Usage;

pub fn thread_id() -> i32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next())
}

/// Opening, reading or writing a file would otherwise act on a cancellation that the program has left pending.
pub fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    const DISABLED: c_int = 1;
    let mut state = 0;
    // SAFETY: the call only sets a flag of this thread.
    unsafe { pthread_setcancelstate(DISABLED, &mut state) };
    let result = work();
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(state, &mut 0) };
    result
}

fn read(file: &str) -> Option<String> {
    let bytes = without_cancellation(|| std::fs::read(format!("/proc/self/{file}")));
    // A thread's name may hold any bytes.
    bytes.ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Of a living thread of this process, since its start.
pub fn thread_usage(thread: i32) -> Option<Usage> {
    let [stat, status, schedstat] = ["stat", "status", "schedstat"].map(|file| read(&format!("task/{thread}/{file}")));
    // The kernel's number for the clock of another thread.
    parse(&stat?, &status?, schedstat.as_deref(), crate::clock::read(!thread << 3 | 6))
}

/// Of the calling thread, with only what needs no file: no waiting time and no cores.
pub fn brief_usage() -> Usage {
    // SAFETY: all zeros is a valid value, and the call only fills it in.
    let counts = unsafe {
        let mut counts: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut counts);
        counts
    };
    Usage {
        cpu_nanos: crate::thread_cpu_nanos(),
        voluntary_switches: counts.ru_nvcsw as u64,
        forced_switches: counts.ru_nivcsw as u64,
        page_faults: (counts.ru_minflt + counts.ru_majflt) as u64,
        ..Usage::default()
    }
}

fn parse(stat: &str, status: &str, schedstat: Option<&str>, cpu_nanos: u64) -> Option<Usage> {
    let after_name: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |text: Option<&str>| text?.parse::<u64>().ok();
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let times = schedstat.and_then(|text| text.split_once(' ')).filter(|&(running, _)| running != "0");
    Some(Usage {
        cpu_nanos,
        core_wait_nanos: times.and_then(|(_, rest)| number(rest.split(' ').next())),
        voluntary_switches: number(field(status, "voluntary_ctxt_switches"))?,
        forced_switches: number(field(status, "nonvoluntary_ctxt_switches"))?,
        page_faults: number(after_name.get(7).copied())? + number(after_name.get(9).copied())?,
        cores: field(status, "Cpus_allowed_list")?.split(',').filter_map(range).flatten().collect(),
    })
}

/// Of all threads, living or not.
pub fn process_cpu_nanos() -> u64 {
    crate::clock::read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The most memory that the process has had resident, in bytes.
pub fn peak_memory() -> Option<u64> {
    Some(field(&read("status")?, "VmHWM")?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_a_list_of_ranges() {
        let status =
            "Name:\ta) b\nCpus_allowed_list:\t0-2,7\nvoluntary_ctxt_switches:\t4\nnonvoluntary_ctxt_switches:\t5\n";
        let usage = parse("12 (a) b) R 1 2 3 4 5 6 70 8 9 10 11", status, Some("100 20 3\n"), 99).unwrap();
        let cores = [0, 1, 2, 7].into();
        assert_eq!(
            usage,
            Usage {
                cpu_nanos: 99,
                core_wait_nanos: Some(20),
                voluntary_switches: 4,
                forced_switches: 5,
                page_faults: 79,
                cores
            }
        );
    }
}
