//! The MPI library in this process: which ABI it has, and the calls that popmeter makes on its own account.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use popmeter_callpath::linking::{SymbolScope, pin};
use popmeter_primitives::{keeping_errno, try_on_own_stack};
use popmeter_profile::entry::call;

use crate::adapters::mpi::library::abi::{Abi, Constant};
use crate::adapters::mpi::library::family::AbiFamily;
use crate::adapters::mpi::library::handle::{Handle, out};

/// A function that every MPI library has and popmeter does not export. Its address tells one copy of a library from
/// another.
pub const PROBE_SYMBOL: &CStr = c"PMPI_Comm_rank";
/// A function that every OpenSHMEM library has.
pub const OPENSHMEM_SYMBOL: &CStr = c"shmem_init";

macro_rules! functions {
    ($($field:ident = $name:literal,)*) => {
        /// The addresses of the real functions. Calls to them pass through neither popmeter nor any other tool.
        pub struct PmpiFunctions {
            $(pub $field: usize,)*
        }

        impl PmpiFunctions {
            fn find(scope: &SymbolScope) -> Result<Self, String> {
                Ok(Self { $($field: scope.symbol($name).ok_or_else(|| format!("it lacks {:?}", $name))?,)* })
            }
        }
    };
}

functions! {
    cart_get = c"PMPI_Cart_get",
    cart_shift = c"PMPI_Cart_shift",
    cartdim_get = c"PMPI_Cartdim_get",
    comm_create_group = c"PMPI_Comm_create_group",
    comm_create_keyval = c"PMPI_Comm_create_keyval",
    comm_free = c"PMPI_Comm_free",
    comm_free_keyval = c"PMPI_Comm_free_keyval",
    comm_group = c"PMPI_Comm_group",
    comm_rank = c"PMPI_Comm_rank",
    comm_remote_group = c"PMPI_Comm_remote_group",
    comm_remote_size = c"PMPI_Comm_remote_size",
    comm_set_attr = c"PMPI_Comm_set_attr",
    comm_set_errhandler = c"PMPI_Comm_set_errhandler",
    comm_size = c"PMPI_Comm_size",
    comm_test_inter = c"PMPI_Comm_test_inter",
    dist_graph_neighbors = c"PMPI_Dist_graph_neighbors",
    dist_graph_neighbors_count = c"PMPI_Dist_graph_neighbors_count",
    error_class = c"PMPI_Error_class",
    graph_neighbors = c"PMPI_Graph_neighbors",
    graph_neighbors_count = c"PMPI_Graph_neighbors_count",
    group_free = c"PMPI_Group_free",
    group_size = c"PMPI_Group_size",
    group_translate_ranks = c"PMPI_Group_translate_ranks",
    ibarrier = c"PMPI_Ibarrier",
    initialized = c"PMPI_Initialized",
    iprobe = c"PMPI_Iprobe",
    irecv = c"PMPI_Irecv",
    isend = c"PMPI_Isend",
    issend = c"PMPI_Issend",
    query_thread = c"PMPI_Query_thread",
    test = c"PMPI_Test",
    topo_test = c"PMPI_Topo_test",
    type_size = c"PMPI_Type_size_x",
    win_get_group = c"PMPI_Win_get_group",
}

/// Which group of an object to ask for.
#[derive(Clone, Copy)]
pub enum GroupOf {
    /// The group of a communicator. Of an inter-communicator, this is the local one.
    Comm,
    /// The remote group of an inter-communicator.
    RemoteSide,
    Window,
}

/// An MPI library whose ABI is known, with the values of its predefined handles. It is never freed.
///
/// The hot path reads `handle_mask` and the first fields of `abi`, so this order keeps them together in memory.
#[repr(C)]
pub struct MpiLibrary {
    /// The bits of an argument that make up a handle. The upper half of a register that holds an `int` is arbitrary.
    pub handle_mask: usize,
    /// A copy and not a reference, which saves a load on the hot path.
    pub abi: Abi,
    pub functions: PmpiFunctions,
    /// The address of [`PROBE_SYMBOL`] in this library.
    pub probe_address: usize,
    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub byte: Handle,
    pub datatype_null: Handle,
    pub no_op: Handle,
    pub errors_return: Handle,
    pub message_no_proc: Handle,
    /// The ranges in which the handles of predefined datatypes lie.
    predefined: Vec<Range<usize>>,
    /// The range of the shared handles that the library gives to requests which are complete from the start.
    pub completed_send_handles: Range<usize>,
    /// Whether `MPI_Psend_init` and `MPI_Precv_init` have large-count forms, and so take an `int` themselves.
    pub has_large_partitions: bool,
    /// Whether threads may be in MPI at the same time.
    pub concurrent: AtomicBool,
}

/// The library whose calls are being measured, or null.
static MEASURED: AtomicPtr<MpiLibrary> = AtomicPtr::new(ptr::null_mut());

/// Set if the program had an OpenSHMEM library when it started MPI.
pub static HAS_OPENSHMEM: AtomicBool = AtomicBool::new(false);

impl MpiLibrary {
    /// Identifies the initialised library that the code at the address `caller` uses, or says why it cannot be
    /// measured.
    pub fn identify(caller: usize) -> Result<&'static Self, String> {
        let probe_address = SymbolScope::providing(PROBE_SYMBOL, caller).and_then(|scope| scope.symbol(PROBE_SYMBOL));
        let probe_address = pin(probe_address.ok_or("it has no profiling interface")?);
        let library = SymbolScope::around(probe_address).ok_or("it is not a shared library")?;
        let AbiFamily { abi, predefined, completed_send_handles } = AbiFamily::of(&library, probe_address)?;
        let constant = |constant| match constant {
            Constant::Value(value) => Ok(Handle(value)),
            // The executable may have its own copy of the variable, and then that is the one in use.
            Constant::AddressOf(name) => (SymbolScope::GLOBAL.symbol(name).or_else(|| library.symbol(name)))
                .map(Handle)
                .ok_or_else(|| format!("it lacks {name:?}")),
        };
        HAS_OPENSHMEM.store(SymbolScope::GLOBAL.symbol(OPENSHMEM_SYMBOL).is_some(), Ordering::Relaxed);
        Ok(Box::leak(Box::new(Self {
            abi: *abi,
            handle_mask: usize::MAX >> (usize::BITS as usize - 8 * abi.handle_size),
            functions: PmpiFunctions::find(&library)?,
            probe_address,
            comm_world: constant(abi.comm_world)?,
            comm_self: constant(abi.comm_self)?,
            comm_null: constant(abi.comm_null)?,
            byte: constant(abi.byte)?,
            datatype_null: constant(abi.datatype_null)?,
            no_op: constant(abi.no_op)?,
            errors_return: constant(abi.errors_return)?,
            message_no_proc: constant(abi.message_no_proc)?,
            predefined,
            completed_send_handles,
            has_large_partitions: library.foreign_symbol(c"PMPI_Psend_init_c").is_some(),
            concurrent: AtomicBool::new(true),
        })))
    }

    /// The library whose calls are being measured.
    #[inline(always)]
    pub fn measured() -> Option<&'static Self> {
        // SAFETY: the pointer is null or to a leaked value.
        unsafe { MEASURED.load(Ordering::Acquire).as_ref() }
    }

    /// Makes the wrappers measure the calls to `mpi`. With `None`, they only forward.
    pub fn set_measured(mpi: Option<&'static Self>) {
        MEASURED.store(mpi.map_or(ptr::null_mut(), |mpi| ptr::from_ref(mpi).cast_mut()), Ordering::Release);
    }

    /// Whether `MPI_Init` has been called in this library. Sessions do not count.
    pub fn is_initialised(&self) -> bool {
        let mut flag: c_int = 0;
        // SAFETY: `MPI_Initialized` may be called at any time, and takes a place for an `int`.
        unsafe { call(self.functions.initialized, [out(&mut flag)]) };
        flag != 0
    }

    /// Whether `MPI_Init` has been called in this library, and has provided `MPI_THREAD_MULTIPLE`.
    pub fn provides_thread_multiple(&self) -> bool {
        let mut level: c_int = 0;
        // SAFETY: MPI is initialised, and the function takes a place for an `int`.
        self.is_initialised()
            && unsafe { call(self.functions.query_thread, [out(&mut level)]) } == 0
            && level == self.abi.thread_multiple
    }

    /// Asks a question of the form `function(subject, int *answer)`.
    ///
    /// # Safety
    /// `function` must be of that form, and `subject` valid for it.
    pub unsafe fn ask(&self, function: usize, subject: Handle) -> c_int {
        let mut answer: c_int = 0;
        // SAFETY: the caller vouches for the function's signature and for `subject`.
        keeping_errno(|| unsafe { call(function, [subject.0, out(&mut answer)]) });
        answer
    }

    /// Calls a function whose last argument takes a new handle, and returns that handle. `None` if the call fails.
    ///
    /// # Safety
    /// `function` must take these arguments. The last one is only a placeholder.
    pub unsafe fn make<const N: usize>(&self, function: usize, mut arguments: [usize; N]) -> Option<Handle> {
        let mut handle = 0usize;
        arguments[N - 1] = out(&mut handle);
        // SAFETY: the caller vouches for the function and its other arguments. An `int` handle lands in the low half of
        // the word.
        (unsafe { call(function, arguments) } == 0).then_some(Handle(handle))
    }

    /// Runs `action` on the group of a valid communicator, and frees the group.
    pub fn with_group<T>(&self, comm: Handle, action: impl FnOnce(Handle) -> T) -> Option<T> {
        self.with_group_from(GroupOf::Comm, comm, action)
    }

    /// Runs `action` on a group of `subject`, which must be a valid handle of the kind that `group_of` names. `None` if
    /// MPI gives no group.
    pub fn with_group_from<T>(
        &self,
        group_of: GroupOf,
        subject: Handle,
        action: impl FnOnce(Handle) -> T,
    ) -> Option<T> {
        let function = match group_of {
            GroupOf::Comm => self.functions.comm_group,
            GroupOf::RemoteSide => self.functions.comm_remote_group,
            GroupOf::Window => self.functions.win_get_group,
        };
        // SAFETY: the arguments fit the functions, and the group is freed once.
        unsafe {
            let mut group = self.make(function, [subject.0, 0])?;
            let result = action(group);
            call(self.functions.group_free, [out(&mut group.0)]);
            Some(result)
        }
    }

    /// Replaces ranks in a valid group with those in `MPI_COMM_WORLD`, which are negative for processes outside it.
    pub fn translate(&self, group: Handle, ranks: &mut [c_int]) -> Option<()> {
        let mut given = Vec::new();
        given.try_reserve_exact(ranks.len()).ok()?;
        given.extend_from_slice(ranks);
        let (from, to) = (given.as_ptr() as usize, ranks.as_mut_ptr() as usize);
        // SAFETY: both arrays have the length that is passed.
        let code = self.with_group(self.comm_world, |world| unsafe {
            call(self.functions.group_translate_ranks, [group.0, given.len(), from, world.0, to])
        });
        (code == Some(0)).then_some(())
    }

    /// The ranks in the world of all members of a valid group.
    pub fn members(&self, group: Handle) -> Option<Vec<c_int>> {
        try_on_own_stack(|| Ok(self.ask_members(group))).ok()?
    }

    fn ask_members(&self, group: Handle) -> Option<Vec<c_int>> {
        // SAFETY: the function takes a group and gives an `int`.
        let size = unsafe { self.ask(self.functions.group_size, group) };
        let mut ranks = Vec::new();
        ranks.try_reserve_exact(size as usize).ok()?;
        ranks.extend(0..size);
        (ranks.is_empty() || self.translate(group, &mut ranks).is_some()).then_some(ranks)
    }

    /// Whether a handle lies where those of predefined datatypes do.
    pub fn is_predefined(&self, datatype: Handle) -> bool {
        self.predefined.iter().any(|handles| handles.contains(&datatype.0))
    }
}
