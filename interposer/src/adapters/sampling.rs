//! Stack samples. The recorder runs the timers and takes the samples; this adapter installs the signal's handler.

use popmeter_callpath::refresh_code_table;
use popmeter_counters::{TimerKind, timer_kind};
use popmeter_settings::{SampleRate, Settings};

use crate::lifecycle::adapter::Adapter;
use crate::lifecycle::setup::sample_period;
use crate::lifecycle::snapshots;
use crate::signals::sample_signal;

pub struct SamplingAdapter;

impl Adapter for SamplingAdapter {
    fn begin(&self, settings: &Settings) {
        if sample_period(settings).is_some() {
            timer_kind();
            refresh_code_table();
            sample_signal::share_with_program(snapshots::start_thread_if_due);
        }
    }

    fn add_notes(&self, settings: &Settings, notes: &mut Vec<String>) {
        if settings.sample == SampleRate::Auto && timer_kind() == TimerKind::Interrupting {
            let [major, minor] = popmeter_arch::KERNEL_WITH_SAFE_TIMERS;
            notes.push(format!(
                "There are no samples: before Linux {major}.{minor} they need perf events, which are forbidden here. \
                 POPMETER_SAMPLE=100 takes them anyway, and they can then interrupt system calls."
            ));
        }
    }

    fn after_fork_in_child(&self) {
        sample_signal::restore_program_action();
    }
}
