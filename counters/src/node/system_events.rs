//! Counts perf events of a whole socket, such as those of its memory controllers or its power unit.

use std::collections::BTreeMap;
use std::path::Path;

use perf_event_open_sys::bindings::{PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr};

use super::topology::{cpu_list, entries, socket_of};
use crate::perf::descriptor::PerfDescriptor;
use crate::perf::event::{PerfEvent, read};

const DEVICES: &str = "bus/event_source/devices";

/// An event of one device.
pub(super) struct DeviceEvent {
    pub device: String,
    /// The event's name, or its terms as `perf` spells them.
    pub terms: String,
    /// The bytes or joules that one count stands for.
    pub scale: f64,
}

/// The names of the devices that begin with `start`.
pub(super) fn devices(sys: &Path, start: &str) -> Vec<String> {
    entries(&sys.join(DEVICES), start).iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
}

/// The events that `device` lists under one of these names, with a known unit.
pub(super) fn listed_events(sys: &Path, device: &str, names: &[&str]) -> Vec<DeviceEvent> {
    let describe = |name: &&str| {
        let file = |suffix| read(&sys.join(DEVICES).join(device).join(format!("events/{name}.{suffix}")));
        let unit = match &*file("unit")? {
            "MiB" => f64::from(1 << 20),
            "Joules" | "bytes" => 1.0,
            _ => return None,
        };
        let scale = file("scale")?.parse::<f64>().ok()? * unit;
        Some(DeviceEvent { device: device.to_owned(), terms: (*name).to_owned(), scale })
    };
    names.iter().filter_map(describe).collect()
}

struct OpenEvent {
    descriptor: PerfDescriptor,
    socket: usize,
    scale: f64,
    /// The count, and the nanoseconds for which the event was enabled and running, when counting has started.
    first: [u64; 3],
}

impl OpenEvent {
    fn read(&self) -> Option<[u64; 3]> {
        let mut values = [0u64; 3];
        // SAFETY: the descriptor is still that of the event, and the length is that of the buffer.
        let is_read = self.descriptor.is_ours()
            && unsafe {
                libc::syscall(libc::SYS_read, self.descriptor.number, values.as_mut_ptr(), size_of_val(&values))
            } > 0;
        is_read.then_some(values)
    }
}

/// Some events, each open on the CPUs that its device names: one in each socket.
pub(super) struct SystemEvents(Vec<OpenEvent>);

impl SystemEvents {
    /// Opens all of the events or none. The error completes the sentence "It needs ...".
    pub fn open(sys: &Path, events: &[DeviceEvent]) -> Result<Self, String> {
        let devices = sys.join(DEVICES);
        let mut open = Vec::new();
        for DeviceEvent { device, terms, scale } in events {
            let event = PerfEvent::named(&format!("{device}/{terms}/"), &devices)
                .ok_or_else(|| format!("a kernel whose device {device} knows the event {terms}"))?;
            let mut attributes = perf_event_attr { type_: event.kind, ..Default::default() };
            [attributes.config, attributes.config1, attributes.config2] = event.config;
            attributes.read_format = (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
            for cpu in cpu_list(&devices.join(device).join("cpumask")) {
                let descriptor =
                    PerfDescriptor::open_on_cpu(attributes, cpu).map_err(|error| match error.raw_os_error() {
                        Some(libc::EACCES | libc::EPERM | libc::ENOSYS) => "kernel.perf_event_paranoid=0".to_owned(),
                        Some(libc::EMFILE) => "a higher ulimit -n".to_owned(),
                        _ => format!("the events of {device}, which the kernel has refused ({error})"),
                    })?;
                open.push(OpenEvent { descriptor, socket: socket_of(sys, cpu), scale: *scale, first: [0; 3] });
            }
        }
        Ok(Self(open))
    }

    pub fn restart(&mut self) {
        self.0.iter_mut().for_each(|event| event.first = event.read().unwrap_or_default());
    }

    /// The bytes or joules of each socket. If an event had to take turns with another tool's, its count is scaled up.
    pub fn by_socket(&self) -> Result<Vec<f64>, String> {
        let mut sums = BTreeMap::<usize, f64>::new();
        for event in &self.0 {
            let last = event.read().ok_or("a program that leaves popmeter's file descriptors open")?;
            let [count, enabled, running] = std::array::from_fn(|at| last[at].saturating_sub(event.first[at]) as f64);
            if running == 0.0 {
                return Err("counters that no other tool is holding".into());
            }
            *sums.entry(event.socket).or_default() += count * event.scale * enabled / running;
        }
        let is_counting = sums.values().any(|&sum| sum > 0.0);
        is_counting.then(|| sums.into_values().collect()).ok_or("counters that move, which these have not".into())
    }
}
