//! Tests that one build of popmeter measures programs in Fortran, C++, Python, Julia and Rust, and Debian's own builds of real
//! applications.

mod applications;
mod bindings;
mod julia;
mod python;
