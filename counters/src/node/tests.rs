//! Tests of the node's meters, on planted directories in place of `/sys`.

use std::io::Write;

use super::*;

const SECOND: u64 = 1_000_000_000;

fn plant(sys: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        std::fs::create_dir_all(sys.join(name).parent().unwrap()).unwrap();
        std::fs::write(sys.join(name), format!("{text}\n")).unwrap();
    }
}

/// Plants a zone of powercap that wraps around at 100 kJ.
fn plant_zone(sys: &Path, zone: &str, name: &str, joules: u64) {
    let files = [("name", name), ("energy_uj", &format!("{joules}000000")), ("max_energy_range_uj", "100000000000")];
    plant(&sys.join("class/powercap").join(zone), &files);
}

#[test]
fn rapl_adds_sockets_and_memory_once_and_follows_a_counter_that_wraps() {
    let sys = tempfile::tempdir().unwrap();
    let set = |joules| {
        let zones = [
            ("intel-rapl:0", "package-0"),
            ("intel-rapl:0:0", "core"),
            ("intel-rapl:0:1", "dram"),
            ("intel-rapl:1", "package-1"),
            ("intel-rapl:2", "psys"),
            ("intel-rapl-mmio:0", "package-0"),
        ];
        zones.into_iter().for_each(|(zone, name)| plant_zone(sys.path(), zone, name, joules));
    };
    set(70_000);
    let mut meters = NodeMeters::open(sys.path(), 0);
    assert!(meters.needs_polling());
    for (step, joules) in (1..).zip([10_000, 50_000, 90_000]) {
        set(joules);
        meters.poll(step * 90 * SECOND);
    }
    assert_eq!(meters.read(280 * SECOND).energy, Ok((360_000.0, "the processors and the memory, by RAPL".into())));
    // In 100 s, the counters can have gone round once more.
    assert!(meters.read(380 * SECOND).energy.unwrap_err().contains("POPMETER_SNAPSHOT"));
}

#[test]
fn crays_counter_comes_first_and_counts_from_the_restart() {
    let sys = tempfile::tempdir().unwrap();
    let set = |text| plant(sys.path(), &[("cray/pm_counters/energy", text)]);
    plant_zone(sys.path(), "intel-rapl:0", "package-0", 5);
    set("1000 J 1700000000000000 us");
    let mut meters = NodeMeters::open(sys.path(), 0);
    set("1200 J 1700000001000000 us");
    meters.restart(SECOND);
    assert!(meters.read(SECOND).energy.unwrap_err().contains("has not moved"));
    set("901200 J 1700003601000000 us");
    let readings = meters.read(3601 * SECOND);
    assert_eq!((readings.nanos, readings.energy.unwrap().0, meters.needs_polling()), (3600 * SECOND, 900_000.0, false));
}

#[test]
fn a_meter_that_is_missing_or_unreadable_says_what_it_needs() {
    let sys = tempfile::tempdir().unwrap();
    let readings = NodeMeters::open(sys.path(), 0).read(SECOND);
    assert!(readings.energy.unwrap_err().contains("RAPL or Cray"));
    assert!(readings.traffic.unwrap_err().contains("memory controllers"));
    plant(sys.path(), &[("class/powercap/intel-rapl:0/name", "package-0")]);
    assert!(NodeMeters::open(sys.path(), 0).read(SECOND).energy.unwrap_err().contains("the right to read"));
}

/// The planted devices are really the kernel's software PMU, whose event 0 counts each CPU's nanoseconds.
#[test]
fn each_socket_gets_the_sum_of_its_memory_controllers() {
    let sys = tempfile::tempdir().unwrap();
    for (device, cpus) in [("uncore_imc_0", "0-1"), ("uncore_imc_1", "1"), ("uncore_imc_free_running_0", "0")] {
        let event = if device.contains("free") { "data_read" } else { "cas_count_read" };
        let [terms, unit, scale] = ["", ".unit", ".scale"].map(|suffix| format!("events/{event}{suffix}"));
        let files = [("type", "1"), ("cpumask", cpus), ("format/event", "config:0-7")];
        let directory = sys.path().join("bus/event_source/devices").join(device);
        plant(&directory, &files);
        plant(&directory, &[(&terms, "event=0"), (&unit, "MiB"), (&scale, "6.103515625e-5")]);
    }
    plant(sys.path(), &[("devices/system/cpu/cpu1/topology/physical_package_id", "1")]);
    let before = crate::monotonic_nanos();
    let mut meters = NodeMeters::open(sys.path(), 0);
    std::thread::sleep(std::time::Duration::from_millis(50));
    match meters.read(0).traffic {
        // The test runner would swallow `eprintln!`.
        Err(needs) if needs.contains("paranoid") => {
            writeln!(std::io::stderr(), "SKIPPED: each_socket_gets_the_sum: counting on a CPU needs {needs}").unwrap();
        }
        traffic => {
            let (bytes, longest) = (traffic.unwrap(), (crate::monotonic_nanos() - before) as f64);
            assert_eq!(bytes.len(), 2);
            for (bytes, controllers) in bytes.into_iter().zip([1.0, 2.0]) {
                assert!((49e6..1.02 * longest).contains(&(bytes / 64.0 / controllers)), "{bytes}");
            }
        }
    }
}
