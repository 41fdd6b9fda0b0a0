//! Cube's region definitions for all that can be on a call path.

use popmeter_cube::Region;
use popmeter_metrics::{CallClass, Paradigm};
use popmeter_pop::convention::{MEASUREMENT_OFF, START_UP, UNSAMPLED};
use popmeter_recording::{Marker, Module, Operation};
use popmeter_symbols::NamedFunction;

/// The region of a measured call, of an OpenMP construct, or of a region that the program has marked.
pub fn of_operation(operation: &Operation) -> Region {
    if operation.class == CallClass::Stopped {
        return artificial(MEASUREMENT_OFF, "What the program did while it had the measurement stopped.");
    }
    let paradigm = operation.class.paradigm();
    Region {
        name: operation.name.into(),
        mangled_name: operation.name.into(),
        role: operation.class.role().into(),
        paradigm: paradigm.name().into(),
        file: paradigm.module().into(),
        ..Region::default()
    }
}

/// The region of a function in `module`. Without debug information, the module's name stands for the source file.
pub fn of_function(function: &NamedFunction, module: &Module) -> Region {
    let file = function.start.as_ref().or(function.at.as_ref()).map(|line| line.file.clone());
    Region {
        name: function.name.clone(),
        mangled_name: if function.symbol.is_empty() { &function.name } else { &function.symbol }.clone(),
        paradigm: Paradigm::Function.name().into(),
        role: CallClass::Function.role().into(),
        description: function.signature.clone().unwrap_or_default(),
        file: file.unwrap_or_else(|| module.file_name()),
        line: function.start.as_ref().map(|start| start.line),
        library: if module.is_program { String::new() } else { module.file_name() },
    }
}

/// Whether `region` is one of the program's functions, as opposed to a call, a construct or a region of popmeter's.
pub fn is_function(region: &Region) -> bool {
    region.paradigm == Paradigm::Function.name()
}

/// The region that stands for frames that are not known or were not kept.
pub fn of_marker(marker: Marker) -> Region {
    match marker {
        Marker::UnknownCallers => artificial("[unknown callers]", "The stack could not be followed to its start."),
        Marker::OmittedFrames => artificial("[omitted frames]", "The middle of a very long call path."),
        Marker::Pooled => artificial("[other call paths]", "Call paths that came after the call tree was full."),
    }
}

/// The root of the call tree.
pub fn whole_program(name: &str) -> Region {
    artificial(name, "The whole program.")
}

pub fn start_up() -> Region {
    artificial(START_UP, "All that precedes the measured window.")
}

pub fn unsampled_computation() -> Region {
    artificial(UNSAMPLED, "Computation between two measured calls that both lie below the parent. Its length is exact.")
}

/// A region that popmeter adds, and that is no part of the program's code.
fn artificial(name: &str, description: &str) -> Region {
    Region {
        name: name.into(),
        description: description.into(),
        paradigm: Paradigm::Measurement.name().into(),
        role: "artificial".into(),
        ..Region::default()
    }
}
