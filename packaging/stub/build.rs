fn main() {
    // Without a soname, a program that is linked with the library by its path would record that path, and look only
    // there.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libpopmeter_stub.so");
}
