//! Turns Score-P's variables in a multi-run file into popmeter's settings, and reports those that have no equivalent.

use super::multi_run::VariableAssignment;

/// Score-P's lists of hardware events. For each, a variable with `_SEP` after its name may give the separator.
const COUNTERS: [&str; 2] = ["SCOREP_METRIC_PAPI", "SCOREP_METRIC_PERF"];

/// Whether a variable belongs to Score-P or to Scalasca.
pub fn is_foreign(name: &str) -> bool {
    name.starts_with("SCOREP_") || name.starts_with("SCAN_")
}

/// Reads a truth value as Score-P does, which takes any other word for false.
fn is_true(value: &str) -> bool {
    ["true", "yes", "on"].contains(&&*value.to_ascii_lowercase()) || value.parse().is_ok_and(|number: i64| number != 0)
}

/// The value for `POPMETER_COUNTERS`: the events of both of Score-P's lists, each split at its own separator.
fn counters(settings: &[VariableAssignment]) -> String {
    let last = |name: &str| settings.iter().rfind(|setting| setting.name == name).map(|setting| &*setting.value);
    let events = COUNTERS.into_iter().flat_map(|list| {
        let separators = last(&format!("{list}_SEP")).filter(|text| !text.is_empty()).unwrap_or(",");
        last(list).unwrap_or_default().split(move |c| separators.contains(c)).map(str::trim)
    });
    let events: Vec<_> = events.filter(|event| !event.is_empty()).collect();
    if events.is_empty() { "off".to_owned() } else { events.join(",") }
}

/// Converts Score-P's `timer@PERIOD`, in microseconds, to samples per second. `None` for any other source of samples.
fn sampling_rate(events: &str) -> Option<String> {
    if events.is_empty() {
        return Some("off".to_owned());
    }
    let period: u64 = events.strip_prefix("timer@")?.parse().ok()?;
    Some(1_000_000u64.checked_div(period)?.clamp(1, 10_000).to_string())
}

/// The name and the value of popmeter's setting for a variable of Score-P, or the reason why there is none.
fn equivalent(
    VariableAssignment { name, value, .. }: &VariableAssignment,
    all: &[VariableAssignment],
) -> Result<(&'static str, String), &'static str> {
    let switch = || if is_true(value) { "on" } else { "off" }.to_owned();
    Ok(match &**name {
        _ if COUNTERS.contains(&&**name) => ("POPMETER_COUNTERS", counters(all)),
        "SCOREP_ENABLE_TRACING" => ("POPMETER_REPLAY", switch()),
        "SCOREP_TOTAL_MEMORY" => ("POPMETER_MEMORY", value.clone()),
        "SCOREP_FILTERING_FILE" => ("POPMETER_FILTER", value.clone()),
        "SCOREP_IO_POSIX" => ("POPMETER_IO", switch()),
        "SCOREP_SAMPLING_EVENTS" => {
            ("POPMETER_SAMPLE", sampling_rate(value).ok_or("popmeter samples only by a timer")?)
        }
        "SCOREP_ENABLE_PROFILING" => return Err("popmeter always writes a profile"),
        "SCOREP_ENABLE_UNWINDING" => return Err("popmeter always finds full call paths"),
        "SCOREP_METRIC_RUSAGE" => return Err("popmeter always records CPU time, page faults and context switches"),
        "SCOREP_EXPERIMENT_DIRECTORY" => return Err("--output names the study's directory"),
        _ => return Err("popmeter has no equivalent"),
    })
}

/// Replaces each of Score-P's variables where it stands, so that the later of two assignments still counts. `notes`
/// gets a message on what became of each.
pub fn translate(settings: &[VariableAssignment], notes: &mut Vec<String>) -> Vec<VariableAssignment> {
    let translated = |setting: &VariableAssignment| {
        let VariableAssignment { name, origin, .. } = setting;
        if !is_foreign(name) {
            return Some(setting.clone());
        }
        if name.strip_suffix("_SEP").is_some_and(|list| COUNTERS.contains(&list)) {
            return None;
        }
        let own = equivalent(setting, settings);
        let note = match &own {
            Ok((own, _)) => format!("{origin}: {name} sets {own}."),
            Err(why) => format!("{origin}: {name} is ignored; {why}."),
        };
        if !notes.contains(&note) {
            notes.push(note);
        }
        own.ok().map(|(name, value)| VariableAssignment { name: name.to_owned(), value, origin: origin.clone() })
    };
    settings.iter().filter_map(translated).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::study::multi_run::MultiRun;

    fn translated(text: &str) -> (Vec<String>, Vec<String>) {
        let mut notes = Vec::new();
        let settings = translate(&MultiRun::parse("f", text.as_bytes()).unwrap().global, &mut notes);
        let last: BTreeMap<_, _> = settings.iter().map(|setting| (&setting.name, &setting.value)).collect();
        (last.iter().map(|(name, value)| format!("{name}={value}")).collect(), notes)
    }

    #[test]
    fn variables_with_an_equivalent_become_settings() {
        for (text, expected) in [
            (
                "SCOREP_METRIC_PAPI=PAPI_A, PAPI_B\nSCOREP_METRIC_PERF=c:d\nSCOREP_METRIC_PERF_SEP=:",
                "COUNTERS=PAPI_A,PAPI_B,c,d",
            ),
            ("SCOREP_METRIC_PAPI=PAPI_A\nSCOREP_METRIC_PAPI=", "COUNTERS=off"),
            ("POPMETER_REPLAY=off\nSCOREP_ENABLE_TRACING=Yes", "REPLAY=on"),
            ("SCOREP_ENABLE_TRACING=1\nPOPMETER_REPLAY=off", "REPLAY=off"),
            ("SCOREP_TOTAL_MEMORY=42M", "MEMORY=42M"),
            ("SCOREP_FILTERING_FILE=a.filt", "FILTER=a.filt"),
            ("SCOREP_IO_POSIX=false", "IO=off"),
            ("SCOREP_SAMPLING_EVENTS=timer@2000", "SAMPLE=500"),
        ] {
            assert_eq!(translated(text).0, [format!("POPMETER_{expected}")]);
        }
    }

    #[test]
    fn the_others_are_reported_and_not_passed_on() {
        let (settings, notes) = translated("A=1\nSCOREP_CUDA_ENABLE=yes\nSCOREP_SAMPLING_EVENTS=perf_cycles@9");
        assert_eq!(settings, ["A=1"]);
        assert_eq!(
            notes,
            [
                "f, line 2: SCOREP_CUDA_ENABLE is ignored; popmeter has no equivalent.",
                "f, line 3: SCOREP_SAMPLING_EVENTS is ignored; popmeter samples only by a timer."
            ]
        );
    }
}
