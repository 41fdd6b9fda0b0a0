//! The exported MPI functions. `build.rs` makes the rows from `api/`; this says what a row turns into.

use std::ffi::c_int;

use popmeter_callpath::linking::Next;
use popmeter_eventlog::{Pattern, Rma, SendMode};
use popmeter_metrics::{CallClass, Count};
use popmeter_recording::Operation;

use crate::arguments::{self, Data, Parameter};
use crate::calls::collectives::{self, Blocks};
use crate::calls::completion::{self, Completion, Which};
use crate::calls::files::{self, Access};
use crate::calls::requests::{Life, persistent};
use crate::calls::rma::{self, Side};
use crate::calls::{circles, communicators, p2p, requests};
use crate::context::{Context, Hot};
use crate::library::LANDMARK;
use crate::traffic::Traffic;
use crate::{life, marks};
use popmeter_profile::entry::{Call, Export};
use popmeter_profile::entry_point;

macro_rules! with_arguments {
    ($cx:ident, [$($parameter:ident: $type:ident = $index:literal),*], $body:expr) => {{
        // SAFETY: places and types are those of the standard's signature.
        $(let $parameter = unsafe { <arguments::$type as Parameter>::read($cx, $index) };)*
        $body
    }};
}

macro_rules! handle {
    ($call:ident, bare $name:ident, [], $body:expr) => {{
        let $name = $call;
        $body
    }};
    ($call:ident, measured $cx:ident, [$($parameter:ident: $type:ident = $index:literal),*], $body:expr) => {{
        let Some($cx) = Context::of($call, ARITY) else { return crate::context::forward($call) };
        with_arguments!($cx, [$($parameter: $type = $index),*], $body)
    }};
}

macro_rules! export {
    ($static:ident, $symbol:expr, $name:literal, $arity:literal) => {
        pub static $static: Export = Export { next: Next::new($name, LANDMARK), operation: &OPERATION, arity: $arity };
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

            unsafe extern "C-unwind" fn handler(call: Call) -> usize {
                handle(call) as usize
            }

            #[inline(always)]
            fn handle(call: Call) -> c_int {
                handle!(call, $kind $context, [$($parameter: $type = $index),*], $body)
            }

            export!(PLAIN, stringify!($function), $name, $arity);
            export!(PROFILING, concat!("P", stringify!($function)), $profiling_name, $arity);
        })*

        pub static EXPORTS: &[&Export] = &[$(&$function::PLAIN, &$function::PROFILING,)*];
    };
}

include!(concat!(env!("OUT_DIR"), "/calls.rs"));
