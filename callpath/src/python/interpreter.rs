//! Finds the Python interpreter in this process, and its version.
//!
//! This reads only symbol tables and constants, since another thread may still be loading the interpreter.

use std::ffi::{CStr, c_int};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use popmeter_primitives::try_leak;

use crate::loader::modules::{module, module_at};
use crate::loader::object::find_object;
use crate::memory::{Memory, ProbedMemory};
use crate::python::layout::{BASIC_SIZE, Layout};

/// An interpreter whose frames popmeter can read.
pub(crate) struct Interpreter {
    pub(super) layout: Layout,
    /// The addresses of the executable or the library that holds the interpreter.
    pub(super) object: Range<usize>,
    /// Whether that object is only the interpreter. Otherwise it is a program into which Python is linked.
    pub(super) is_whole_object: bool,
    /// The address of `_PyEval_EvalFrameDefault`.
    pub(super) main_loop: usize,
    /// The address of `PyCode_Type`.
    pub(super) code_type: usize,
    /// The offset of the bytecode in a code object, from 3.11.
    pub(super) bytecode: usize,
    pub(super) thread_state: extern "C" fn() -> usize,
    pub(super) is_finalizing: extern "C" fn() -> c_int,
    /// Whether the interpreter has been on some stack, which proves that its loading is complete.
    pub(super) has_run: AtomicBool,
}

static CURRENT: AtomicPtr<Interpreter> = AtomicPtr::new(std::ptr::null_mut());

/// The address of the first definition of a symbol. For data, the executable may hold a copy that replaces a library's.
fn address_of(symbol: &CStr) -> Option<usize> {
    find_object(|object| object.definitions().find(symbol).map(|definition| definition.address))
}

/// The layout of the loaded interpreter, or else words that name the interpreter.
fn find_layout() -> Result<Layout, String> {
    /// The lowest byte of `Py_Version` from the first release candidate on. Structures still change before that.
    const RELEASE_CANDIDATE: u8 = 0xc0;
    let has = |symbol| address_of(symbol).is_some();
    if has(c"_Py_DecRefShared") {
        return Err("a free-threaded build of Python".into());
    }
    if has(c"_Py_RefTotal") || has(c"_Py_NegativeRefcount") {
        return Err("a debug build of Python".into());
    }
    let version = address_of(c"Py_Version").and_then(|address| ProbedMemory::default().int(address, 0));
    let [major, minor, _, release] = match version {
        Some(version) => version.to_be_bytes(),
        // Older versions are told by a function that each has added.
        None if has(c"Py_NewRef") => [3, 10, 0, RELEASE_CANDIDATE],
        None if has(c"PyFrame_GetBack") => [3, 9, 0, RELEASE_CANDIDATE],
        None if has(c"PyPy_GetVersion") => return Err("PyPy".into()),
        None => return Err("a Python before 3.9".into()),
    };
    match Layout::of(minor).filter(|_| major == 3) {
        Some(_) if release < RELEASE_CANDIDATE => Err(format!("a pre-release of Python 3.{minor}")),
        layout => layout.ok_or_else(|| format!("Python {major}.{minor}")),
    }
}

fn has_python() -> bool {
    [c"Py_GetVersion", c"PyPy_GetVersion"].into_iter().any(|symbol| address_of(symbol).is_some())
}

impl Interpreter {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        // SAFETY: the pointer is null or has been leaked.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }

    fn with(layout: Layout) -> Option<Self> {
        let main_loop = address_of(c"_PyEval_EvalFrameDefault")?;
        let code_type = address_of(c"PyCode_Type")?;
        let thread_state = address_of(c"PyGILState_GetThisThreadState")?;
        let is_finalizing = address_of(c"Py_IsFinalizing").or_else(|| address_of(c"_Py_IsFinalizing"))?;
        let object = find_object(|object| {
            object.segment_at(main_loop)?;
            let ends = || object.segments(libc::PT_LOAD).flat_map(|(range, _)| [range.start, range.end]);
            Some(ends().min()?..ends().max()?)
        })?;
        Some(Self {
            layout,
            object,
            is_whole_object: module(module_at(main_loop)?).file_name().trim_start_matches("lib").starts_with("python"),
            main_loop,
            code_type,
            bytecode: ProbedMemory::default().word(code_type, BASIC_SIZE)?,
            // SAFETY: this is the function's signature in all versions. It only reads a key of the thread.
            thread_state: unsafe { std::mem::transmute::<usize, extern "C" fn() -> usize>(thread_state) },
            // SAFETY: likewise. It only reads a global variable.
            is_finalizing: unsafe { std::mem::transmute::<usize, extern "C" fn() -> c_int>(is_finalizing) },
            has_run: AtomicBool::new(false),
        })
    }
}

/// Makes call paths show Python's functions from now on, if a known interpreter is loaded. This takes the loader's lock.
pub fn look_for_interpreter() {
    if Interpreter::current().is_none()
        && has_python()
        && let Some(Ok(interpreter)) = find_layout().ok().and_then(Interpreter::with).map(try_leak)
    {
        CURRENT.store(interpreter, Ordering::Release);
    }
}

/// To be called after each `dlclose`, while samples are still held back.
pub fn forget_unloaded_interpreter() {
    if Interpreter::current().is_some_and(|known| address_of(c"_PyEval_EvalFrameDefault") != Some(known.main_loop)) {
        CURRENT.store(std::ptr::null_mut(), Ordering::Release);
    }
}

/// If the process has an interpreter whose frames cannot be read, words that name it, such as `Python 3.8`.
pub fn why_frames_are_not_read() -> Option<String> {
    if Interpreter::current().is_some() || !has_python() {
        return None;
    }
    match find_layout() {
        Ok(layout) => Interpreter::with(layout).is_none().then(|| "a Python that hides its symbols".into()),
        Err(name) => Some(name),
    }
}
