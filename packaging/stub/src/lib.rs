//! `libpopmeter_stub.so`, which a program that uses `popmeter.h` links with. Its functions do nothing, so the program
//! runs without popmeter. Under `popmeter run`, the preloaded `libpopmeter.so` comes first and provides the real ones.

macro_rules! doing_nothing {
    ($($function:ident)*) => {$(
        /// Does nothing. It declares no parameters, since the C calling convention lets a function ignore its
        /// arguments.
        #[unsafe(no_mangle)]
        pub extern "C" fn $function() {}
    )*};
}

doing_nothing! {
    popmeter_region_begin popmeter_region_end popmeter_region_begin_sized popmeter_region_end_sized
    popmeter_start popmeter_stop
}
