//! Walks this test's own stack, and compares the frames with those that libgcc's unwinder finds.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};
use std::hint::black_box;

use popmeter_callpath::{MAX_FRAMES, Origin, WalkEnd, WalkLimit, Walker, loader, module};
use popmeter_recording::Address;
use popmeter_symbols::name_addresses;

#[expect(improper_ctypes, reason = "libgcc only passes the vector on")]
unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, &mut Vec<usize>) -> c_int, out: &mut Vec<usize>) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: &mut c_int) -> usize;
}

/// The results of both unwinders for one stack.
#[derive(Default)]
struct Walks {
    ours: Vec<Address>,
    end: WalkEnd,
    libgcc: Vec<usize>,
}

/// Unwinds from the caller of `capture` with both unwinders. `registers` is the address of `capture`'s frame.
extern "C" fn walk_both(walks: &mut Walks, registers: usize) {
    extern "C" fn step(context: *mut c_void, out: &mut Vec<usize>) -> c_int {
        let mut interrupted = 0;
        // SAFETY: libgcc passes a valid context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut interrupted) };
        if address != 0 {
            out.push(address - usize::from(interrupted == 0));
        }
        0
    }
    // SAFETY: `capture` has a frame of 56 bytes, directly above which its return address lies.
    let return_address = unsafe { *((registers + 56) as *const usize) };
    let mut walker = Walker::for_this_thread();
    let stack = walker
        .walk(Origin { return_address, stack_pointer: registers + 64, registers }, WalkLimit::None, usize::MAX)
        .unwrap();
    (walks.ours, walks.end) = (stack.frames.clone(), stack.end);
    // SAFETY: libgcc passes the vector on to `step`, which expects one.
    unsafe { _Unwind_Backtrace(step, &mut walks.libgcc) };
    walks.libgcc.drain(..walks.libgcc.iter().position(|&address| address == return_address - 1).unwrap());
}

/// Does what an entry point of popmeter does: stores rbx and rbp on the stack, and calls a handler with their address.
#[unsafe(naked)]
extern "C" fn capture(walks: &mut Walks) {
    naked_asm!(
        ".cfi_startproc; sub rsp, 56; .cfi_adjust_cfa_offset 56",
        "mov [rsp], rbx; mov [rsp+8], rbp",
        "mov rsi, rsp; call {}; add rsp, 56; .cfi_adjust_cfa_offset -56; ret; .cfi_endproc",
        sym walk_both,
    )
}

fn assert_agree(walks: &Walks) {
    let offset = |&address: &usize| {
        loader::find_object(|object| object.segment_at(address).map(|_| (address - object.bias()) as u64)).unwrap()
    };
    let ours: Vec<_> = walks.ours.iter().map(|address| address.offset).collect();
    assert_eq!(ours, walks.libgcc.iter().map(offset).collect::<Vec<_>>());
    assert_eq!(walks.end, WalkEnd::Outermost);
}

/// Recurses `depth` times, through frames that realign the stack and so can be unwound only by their frame pointer.
#[inline(never)]
fn realigned_recursion(depth: usize, walks: &mut Walks) {
    #[repr(align(128))]
    struct Wide(#[expect(dead_code, reason = "only its alignment matters")] u8);
    let wide = Wide(0);
    if depth == 0 {
        capture(walks)
    } else {
        realigned_recursion(depth - 1, walks)
    }
    black_box(&wide);
}

#[test]
fn a_walk_through_realigned_frames_equals_libgccs_and_has_names() {
    let mut walks = Walks::default();
    realigned_recursion(5, &mut walks);
    assert_agree(&walks);
    let names = name_addresses(&module(walks.ours[0].module), &walks.ours[..6]);
    assert!(names.iter().all(|functions| functions[0].name == "live_stack::realigned_recursion"), "{names:?}");
}

#[test]
fn a_walk_through_a_signal_frame_equals_libgccs() {
    static WALKS: popmeter_primitives::Mutex<Option<Walks>> = popmeter_primitives::Mutex::new(None);
    extern "C" fn handler(_: c_int) {
        realigned_recursion(1, WALKS.lock().insert(Walks::default()));
    }
    // SAFETY: the handler runs at once, on this thread, which holds no lock.
    unsafe {
        libc::signal(libc::SIGUSR2, handler as *const () as usize);
        libc::raise(libc::SIGUSR2);
    }
    assert_agree(WALKS.lock().as_ref().unwrap());
}

#[test]
fn a_very_deep_stack_is_cut() {
    let mut walks = Walks::default();
    realigned_recursion(MAX_FRAMES + 10, &mut walks);
    assert_eq!((walks.ours.len(), walks.end), (MAX_FRAMES, WalkEnd::TooDeep));
}
