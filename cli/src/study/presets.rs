//! Multi-run files that are built in.

use super::multi_run::MultiRun;

/// Name, purpose and text. Times come from the last run, so that one measures least.
const PRESETS: [(&str, &str, &str); 3] = [
    (
        "pop",
        "All POP metrics from one run: the replay, and instructions and cycles if they can be counted",
        "--\nPOPMETER_REPLAY=on\nPOPMETER_COUNTERS=auto\n",
    ),
    (
        "node",
        "The same, after runs that count floating-point operations and memory traffic for the node checks",
        "--\nPOPMETER_REPLAY=off\n- floating point\nPOPMETER_COUNTERS=flops\n- memory\nPOPMETER_COUNTERS=memory\n\
         - POP metrics\nPOPMETER_REPLAY=on\nPOPMETER_COUNTERS=auto\n",
    ),
    (
        "light",
        "Times only, at the least overhead: no replay, samples or counters",
        "--\nPOPMETER_REPLAY=off\nPOPMETER_SAMPLE=off\nPOPMETER_COUNTERS=off\n",
    ),
];

pub fn names() -> [&'static str; PRESETS.len()] {
    PRESETS.map(|(name, ..)| name)
}

pub fn named(name: &str) -> MultiRun {
    let (_, _, text) = PRESETS.iter().find(|preset| preset.0 == name).expect("clap has checked it");
    MultiRun::parse(&format!("the preset {name}"), text.as_bytes()).expect("every preset parses")
}

pub fn listing() -> String {
    let describe = |(name, purpose, text)| {
        format!("{name}\n{}\n{}", textwrap::indent(purpose, "  "), textwrap::indent(text, "    "))
    };
    PRESETS.map(describe).join("\n")
}
