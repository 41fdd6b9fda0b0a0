//! Which frames are the program's. Those of MPI and its bindings, OpenMP, popmeter and the C library's start code are not.

use popmeter_metrics::{CallClass, Paradigm};
use popmeter_recording::{Address, Frame, Module};

use crate::Measurement;

/// File names up to their first dot or dash. `MPI` is mpi4py's extension module.
const MPI_LIBRARIES: [&str; 12] = [
    "libmpi",
    "libmpi_abi",
    "libmpi++",
    "libmpi_cxx",
    "libmpi_mpifh",
    "libmpich",
    "libmpichcxx",
    "libmpichfort",
    "libmpicxx",
    "libmpifort",
    "libmpigc4",
    "MPI",
];
const MPI_LIBRARY_FAMILIES: [&str; 3] = ["libmpi_usempi", "libmpifort_", "libmpicxx_"];
const START_LIBRARIES: [&str; 3] = ["libc", "libpthread", "ld"];

const LANGUAGE_LIBRARIES: [&str; 6] = ["libgfortran", "libifcore", "libifcoremt", "libflang", "libstdc++", "libc++"];

/// Whether it is the runtime through which Fortran or C++ makes its file calls.
pub fn is_language_library(module: &Module) -> bool {
    LANGUAGE_LIBRARIES.contains(&&*module.stem())
}

/// For each node of the recording, its address if that is in the program's own code.
pub fn program_code(measurement: &Measurement) -> Vec<Option<Address>> {
    let recording = &measurement.recording;
    let stems: Vec<_> = recording.modules.iter().map(Module::stem).collect();
    let is_mpi = |stem: &str| MPI_LIBRARIES.contains(&stem) || MPI_LIBRARY_FAMILIES.iter().any(|f| stem.starts_with(f));
    // Outside OpenMP and instrumented functions, whole stacks hang under the program's own regions as they do under the root.
    let is_top = |frame| frame == Frame::Root || matches!(frame, Frame::Call(operation) if operation.class.is_marked());
    let mut is_cut: Vec<bool> = Vec::with_capacity(recording.nodes.len());
    let mut is_start_code: Vec<bool> = Vec::with_capacity(recording.nodes.len());
    let mut code = Vec::with_capacity(recording.nodes.len());
    for node in &recording.nodes {
        let cuts = matches!(node.frame, Frame::Call(operation) | Frame::Construct(operation, _) if operation.class.paradigm() == Paradigm::OpenMp || operation.class == CallClass::Function);
        is_cut.push(cuts || is_cut.get(node.parent as usize) == Some(&true));
        let Frame::Code(address) = node.frame else {
            is_start_code.push(is_top(node.frame) && is_cut.last() == Some(&false));
            code.push(if let Frame::Construct(_, address) = node.frame { Some(address) } else { None });
            continue;
        };
        let (stem, is_program) =
            (&*stems[address.module as usize], recording.modules[address.module as usize].is_program);
        // The outermost frame of a whole stack, if it is in the executable, is its entry point.
        let starts = if is_program {
            is_top(recording.nodes[node.parent as usize].frame)
        } else {
            START_LIBRARIES.contains(&stem)
        };
        let starts = starts && is_start_code[node.parent as usize];
        let is_plumbing = !is_program
            && (is_mpi(stem)
                || recording.modules[address.module as usize].is_openmp_runtime()
                || measurement.plumbing.contains(&address.module));
        is_start_code.push(starts);
        code.push((!starts && !is_plumbing).then_some(address));
    }
    code
}

/// Whether `function`, found just above the MPI function `call`, is a binding or another tool's wrapper for it.
/// These can lie in any module: the C++ bindings are inline, and tools are linked in.
pub fn is_wrapper(function: &str, call: &str) -> bool {
    if function.starts_with("MPI::") || function.starts_with("PMPI::") {
        return true;
    }
    let (function, call) = (function.to_ascii_lowercase(), call.to_ascii_lowercase());
    let bare = ["mpi_", "pmpi_", "pmpir_", "ompi_"].iter().find_map(|prefix| function.strip_prefix(prefix));
    let suffix = bare.zip(call.strip_prefix("mpi_")).and_then(|(function, call)| function.strip_prefix(call));
    suffix.is_some_and(|suffix| ["", "_", "_f", "_f08", "_f08ts"].contains(&suffix))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_mpi_helper_is_no_wrapper() {
        for function in ["MPI_Send", "mpi_send", "ompi_send_f", "mpi_send_f08ts", "MPI::Comm::Send"] {
            assert!(is_wrapper(function, "MPI_Send"), "{function}");
        }
        for function in ["mpi_send_halo", "mpi_exchange", "send", "Utilities::MPI::sum"] {
            assert!(!is_wrapper(function, "MPI_Send"), "{function}");
        }
    }
}
