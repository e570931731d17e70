fn main() {
    // The built-in probes are compiled in, so a new file in the folder must rebuild the crate.
    println!("cargo::rerun-if-changed=probes");
}
