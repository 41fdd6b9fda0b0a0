//! Merges a native stack with the thread's Python frames.
//!
//! Each call of the interpreter's loop runs one or more Python frames, which take the place of its native frame. The
//! interpreter's other frames are dropped, and those of extension modules and libraries stay.

use std::sync::atomic::Ordering;

use popmeter_recording::Address;

use crate::memory::ProbedMemory;
use crate::python::chain::ChainLink;
use crate::python::functions::{FunctionTable, StandIn};
use crate::python::interpreter::Interpreter;

/// Where a native frame lies in memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NativeFrame {
    /// The address at which its function starts.
    pub function: usize,
    /// The stack address at which its caller's frame begins, or 0 if that could not be found.
    pub top: usize,
}

/// The frames that one call of the interpreter's loop runs, innermost first.
#[derive(Default)]
struct LoopCall {
    frames: Vec<Address>,
    /// An address in the call's native frame, if the version gives one.
    on_stack: Option<usize>,
}

/// The calling thread's calls of the loop, innermost first, and whether those are all. If the chain is not in order, as
/// a sample may find it, there are none.
fn loop_calls(python: &Interpreter, table: &mut FunctionTable) -> (Vec<LoopCall>, bool) {
    let (mut memory, mut links) = (ProbedMemory::default(), Vec::new());
    let is_whole = python.follow_chain(&python.layout, &mut memory, |link| links.push(link));
    let (mut calls, mut frames) = (Vec::new(), Vec::new());
    for link in links.into_iter().filter(|_| is_whole.is_some()) {
        match link {
            ChainLink::Frame(frame) => match table.address(python, &mut memory, frame) {
                Some(address) => frames.push(address),
                None => return (Vec::new(), false),
            },
            ChainLink::EndOfLoopCall(on_stack) => {
                calls.push(LoopCall { frames: std::mem::take(&mut frames), on_stack })
            }
        }
    }
    if !frames.is_empty() {
        calls.push(LoopCall { frames, on_stack: None });
    }
    (calls, is_whole == Some(true))
}

/// Replaces the interpreter's frames among `frames`, which are innermost first and are described by `natives`.
///
/// `is_lost` says that the walk has ended at code that cannot be unwound, and `is_whole_stack` that it was meant to reach
/// the thread's first frame. Returns whether the new path still lacks its outer frames, or `None` if nothing has changed
/// because the path does not depend on Python's frames.
pub(crate) fn add_python_frames<F: From<Address> + PartialEq>(
    frames: &mut Vec<F>,
    natives: &[NativeFrame],
    is_lost: bool,
    is_whole_stack: bool,
) -> Option<bool> {
    let python = Interpreter::current()?;
    let is_in_python = |native: &NativeFrame| python.object.contains(&native.function);
    if natives.iter().any(is_in_python) {
        python.has_run.store(true, Ordering::Relaxed);
    } else if !(is_lost && is_whole_stack && python.has_run.load(Ordering::Relaxed)) {
        return None;
    }
    FunctionTable::with(|table| {
        let (calls, is_whole_chain) = loop_calls(python, table);
        let mut calls = calls.into_iter().peekable();
        let import = F::from(table.stand_in(StandIn::Import));
        let add = |frames: &mut Vec<F>, call: LoopCall| {
            for frame in call.frames.into_iter().map(F::from) {
                // Of imports within imports, only the outermost statement and the innermost module are kept.
                if frame == import {
                    frames.truncate(frames.iter().position(|inner| *inner == import).unwrap_or(frames.len()));
                }
                frames.push(frame);
            }
        };
        for (frame, native) in std::mem::take(frames).into_iter().zip(natives) {
            let is_loop = native.function == python.main_loop;
            if !is_in_python(native) || !(is_loop || python.is_whole_object) {
                frames.push(frame);
            }
            if !is_in_python(native) {
                continue;
            }
            // An address on the stack also finds the loop when it is in a part that the compiler has split off.
            while let Some(call) = calls.next_if(|call| call.on_stack.is_some_and(|address| address < native.top)) {
                add(frames, call);
            }
            if let Some(call) = calls.next_if(|call| call.on_stack.is_none() && is_loop) {
                add(frames, call);
            }
            if calls.peek().is_none() && !is_whole_chain {
                return Some(true);
            }
        }
        if !is_whole_stack || calls.peek().is_none() {
            return Some(is_lost);
        }
        // The Python frames are known even beyond native code that cannot be unwound.
        if is_lost {
            frames.push(table.stand_in(StandIn::UnknownCallers).into());
        }
        calls.for_each(|call| add(frames, call));
        Some(!is_whole_chain)
    })
}
