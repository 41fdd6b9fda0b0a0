//! A thread's unwinder: its own table of modules and rules, so that a walk over known code takes no lock.

use gimli::UnwindContext;

use popmeter_primitives::{FastMap, OutOfMemory};
use popmeter_recording::Address;

use crate::loader::UnloadWatch;
use crate::modules::Mapping;
use crate::rule::Rule;
use crate::runtime_unwinder::{self, Caller};
use crate::stack_memory::StackMemory;
use crate::unwind::Cursor;
use crate::{End, Origin, Word};

/// The deepest stack that is followed.
pub const MAX_FRAMES: usize = 1024;
/// Generated code can show new addresses without end.
const MAX_RULES: usize = 1 << 16;

/// The result of a walk.
#[derive(Debug, Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Address>,
    pub end: End,
    words: Vec<Word>,
    strayed: bool,
}

impl Stack {
    /// The words that the path depends on, in the order read; `None` if some may not be readable later.
    pub fn dependencies(&self) -> Option<&[Word]> {
        (!self.strayed).then_some(&self.words)
    }
}

/// Where a walk is to stop, if not at its ceiling or the outermost frame.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    None,
    /// At the first frame of an OpenMP runtime or of popmeter.
    Runtime,
    /// The same, for a walk that starts in a runtime which the program has called with this return address.
    /// If the runtime's frames lead elsewhere, that was a tail call, and the path is empty.
    RuntimeAfter(usize),
}

#[derive(Clone, Copy)]
struct Code {
    is_runtime: bool,
    address: Address,
    is_described: bool,
    rule: Option<Rule>,
}

/// Belongs to the thread that made it.
pub struct Walker {
    memory: StackMemory,
    unloads: UnloadWatch,
    mappings: Vec<Mapping>,
    known: FastMap<usize, Code>,
    context: Box<UnwindContext<usize>>,
    stack: Stack,
    /// If the C runtime's unwinder is used: the frames of this walk that are yet to come, outermost first.
    callers: Option<Vec<Caller>>,
}

impl Walker {
    pub fn for_this_thread() -> Self {
        Self {
            memory: StackMemory::of_this_thread(),
            unloads: UnloadWatch::default(),
            mappings: Vec::new(),
            known: FastMap::default(),
            context: Box::default(),
            stack: Stack::default(),
            callers: None,
        }
    }

    /// With the C runtime's unwinder. Its paths cannot be cached.
    pub fn portable() -> Self {
        Self { callers: Some(Vec::new()), ..Self::for_this_thread() }
    }

    /// Keeps what is known of code, for a thread that takes over from one that has exited.
    pub fn move_to_this_thread(&mut self) {
        self.memory = StackMemory::of_this_thread();
    }

    /// Whether a module was unloaded since the last call, which voids every cached path. Call it before each walk.
    #[inline(always)]
    pub fn forget_unloaded(&mut self) -> bool {
        let unloaded = self.unloads.fired();
        if unloaded {
            self.mappings.clear();
            self.known.clear();
        }
        unloaded
    }

    /// The word at `address`, if that is on this thread's stack and above the start of an earlier walk.
    pub fn peek(&mut self, address: usize) -> Option<usize> {
        self.memory.is_own(address).then(|| self.memory.read(address))?
    }

    /// Whether `forget_unloaded` has nothing to do.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.unloads.is_quiet()
    }

    pub fn address_of(&mut self, pc: usize) -> Result<Option<Address>, OutOfMemory> {
        Ok(self.code_at(pc)?.map(|code| code.address))
    }

    /// It leaves out the frames that are not below `ceiling`.
    pub fn walk(&mut self, origin: Origin, mut limit: Limit, ceiling: usize) -> Result<&Stack, OutOfMemory> {
        self.stack.frames.clear();
        self.stack.words.clear();
        self.stack.strayed = self.callers.is_some() && origin.stack_pointer < ceiling;
        if let Some(callers) = self.callers.as_mut().filter(|_| self.stack.strayed) {
            collect_callers(origin, ceiling, callers)?;
        }
        self.memory.begin(origin.registers);
        let mut cursor = Cursor::new(origin);
        self.stack.end = loop {
            let Cursor { return_address, stack_pointer, .. } = cursor;
            if stack_pointer >= ceiling {
                break End::Ceiling { return_address, stack_pointer };
            }
            if self.stack.frames.len() == MAX_FRAMES {
                break End::TooDeep;
            }
            let Some(code) = self.code_at(cursor.instruction())? else { break End::Lost };
            let (stack, memory) = (&mut self.stack, &mut self.memory);
            match (limit, code.is_runtime) {
                (Limit::RuntimeAfter(caller), false) if caller == return_address => limit = Limit::Runtime,
                (Limit::RuntimeAfter(_), false) | (Limit::Runtime, true) => break End::Runtime,
                _ => {}
            }
            if !matches!(limit, Limit::RuntimeAfter(_)) {
                stack.frames.try_reserve(1)?;
                stack.frames.push(code.address);
            }
            if let Some(callers) = &mut self.callers {
                match callers.pop().filter(|_| code.is_described) {
                    Some(caller) => cursor = Cursor::at(caller),
                    None => break if code.is_described { End::Outermost } else { End::Lost },
                }
                continue;
            }
            let Some(rule) = code.rule else { break End::Lost };
            // A step reads at most two words for the frame, two for the return address and one per register.
            stack.words.try_reserve(4 + crate::SAVED_REGISTERS)?;
            let mut read = |address| {
                let word = Word { address, value: memory.read(address)? };
                stack.strayed |= !memory.is_own(address);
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

    fn code_at(&mut self, pc: usize) -> Result<Option<Code>, OutOfMemory> {
        if let Some(&code) = self.known.get(&pc) {
            return Ok(Some(code));
        }
        if !self.mappings.iter().any(|mapping| mapping.code.contains(&pc)) {
            self.mappings.try_reserve(1)?;
            self.mappings.extend(Mapping::find(pc));
        }
        let Some(mapping) = self.mappings.iter().find(|mapping| mapping.code.contains(&pc)) else { return Ok(None) };
        let entry = mapping.table.as_ref().and_then(|table| table.look_up(pc, &mut self.context));
        let (function, rule) = entry.unwrap_or((pc, None));
        let offset = |address: usize| address.wrapping_sub(mapping.bias) as u64;
        let code = Code {
            is_runtime: mapping.is_runtime,
            address: Address { module: mapping.module, offset: offset(pc), function: offset(function) },
            is_described: entry.is_some(),
            rule,
        };
        if self.known.len() == MAX_RULES {
            self.known.clear();
        }
        self.known.try_reserve(1)?;
        self.known.insert(pc, code);
        Ok(Some(code))
    }
}

/// Those above `origin`, up to the first that is not below `ceiling`.
fn collect_callers(origin: Origin, ceiling: usize, callers: &mut Vec<Caller>) -> Result<(), OutOfMemory> {
    callers.clear();
    callers.try_reserve(MAX_FRAMES + 1)?;
    let mut is_above = false;
    runtime_unwinder::walk(|caller| {
        callers.extend(Some(caller).filter(|caller| is_above && caller.return_address != 0));
        is_above |= (caller.return_address, caller.stack_pointer) == (origin.return_address, origin.stack_pointer);
        !is_above || (caller.stack_pointer < ceiling && callers.len() <= MAX_FRAMES)
    });
    callers.reverse();
    Ok(())
}
