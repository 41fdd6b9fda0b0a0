//! The meters of the whole compute node: its energy, and the traffic through its memory controllers. One rank on each node
//! reads them.

use popmeter_counters::{NodeMeters, monotonic_nanos};
use popmeter_primitives::Mutex;
use popmeter_profile::Recorder;
use popmeter_reduce::ProcessMeasurement;
use popmeter_settings::{Settings, is_first_on_node};

use crate::host::private_descriptors::with_private_descriptors;
use crate::lifecycle::adapter::{Adapter, InitCall};

pub struct NodeAdapter;

static METERS: Mutex<Option<NodeMeters>> = Mutex::new(None);

impl Adapter for NodeAdapter {
    fn begin(&self, settings: &Settings) {
        let is_wanted = !settings.counters.is_empty() && is_first_on_node();
        *METERS.lock() = is_wanted.then(|| NodeMeters::open("/sys".as_ref(), monotonic_nanos()));
    }

    fn after_opening(&self, _: &Settings, _: &'static Recorder, _: Option<InitCall>) {
        METERS.lock().iter_mut().for_each(|meters| meters.restart(monotonic_nanos()));
    }

    fn every_half_minute(&self) {
        if METERS.lock().as_ref().is_some_and(NodeMeters::needs_polling) {
            with_private_descriptors(None, || {
                METERS.lock().iter_mut().for_each(|meters| meters.poll(monotonic_nanos()))
            });
        }
    }

    fn add_results(&self, _: &Settings, results: &mut ProcessMeasurement) {
        results.read_node = Some(|| METERS.lock().as_mut().map(|meters| meters.read(monotonic_nanos())));
    }
}
