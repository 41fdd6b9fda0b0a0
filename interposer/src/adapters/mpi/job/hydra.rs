//! The key-value store of MPICH's launcher, Hydra, in the line protocol of PMI 1 on the socket that each rank gets.
//!
//! Hydra takes a process for a rank of an MPI job from its first command on, and kills all others if that process ends
//! without `cmd=finalize`. That command in turn closes the socket, also for later programs of the same script. So
//! popmeter speaks only ahead of an MPI library that will speak too, and leaves the last word to it. Should the library
//! stay silent after all, as when `MPI_Init` fails early, popmeter finalises at the exit.

use std::ffi::{CStr, c_int};

use popmeter_callpath::linking::SymbolScope;
use popmeter_callpath::loader::find_object;
use popmeter_profile::entry::InterceptedCall;

use crate::adapters::mpi::library::instance::PROBE_SYMBOL;

/// Whether the object that holds `address` has `text` in its read-only memory.
fn mentions(address: usize, text: &CStr) -> bool {
    let text = text.to_bytes_with_nul();
    let has_text = |bytes: &[u8]| {
        // SAFETY: each length is that of its buffer.
        !unsafe { libc::memmem(bytes.as_ptr().cast(), bytes.len(), text.as_ptr().cast(), text.len()) }.is_null()
    };
    let search = find_object(|object| {
        object.segment_at(address)?;
        // Older linkers put the constants beside the code, which is far longer and so comes second.
        let with_flags = |wanted| object.segments(libc::PT_LOAD).filter(move |(_, flags)| *flags == wanted);
        let segments = with_flags(libc::PF_R).chain(with_flags(libc::PF_R | libc::PF_X));
        Some(segments.filter_map(|(range, _)| object.bytes_from(range.start)).any(has_text))
    });
    search == Some(true)
}

/// The address of [`PROBE_SYMBOL`] in the MPI library that `init` will start. `None` if it goes to a serial stub.
fn library_behind(init: InterceptedCall) -> Option<usize> {
    let target = init.target()?.address;
    SymbolScope::around(target).and_then(|scope| scope.symbol(PROBE_SYMBOL)).or_else(|| {
        // The call goes to something that is not linked with MPI. Unlike a stub, another tool names the call that it
        // passes it on to.
        let is_tool = [c"PMPI_Init", c"PMPI_Init_thread"].iter().any(|name| mentions(target, name));
        SymbolScope::providing(PROBE_SYMBOL, init.origin().return_address).filter(|_| is_tool)?.symbol(PROBE_SYMBOL)
    })
}

/// Whether the MPI library that `init` will start has a client for Hydra's socket. Its family does not tell, since
/// MPICH can be built for PMIx alone. But any such client has the name of the variable that leads to the socket.
fn will_use_socket(init: InterceptedCall) -> bool {
    // The client is in the library itself, in an MPICH under a layer for another ABI, or in a library of its own.
    const HOMES: [&CStr; 4] = [PROBE_SYMBOL, c"MPIR_Err_create_code", c"PMI_Init", c"PMI2_Init"];
    let Some(library) = library_behind(init).and_then(SymbolScope::around) else { return false };
    // Open MPI can have a client built in, but uses it only under other launchers.
    library.symbol(c"ompi_mpi_comm_world").is_none()
        && HOMES.iter().filter_map(|name| library.symbol(name)).any(|home| mentions(home, c"PMI_FD"))
}

/// Sends one line of PMI, and returns the line that answers it.
fn ask(socket: c_int, request: &str) -> Option<String> {
    let request = format!("{request}\n");
    let mut reply = Vec::new();
    let again = || std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted;
    // SAFETY: each length is that of its buffer.
    unsafe {
        if libc::send(socket, request.as_ptr().cast(), request.len(), libc::MSG_NOSIGNAL) != request.len() as isize {
            return None;
        }
        while reply.last() != Some(&b'\n') {
            let mut bytes = [0u8; 128];
            match libc::recv(socket, bytes.as_mut_ptr().cast(), bytes.len(), 0) {
                length @ 1.. => reply.extend(&bytes[..length as usize]),
                -1 if again() => {}
                _ => return None,
            }
        }
    }
    String::from_utf8(reply).ok()
}

/// The value of `name=value` in a line of PMI.
fn field<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    reply.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// The offset for `MSG_PEEK` that marks a socket from which nothing has been read since popmeter's last command. The
/// kernel lowers the offset with every byte that is read, and no client of PMI peeks.
const UNREAD: c_int = 0x706f_706d;
/// The offset of a socket on which none has been set.
const NO_OFFSET: c_int = -1;

/// A connection to Hydra. MPI does not use the socket while popmeter does.
pub struct Hydra {
    socket: c_int,
    /// The name of the job's key-value space.
    pub space: String,
}

impl Hydra {
    /// Connects to Hydra, if that is the launcher and `init` is about to connect too, and announces this rank if
    /// `is_announced`. Slurm and Intel MPI provide such a socket as well, but have other servers behind it.
    pub fn connect(init: InterceptedCall, is_announced: bool) -> Option<Self> {
        let is_intel = std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"I_MPI_"));
        let socket = number("MPI_LOCALNRANKS").and(number("PMI_FD")).filter(|_| !is_intel)? as c_int;
        if !will_use_socket(init) {
            return None;
        }
        // The first `init` command on a host discards all keys that were put before it, so this must come before the
        // `put`.
        ask(socket, "cmd=init pmi_version=1 pmi_subversion=1")?;
        let hydra = Self { socket, space: field(&ask(socket, "cmd=get_my_kvsname")?, "kvsname")?.to_owned() };
        if is_announced && let Some(rank) = number("PMI_RANK") {
            hydra.succeeds("put", rank, " value=1");
        }
        hydra.set_peek_offset(UNREAD);
        Some(hydra)
    }

    /// Runs `put` or `get` on the key of `rank`, and returns whether it has succeeded. `rest` is appended to the
    /// command.
    fn succeeds(&self, command: &str, rank: u32, rest: &str) -> Option<bool> {
        let reply = ask(self.socket, &format!("cmd={command} kvsname={} key=popmeter-{rank}{rest}", self.space))?;
        Some(field(&reply, "rc")? == "0")
    }

    /// Whether `rank` has announced itself. `None` if Hydra does not tell, or if this process's MPI has not joined
    /// Hydra's job, and so has other ranks.
    pub fn has_key(&self, rank: u32) -> Option<bool> {
        if self.is_unused_by_mpi() { None } else { self.succeeds("get", rank, "") }
    }

    fn set_peek_offset(&self, offset: c_int) {
        let (value, size) = ((&raw const offset).cast(), size_of::<c_int>() as libc::socklen_t);
        // SAFETY: the value is an `int`, as this option needs.
        unsafe { libc::setsockopt(self.socket, libc::SOL_SOCKET, libc::SO_PEEK_OFF, value, size) };
    }

    /// Whether the descriptor is still Hydra's socket, and only popmeter has had an answer from it.
    fn is_unused_by_mpi(&self) -> bool {
        let (mut offset, mut size) = (NO_OFFSET, size_of::<c_int>() as libc::socklen_t);
        // SAFETY: the place is that of an `int`, as this option needs. It stays as it is if the call fails.
        unsafe {
            libc::getsockopt(self.socket, libc::SOL_SOCKET, libc::SO_PEEK_OFF, (&raw mut offset).cast(), &mut size)
        };
        offset == UNREAD
    }

    /// Takes the mark off the socket once MPI has used it. To be called after a call that starts MPI.
    pub fn hand_over(&self) {
        if !self.is_unused_by_mpi() {
            self.set_peek_offset(NO_OFFSET);
        }
    }

    /// Ends the connection, unless MPI has taken it over. To be called at the exit.
    pub fn leave(&self) {
        if self.is_unused_by_mpi() {
            ask(self.socket, "cmd=finalize");
        }
    }
}
