//! The functions with which a profiler inside the program, such as PyTorch's, starts to use CUPTI. popmeter first
//! unsubscribes, and then lets the call go on.

use popmeter_callpath::linking::{SymbolScope, is_own};
use popmeter_profile::entry::{Continuation, InterceptedCall};

use super::subscription;
use crate::host::c_library::unmeasured_exports;
use crate::host::guard::guarded;

unmeasured_exports! {
    _EXPORTS;
    make_way: cuptiSubscribe cuptiSubscribe_v2 cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback
        cuptiActivityEnable cuptiProfilerInitialize cuptiFinalize;
}

extern "C-unwind" fn make_way(call: InterceptedCall) -> Continuation {
    let target = call.target().unwrap_or_else(|| call.export().next.fail_as_undefined());
    if !subscription::is_calling_cupti() {
        guarded(subscription::leave_to_program);
    }
    Continuation::jumping_to(target.address)
}

/// Whether the program's calls reach these exports. They do not in a process that has inherited the driver's variable but
/// not the preload, so that only the driver has loaded popmeter.
pub fn is_preloaded() -> bool {
    SymbolScope::of_executable().and_then(|scope| scope.symbol(c"popmeter_start")).is_some_and(is_own)
}
