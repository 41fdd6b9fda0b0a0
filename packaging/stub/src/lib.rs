//! What a program that uses `popmeter.h` is linked with. Under `popmeter run`, the preloaded library takes its place.

macro_rules! doing_nothing {
    ($($function:ident)*) => {$(
        /// It ignores its arguments, as the calling convention allows.
        #[unsafe(no_mangle)]
        pub extern "C" fn $function() {}
    )*};
}

doing_nothing! {
    popmeter_region_begin popmeter_region_end popmeter_region_begin_sized popmeter_region_end_sized
    popmeter_start popmeter_stop
}
