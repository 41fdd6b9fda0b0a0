//! The exported MPI functions. `build.rs` makes one row for each from the files in `api/`, and the macros here say what
//! a row turns into: a module with a handler, and the two entry points `MPI_X` and `PMPI_X`.
//!
//! The expressions of `api/meanings.txt` are compiled in this module, so it imports all that they name.

use std::ffi::c_int;

use popmeter_callpath::linking::NextDefinition;
use popmeter_eventlog::{CollectivePattern, Rma, SendMode};
use popmeter_metrics::{CallClass, Count};
use popmeter_profile::entry::{Export, InterceptedCall};
use popmeter_profile::entry_point;
use popmeter_recording::Operation;

use super::calls::collectives::{Blocks, BlocksFor};
use super::calls::completion::{CompletionArguments, CompletionKind};
use super::calls::files::FileAccessKind;
use super::calls::rma::EpochSide;
use super::calls::{
    collectives, communicators, completion, files, frees, grids, p2p, pcontrol, persistent, requests, rma,
};
use super::job::init;
use super::library::arguments;
use super::library::arguments::Parameter;
use super::library::datatypes::{self, Data, Datatype, HeldDatatypes};
use super::library::handle::Handle;
use super::traffic::counts::{CollectiveBytes, Traffic};
use super::traffic::requests::Persistence;
use super::wrapper::{CallContext, HotPath, forward};
use crate::adapters::mpi::library::instance::PROBE_SYMBOL;

/// Binds the listed arguments of the call to their names, and evaluates `$body`.
macro_rules! with_arguments {
    ($cx:ident, [$($parameter:ident: $type:ident = $index:literal),*], $body:expr) => {{
        // SAFETY: `build.rs` has taken the indexes and the types from the standard's signature.
        $(let $parameter = unsafe { <arguments::$type as Parameter>::read($cx.call, $cx.mpi, $index) };)*
        $body
    }};
}

/// Measures a hot call whose datatype must be watched. It is out of line, so that the usual case needs no room for it.
#[cold]
#[inline(never)]
fn rarely(call: InterceptedCall, datatype: Handle, measure: impl FnOnce(CallContext, Datatype) -> c_int) -> c_int {
    let Some(cx) = CallContext::of(call) else { return forward(call) };
    let held = HeldDatatypes::one(cx.mpi, datatype);
    measure(cx, held.get()[0])
}

/// The body of a handler. An `always` one runs `$body` in any case. A `measured` one only forwards a call that does not
/// go to the measured library.
macro_rules! handle {
    ($call:ident, always $name:ident, [], $body:expr) => {{
        let $name = $call;
        $body
    }};
    ($call:ident, measured $cx:ident, [$($parameter:ident: $type:ident = $index:literal),*], $body:expr) => {{
        // SAFETY: `ARITY` comes from the same row as the arity of the exports that lead to this handler.
        let Some($cx) = (unsafe { CallContext::with_arity($call, ARITY) }) else { return forward($call) };
        with_arguments!($cx, [$($parameter: $type = $index),*], $body)
    }};
}

/// Defines one exported symbol, which leads to the `handler` of the enclosing module.
macro_rules! export {
    ($static:ident, $symbol:expr, $name:literal, $arity:literal) => {
        pub static $static: Export =
            Export { next: NextDefinition::new($name, PROBE_SYMBOL), operation: &OPERATION, arity: $arity };
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn symbol() {
                entry_point!($static, handler)
            }
        };
    };
}

macro_rules! calls {
    ($($function:ident $name:literal $profiling_name:literal $class:ident $arity:literal
        |$kind:ident $context:ident, $($parameter:ident: $type:ident = $index:literal),*| $body:expr;)*) => {
        $(#[allow(non_snake_case)]
        mod $function {
            use super::*;

            #[allow(dead_code)]
            const ARITY: usize = $arity;
            static OPERATION: Operation = Operation { name: stringify!($function), class: CallClass::$class };

            unsafe extern "C-unwind" fn handler(call: InterceptedCall) -> c_int {
                handle!(call, $kind $context, [$($parameter: $type = $index),*], $body)
            }

            export!(PLAIN, stringify!($function), $name, $arity);
            export!(PROFILING, concat!("P", stringify!($function)), $profiling_name, $arity);
        })*

        pub static EXPORTS: &[&Export] = &[$(&$function::PLAIN, &$function::PROFILING,)*];
    };
}

include!(concat!(env!("OUT_DIR"), "/calls.rs"));
