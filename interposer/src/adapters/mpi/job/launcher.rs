//! What the launcher can tell without any MPI message: which job this is, and which of its ranks have the preload.
//!
//! Each rank puts a key into the launcher's key-value store, before the barrier that `MPI_Init` makes there. That works
//! with MPICH's Hydra (`hydra`), and with Open MPI where it uses PMIx as a shared library. popmeter never connects to a
//! PMIx server itself: its key goes with MPI's own, over MPI's connection.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use popmeter_callpath::linking::{NextDefinition, SymbolScope};
use popmeter_metrics::CallClass;
use popmeter_profile::entry::{Export, InterceptedCall, call};
use popmeter_profile::entry_point;
use popmeter_recording::Operation;

use crate::adapters::mpi::job::hydra::Hydra;
use crate::adapters::mpi::library::handle::out;
use crate::host::guard::guarded;
use crate::host::identity::{host_name, is_forked_child};

/// The key with which a rank announces itself through PMIx.
const KEY: &CStr = c"popmeter.present";

enum LauncherStore {
    Hydra(Hydra),
    /// The address of `PMIx_Get`.
    Pmix(usize),
}

static STORE: OnceLock<LauncherStore> = OnceLock::new();
/// Set while the rank has yet to announce itself in MPI's next call of `PMIx_Commit`.
static WANTS_PMIX: AtomicBool = AtomicBool::new(false);

/// `pmix_value_t`, as PMIx has had it since its version 2.
#[repr(C)]
struct PmixValue {
    kind: u16,
    data: [u64; 3],
}

/// `pmix_info_t`, as PMIx has had it since its version 2.
#[repr(C)]
struct PmixInfo {
    key: [u8; 512],
    flags: u32,
    value: PmixValue,
}

/// `PMIX_BOOL`, a kind of value.
const BOOL: u16 = 1;

/// Copies `text` into a C array of characters, cut so that it ends in a zero.
fn padded<const N: usize>(text: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| text.get(index).copied().filter(|_| index + 1 < N).unwrap_or(0))
}

/// Finds the launcher's store, and announces this rank there if `is_announced`. To be called just before `init`, which
/// starts MPI. Once the store is found this does nothing, but an earlier call may have gone to a serial stub.
pub fn before_init(init: InterceptedCall, is_announced: bool) {
    if STORE.get().is_some() {
        return;
    }
    match Hydra::connect(init, is_announced) {
        Some(hydra) => _ = STORE.set(LauncherStore::Hydra(hydra)),
        None => WANTS_PMIX.store(is_announced, Ordering::Relaxed),
    }
}

/// To be called after a call that starts MPI, whatever its result. What the program itself publishes through PMIx later
/// gets no key of popmeter's.
pub fn after_init() {
    WANTS_PMIX.store(false, Ordering::Relaxed);
    if let Some(LauncherStore::Hydra(hydra)) = STORE.get() {
        popmeter_primitives::keeping_errno(|| hydra.hand_over());
    }
}

/// To be called at the exit.
pub fn leave() {
    if let Some(LauncherStore::Hydra(hydra)) = STORE.get()
        && !is_forked_child()
    {
        hydra.leave();
    }
}

/// Whether Open MPI will give every rank all keys inside `MPI_Init`. Only then does a missing key prove anything: Open
/// MPI can also be told to fetch keys on demand, from ranks that may not have put them yet.
fn will_exchange_all_keys(caller: usize) -> bool {
    let flag = |name| {
        let address = SymbolScope::GLOBAL.symbol(name).or_else(|| SymbolScope::around(caller)?.symbol(name))?;
        // SAFETY: Open MPI defines both variables as a `bool`.
        Some(unsafe { *(address as *const u8) } != 0)
    };
    [c"opal_pmix_collect_all_data", c"opal_pmix_base_async_modex"].map(flag) == [Some(true), Some(false)]
}

/// Handles `PMIx_Commit`. MPI is about to publish its own keys, so popmeter's is put now and goes with them.
unsafe extern "C-unwind" fn commit(commit: InterceptedCall) -> usize {
    const GLOBAL: usize = 3;
    let target = commit.target().unwrap_or_else(|| commit.export().next.fail_as_undefined());
    let announce = || {
        let library =
            SymbolScope::around(target.address).filter(|_| will_exchange_all_keys(commit.origin().return_address))?;
        let (put, get) = (library.symbol(c"PMIx_Put")?, library.symbol(c"PMIx_Get")?);
        // SAFETY: these are the arguments of `PMIx_Put`, which copies the value.
        let is_put =
            unsafe { call(put, [GLOBAL, KEY.as_ptr() as usize, out(&mut PmixValue { kind: BOOL, data: [1, 0, 0] })]) }
                == 0;
        if is_put {
            STORE.set(LauncherStore::Pmix(get)).ok();
        }
        Some(())
    };
    if WANTS_PMIX.swap(false, Ordering::Relaxed) {
        guarded(announce);
    }
    // SAFETY: the target is the next definition of `PMIx_Commit`.
    unsafe { commit.forward_to(target.address) }
}

static COMMIT: Export = Export {
    next: NextDefinition::new(c"PMIx_Commit", c"PMIx_Get"),
    operation: &Operation { name: "PMIx_Commit", class: CallClass::OtherMpi },
    arity: 0,
};

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn PMIx_Commit() {
    entry_point!(COMMIT, commit)
}

/// Whether `rank` has announced itself through PMIx. `None` if PMIx cannot tell.
///
/// # Safety
/// `get` must be the address of `PMIx_Get`.
unsafe fn has_key_in_pmix(get: usize, rank: u32) -> Option<bool> {
    const NOT_FOUND: c_int = -46;
    #[repr(C)]
    struct PmixProcess([u8; 256], u32);
    let mut process = PmixProcess(padded(std::env::var_os("PMIX_NAMESPACE")?.as_encoded_bytes()), rank);
    let mut info =
        PmixInfo { key: padded(b"pmix.immediate"), flags: 0, value: PmixValue { kind: BOOL, data: [1, 0, 0] } };
    let mut value: *mut c_char = std::ptr::null_mut();
    // SAFETY: these are the arguments of `PMIx_Get`. The value that it allocates is a flag, which owns no further
    // memory.
    unsafe {
        let status = call(get, [out(&mut process), KEY.as_ptr() as usize, out(&mut info), 1, out(&mut value)]);
        libc::free(value.cast());
        [0, NOT_FOUND].contains(&status).then_some(status == 0)
    }
}

/// Whether a rank of `MPI_COMM_WORLD` has announced itself, or `None` if the launcher does not tell. To be called after
/// the real `MPI_Init`.
pub fn is_announced(rank: u32) -> Option<bool> {
    match STORE.get()? {
        LauncherStore::Hydra(hydra) => hydra.has_key(rank),
        // SAFETY: `commit` has stored the address of `PMIx_Get`.
        LauncherStore::Pmix(get) => unsafe { has_key_in_pmix(*get, rank) },
    }
}

/// Returns a hash that is the same on all ranks of this `MPI_COMM_WORLD`, and differs between jobs.
pub fn job() -> u64 {
    const OF_OPEN_MPI: [&str; 2] = ["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"];
    const OF_BATCH_SYSTEMS: [&str; 5] = ["SLURM_JOB_ID", "SLURM_STEP_ID", "PALS_APID", "ALPS_APP_ID", "FLUX_JOB_ID"];
    let values = |names: &[&str]| Vec::from_iter(names.iter().filter_map(|name| std::env::var(name).ok()));
    // The batch system's variables do not identify the job of a launcher that comes with MPI. That may run several
    // times in one step of a batch job, and may start its daemons as a step of their own, but only on other hosts.
    let mut parts = match STORE.get() {
        Some(LauncherStore::Hydra(hydra)) => vec![hydra.space.clone()],
        // Only Open MPI's own launcher sets this variable.
        _ if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() => values(&OF_OPEN_MPI),
        _ => values(&["I_MPI_HYDRA_UUID"]),
    };
    if parts.is_empty() {
        parts = [values(&OF_OPEN_MPI), values(&OF_BATCH_SYSTEMS)].concat();
    }
    if parts.is_empty() {
        parts = vec![host_name(), std::os::unix::process::parent_id().to_string()];
    }
    popmeter_replay::stable_hash(parts.join(" ").bytes().map(u64::from))
}
