//! Cube's region definitions for all that can be on a call path.

use popmeter_cube::Region;
use popmeter_metrics::{CallClass, Paradigm};
use popmeter_pop::convention::{BLOCKED, GENERATED_CODE, MEASUREMENT_OFF, START_UP, UNSAMPLED, WAITING_FOR};
use popmeter_recording::{Marker, Module, ModuleKind, Operation, WorkKind};
use popmeter_symbols::{Demangled, NamedFunction, demangle};

/// The region of a measured call, of an OpenMP construct, or of a region that the program has marked.
pub fn of_operation(operation: &Operation) -> Region {
    if operation.class == CallClass::Stopped {
        return artificial(MEASUREMENT_OFF, "What the program did while it had the measurement stopped.");
    }
    if operation.class == CallClass::Thread {
        return artificial(operation.name, "The threads that the parent has started.");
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
    if module.kind == ModuleKind::Python && module.path.is_empty() {
        return artificial(&function.name, "Stands for frames on a call path with Python's functions.");
    }
    let description = match module.kind {
        ModuleKind::Generated => "Generated code. Its caller is a guess, made from the frame pointer.".to_owned(),
        _ => function.signature.clone().unwrap_or_default(),
    };
    let file = function.start.as_ref().or(function.at.as_ref()).map(|line| line.file.clone());
    Region {
        name: function.name.clone(),
        mangled_name: if function.symbol.is_empty() { &function.name } else { &function.symbol }.clone(),
        paradigm: Paradigm::Function.name().into(),
        role: CallClass::Function.role().into(),
        description,
        file: file.unwrap_or_else(|| module.file_name()),
        line: function.start.as_ref().map(|start| start.line),
        library: library(module),
    }
}

/// The file name of a library. For the source files and the extension modules that are installed in Python, it follows
/// the name of their package and a slash, or `python/` for the standard library.
fn library(module: &Module) -> String {
    let path = module.path().to_string_lossy();
    let package = match path.rsplit_once("-packages/") {
        Some((_, below)) => below.split_once('/').map(|(package, _)| package),
        // NumPy compiles the wrappers of its functions from text.
        None if path.starts_with("<__array_function__") => Some("numpy"),
        None => (path.contains("/lib/python3") || path.contains("/lib64/python3") || path.starts_with("<frozen "))
            .then_some("python"),
    };
    match (package, module.kind) {
        (_, ModuleKind::Generated) => GENERATED_CODE.to_owned(),
        _ if module.is_program => String::new(),
        (Some(package), _) => format!("{package}/{}", module.file_name()),
        (None, ModuleKind::Python) => String::new(),
        (None, ModuleKind::Binary) => module.file_name(),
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
    artificial(UNSAMPLED, "Computation that no sample accounts for. Its length is exact, and its place a guess.")
}

pub fn blocked() -> Region {
    artificial(
        BLOCKED,
        "Time for which the parent was blocked outside MPI: asleep, or waiting for a thread or a process.",
    )
}

/// The region of a kernel, a copy or a memset on a device. `kernels` has the symbols that `kind` may refer to.
pub fn of_device_work(kind: WorkKind, kernels: &[String], paradigm: Paradigm) -> Region {
    let transfer = match kind {
        WorkKind::Kernel(symbol) | WorkKind::Collective(symbol) => {
            let Demangled { symbol, name, signature } = demangle(&kernels[symbol as usize]);
            return Region {
                name,
                mangled_name: symbol,
                description: signature.unwrap_or_default(),
                paradigm: paradigm.name().into(),
                role: "kernel".into(),
                // Score-P's remapping tells kernels by this.
                file: format!("{}_KERNEL", paradigm.module().to_uppercase()),
                ..Region::default()
            };
        }
        WorkKind::HostToDevice => "[copy to device]",
        WorkKind::DeviceToHost => "[copy to host]",
        WorkKind::DeviceToDevice => "[copy on device]",
        WorkKind::OtherCopy => "[copy]",
        WorkKind::Memset => "[memset]",
    };
    Region {
        paradigm: paradigm.name().into(),
        ..artificial(transfer, "Work on a device that the parent has launched.")
    }
}

pub fn waiting_for_kernel(symbol: &str, paradigm: Paradigm) -> Region {
    let name = format!("{WAITING_FOR}{}]", demangle(symbol).name);
    Region { paradigm: paradigm.name().into(), ..artificial(&name, "The part of the parent in which this kernel ran.") }
}

pub fn is_waiting_for_kernel(region: &Region) -> bool {
    region.role == "artificial" && region.name.starts_with(WAITING_FOR)
}

pub fn unknown_launch() -> Region {
    artificial("[unknown launch]", "Work on a device whose launch was not seen, or whose call path was not kept.")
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
