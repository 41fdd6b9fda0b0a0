//! The exported functions of `popmeter.h`, which forward to no other definition, and the compiler's hooks.

use popmeter_callpath::linking::NextDefinition;
use popmeter_profile::entry::Export;
use popmeter_profile::entry_point;

use crate::adapters::user::regions::OTHER_REGIONS;
use crate::adapters::user::{compiler_hooks, regions};
use crate::host::c_library::unmeasured_exports;

/// A row has the symbol, its number of arguments and its handler.
macro_rules! exports {
    ($($function:ident $arity:literal $handler:path,)*) => {$(
        const _: () = {
            static EXPORT: Export = Export { next: NextDefinition::new(c"", c""), operation: &OTHER_REGIONS, arity: $arity };
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $function() {
                entry_point!(EXPORT, $handler)
            }
        };
    )*};
}

exports! {
    popmeter_region_begin 1 regions::begin,
    popmeter_region_end 1 regions::end,
    popmeter_region_begin_sized 2 regions::begin,
    popmeter_region_end_sized 2 regions::end,
    popmeter_start 0 regions::start,
    popmeter_stop 0 regions::stop,
}

unmeasured_exports! {
    COMPILER_HOOKS;
    compiler_hooks::enter: __cyg_profile_func_enter;
    compiler_hooks::exit: __cyg_profile_func_exit;
}
