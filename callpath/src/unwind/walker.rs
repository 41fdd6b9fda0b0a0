//! Unwinds the stack from a measured call. Each thread has its own [`Walker`], with its own copies of the modules and
//! unwind rules that it has met, so that a walk over known code takes no lock.

use gimli::UnwindContext;

use popmeter_arch::SAVED_REGISTERS;
use popmeter_primitives::{FastMap, OutOfMemory, own_stack};
use popmeter_recording::Address;

use crate::eh_frame::UnwindRule;
use crate::loader::modules::{MappedModule, generated_address};
use crate::loader::unloading::UnloadDetector;
use crate::python::{Interpreter, NativeFrame, add_python_frames, look_for_interpreter};
use crate::unwind::runtime_unwinder::{self, CallerFrame};
use crate::unwind::stack_memory::StackMemory;
use crate::unwind::step::{FrameCursor, MAX_FRAMES, Origin, StackWord, WalkEnd};

/// A walker forgets its rules when it has this many. Code that is generated at run time can bring new addresses without
/// end.
const MAX_RULES: usize = 1 << 16;

/// The result of a walk.
#[derive(Debug, Default)]
pub struct UnwoundStack {
    /// The code address of each frame, innermost first.
    pub frames: Vec<Address>,
    pub end: WalkEnd,
    /// If the path also depends on the thread's Python frames: their digest.
    pub python: Option<u64>,
    has_signal_frame: bool,
    /// Where each of the native frames lies.
    natives: Vec<NativeFrame>,
    /// The stack words that the walk has read, in that order.
    words: Vec<StackWord>,
    /// Whether the walk has read a word outside the thread's own stack, or has used the C runtime's unwinder.
    is_uncacheable: bool,
}

impl UnwoundStack {
    /// The stack words on which the path depends, in the order in which they were read. Returns `None` if the path must
    /// not be cached: its words are unknown, or some lie on a stack that may be unmapped later, such as a coroutine's.
    pub fn dependencies(&self) -> Option<&[StackWord]> {
        (!self.is_uncacheable).then_some(&self.words)
    }
}

/// Where a walk stops before it reaches its ceiling or the thread's outermost frame.
#[derive(Clone, Copy, Debug)]
pub enum WalkLimit {
    None,
    /// The walk stops at the first frame of an OpenMP runtime or of popmeter.
    Runtime,
    /// The walk starts inside a runtime, which the program has called with this return address. It skips the runtime's
    /// frames, and then goes on like `Runtime`. If those frames lead to another return address, the program made a tail
    /// call, and the path is empty.
    RuntimeAfter(usize),
}

/// What a walker has learnt about one code address.
#[derive(Clone, Copy)]
struct InstructionInfo {
    /// Whether the address is in an OpenMP runtime or in popmeter.
    is_runtime: bool,
    address: Address,
    /// The address in memory at which the function starts.
    function: usize,
    /// Whether `.eh_frame` covers the address. `rule` can still be `None`, if popmeter cannot evaluate the entry.
    has_unwind_entry: bool,
    rule: Option<UnwindRule>,
}

/// A stack unwinder. It must be used only on the thread that made it, or that last called
/// [`Self::move_to_this_thread`].
pub struct Walker {
    memory: StackMemory,
    unloads: UnloadDetector,
    mappings: Vec<MappedModule>,
    /// The code addresses that this walker has met.
    instructions: FastMap<usize, InstructionInfo>,
    /// Scratch space for evaluating unwind information.
    context: Box<UnwindContext<usize>>,
    /// The result of the last walk. Its memory is reused.
    stack: UnwoundStack,
    /// `Some` if this walker uses the C runtime's unwinder. It holds the frames that the current walk has yet to visit,
    /// outermost first.
    callers: Option<Vec<CallerFrame>>,
}

impl Walker {
    pub fn for_this_thread() -> Self {
        Self {
            memory: StackMemory::of_this_thread(),
            unloads: UnloadDetector::default(),
            mappings: Vec::new(),
            instructions: FastMap::default(),
            context: Box::default(),
            stack: UnwoundStack::default(),
            callers: None,
        }
    }

    /// A walker that finds frames with the C runtime's unwinder. Its paths cannot be cached.
    pub fn portable() -> Self {
        Self { callers: Some(Vec::new()), ..Self::for_this_thread() }
    }

    /// Hands the walker of a thread that has exited to the calling thread. What it knows about code stays valid.
    pub fn move_to_this_thread(&mut self) {
        self.memory = StackMemory::of_this_thread();
    }

    /// If a module has been unloaded since the last call, forgets all code addresses and returns true. The caller must
    /// then clear its path caches. Call this before each walk.
    #[inline(always)]
    pub fn forget_unloaded(&mut self) -> bool {
        let unloaded = self.unloads.has_seen_unload();
        if unloaded {
            self.mappings.clear();
            self.instructions.clear();
        }
        unloaded
    }

    /// The word at `address`, if that is on this thread's stack and no deeper than an earlier walk has started.
    pub fn peek(&mut self, address: usize) -> Option<usize> {
        if self.memory.is_on_thread_stack(address) { self.memory.read(address) } else { None }
    }

    /// The size of the thread's stack in bytes.
    pub fn stack_size(&self) -> usize {
        self.memory.size()
    }

    /// Whether [`Self::forget_unloaded`] has nothing to do.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.unloads.is_current()
    }

    /// The module, offset and function of the code address `pc`, or `None` if no module holds it.
    pub fn address_of(&mut self, pc: usize) -> Result<Option<Address>, OutOfMemory> {
        Ok(self.code_at(pc)?.map(|code| code.address))
    }

    /// Unwinds from `origin` outwards. The walk ends at `limit`, or at the first frame whose stack pointer is at or
    /// above the address `ceiling`.
    pub fn walk(&mut self, origin: Origin, mut limit: WalkLimit, ceiling: usize) -> Result<&UnwoundStack, OutOfMemory> {
        self.stack.frames.clear();
        self.stack.natives.clear();
        self.stack.words.clear();
        self.stack.python = None;
        self.stack.has_signal_frame = false;
        self.stack.is_uncacheable = self.callers.is_some() && origin.stack_pointer < ceiling;
        if self.stack.is_uncacheable
            && let Some(callers) = &mut self.callers
        {
            collect_callers(origin, ceiling, callers)?;
        }
        self.memory.begin(origin.registers);
        // The only measured calls from a stack of popmeter's are those that find out what a cached path costs. Their
        // cache is not used once that stack has gone.
        let is_calibration = own_stack::current().contains(&origin.stack_pointer);
        let mut cursor = FrameCursor::new(origin);
        self.stack.end = loop {
            let FrameCursor { return_address, stack_pointer, .. } = cursor;
            if let Some(callee) = self.stack.natives.last_mut() {
                callee.top = stack_pointer;
            }
            if stack_pointer >= ceiling {
                break WalkEnd::Ceiling { return_address, stack_pointer };
            }
            if self.stack.frames.len() == MAX_FRAMES {
                break WalkEnd::TooDeep;
            }
            let Some(code) = self.code_of(&cursor)? else { break WalkEnd::Lost };
            let (stack, memory) = (&mut self.stack, &mut self.memory);
            match (limit, code.is_runtime) {
                (WalkLimit::RuntimeAfter(caller), false) if caller == return_address => limit = WalkLimit::Runtime,
                (WalkLimit::RuntimeAfter(_), false) | (WalkLimit::Runtime, true) => break WalkEnd::Runtime,
                _ => {}
            }
            if !matches!(limit, WalkLimit::RuntimeAfter(_)) {
                stack.frames.try_reserve(1)?;
                stack.frames.push(code.address);
                stack.natives.try_reserve(1)?;
                stack.natives.push(NativeFrame { function: code.function, top: 0 });
            }
            if let Some(callers) = &mut self.callers {
                match callers.pop().filter(|_| code.has_unwind_entry) {
                    Some(caller) => cursor = FrameCursor::at(caller),
                    None => break if code.has_unwind_entry { WalkEnd::Outermost } else { WalkEnd::Lost },
                }
                continue;
            }
            let Some(rule) = code.rule else { break WalkEnd::Lost };
            stack.has_signal_frame |= rule.is_signal_frame && !is_calibration;
            // A step reads at most two words for the frame address, two for the return address, and one per register.
            stack.words.try_reserve(4 + SAVED_REGISTERS)?;
            let mut read = |address| {
                let word = StackWord { address, value: memory.read(address)? };
                stack.is_uncacheable |= !memory.is_on_thread_stack(address) && !is_calibration;
                // The rules of one frame often read the same register several times. The cache needs it only once.
                if !stack.words.iter().rev().take(2).any(|&earlier| earlier == word) {
                    stack.words.push(word);
                }
                Some(word.value)
            };
            if let Err(end) = cursor.step(&rule, &mut read) {
                break end;
            }
        };
        Ok(&self.stack)
    }

    /// Puts the thread's Python frames into the result of the last walk, and returns that. `is_whole_stack` says that the
    /// walk was meant to reach the thread's first frame.
    pub fn add_python_frames(&mut self, is_whole_stack: bool) -> &UnwoundStack {
        let stack = &mut self.stack;
        let was_lost = matches!(stack.end, WalkEnd::Lost | WalkEnd::TooDeep);
        let is_whole_stack = is_whole_stack && (was_lost || stack.end == WalkEnd::Outermost);
        if let Some(is_lost) = add_python_frames(&mut stack.frames, &stack.natives, was_lost, is_whole_stack) {
            if is_lost != was_lost {
                stack.end = if is_lost { WalkEnd::Lost } else { WalkEnd::Outermost };
            }
            // A signal handler may have interrupted a change of the frames, so a cache must never read them from there.
            stack.is_uncacheable |= stack.has_signal_frame;
            stack.python = Interpreter::current().map(Interpreter::checked_digest);
        }
        stack
    }

    /// What is known of the code that a frame is running, which may be generated code.
    fn code_of(&mut self, cursor: &FrameCursor) -> Result<Option<InstructionInfo>, OutOfMemory> {
        let pc = cursor.instruction();
        let generated = || InstructionInfo {
            is_runtime: false,
            address: generated_address(pc),
            function: pc,
            has_unwind_entry: false,
            rule: Some(UnwindRule::BY_FRAME_POINTER),
        };
        Ok(self.code_at(pc)?.or_else(|| cursor.may_be_generated_code().then(generated)))
    }

    fn code_at(&mut self, pc: usize) -> Result<Option<InstructionInfo>, OutOfMemory> {
        if let Some(&code) = self.instructions.get(&pc) {
            return Ok(Some(code));
        }
        if !self.mappings.iter().any(|mapping| mapping.code.contains(&pc)) {
            self.mappings.try_reserve(1)?;
            self.mappings.extend(MappedModule::find(pc).inspect(|_| look_for_interpreter()));
        }
        let Some(mapping) = self.mappings.iter().find(|mapping| mapping.code.contains(&pc)) else { return Ok(None) };
        let entry = mapping.table.as_ref().and_then(|table| table.look_up(pc, &mut self.context));
        let (function, rule) = entry.unwrap_or_else(|| (pc, UnwindRule::at_signal_return(pc)));
        let offset = |address: usize| address.wrapping_sub(mapping.bias) as u64;
        let code = InstructionInfo {
            is_runtime: mapping.is_runtime,
            address: Address { module: mapping.module, offset: offset(pc), function: offset(function) },
            function,
            has_unwind_entry: entry.is_some(),
            rule,
        };
        if self.instructions.len() == MAX_RULES {
            self.instructions.clear();
        }
        self.instructions.try_reserve(1)?;
        self.instructions.insert(pc, code);
        Ok(Some(code))
    }
}

/// Fills `callers` from the C runtime's unwinder, outermost first. It takes the frames outside `origin`, up to and
/// including the first whose stack pointer is at or above `ceiling`.
fn collect_callers(origin: Origin, ceiling: usize, callers: &mut Vec<CallerFrame>) -> Result<(), OutOfMemory> {
    callers.clear();
    callers.try_reserve(MAX_FRAMES + 1)?;
    // The unwinder starts in popmeter's own frames, which are skipped until `origin` has been passed.
    let mut is_above = false;
    runtime_unwinder::walk(|caller| {
        if is_above && caller.return_address != 0 {
            callers.push(caller);
        }
        is_above |= (caller.return_address, caller.stack_pointer) == (origin.return_address, origin.stack_pointer);
        !is_above || (caller.stack_pointer < ceiling && callers.len() <= MAX_FRAMES)
    });
    callers.reverse();
    Ok(())
}
