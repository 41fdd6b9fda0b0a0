//! Walks this test's own stack, and compares the frames with those that libgcc's unwinder finds.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use popmeter_arch::EntryFrame;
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

/// Unwinds from the caller of `capture` with both unwinders.
extern "C" fn walk_both(frame: *mut EntryFrame<()>) {
    extern "C" fn step(context: *mut c_void, out: &mut Vec<usize>) -> c_int {
        let mut interrupted = 0;
        // SAFETY: libgcc passes a valid context.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut interrupted) };
        if address != 0 {
            out.push(address - usize::from(interrupted == 0));
        }
        0
    }
    // SAFETY: `capture` has built the frame, and its first argument is of this type.
    let (return_address, walks) =
        unsafe { ((*frame).return_address, &mut *(*EntryFrame::argument(frame, 0) as *mut Walks)) };
    let (registers, stack_pointer) = (frame as usize, frame.wrapping_add(1) as usize);
    let mut walker = Walker::for_this_thread();
    let stack = walker.walk(Origin { return_address, stack_pointer, registers }, WalkLimit::None, usize::MAX).unwrap();
    (walks.ours, walks.end) = (stack.frames.clone(), stack.end);
    // SAFETY: libgcc passes the vector on to `step`, which expects one.
    unsafe { _Unwind_Backtrace(step, &mut walks.libgcc) };
    walks.libgcc.drain(..walks.libgcc.iter().position(|&address| address == return_address - 1).unwrap());
}

#[unsafe(naked)]
extern "C" fn capture(walks: &mut Walks) {
    static EXPORT: () = ();
    popmeter_arch::entry_point!(EXPORT, walk_both)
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
