//! Hides those of popmeter's exports that have no function behind them, so that what is absent without popmeter is
//! absent with it.
//!
//! An export is *unprovided* as long as no other loaded object defines its name. It then has local binding in
//! popmeter's symbol table, and the loader passes over local symbols. Unprovided exports are shown only while the
//! program loads a library, since that may bring MPI or an OpenMP runtime, and code that must be bound to popmeter.

use std::ffi::CStr;

use object::elf::gnu_hash;
use object::read::elf::Sym;
use popmeter_primitives::Mutex;

use crate::linking::patch::while_writable;
use crate::linking::scope::SymbolScope;
use crate::loader::definitions::Definitions;
use crate::loader::object::{find_object, with_own_object};

struct Visibility {
    /// The index in popmeter's symbol table, and the GNU hash, of each unprovided export.
    unprovided: Vec<(u32, u32)>,
    /// The number of libraries that are being loaded.
    loading: usize,
    /// The loader's count of loaded objects when `unprovided` was last brought up to date.
    load_count: u64,
}

/// This is locked only while the loader's list is. The other order could deadlock with a thread that loads a library
/// from inside `dl_iterate_phdr`.
static VISIBILITY: Mutex<Visibility> = Mutex::new(Visibility { unprovided: Vec::new(), loading: 0, load_count: 0 });

fn with_visibility(change: impl FnOnce(&mut Visibility, &Definitions<'_>)) {
    with_own_object(|own| change(&mut VISIBILITY.lock(), &own.definitions()));
}

/// Shows or hides the exports with these indexes.
fn set_visible(own: &Definitions<'_>, indexes: impl Iterator<Item = usize> + Clone, is_visible: bool) {
    const GLOBAL_BINDING: u8 = 1 << 4;
    let info = |index: usize| &raw const own.symbols[index].st_info as usize;
    let Some((first, last)) = indexes.clone().min().zip(indexes.clone().max()) else { return };
    while_writable(info(first)..info(last) + 1, || {
        for info in indexes.map(|index| info(index) as *mut u8) {
            // SAFETY: the low four bits of the byte are the symbol's type, and the high four its binding. A thread that
            // is looking up a symbol sees either the old or the new one.
            unsafe { info.write_volatile(info.read_volatile() & 0xf | if is_visible { GLOBAL_BINDING } else { 0 }) };
        }
    });
}

impl Visibility {
    fn set_unprovided_visible(&self, own: &Definitions<'_>, is_visible: bool) {
        set_visible(own, self.unprovided.iter().map(|&(index, _)| index as usize), is_visible);
    }

    /// Takes off the list what the objects define that have been loaded since the last call. Those are the last in the
    /// loader's list. The exports must be visible now, and these then stay so.
    fn remove_provided(&mut self, own: &Definitions<'_>) {
        let mut remaining = 0;
        find_object(|_| {
            remaining += 1;
            None::<()>
        });
        let known_loads = self.load_count;
        find_object(|object| {
            self.load_count = object.load_count();
            if remaining <= self.load_count - known_loads && !object.is_own() {
                let theirs = object.definitions();
                self.unprovided.retain(|&(index, hash)| {
                    theirs
                        .find_hashed(hash, |name| own.at(index as usize).is_some_and(|ours| ours.name == name))
                        .is_none()
                });
            }
            remaining -= 1;
            None::<()>
        });
    }
}

/// Hides the unprovided exports, apart from those that `stands_alone`. To be called once, when popmeter is loaded.
pub fn hide_unprovided(stands_alone: impl Fn(&CStr) -> bool) {
    with_visibility(|visibility, own| {
        let is_shown = |index: usize| !own.symbols[index].is_local();
        let exports = own.all().filter(|export| is_shown(export.index) && !stands_alone(export.name));
        visibility.unprovided = exports.map(|export| (export.index as u32, gnu_hash(export.name.to_bytes()))).collect();
        visibility.load_count = 0;
        visibility.remove_provided(own);
        visibility.set_unprovided_visible(own, visibility.loading > 0);
    });
}

/// Hides for good those of the exports among `names` that `scope` has no other definition of.
pub fn withdraw_exports<'a>(names: impl Iterator<Item = &'a CStr>, scope: &SymbolScope) {
    let missing = Vec::from_iter(names.filter(|name| scope.foreign_symbol(name).is_none()));
    with_visibility(|visibility, own| {
        let mut indexes = Vec::from_iter(missing.iter().filter_map(|name| Some(own.find(name)?.index)));
        indexes.sort_unstable();
        visibility.unprovided.retain(|&(index, _)| indexes.binary_search(&(index as usize)).is_err());
        set_visible(own, indexes.into_iter(), false);
    });
}

/// Shows the unprovided exports, because a library is about to be loaded. They stay visible for good unless
/// [`after_loading`] follows.
pub fn before_loading() {
    with_visibility(|visibility, own| {
        visibility.loading += 1;
        if visibility.loading == 1 {
            visibility.set_unprovided_visible(own, true);
        }
    });
}

/// Hides the exports that are still unprovided, unless another library is being loaded.
pub fn after_loading() {
    with_visibility(|visibility, own| {
        visibility.loading -= 1;
        if visibility.loading == 0 {
            visibility.remove_provided(own);
            visibility.set_unprovided_visible(own, false);
        }
    });
}

/// Runs `work` while the export `name` is hidden.
pub(super) fn while_hidden<T>(name: &CStr, work: impl FnOnce() -> T) -> T {
    let set = |is_visible| {
        with_visibility(|_, own| set_visible(own, own.find(name).iter().map(|export| export.index), is_visible))
    };
    set(false);
    let result = work();
    set(true);
    result
}
