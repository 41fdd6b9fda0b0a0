//! The functions of `popmeter.h`, and the standards' ways to stop and start a tool.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

use popmeter_callpath::linking::Next;
use popmeter_metrics::CallClass;
use popmeter_primitives::{OutOfMemory, StableMap, keeping_errno, try_leak};
use popmeter_profile::entry::{Call, Export};
use popmeter_profile::{Recorder, STOPPED, Site, Thread, entry_point, with_thread};
use popmeter_recording::Operation;
use popmeter_replay::mix;

use crate::{filter, functions};

/// A program may put a step's number into each name.
const MAX_NAMES: usize = 10_000;
const MAX_NAME_BYTES: usize = 1000;

static OTHER_REGIONS: Operation = Operation { name: "[other regions]", class: CallClass::Region };

/// `None` if the filter excludes it.
fn region(name: &[u8]) -> Result<Option<&'static Operation>, OutOfMemory> {
    static BY_HASH: StableMap<Option<&Operation>> = StableMap::new();
    static NAMES: AtomicUsize = AtomicUsize::new(0);
    let name = &name[..name.len().min(MAX_NAME_BYTES)];
    let key = [mix(name.iter().map(|&byte| byte.into())) as usize];
    match BY_HASH.get(key) {
        Some(&region) => Ok(region),
        None if NAMES.fetch_add(1, Ordering::Relaxed) >= MAX_NAMES => Ok(Some(&OTHER_REGIONS)),
        None => {
            // Bytes that are no text are spelt out, so that different names stay different.
            let chunks = name.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
            let text = Some(chunks.collect::<String>()).filter(|text| !text.is_empty());
            let region =
                try_leak(Operation { name: text.map_or("[unnamed]", |text| text.leak()), class: CallClass::Region })?;
            BY_HASH
                .get_or_insert_with(key, || Some(&*region).filter(|region| !filter::excludes_region(region.name)))
                .copied()
        }
    }
}

/// Whether [`mark`] may do anything.
pub fn may_start() -> bool {
    Recorder::running().is_some() || crate::life::may_start_without_mpi()
}

/// A mark that comes before any MPI call or team starts the measurement.
pub fn mark(action: impl FnOnce(&mut Thread) -> Result<(), OutOfMemory>) -> usize {
    if Recorder::running().is_none() {
        keeping_errno(crate::life::start_without_mpi);
    }
    with_thread(action);
    0
}

/// # Safety
/// The call's arguments must be a string, or bytes and their number.
unsafe fn name<'a>(call: Call) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe {
        match (call.argument(0), call.export().arity) {
            (0, _) => &[],
            (text, 1) => CStr::from_ptr(text as *const c_char).to_bytes(),
            (bytes, _) => std::slice::from_raw_parts(bytes as *const u8, call.argument(1)),
        }
    }
}

unsafe extern "C-unwind" fn begin(call: Call) -> usize {
    // SAFETY: by its rows.
    let name = unsafe { name(call) };
    mark(|thread| region(name)?.map_or(Ok(()), |region| thread.begin_region(&Site::call(region, call.origin()))))
}

unsafe extern "C-unwind" fn end(call: Call) -> usize {
    // SAFETY: by its rows.
    let name = unsafe { name(call) };
    mark(|thread| region(name)?.map_or(Ok(()), |region| thread.end_region(region, call.origin())))
}

fn switch(call: Call, is_on: bool) -> usize {
    mark(|thread| if is_on { thread.end_region(&STOPPED, call.origin()) } else { thread.stop_measuring(call.origin()) })
}

unsafe extern "C-unwind" fn start(call: Call) -> usize {
    switch(call, true)
}

unsafe extern "C-unwind" fn stop(call: Call) -> usize {
    switch(call, false)
}

/// `MPI_Pcontrol`. Tools disagree on all levels but these two.
pub fn control(call: Call) -> c_int {
    // SAFETY: the first argument is the level.
    if let level @ (0 | 1) = unsafe { call.argument(0) } as c_int {
        switch(call, level == 1);
    }
    // Another tool may take further arguments, which are in the registers that are passed on.
    crate::context::forward(call)
}

macro_rules! exports {
    ($($function:ident $arity:literal $handler:path,)*) => {$(
        const _: () = {
            static EXPORT: Export = Export { next: Next::new(c"", c""), operation: &OTHER_REGIONS, arity: $arity };
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $function() {
                entry_point!(EXPORT, $handler)
            }
        };
    )*};
}

exports! {
    popmeter_region_begin 1 begin,
    popmeter_region_end 1 end,
    popmeter_region_begin_sized 2 begin,
    popmeter_region_end_sized 2 end,
    popmeter_start 0 start,
    popmeter_stop 0 stop,
    __cyg_profile_func_enter 2 functions::enter,
    __cyg_profile_func_exit 2 functions::exit,
}
