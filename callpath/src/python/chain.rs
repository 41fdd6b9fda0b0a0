//! Follows the calling thread's chain of Python frames, from the innermost outwards.
//!
//! Inside a call that the interpreter has made, the chain is whole, and can be read without checks. A sample can meet it
//! half built, so there every address is checked.

use crate::memory::{Memory, ProbedMemory};
use crate::python::interpreter::Interpreter;
use crate::python::layout::{
    self, FIRST_OWNER_OF_EXTRA_FRAMES, LENGTH, Layout, LoopCalls, PREVIOUS_C_FRAME, STRING_STATE, TYPE,
};

/// The most frames that are followed. Python's default limit on recursion is below this.
pub(super) const MAX_PYTHON_FRAMES: usize = 1024;
/// A name or a path with more characters is taken for a stale pointer.
const MAX_CHARACTERS: usize = 1 << 14;

/// The bits of a string's state that say that its characters follow its header, and that they are all ASCII.
const COMPACT: u8 = 1 << 5;
const ASCII: u8 = 1 << 6;

/// One step along the chain.
#[derive(Clone, Copy)]
pub(super) enum ChainLink {
    Frame(PythonFrame),
    /// The frames since the last such link are run by one call of the interpreter's loop. From 3.11, an address in that
    /// call's native frame is known.
    EndOfLoopCall(Option<usize>),
}

#[derive(Clone, Copy)]
pub(super) struct PythonFrame {
    /// The address of the code object.
    pub code: usize,
    /// The offset in bytes of the instruction that the frame is running.
    pub instruction: usize,
    /// A hash of the instruction and of the function's name, file and first line. The address of the code object would
    /// not do, since another function can get it as soon as this one is freed.
    pub digest: u64,
}

/// The characters of a string object.
pub(super) struct Characters {
    pub address: usize,
    pub bytes: usize,
    /// The bytes in each character: 1, 2 or 4.
    pub width: usize,
}

/// Reads without any check.
struct TrustedMemory;

// SAFETY: only `Interpreter::digest` uses this, whose caller vouches that the chain is whole.
unsafe impl Memory for TrustedMemory {
    const MAY_BE_WRONG: bool = false;

    #[inline(always)]
    fn is_readable(&mut self, _: usize, _: usize) -> bool {
        true
    }
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xc2b2_ae3d_27d4_eb4f);
    product as u64 ^ (product >> 64) as u64
}

impl Interpreter {
    /// The characters of the string that the code object at `code` points to at `offset`.
    pub(super) fn characters(
        &self,
        layout: &Layout,
        memory: &mut impl Memory,
        code: usize,
        offset: usize,
    ) -> Option<Characters> {
        let string = memory.word(code, offset)?;
        let (state, length) = (memory.byte(string, STRING_STATE)?, memory.word(string, LENGTH)?);
        let width = usize::from(state >> 2 & 7);
        let data = if state & ASCII != 0 { layout.ascii_data } else { layout.unicode_data };
        (state & COMPACT != 0 && width > 0 && length <= MAX_CHARACTERS).then(|| Characters {
            address: string + data,
            bytes: length * width,
            width,
        })
    }

    /// A hash of a string's address, of its length and of its last 24 bytes. For a shorter string those reach back into its
    /// header, but not as far as the reference count. For one that is not ASCII, they lie somewhat before its end.
    #[inline(always)]
    fn digest_of_string(&self, layout: &Layout, memory: &mut impl Memory, code: usize, offset: usize) -> Option<u64> {
        let string = memory.word(code, offset)?;
        let has_data = memory.byte(string, STRING_STATE)? & COMPACT != 0;
        let length = memory.word(string, LENGTH)?;
        let end = has_data.then_some(string.wrapping_add(length))?;
        let mut word = |back: usize| memory.word(end, layout.ascii_data - back).map(|word| word as u64);
        Some(mix(word(8)? ^ end as u64, word(16)? ^ word(24)?.rotate_left(29)))
    }

    /// Reads the frame at the address `frame`. It gives `Some(None)` for one that runs no code of the program's.
    #[inline(always)]
    fn frame(&self, layout: &Layout, memory: &mut impl Memory, frame: usize) -> Option<Option<PythonFrame>> {
        // From 3.14, the lowest bit says how the reference is counted.
        let code = memory.word(frame, layout.code)? & !1;
        if memory.word(code, TYPE)? != self.code_type {
            return None;
        }
        // From 3.13, the interpreter puts a frame of its own, which has no line, around `__init__`.
        let first_line = memory.int(code, layout.first_line)?;
        if first_line == 0 {
            return Some(None);
        }
        let instruction = match layout.instruction_unit {
            Some(unit) => memory.int(frame, layout.instruction)?.max(0) as usize * unit,
            None => {
                // A frame that has not started points to the place before its first instruction.
                let end = memory.word(frame, layout.instruction)?.wrapping_sub(code + self.bytecode).wrapping_add(2);
                (end / 2 <= memory.word(code, LENGTH)?).then_some(end.saturating_sub(2))?
            }
        };
        let name = self.digest_of_string(layout, memory, code, layout.name)?;
        let file = self.digest_of_string(layout, memory, code, layout.file)?;
        let digest = name ^ file.rotate_left(1) ^ ((first_line as u64) << 32 | instruction as u64);
        Some(Some(PythonFrame { code, instruction, digest }))
    }

    /// The address of the calling thread's innermost frame, and that of its `_PyCFrame` if the version has one. They are
    /// 0 if the thread runs no Python code.
    #[inline(always)]
    fn innermost(&self, layout: &Layout, memory: &mut impl Memory) -> Option<(usize, usize)> {
        // An interpreter that shuts down frees the states of its daemon threads, though not their frames. So a pointer
        // from the state is good if the shutdown has still not begun after it was read.
        let is_live = || (self.is_finalizing)() == 0;
        let state = (self.thread_state)();
        let first = if state != 0 && is_live() { memory.word(state, layout.frame)? } else { 0 };
        match layout.frame_in_c_frame {
            _ if first == 0 || !is_live() => Some((0, 0)),
            Some(offset) => memory.word(first, offset).map(|frame| if is_live() { (frame, first) } else { (0, 0) }),
            None => Some((first, 0)),
        }
    }

    /// Calls `visit` with each link of the calling thread's chain. Returns whether it has reached the chain's end, or
    /// `None` if the chain is not in order.
    #[inline(always)]
    pub(super) fn follow_chain<M: Memory>(
        &self,
        layout: &Layout,
        memory: &mut M,
        mut visit: impl FnMut(ChainLink),
    ) -> Option<bool> {
        let (mut frame, mut c_frame) = self.innermost(layout, memory)?;
        let mut passed = 0;
        // The chain has at most one extra frame for each real one.
        for step in 1..2 * MAX_PYTHON_FRAMES {
            if frame == 0 {
                return Some(true);
            }
            // A half-built frame can still have an old link that leads back to it. This is Brent's test for a cycle.
            if M::MAY_BE_WRONG && frame == passed {
                return None;
            }
            if step.is_power_of_two() {
                passed = frame;
            }
            match layout.loop_calls {
                LoopCalls::ExtraFrame { owner } if memory.byte(frame, owner)? >= FIRST_OWNER_OF_EXTRA_FRAMES => {
                    visit(ChainLink::EndOfLoopCall(Some(frame)));
                }
                loop_calls => {
                    if let Some(frame) = self.frame(layout, memory, frame)? {
                        visit(ChainLink::Frame(frame));
                    }
                    match loop_calls {
                        LoopCalls::OneFrameEach => visit(ChainLink::EndOfLoopCall(None)),
                        LoopCalls::FlaggedFrame { is_entry } if memory.byte(frame, is_entry)? != 0 => {
                            visit(ChainLink::EndOfLoopCall(Some(c_frame)));
                            c_frame = memory.word(c_frame, PREVIOUS_C_FRAME)?;
                        }
                        _ => {}
                    }
                }
            }
            frame = memory.word(frame, layout.previous)?;
        }
        Some(false)
    }

    /// Like [`Self::checked_digest`], but many times faster.
    ///
    /// # Safety
    /// The thread must not be in a signal handler, which may have interrupted a change of the chain.
    #[inline(never)]
    pub unsafe fn digest(&self) -> u64 {
        // With the offsets as constants, this takes a third of the instructions.
        match self.layout.minor {
            9 => self.digest_through(&layout::PYTHON_3_9, &mut TrustedMemory),
            10 => self.digest_through(&layout::PYTHON_3_10, &mut TrustedMemory),
            11 => self.digest_through(&layout::PYTHON_3_11, &mut TrustedMemory),
            12 => self.digest_through(&layout::PYTHON_3_12, &mut TrustedMemory),
            13 => self.digest_through(&layout::PYTHON_3_13, &mut TrustedMemory),
            14 => self.digest_through(&layout::PYTHON_3_14, &mut TrustedMemory),
            _ => self.checked_digest(),
        }
    }

    /// A hash of the calling thread's chain. Together with the native stack, it decides the call path.
    pub fn checked_digest(&self) -> u64 {
        self.digest_through(&self.layout, &mut ProbedMemory::default())
    }

    #[inline(always)]
    fn digest_through(&self, layout: &Layout, memory: &mut impl Memory) -> u64 {
        let mut digest = 0;
        let end = self.follow_chain(
            layout,
            memory,
            #[inline(always)]
            |link| match link {
                ChainLink::Frame(frame) => digest = mix(digest, frame.digest),
                ChainLink::EndOfLoopCall(_) => digest = digest.wrapping_add(1),
            },
        );
        digest.wrapping_add(end.map_or(0, |is_whole| 1 + u64::from(is_whole)) << 32)
    }
}
