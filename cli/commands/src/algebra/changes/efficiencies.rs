//! Joins the efficiency trees of two runs. A run's tree lacks the levels that it has no use for, such as that of
//! threads.

use popmeter_pop::{EfficiencyLine, Model, Report};

/// The factors of OpenMP Parallel, which are left out to keep the comparison short.
const LEFT_OUT: [&str; 2] = ["openmp_load_balance", "openmp_other"];

/// The lines of both trees, each once and below its parent.
fn union([before, after]: [&[EfficiencyLine]; 2]) -> Vec<&EfficiencyLine> {
    let mut lines: Vec<_> = before.iter().collect();
    // The index behind the line of `after` that was placed last.
    let mut place = 0;
    for line in after {
        place = 1 + lines.iter().position(|known| known.key == line.key).unwrap_or_else(|| {
            let behind = place + lines[place..].iter().take_while(|known| known.depth > line.depth).count();
            lines.insert(behind, line);
            behind
        });
    }
    lines
}

/// The characters that draw the tree in front of the first of `lines`. The other lines are those that follow it.
fn branches(lines: &[&EfficiencyLine]) -> String {
    let goes_on = |level| lines[1..].iter().find(|line| line.depth <= level).is_some_and(|line| line.depth == level);
    let branch = |level| match (level == lines[0].depth, goes_on(level)) {
        (true, true) => "|- ",
        (true, false) => "`- ",
        (false, true) => "|  ",
        (false, false) => "   ",
    };
    (1..=lines[0].depth).map(branch).collect()
}

/// The label of each efficiency, with its values before and after. Those of any GPUs come first. The host's
/// model is the additive one if either run has
/// threads to split its losses by, and else the standard one.
pub fn efficiency_rows(reports: [&Report; 2]) -> Vec<(String, [Option<f64>; 2])> {
    let has_threads = |report: &&Report| report.locations > report.ranks && report.usual_model() != Model::Standard;
    let model = if reports.iter().any(has_threads) { Model::Additive } else { Model::Standard };
    let values = reports.map(|report| match model {
        Model::Additive => serde_json::to_value(report.io_apart.additive).unwrap_or_default(),
        _ => serde_json::to_value(report.io_apart.standard).unwrap_or_default(),
    });
    let values = |line: &EfficiencyLine| values.each_ref().map(|values| values[line.key].as_f64());
    let mut lines = union(reports.map(|report| report.tree.of(model)));
    lines.retain(|line| !LEFT_OUT.contains(&line.key) && values(line) != [None; 2]);
    let of_devices = union(reports.map(|report| &report.tree.gpu[..]));
    let device_values = |line: &EfficiencyLine| {
        reports.map(|report| report.tree.gpu.iter().find(|other| other.key == line.key).and_then(|other| other.value))
    };
    let label = |lines: &[&EfficiencyLine], index: usize| branches(&lines[index..]) + lines[index].name;
    let device_rows = (0..of_devices.len()).map(|index| (label(&of_devices, index), device_values(of_devices[index])));
    device_rows.chain((0..lines.len()).map(|index| (label(&lines, index), values(lines[index])))).collect()
}
