//! Reads the state of the machine that this runs on. It needs no privilege and never fails:
//! what cannot be read stays unknown.

#[cfg(linux)]
mod linux;
#[cfg(not(linux))]
mod macos;

use std::ffi::CStr;

use super::State;

impl State {
    pub fn observe() -> Self {
        let system = rustix::system::uname();
        let text =
            |field: &CStr| Some(field.to_string_lossy().into_owned()).filter(|it| !it.is_empty());
        let mut state = Self {
            hostname: super::system::host_name(),
            arch: text(system.machine()),
            kernel: text(system.release()),
            kernel_build: text(system.version()),
            thread: super::ThreadState::current(),
            ..Self::default()
        };
        #[cfg(linux)]
        linux::fill(&mut state);
        #[cfg(not(linux))]
        macos::fill(&mut state);
        state
    }
}
