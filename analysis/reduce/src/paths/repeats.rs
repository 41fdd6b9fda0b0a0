//! Removes the functions that a recorded call path has twice.
//!
//! Below a region that the program has marked, the recorder stores each stack again from its outermost frame, or from
//! the frame of the innermost instrumented function. If `main` begins the region `solve` and then calls `step`, the
//! recorded path is `main > solve > main > step`, and the profile is to show `main > solve > step`.

use popmeter_metrics::{CallClass, Paradigm};

use super::frame_filter::is_popmeter_binding;
use super::named_nodes::{NamedNodes, PathStep};
use super::tree::NamedCallTree;

/// Returns `steps`, which are outermost first, without the repeated functions and without popmeter's own bindings.
pub fn without_repeats(steps: &[PathStep], nodes: &NamedNodes<'_>, tree: &NamedCallTree) -> Vec<PathStep> {
    let is_operation = |step: &PathStep| nodes.class_of(step).is_some();
    let is_instrumented = |step: &PathStep| nodes.class_of(step) == Some(CallClass::Function);
    // Only functions have a name here, whether they were found on the stack or instrumented.
    let name = |step: &PathStep| {
        let region = step.region.filter(|_| !is_operation(step) || is_instrumented(step))?;
        Some(&*tree.region(region).name)
    };

    let mut kept: Vec<PathStep> = Vec::new();
    // Stacks inside an OpenMP construct or a thread begin there, so they can repeat only `kept[scope..]`.
    let mut scope = 0;
    // Each part is one recorded stack, followed by the operation that was entered from it. The last may lack that.
    for part in steps.split_inclusive(is_operation) {
        let (frames, operation) = match part.split_last() {
            Some((last, frames)) if is_operation(last) => (frames, Some(last)),
            _ => (part, None),
        };

        // Find where in `kept` this stack begins, and then the last pair of indexes up to which the two agree.
        let start = if kept[scope..].iter().any(is_instrumented) {
            let outermost = frames.iter().find_map(name);
            kept[scope..].iter().rposition(|step| name(step) == outermost).map_or(kept.len(), |start| scope + start)
        } else {
            scope
        };
        let in_kept = (start..kept.len()).filter(|&index| name(&kept[index]).is_some());
        let in_frames = (0..frames.len()).filter(|&index| name(&frames[index]).is_some());
        let last_repeat =
            in_kept.zip(in_frames).take_while(|&(old, new)| name(&kept[old]) == name(&frames[new])).last();

        let mut new_frames = frames;
        if let Some((old, new)) = last_repeat {
            new_frames = &frames[new + 1..];
            // An instrumented function's entry hook knew only its first line. The repeated frame has the call site.
            if old + 1 == kept.len() && is_instrumented(&kept[old]) {
                kept[old].call_site = frames[new].call_site.clone();
            }
        }
        // An instrumented function is also the innermost frame of the stack on which its entry hook has run.
        if let (Some((innermost, callers)), Some(operation)) = (new_frames.split_last(), operation)
            && is_instrumented(operation)
            && name(innermost) == name(operation)
        {
            new_frames = callers;
        }

        let shown = new_frames.iter().chain(operation).filter(|step| !name(step).is_some_and(is_popmeter_binding));
        kept.extend(shown.cloned());
        let class = operation.and_then(|step| nodes.class_of(step));
        if class.is_some_and(|class| class.paradigm() == Paradigm::OpenMp || class == CallClass::Thread) {
            scope = kept.len();
        }
    }
    kept
}
