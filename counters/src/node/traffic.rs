//! Chooses the perf events that count all bytes through the memory controllers.

use std::path::Path;

use super::system_events::{DeviceEvent, SystemEvents, devices, listed_events};

/// The events of Intel's servers. Granite Rapids has one for each half of a channel.
const CAS_COUNTS: [&str; 6] = [
    "cas_count_read",
    "cas_count_write",
    "cas_count_read_sch0",
    "cas_count_read_sch1",
    "cas_count_write_sch0",
    "cas_count_write_sch1",
];
/// The events of Intel's desktop processors.
const DATA_COUNTS: [&str; 4] = ["data_reads", "data_writes", "data_read", "data_write"];

/// The error completes the sentence "It needs ...".
pub(super) fn open(sys: &Path) -> Result<SystemEvents, String> {
    let of_intel = |names: &[&str]| {
        Vec::from_iter(devices(sys, "uncore_imc").iter().flat_map(|device| listed_events(sys, device, names)))
    };
    // From Zen 4 on, this event counts the commands that read or write 64 bytes.
    let of_amd = |device| DeviceEvent { device, terms: "event=0x0a".into(), scale: 64.0 };
    let mut events = of_intel(&CAS_COUNTS);
    if events.is_empty() {
        events = of_intel(&DATA_COUNTS);
    }
    events.extend(devices(sys, "amd_umc").into_iter().map(of_amd));
    match events.is_empty() {
        true => Err("a node whose kernel offers the counters of Intel's or AMD's memory controllers".into()),
        false => SystemEvents::open(sys, &events),
    }
}
