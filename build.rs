//! Defines `cfg(linux)`, which selects the code that uses Linux's own interfaces.
//!
//! The feature `not-linux` leaves it out even on Linux, so that `scripts/check-macos` can run the
//! code that a Mac would run. Only what depends on the kernel's calling convention uses `target_os`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(linux)");
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    if is_linux && std::env::var_os("CARGO_FEATURE_NOT_LINUX").is_none() {
        println!("cargo::rustc-cfg=linux");
    }
}
