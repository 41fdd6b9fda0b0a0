//! Functions that the compiler has instrumented. They are regions that begin and end with a frame on the stack.
//!
//! The stack below one is unwound only up to that frame, so each frame is in the call tree once.

use popmeter_callpath::{Origin, is_in_signal_handler};
use popmeter_metrics::{CallClass, Count};
use popmeter_primitives::OutOfMemory;
use popmeter_recording::{Address, Operation};

use crate::ledger::Point;
use crate::log::LONG;
use crate::regions::{Activation, Opened, Region};
use crate::{Site, Thread};

static FUNCTION: Operation = Operation { name: "", class: CallClass::Function };

/// A function is muted if one call path has so many visits on a thread, and they take under `TINY` ticks each.
const FREQUENT: u64 = 5000;
const TINY: u64 = LONG / 4;
/// In ticks. For the replay, functions that are shorter on average are part of their caller.
const WORTH_LOGGING: u64 = 16 * LONG;

fn is_worth_logging(function: &Point) -> bool {
    function.inclusive.get() >= function.tally.visits().saturating_sub(1).saturating_mul(WORTH_LOGGING)
}

impl Thread {
    /// `origin` is the hook's call in the function at `code`, which returns to `caller`.
    #[inline]
    pub fn enter_function(&mut self, origin: Origin, code: usize, caller: usize) -> Result<(), OutOfMemory> {
        let site = Site::call(&FUNCTION, origin).with_code(code);
        if !self.can_mark(&site)? {
            return Ok(());
        }
        let now = self.clock.now();
        let function =
            Activation { code, caller, hook: origin.return_address, stack_pointer: origin.stack_pointer, since: now };
        let opened = Opened { operation: &FUNCTION, function: Some(function) };
        if self.fold_into_open(opened, 1) {
            return Ok(());
        }
        let point = match self.locator.known(self.ledger.last, &site, self.base) {
            Some(point) => point,
            None if is_in_signal_handler() => return Ok(()),
            None => {
                self.leave_dead_functions(origin, now)?;
                self.locator.locate(&site, self.base, &self.regions, &mut self.ledger)?
            }
        };
        self.push_region(opened, point, 1)?;
        self.ledger.switch(now, self.base, false)?;
        if is_worth_logging(point) {
            self.log_span(self.base.node, self.ledger.since, self.ledger.since);
        }
        Ok(())
    }

    /// Ends those whose frames are no longer above `origin`, as after `longjmp` or one of Clang's exceptions.
    #[cold]
    pub(crate) fn leave_dead_functions(&mut self, origin: Origin, now: u64) -> Result<(), OutOfMemory> {
        let level = self.membership.level();
        let last = |regions: &[Region]| {
            let own = regions.iter().enumerate().rev().take_while(|(_, region)| region.level == level);
            { own }.find_map(|(index, region)| Some((index, region.opened.function?)))
        };
        while let Some((index, function)) = last(&self.regions) {
            let is_again = (function.hook, function.stack_pointer) == (origin.return_address, origin.stack_pointer);
            if !is_again && self.locator.may_return_to(origin, function.stack_pointer + 1, function.caller)? {
                break;
            }
            self.leave_functions_from(index, now)?;
        }
        Ok(())
    }

    /// Returns whether the function has turned out tiny and very frequent.
    #[inline]
    pub fn leave_function(&mut self, origin: Origin, code: usize) -> Result<bool, OutOfMemory> {
        let level = self.membership.level();
        let is_it = |region: &Region| region.opened.function.is_some_and(|function| function.code == code);
        let found = self.regions.iter().rposition(is_it).filter(|&index| self.regions[index].level == level);
        let Some(index) = found else { return Ok(false) };
        if self.is_busy(&Site::call(&FUNCTION, origin))? || self.ledger.is_paused() {
            return Ok(false);
        }
        if self.regions[index].folded > 0 {
            self.regions[index].folded -= 1;
            return Ok(false);
        }
        // While a function above it is alive, this ends a visit whose start was not seen, as in a signal handler.
        let mut above = self.regions[index + 1..].iter().filter_map(|region| region.opened.function);
        if above.any(|function| function.stack_pointer > origin.stack_pointer) {
            return Ok(false);
        }
        let Region { point, outer, .. } = self.regions[index];
        self.leave_functions_from(index, self.clock.now())?;
        let visits = point.tally.visits();
        Ok(visits >= FREQUENT && point.inclusive.get() < visits * TINY && !std::ptr::eq(point, outer))
    }

    /// Like `leave_function`, for one that may have been muted before it was entered.
    #[inline]
    pub fn leave_muted_function(&mut self, origin: Origin, code: usize) -> Result<(), OutOfMemory> {
        let last = self.regions.last().and_then(|region| region.opened.function);
        if last.is_some_and(|function| function.code == code) {
            self.leave_function(origin, code).map(|_| ())
        } else {
            Ok(())
        }
    }

    pub fn address_of(&mut self, code: usize) -> Result<Option<Address>, OutOfMemory> {
        self.locator.address_of(code)
    }

    fn leave_functions_from(&mut self, index: usize, now: u64) -> Result<(), OutOfMemory> {
        let Region { point, outer, opened, .. } = self.regions[index];
        let length = now.saturating_sub(opened.function.map_or(now, |function| function.since));
        let is_logged = is_worth_logging(point) || length >= WORTH_LOGGING;
        point.inclusive.set(point.inclusive.get().saturating_add(length));
        let inner = self.close_regions_from(index, now)?;
        if is_logged {
            self.log_span(point.node, self.ledger.since, self.ledger.since);
            self.log_span(outer.node, self.ledger.since, self.ledger.since);
        }
        // A region may begin in one function and end in another.
        inner.into_iter().filter(|inner| inner.function.is_none()).try_for_each(|inner| self.reopen(inner, 0))
    }

    /// Takes the time of `work`, which is popmeter's own, out of the computation.
    pub fn as_overhead<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let (began, result) = (self.clock.now(), work());
        self.ledger.set_aside(self.clock.now().saturating_sub(began));
        result
    }
}

impl crate::Tally {
    fn visits(&self) -> u64 {
        self.get(Count::Visits)
    }
}
