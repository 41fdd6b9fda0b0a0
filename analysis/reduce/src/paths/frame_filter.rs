//! Decides which stack frames are the program's own. Call paths leave out the others: those of MPI and its language
//! bindings, of the OpenMP runtime, of Python's foreign calls, of popmeter,
//! and of the start code that calls `main` or a thread's function.

use std::collections::BTreeMap;

use popmeter_metrics::{CallClass, Paradigm};
use popmeter_recording::{Address, Frame, Module};
use popmeter_symbols::{KnownNames, NamedFunction};

use crate::input::ProcessMeasurement;

/// The file names of MPI's libraries, up to their first dot or dash. `MPI` is mpi4py's extension module.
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
/// The beginnings of the names of further MPI libraries, whose endings vary.
const MPI_LIBRARY_PREFIXES: [&str; 3] = ["libmpi_usempi", "libmpifort_", "libmpicxx_"];
/// The libraries through which Python calls C functions directly.
const FOREIGN_CALL_LIBRARIES: [&str; 3] = ["_ctypes", "_cffi_backend", "libffi"];
/// The libraries whose code starts a process or a thread.
const START_LIBRARIES: [&str; 3] = ["libc", "libpthread", "ld"];
const LANGUAGE_LIBRARIES: [&str; 6] = ["libgfortran", "libifcore", "libifcoremt", "libflang", "libstdc++", "libc++"];

/// The code addresses of one rank's recording that belong to the program, and so need a name.
pub struct ProgramCode<'a> {
    pub measurement: &'a ProcessMeasurement,
    /// For each node of the recording, its address. `None` if it has none, or if its frame is left out of call paths.
    pub addresses: Vec<Option<Address>>,
    /// The functions at those of the addresses that need not be looked up in a file.
    pub known: BTreeMap<Address, NamedFunction>,
}

/// What the filter remembers of a node in order to judge the nodes below it.
#[derive(Clone, Copy, Default)]
struct StackPosition {
    /// The node is, or lies below, an OpenMP construct or an instrumented function. Stacks are unwound only up to
    /// those, so the frames below the node do not begin with start code.
    is_in_partial_stack: bool,
    /// No frame of the program's own has come yet, so the next frame may be start code.
    is_before_program: bool,
}

impl<'a> ProgramCode<'a> {
    pub fn of(measurement: &'a ProcessMeasurement) -> Self {
        let recording = &measurement.recording;
        let stems: Vec<_> = recording.modules.iter().map(Module::stem).collect();
        let names = KnownNames::of(recording);
        let mut positions: Vec<StackPosition> = Vec::with_capacity(recording.nodes.len());
        let mut addresses = Vec::with_capacity(recording.nodes.len());
        for node in &recording.nodes {
            // Parents precede their children. Only the root, which is its own parent, finds nothing here.
            let parent = positions.get(node.parent as usize).copied().unwrap_or_default();
            let is_in_partial_stack =
                (parent.is_in_partial_stack && !is_thread(node.frame)) || ends_unwinding(node.frame);
            let Frame::Code(address) = node.frame else {
                let is_before_program = begins_stack(node.frame) && !is_in_partial_stack;
                positions.push(StackPosition { is_in_partial_stack, is_before_program });
                addresses.push(if let Frame::Construct(_, address) = node.frame { Some(address) } else { None });
                continue;
            };
            let (module, stem) = (&recording.modules[address.module as usize], &*stems[address.module as usize]);
            let may_be_start_code = if module.is_program {
                // The outermost frame of a whole stack, if it is in the executable, is the entry point `_start`.
                begins_stack(recording.nodes[node.parent as usize].frame)
            } else {
                START_LIBRARIES.contains(&stem)
            };
            let is_start_code = may_be_start_code && parent.is_before_program;
            let is_runtime = !module.is_program
                && (is_mpi_library(stem)
                    || FOREIGN_CALL_LIBRARIES.contains(&stem)
                    || names.is_adapter(address)
                    || module.is_openmp_runtime()
                    || measurement.runtime_modules.contains(&address.module));
            positions.push(StackPosition { is_in_partial_stack, is_before_program: is_start_code });
            addresses.push((!is_start_code && !is_runtime).then_some(address));
        }
        let known = addresses.iter().flatten().filter_map(|&address| Some((address, names.function(address)?)));
        Self { measurement, known: known.collect(), addresses }
    }
}

/// Whether the recorder hangs stacks directly below this frame: the root, a thread, or a region that the program has
/// marked.
fn begins_stack(frame: Frame) -> bool {
    frame == Frame::Root || is_thread(frame) || matches!(frame, Frame::Call(operation) if operation.class.is_marked())
}

fn is_thread(frame: Frame) -> bool {
    frame.operation().is_some_and(|operation| operation.class == CallClass::Thread)
}

/// Whether the recorder unwinds the stacks of later calls only up to this frame.
fn ends_unwinding(frame: Frame) -> bool {
    let class = frame.operation().map(|operation| operation.class);
    class.is_some_and(|class| class.paradigm() == Paradigm::OpenMp || class == CallClass::Function)
}

fn is_mpi_library(stem: &str) -> bool {
    MPI_LIBRARIES.contains(&stem) || MPI_LIBRARY_PREFIXES.iter().any(|prefix| stem.starts_with(prefix))
}

/// Whether `module` is a runtime library through which Fortran or C++ programs make their file calls.
pub fn is_language_library(module: &Module) -> bool {
    LANGUAGE_LIBRARIES.contains(&&*module.stem())
}

/// Whether `module` is a GPU runtime, a part of its driver, or a library through which directives reach it.
pub fn is_gpu_runtime(module: &Module) -> bool {
    const STARTS: [&str; 7] =
        ["libcuda", "libcupti", "libOpenCL", "libomptarget", "libgomp-plugin", "libaccdevice", "libacchost"];
    !module.is_program && STARTS.iter().any(|start| module.file_name().starts_with(start))
}

/// Whether `function`, which lies on the way to the CUDA function `call`, is that function itself, a part of a CUDA runtime
/// that was linked statically, or a stub that nvcc has generated.
pub fn is_cuda_wrapper(function: &str, call: &str) -> bool {
    const STARTS: [&str; 5] = ["libcudart_static", "cudart::", "__cuda", "__device_stub_", "__wrapper__device_stub_"];
    function.strip_prefix(call).is_some_and(|rest| rest.is_empty() || rest.starts_with(['<', '_']))
        || STARTS.iter().any(|start| function.starts_with(start))
}

/// Whether `function` belongs to popmeter's own header or Fortran module, which are compiled into the program.
pub fn is_popmeter_binding(function: &str) -> bool {
    function.starts_with("popmeter::")
}

/// Whether `function`, which has called the MPI function `call`, is a language binding or another tool's wrapper for
/// it. This goes by name, since these can lie in any module: the C++ bindings are inline, and tools are linked in.
pub fn is_mpi_wrapper(function: &str, call: &str) -> bool {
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
            assert!(is_mpi_wrapper(function, "MPI_Send"), "{function}");
        }
        for function in ["mpi_send_halo", "mpi_exchange", "send", "Utilities::MPI::sum"] {
            assert!(!is_mpi_wrapper(function, "MPI_Send"), "{function}");
        }
    }
}
