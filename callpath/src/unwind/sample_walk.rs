//! Unwinds a stack inside a signal handler, usually that of a sample. Modules come from the code table, and the only
//! locks that are taken are popmeter's own.

use std::sync::atomic::Ordering;

use gimli::UnwindContext;

use popmeter_arch::Interruption;
use popmeter_recording::Address;

use crate::eh_frame::UnwindRule;
use crate::loader::code_table::{self, CodeSegment, ModuleSignature};
use crate::loader::epoch;
use crate::loader::modules::{MappedModule, generated_address};
use crate::memory::{Memory, ProbedMemory};
use crate::python::{NativeFrame, add_python_frames};
use crate::unwind::stack_memory::StackMemory;
use crate::unwind::step::{FrameCursor, MAX_FRAMES, Origin, WalkEnd};

/// The number of entries in each thread's direct-mapped cache of unwind rules.
const CACHED_RULES: usize = 512;

/// This many bytes of code after the call in a loop of yields belong to that loop. They are only a few instructions, but the
/// processor mispredicts the return after a system call, so they can get a tenth of the loop's samples.
const YIELD_LOOP_BYTES: usize = 32;

/// How much of the stack a sample is to have.
#[derive(Clone, Copy)]
pub struct SampleScope {
    /// The stack address at which the walk stops.
    pub ceiling: usize,
    /// Whether the thread is in an OpenMP construct, so that the outer part of its stack will be cut off.
    pub is_in_construct: bool,
}

/// One frame of a sampled stack.
#[derive(Clone, Copy)]
pub(super) enum SampledFrame {
    /// `pc` is an address inside the instruction that the frame is executing, and `function` the start of its function.
    Native {
        code: &'static CodeSegment,
        pc: usize,
        function: usize,
    },
    /// Code that is not in the code table.
    Generated {
        pc: usize,
    },
    Python(Address),
}

impl From<Address> for SampledFrame {
    fn from(address: Address) -> Self {
        Self::Python(address)
    }
}

impl PartialEq for SampledFrame {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Native { code: a, pc: x, .. }, Self::Native { code: b, pc: y, .. }) => x == y && std::ptr::eq(a, b),
            (Self::Generated { pc: a }, Self::Generated { pc: b }) => a == b,
            (Self::Python(a), Self::Python(b)) => a == b,
            _ => false,
        }
    }
}

impl SampledFrame {
    /// `None` if the module was unloaded before it could be identified. This function is not async-signal-safe.
    pub fn address(self) -> Option<Address> {
        let address = |module, bias: usize, pc: usize, function: usize| Address {
            module,
            offset: pc.wrapping_sub(bias) as u64,
            function: function.wrapping_sub(bias) as u64,
        };
        Some(match self {
            Self::Native { code, pc, function } => address(code.module()?, code.bias, pc, function),
            // The code table lacks the modules that have no unwind information at all.
            Self::Generated { pc } => match MappedModule::find(pc) {
                Some(mapping) => address(mapping.module, mapping.bias, pc, pc),
                None => generated_address(pc),
            },
            Self::Python(address) => address,
        })
    }

    fn code(self) -> Option<&'static CodeSegment> {
        if let Self::Native { code, .. } = self { Some(code) } else { None }
    }

    fn is_in_c_library(self) -> bool {
        self.code().is_some_and(|code| code.is_c_library)
    }
}

/// The state of one thread's unwinder.
pub(super) struct SampleUnwinder {
    memory: StackMemory,
    /// A direct-mapped cache from a code address to its frame and unwind rule.
    rules: Vec<Option<(SampledFrame, Option<UnwindRule>)>>,
    /// Scratch space for evaluating unwind information.
    context: Box<UnwindContext<usize>>,
    /// The frames of the last walk, innermost first.
    pub frames: Vec<SampledFrame>,
    natives: Vec<NativeFrame>,
}

impl SampleUnwinder {
    pub fn for_this_thread() -> Self {
        let (memory, rules) = (StackMemory::of_this_thread(), vec![None; CACHED_RULES]);
        Self { memory, rules, context: Box::default(), frames: Vec::new(), natives: Vec::new() }
    }

    pub fn move_to_this_thread(&mut self) {
        self.memory = StackMemory::of_this_thread();
    }

    /// The frame at `cursor` and its unwind rule, or `None` if there is no code at its address.
    fn frame_at(&mut self, cursor: &FrameCursor) -> Option<(SampledFrame, Option<UnwindRule>)> {
        let pc = cursor.instruction();
        let index = (pc ^ pc >> 9) % CACHED_RULES;
        match self.rules[index] {
            Some((SampledFrame::Native { code, pc: known, .. }, _))
                if known == pc && !code.is_unloaded.load(Ordering::Relaxed) => {}
            Some((SampledFrame::Generated { pc: known }, _)) if known == pc => {}
            _ => self.rules[index] = self.look_up(cursor),
        }
        self.rules[index]
    }

    fn look_up(&mut self, cursor: &FrameCursor) -> Option<(SampledFrame, Option<UnwindRule>)> {
        let pc = cursor.instruction();
        let Some(code) = code_table::find(pc) else {
            let guess = || cursor.may_be_generated_code().then_some(UnwindRule::BY_FRAME_POINTER);
            return Some((SampledFrame::Generated { pc }, Some(UnwindRule::at_signal_return(pc).or_else(guess)?)));
        };
        if !self.is_still_loaded(code.signature) {
            code.is_unloaded.store(true, Ordering::Relaxed);
            return None;
        }
        code.is_sampled.store(true, Ordering::Relaxed);
        let entry = code.table.as_ref()?.look_up(pc, &mut self.context);
        let (function, rule) = entry.unwrap_or_else(|| (code.range.start, UnwindRule::at_signal_return(pc)));
        Some((SampledFrame::Native { code, pc, function }, rule))
    }

    /// Whether a module's signature is still in memory. Its last word is not compared, because that may lie beyond the
    /// end of a very short section.
    fn is_still_loaded(&mut self, ModuleSignature { address, words }: ModuleSignature) -> bool {
        (0..3).all(|index| self.memory.read(address + 8 * index) == Some(words[index]))
    }

    /// Fills `self.frames` with the native frames of the interrupted stack, up to the stack address `ceiling`.
    pub fn walk(&mut self, at: &Interruption, ceiling: usize) -> WalkEnd {
        self.frames.clear();
        self.natives.clear();
        // The walk may read the red zone below the stack pointer, and the registers that the kernel has saved for the
        // handler.
        self.memory.begin(at.stack_pointer.wrapping_sub(popmeter_arch::RED_ZONE).min(at.registers[0]));
        let mut cursor = FrameCursor::interrupted(at);
        // The procedure linkage table has no name, and unwind rules that popmeter does not evaluate. Its time is its
        // caller's.
        if ProbedMemory::default().bytes(at.instruction).is_some_and(popmeter_arch::begins_with_jump_to_import)
            && let Err(end) = cursor.step(&UnwindRule::AT_ENTRY, &mut |address| self.memory.read(address))
        {
            return end;
        }
        while self.frames.len() < MAX_FRAMES {
            if let Some(callee) = self.natives.last_mut() {
                callee.top = cursor.stack_pointer;
            }
            if cursor.stack_pointer >= ceiling {
                return WalkEnd::Outermost;
            }
            let Some((frame, rule)) = self.frame_at(&cursor) else { return WalkEnd::Lost };
            self.frames.push(frame);
            let function = if let SampledFrame::Native { function, .. } = frame { function } else { 0 };
            self.natives.push(NativeFrame { function, top: 0 });
            let Some(rule) = rule else { return WalkEnd::Lost };
            if let Err(end) = cursor.step(&rule, &mut |address| self.memory.read(address)) {
                return end;
            }
        }
        WalkEnd::TooDeep
    }

    /// Puts the thread's Python frames among those of the last walk. Returns whether the path still lacks its outer end.
    pub fn add_python_frames(&mut self, scope: SampleScope, is_lost: bool) -> bool {
        let is_whole_stack = scope.ceiling == usize::MAX && !scope.is_in_construct;
        add_python_frames(&mut self.frames, &self.natives, is_lost, is_whole_stack).unwrap_or(is_lost)
    }

    /// Whether the last walk has found the thread in a loop that only waits. It must not have Python's frames yet.
    /// `yield_loop` is the return address of a call to `sched_yield` or the like that the thread keeps making.
    pub fn is_spinning(&self, at: &Interruption, yield_loop: Option<usize>) -> bool {
        if yield_loop.is_some_and(|address| at.instruction.wrapping_sub(address) < YIELD_LOOP_BYTES) {
            return true;
        }
        if ProbedMemory::default().bytes(at.instruction.wrapping_sub(8)).is_some_and(popmeter_arch::ends_in_spin_hint) {
            return true;
        }
        // The innermost frames may be helpers in the C library, up to the function that has called them.
        for (index, &frame) in self.frames.iter().enumerate() {
            let SampledFrame::Native { code, pc, function } = frame else { break };
            let is_thread_function = self.frames.get(index + 1).is_some_and(|caller| caller.is_in_c_library());
            let waiting = &code.waiting;
            if waiting.functions.contains(&function)
                || yield_loop == Some(pc + 1)
                || waiting.is_scheduler
                || (waiting.spins_in_thread_function && is_thread_function)
            {
                return true;
            }
            if !code.is_c_library && !code.is_own {
                break;
            }
        }
        false
    }
}

/// Whether the interrupted code is known to be outside the C library and the program's allocator, so that the signal
/// handler may call functions that take their locks. That is so if the whole stack can be unwound without a guess, and
/// only its outermost frames, which have started the thread, lie in those modules. This must run on a stack of popmeter's.
pub fn is_outside_c_library(at: &Interruption) -> bool {
    /// `_start`, `__libc_start_main` and its helper, or `clone` and `start_thread`.
    const STARTING_FRAMES: usize = 3;
    let is_outside = |frame: &SampledFrame| frame.code().is_some_and(|code| !code.is_c_library);
    let mut unwinder = SampleUnwinder::for_this_thread();
    !epoch::is_unloading()
        && unwinder.walk(at, usize::MAX) == WalkEnd::Outermost
        && unwinder.frames.first().is_some_and(is_outside)
        && unwinder.frames.iter().rev().skip(STARTING_FRAMES).all(is_outside)
}

/// Whether the kernel's frame for a signal lies outside the call at `origin`. This must run on a stack of popmeter's.
pub(super) fn has_signal_frame(origin: Origin) -> bool {
    let mut unwinder = SampleUnwinder::for_this_thread();
    unwinder.memory.begin(origin.registers);
    let mut cursor = FrameCursor::new(origin);
    for _ in 0..MAX_FRAMES {
        let Some((frame, Some(rule))) = unwinder.frame_at(&cursor) else { break };
        // The frame that switches to one of popmeter's stacks is marked like the kernel's.
        if rule.is_signal_frame && !frame.code().is_some_and(|code| code.is_own) {
            return true;
        }
        if cursor.step(&rule, &mut |address| unwinder.memory.read(address)).is_err() {
            break;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_right_after_the_call_belongs_to_a_loop_of_yields() {
        static CODE: [u8; 128] = [0; 128];
        let return_address = CODE.as_ptr() as usize + 64;
        let spins = |offset: isize, yield_loop| {
            let instruction = return_address.wrapping_add_signed(offset);
            let at = Interruption { instruction, stack_pointer: 0, registers: std::array::from_fn(|_| 0) };
            SampleUnwinder::for_this_thread().is_spinning(&at, yield_loop)
        };
        let offsets = [-16, 0, 7, 31, 32];
        assert_eq!(offsets.map(|offset| spins(offset, Some(return_address))), [false, true, true, true, false]);
        assert_eq!(offsets.map(|offset| spins(offset, None)), [false; 5]);
    }
}
