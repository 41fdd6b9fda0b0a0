fn main() {
    // Without a name of its own, a program that is linked by the library's path would keep that path.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpopmeter_stub.so");
}
