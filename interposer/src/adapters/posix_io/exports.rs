//! The interposed functions on files. Each forwards to the next definition of its own name.
//!
//! A variadic function cannot be called with its caller's arguments, only jumped to. To be measured, it is therefore
//! forwarded to the form that takes a `va_list`, but only if both forms are the C library's own.

use std::ffi::c_int;

use popmeter_callpath::linking::{NextDefinition, SymbolScope};
use popmeter_metrics::CallClass;
use popmeter_profile::entry::{Continuation, Export, InterceptedCall, VectorArguments, c_name, call};
use popmeter_profile::entry_point;
use popmeter_recording::Operation;

use super::call_shape::BytesMoved::{Character, Closes, Int, Items, Line, Nothing, Scanned, Size, Text};
use super::call_shape::FileOperand::{
    Descriptor, NewDescriptor, NewStream, StandardInput, StandardOutput, Stream, StreamIfStandard,
};
use super::untimed::{forward_untimed, settle_in_advance};
use super::wrapper::{is_on, is_standard, measure_file_call};
use crate::adapters::posix_io::descriptors;
use crate::host::c_library::{self, pass_on, real_function};

/// The exports of one row of the table below.
struct FileFunctions {
    fixed: &'static [&'static Export],
    /// Each variadic export, and its form with a `va_list`. That is looked up only if it may take the export's place.
    variadic: &'static [(&'static Export, &'static Export)],
}

/// Describes the function `$symbol` of the enclosing row.
macro_rules! describe {
    ($symbol:ident $arity:literal) => {
        Export {
            next: NextDefinition::new(c_name(concat!(stringify!($symbol), "\0")), c""),
            operation: &OPERATION,
            arity: $arity,
        }
    };
}

macro_rules! export {
    ($symbol:ident, $form:ident $handler:ident) => {{
        static EXPORT: Export = describe!($symbol 6);
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol() {
            entry_point!($form EXPORT, $handler)
        }
        &EXPORT
    }};
}

/// A row has the name in the profile, the class, the `FileOperand` and the `BytesMoved`. After the arrow come the
/// symbols with fixed arguments, a comma, and the variadic symbols. Each of those is followed by its form with a
/// `va_list`, and that function's number of arguments.
macro_rules! exports {
    ($($name:literal $class:ident $operand:expr, $bytes_moved:expr
        => $($symbol:ident)*, $($variadic:ident $listed:ident $arity:literal)*;)*) => {
        static ROWS: &[FileFunctions] = &[$({
            static OPERATION: Operation = Operation { name: $name, class: CallClass::$class };
            #[inline(always)]
            fn measure(call: InterceptedCall) -> usize {
                // SAFETY: the row describes every function that leads to this handler.
                unsafe {
                    forward_untimed(call, &OPERATION, $operand, $bytes_moved)
                        .unwrap_or_else(|| measure_file_call(call, $operand, $bytes_moved))
                }
            }
            extern "C-unwind" fn fixed(call: InterceptedCall) -> Continuation {
                // SAFETY: the row describes every function that leads to this handler.
                if !is_on() || unsafe { settle_in_advance(call, &OPERATION, $operand, $bytes_moved) } {
                    return pass_on(call);
                }
                Continuation::returning(measure(call))
            }
            FileFunctions { fixed: &[$(export!($symbol, diverting fixed),)*], variadic: &[$({
                static LISTED: Export = describe!($listed $arity);
                extern "C-unwind" fn variadic(call: InterceptedCall, vectors: &VectorArguments) -> Continuation {
                    if !is_on() || LISTED.next.global().is_none() {
                        return pass_on(call);
                    }
                    // SAFETY: only a variadic entry point leads here, and the row names its form with a list.
                    Continuation::returning(unsafe { call.with_list(&LISTED, vectors, || measure(call)) })
                }
                (export!($variadic, variadic variadic), &LISTED)
            },)*] }
        },)*];
    };
}

exports! {
    "open" FileMetadata NewDescriptor, Nothing => open open64 __open_2 __open64_2 creat creat64,;
    "openat" FileMetadata NewDescriptor, Nothing => openat openat64 __openat_2 __openat64_2,;
    "close" FileMetadata Descriptor, Closes => close,;
    "lseek" FileMetadata Descriptor, Nothing => lseek lseek64,;
    "ftruncate" FileMetadata Descriptor, Nothing => ftruncate ftruncate64,;
    "fsync" FileMetadata Descriptor, Nothing => fsync,;
    "fdatasync" FileMetadata Descriptor, Nothing => fdatasync,;
    "read" FileRead Descriptor, Size => read __read_chk,;
    "pread" FileRead Descriptor, Size => pread pread64 __pread_chk __pread64_chk,;
    "readv" FileRead Descriptor, Size => readv,;
    "preadv" FileRead Descriptor, Size => preadv preadv64 preadv2 preadv64v2,;
    "write" FileWrite Descriptor, Size => write,;
    "pwrite" FileWrite Descriptor, Size => pwrite pwrite64,;
    "writev" FileWrite Descriptor, Size => writev,;
    "pwritev" FileWrite Descriptor, Size => pwritev pwritev64 pwritev2 pwritev64v2,;

    "fopen" FileMetadata NewStream, Nothing => fopen fopen64,;
    "freopen" FileMetadata NewStream, Nothing => freopen freopen64,;
    "fclose" FileMetadata Stream(0), Closes => fclose pclose,;
    "fseek" FileMetadata Stream(0), Nothing => fseek fseeko fseeko64 rewind,;
    "fflush" FileMetadata Stream(0), Nothing => fflush fflush_unlocked,;
    "fread" FileRead Stream(3), Items(1) => fread fread_unlocked,;
    "fread" FileRead Stream(4), Items(2) => __fread_chk __fread_unlocked_chk,;
    "fgets" FileRead Stream(2), Line => fgets fgets_unlocked,;
    "fgets" FileRead Stream(3), Line => __fgets_chk __fgets_unlocked_chk,;
    "getline" FileRead StreamIfStandard(2), Size => getline,;
    "getline" FileRead StreamIfStandard(3), Size => getdelim __getdelim,;
    "fgetc" FileRead Stream(0), Character => fgetc getc _IO_getc,;
    "fscanf" FileRead Stream(0), Scanned => vfscanf __isoc99_vfscanf,
        fscanf vfscanf 3  __isoc99_fscanf __isoc99_vfscanf 3  __isoc23_fscanf __isoc23_vfscanf 3;
    "getchar" FileRead StandardInput, Character => getchar,;
    "scanf" FileRead StandardInput, Scanned => vscanf __isoc99_vscanf,
        scanf vscanf 2  __isoc99_scanf __isoc99_vscanf 2  __isoc23_scanf __isoc23_vscanf 2;
    "fwrite" FileWrite Stream(3), Items(1) => fwrite fwrite_unlocked,;
    "fputs" FileWrite Stream(1), Text(0) => fputs fputs_unlocked,;
    "puts" FileWrite StandardOutput, Text(1) => puts,;
    "fputc" FileWrite Stream(1), Character => fputc putc _IO_putc,;
    "putchar" FileWrite StandardOutput, Character => putchar,;
    "fprintf" FileWrite Stream(0), Int => vfprintf __vfprintf_chk, fprintf vfprintf 3  __fprintf_chk __vfprintf_chk 4;
    "printf" FileWrite StandardOutput, Int => vprintf __vprintf_chk, printf vprintf 2  __printf_chk __vprintf_chk 3;
}

/// The functions below are not measured. They are interposed because they change what a descriptor means.
static DUP2: NextDefinition = NextDefinition::new(c"dup2", c"");
static CLOSE_RANGE: NextDefinition = NextDefinition::new(c"close_range", c"");
static CLOSE_FROM: NextDefinition = NextDefinition::new(c"closefrom", c"");
static DUP3: NextDefinition = NextDefinition::new(c"dup3", c"");

pub fn prepare() {
    let variadic = || ROWS.iter().flat_map(|row| row.variadic);
    let measured = ROWS.iter().flat_map(|row| row.fixed).chain(variadic().map(|(export, _)| export));
    c_library::prepare(measured.map(|export| &export.next).chain([&DUP2, &DUP3, &CLOSE_RANGE, &CLOSE_FROM]));
    for (_, listed) in variadic().filter(|(export, _)| export.next.global().is_some_and(is_standard)) {
        if SymbolScope::NEXT.symbol(listed.next.name).is_some_and(is_standard) {
            listed.next.prepare();
        }
    }
}

/// Forwards a call that makes `new` a copy of the descriptor `old`.
///
/// # Safety
/// `function` must be `dup2`, which ignores `flags`, or `dup3`.
unsafe fn duplicate(function: &NextDefinition, old: c_int, new: c_int, flags: c_int) -> c_int {
    // SAFETY: the arguments are the program's.
    let result = unsafe { call(real_function(function), [old as usize, new as usize, flags as usize]) };
    descriptors::forget(new);
    result
}

#[unsafe(no_mangle)]
extern "C" fn dup2(old: c_int, new: c_int) -> c_int {
    // SAFETY: the function is one of the two that `duplicate` takes.
    unsafe { duplicate(&DUP2, old, new, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn dup3(old: c_int, new: c_int, flags: c_int) -> c_int {
    // SAFETY: the function is one of the two that `duplicate` takes.
    unsafe { duplicate(&DUP3, old, new, flags) }
}

#[unsafe(no_mangle)]
extern "C" fn close_range(first: c_int, last: c_int, flags: c_int) -> c_int {
    // SAFETY: the arguments are the program's.
    let result = unsafe { call(real_function(&CLOSE_RANGE), [first as usize, last as usize, flags as usize]) };
    descriptors::forget_all();
    result
}

#[unsafe(no_mangle)]
extern "C" fn closefrom(first: c_int) {
    // SAFETY: the argument is the program's.
    unsafe { call(real_function(&CLOSE_FROM), [first as usize]) };
    descriptors::forget_all();
}
