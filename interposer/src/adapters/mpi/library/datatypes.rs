//! The sizes of a call's datatypes.
//!
//! The size of a predefined datatype is cached, and looked up before the call. That of any other is asked after the
//! call, since its handle can be freed and reused. Where threads call MPI at once, it is watched meanwhile (`watch`).

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};

use popmeter_primitives::keeping_errno;
use popmeter_profile::entry::call;

use crate::adapters::mpi::library::handle::{Handle, out};
use crate::adapters::mpi::library::instance::MpiLibrary;
use crate::adapters::mpi::library::watch::{Watch, Watches};

const TABLE_BITS: u32 = 12;
const SIZE_BITS: u32 = u16::BITS;
/// The predefined datatypes, by a hash of their handles. Each word has a handle, and below it the size in bytes. The
/// first datatype with a hash keeps its place, and any other is asked about like a derived one.
static FIXED_SIZES: [AtomicU64; 1 << TABLE_BITS] = [const { AtomicU64::new(0) }; 1 << TABLE_BITS];
static WATCHES: Watches<u64> = Watches::new();

/// Flag: the other bits are a handle, or with [`WATCHED`] the address of a watch. Without it, they are the size.
const UNSIZED: u64 = 1 << 63;
const WATCHED: u64 = 1 << 62;

/// What is known of a datatype before a call, in one word. It is valid until that call has been counted.
#[derive(Clone, Copy)]
pub struct Datatype(u64);

/// A count of elements, and their datatype.
#[derive(Clone, Copy)]
pub struct Data(pub i64, pub Datatype);

impl Data {
    pub const NONE: Self = Self(0, Datatype(0));

    /// The size in bytes of data that a call has just accepted. Without elements, the datatype may be anything, and MPI
    /// is not asked about it.
    #[inline(always)]
    pub fn bytes(self, mpi: &MpiLibrary) -> u64 {
        let Self(count, datatype) = self;
        if datatype.0 & UNSIZED == 0 { datatype.0.wrapping_mul(count as u64) } else { datatype.ask(mpi, count) }
    }
}

impl Datatype {
    /// `None` unless the handle is that of a predefined datatype which has been used before.
    #[inline(always)]
    fn fixed(handle: Handle) -> Option<Self> {
        let entry = FIXED_SIZES[handle.hash(TABLE_BITS)].load(Ordering::Relaxed);
        (entry >> SIZE_BITS == handle.0 as u64).then_some(Self((entry as u16).into()))
    }

    /// A datatype that no other thread can free during the call.
    #[inline(always)]
    pub fn unwatched(handle: Handle) -> Self {
        Self::fixed(handle).unwrap_or(Self::by_handle(handle))
    }

    /// Like [`Self::unwatched`], but `None` if another thread may free the datatype.
    #[inline(always)]
    pub fn unless_at_risk(mpi: &MpiLibrary, handle: Handle) -> Option<Self> {
        Self::fixed(handle).or_else(|| {
            popmeter_arch::cold_path();
            (!mpi.concurrent.load(Ordering::Relaxed)).then(|| Self::by_handle(handle))
        })
    }

    fn by_handle(handle: Handle) -> Self {
        // No valid handle has either flag's bit set.
        Self(handle.0 as u64 & !WATCHED | UNSIZED)
    }

    /// Any datatype, before its call. It must go into a [`HeldDatatypes`].
    fn held(mpi: &MpiLibrary, handle: Handle) -> Self {
        let may_be_freed = mpi.concurrent.load(Ordering::Relaxed) && !mpi.is_predefined(handle);
        match may_be_freed.then(|| WATCHES.begin(handle)).flatten() {
            Some(watch) => Self(std::ptr::from_ref(watch) as u64 | UNSIZED | WATCHED),
            None => Self::by_handle(handle),
        }
    }

    fn watch(self) -> Option<&'static Watch<u64>> {
        const FLAGS: u64 = UNSIZED | WATCHED;
        // SAFETY: only `held` sets both flags, beside the address of a watch, and watches are never freed.
        (self.0 & FLAGS == FLAGS).then(|| unsafe { &*((self.0 & !FLAGS) as *const Watch<u64>) })
    }

    #[cold]
    #[inline(never)]
    fn ask(self, mpi: &MpiLibrary, count: i64) -> u64 {
        #[inline(never)]
        fn through(watch: &Watch<u64>, mpi: &MpiLibrary) -> u64 {
            watch.answer(|handle| ask_size(mpi, handle), |size| *size)
        }
        let size = match self.watch() {
            _ if count <= 0 => 0,
            Some(watch) => through(watch, mpi),
            None => ask_size(mpi, Handle((self.0 & !UNSIZED) as usize)),
        };
        size.wrapping_mul(count as u64)
    }
}

/// Asks for the size of a datatype that a call has accepted, or that is about to be freed while a call uses it.
#[inline(always)]
fn ask_size(mpi: &MpiLibrary, datatype: Handle) -> u64 {
    let mut size = 0i64;
    // MPICH 5 returns success from a failed call once an error handler of the program's has returned.
    if datatype != mpi.datatype_null {
        // SAFETY: the function takes a datatype and a place for an `MPI_Count`.
        keeping_errno(|| unsafe { call(mpi.functions.type_size, [datatype.0, out(&mut size)]) });
    }
    if mpi.is_predefined(datatype)
        && let Ok(size) = u16::try_from(size)
    {
        let entry = (datatype.0 as u64) << SIZE_BITS | u64::from(size);
        let place = &FIXED_SIZES[datatype.hash(TABLE_BITS)];
        if place.load(Ordering::Relaxed) == 0 && entry >> SIZE_BITS == datatype.0 as u64 {
            place.store(entry, Ordering::Relaxed);
        }
    }
    size.max(0) as u64
}

/// The datatypes of a call in progress. Their watches end with this.
pub struct HeldDatatypes<T: AsRef<[Datatype]>>(T);

impl<T: AsRef<[Datatype]>> HeldDatatypes<T> {
    pub fn get(&self) -> &[Datatype] {
        self.0.as_ref()
    }
}

impl HeldDatatypes<[Datatype; 1]> {
    pub fn one(mpi: &MpiLibrary, handle: Handle) -> Self {
        Self([Datatype::held(mpi, handle)])
    }
}

impl HeldDatatypes<Vec<Datatype>> {
    /// `None` if there is no memory.
    pub fn of(mpi: &MpiLibrary, handles: impl ExactSizeIterator<Item = Handle>) -> Option<Self> {
        let mut all = Vec::new();
        keeping_errno(|| all.try_reserve_exact(handles.len())).ok()?;
        all.extend(handles.map(|handle| Datatype::fixed(handle).unwrap_or_else(|| Datatype::held(mpi, handle))));
        Some(Self(all))
    }
}

impl<T: AsRef<[Datatype]>> Drop for HeldDatatypes<T> {
    fn drop(&mut self) {
        self.get().iter().filter_map(|datatype| datatype.watch()).for_each(Watch::end);
    }
}

/// Runs `measure`, which makes a call and counts it, with what is known of the call's datatypes. The handles need not
/// be valid.
#[inline(always)]
pub fn with<const N: usize>(mpi: &MpiLibrary, handles: [Handle; N], measure: impl Fn([Datatype; N]) -> c_int) -> c_int {
    let mut datatypes = [Datatype(0); N];
    for index in 0..N {
        let Some(datatype) = Datatype::unless_at_risk(mpi, handles[index]) else {
            return holding(mpi, handles, &measure);
        };
        datatypes[index] = datatype;
    }
    measure(datatypes)
}

#[cold]
#[inline(never)]
fn holding<const N: usize>(mpi: &MpiLibrary, handles: [Handle; N], measure: &dyn Fn([Datatype; N]) -> c_int) -> c_int {
    let held = HeldDatatypes(handles.map(|handle| Datatype::held(mpi, handle)));
    measure(held.0)
}

/// To be called before a datatype is freed.
pub fn before_free(mpi: &MpiLibrary, datatype: Handle) {
    WATCHES.before_free(datatype, |datatype| ask_size(mpi, datatype));
}
