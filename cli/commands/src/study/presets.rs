//! The multi-run files that are built in, for `--preset`.

use super::multi_run::MultiRun;

struct Preset {
    name: &'static str,
    purpose: &'static str,
    /// The multi-run file. A study takes its times from the last configuration, so that one should measure least.
    text: &'static str,
}

const PRESETS: [Preset; 3] = [
    Preset {
        name: "pop",
        purpose: "All POP metrics from one run: the replay, and instructions and cycles if they can be counted",
        text: "--\nPOPMETER_REPLAY=on\nPOPMETER_COUNTERS=auto\n",
    },
    Preset {
        name: "node",
        purpose: "The same, after runs that count floating-point operations and memory traffic for the node checks",
        text: "--\nPOPMETER_REPLAY=off\n\
               - floating point\nPOPMETER_COUNTERS=flops\n\
               - memory\nPOPMETER_COUNTERS=memory\n\
               - POP metrics\nPOPMETER_REPLAY=on\nPOPMETER_COUNTERS=auto\n",
    },
    Preset {
        name: "light",
        purpose: "Times only, at the least overhead: no replay, samples or counters",
        text: "--\nPOPMETER_REPLAY=off\nPOPMETER_SAMPLE=off\nPOPMETER_COUNTERS=off\n",
    },
];

pub fn names() -> [&'static str; PRESETS.len()] {
    PRESETS.map(|preset| preset.name)
}

/// The configurations of the preset `name`, which must be one of [`names`].
pub fn named(name: &str) -> MultiRun {
    let preset = PRESETS.iter().find(|preset| preset.name == name).expect("clap has checked it");
    MultiRun::parse(&format!("the preset {name}"), preset.text.as_bytes()).expect("every preset parses")
}

/// The text of `--list-presets`.
pub fn listing() -> String {
    let describe = |Preset { name, purpose, text }| {
        format!("{name}\n{}\n{}", textwrap::indent(purpose, "  "), textwrap::indent(text, "    "))
    };
    PRESETS.map(describe).join("\n")
}
