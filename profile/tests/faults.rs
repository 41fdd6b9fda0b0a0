//! A fault in the recorder stops the measurement and nothing else.

use popmeter_counters::Clock;
use popmeter_primitives::OutOfMemory;
use popmeter_profile::{Recorder, RecorderOptions, with_thread};

/// Both faults are in one test, since a process has only one running recorder.
#[test]
fn a_panic_or_a_lack_of_memory_stops_the_recorder_and_keeps_errno() {
    type Fault = fn() -> OutOfMemory;
    let faults: [(Fault, &str); 2] =
        [(|| panic!("planted"), "internal error: planted"), (|| OutOfMemory, "memory ran out")];
    for (fault, reason) in faults {
        let recorder = Recorder::run(
            RecorderOptions {
                clock: Clock::best(),
                path_memory: 1 << 20,
                check_paths: false,
                origin: None,
                is_portable: false,
                sample_period: None,
                before_sampling: || (),
                counters: None,
                own_counts: Default::default(),
                overhead_limit: None,
            },
            None,
        );
        assert_eq!(with_thread(|_| Ok(with_thread(|_| Ok(())))), Some(None), "a signal handler is kept out");
        let errno = std::fs::read_dir("/dev/null").unwrap_err().raw_os_error();
        let result = with_thread(|_| {
            std::fs::File::open("/no such file").unwrap_err();
            Err::<(), _>(fault())
        });
        assert_eq!((result, std::io::Error::last_os_error().raw_os_error()), (None, errno));
        assert_eq!((recorder.fault().as_deref(), with_thread(|_| Ok(()))), (Some(reason), None));
    }
}
