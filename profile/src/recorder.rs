//! The life cycle of a measurement, and what its threads share.

use std::any::Any;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::Mutex;
use popmeter_callpath::{OutOfMemory, try_leak};
use popmeter_counters::{Clock, Stamp, TickRate};

use crate::ledger::Account;
use crate::tree::Tree;
use crate::{Doubts, Frame, Recording};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub clock: Clock,
    pub path_memory: u64,
    pub check_paths: bool,
}

pub struct Recorder {
    pub(crate) options: Options,
    pub(crate) tree: Mutex<Tree>,
    accounts: Mutex<Vec<&'static Account>>,
    start: OnceLock<Stamp>,
    /// The panic that stopped it, or `None` if memory ran out.
    fault: Mutex<Option<Option<Box<dyn Any + Send>>>>,
}

static RUNNING: AtomicPtr<Recorder> = AtomicPtr::new(ptr::null_mut());

impl Recorder {
    /// Makes a recorder and runs it in place of any other.
    pub fn run(options: Options) -> &'static Self {
        let recorder = Box::leak(Box::new(Self {
            options,
            tree: Mutex::new(Tree::new(options.path_memory)),
            accounts: Mutex::default(),
            start: OnceLock::new(),
            fault: Mutex::default(),
        }));
        RUNNING.store(recorder, Ordering::Release);
        recorder
    }

    /// Safe to call in a signal handler, and in the child of a `fork`.
    pub fn stop() {
        RUNNING.store(ptr::null_mut(), Ordering::Release);
    }

    #[inline(always)]
    pub fn running() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from `run`, and recorders are never freed.
        unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
    }

    #[cold]
    pub(crate) fn fail<T>(&self, panic: Option<Box<dyn Any + Send>>) -> Option<T> {
        Self::stop();
        self.fault.lock().get_or_insert(panic);
        None
    }

    /// Why the recorder stopped by itself, if it did.
    pub fn fault(&self) -> Option<String> {
        let fault = self.fault.lock();
        let Some(panic) = fault.as_ref()? else { return Some("memory ran out".to_owned()) };
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Some(format!("internal error: {}", text.unwrap_or("no description")))
    }

    /// The tick at which the measured window starts: that of the first call to this.
    pub fn start(&self) -> u64 {
        self.start_stamp().ticks
    }

    fn start_stamp(&self) -> Stamp {
        *self.start.get_or_init(|| self.options.clock.stamp())
    }

    pub(crate) fn open_account(&self) -> Result<&'static Account, OutOfMemory> {
        let account = try_leak(Account::default())?;
        let mut accounts = self.accounts.lock();
        accounts.try_reserve(1)?;
        accounts.push(account);
        Ok(account)
    }

    /// Reads every thread, running or not.
    pub(crate) fn read(&self, master: &Account, end: u64) -> Recording {
        let start = self.start_stamp();
        let rate = TickRate::between(start, self.options.clock.stamp());
        let accounts = self.accounts.lock().clone();
        let others = accounts.iter().filter(|&&account| !ptr::eq(account, master));
        let mut threads = vec![master.read(Some(start.ticks), end, rate)];
        threads.extend(others.map(|account| account.read(None, end, rate)).filter(|thread| !thread.calls.is_empty()));

        // After the threads, so that it holds every node they name.
        let tree = self.tree.lock();
        let module_count = tree.nodes.iter().map(|node| match node.frame {
            Frame::Code(address) => address.module + 1,
            _ => 0,
        });
        let modules = (0..module_count.max().unwrap_or(0)).map(popmeter_callpath::module).collect();
        let sum = |of: fn(&Account) -> u64| accounts.iter().map(|account| of(account)).sum();
        let doubts = Doubts {
            folded_recursion: tree.folded_recursion,
            checked_paths: self.options.check_paths.then(|| sum(|account| account.checked_paths.get())),
            wrong_paths: sum(|account| account.wrong_paths.get()),
            abandoned_calls: sum(|account| account.abandoned_calls.get()),
        };
        Recording { nodes: tree.nodes.clone(), modules, threads, doubts }
    }
}
