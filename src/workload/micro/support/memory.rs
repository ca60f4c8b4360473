//! Mapped memory for probes, and a check that they do not take too much of it.

use std::fs::File;
use std::ptr::null_mut;

use anyhow::{Context, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::param::page_size;

use crate::base::error::{unavailable, usage};
use crate::base::units::rough_size;
use crate::state::memory;

/// A buffer that starts on a page boundary. A copy's speed depends on where in a page it starts,
/// and the allocator's choice of that changes from build to build.
pub struct Block {
    bytes: Vec<u8>,
    start: usize,
}

impl Block {
    pub fn new(size: usize) -> Self {
        let mut bytes = vec![1; size + page_size()];
        let start = bytes.as_ptr().addr().wrapping_neg() % page_size();
        bytes.truncate(start + size);
        Self { bytes, start }
    }
}

impl std::ops::Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl std::ops::DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}

/// Private, writable pages that are unmapped on drop.
pub struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    /// Maps the start of `file`, or fresh memory. No page is touched.
    #[inline(always)]
    pub fn new(length: usize, file: Option<&File>) -> Result<Self> {
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
        // SAFETY: the kernel chooses the address, so nothing that is in use is replaced.
        let start = unsafe {
            match file {
                Some(file) => mmap(null_mut(), length, access, flags, file, 0),
                None => mmap_anonymous(null_mut(), length, access, flags),
            }
        };
        Ok(Self { start: start.context("`mmap` failed")?.cast(), length })
    }

    /// Like [`Mapping::new`], such that each fault brings in one page and never a huge one.
    pub fn of_small_pages(length: usize, file: Option<&File>) -> Result<Self> {
        let mapping = Self::new(length, file)?;
        // A kernel that refuses the advice has no huge pages to give.
        #[cfg(linux)]
        let _ = mapping.advise(rustix::mm::Advice::LinuxNoHugepage);
        Ok(mapping)
    }

    #[cfg(linux)]
    pub fn advise(&self, advice: rustix::mm::Advice) -> rustix::io::Result<()> {
        // SAFETY: the range is ours, and no reference into it exists.
        unsafe { rustix::mm::madvise(self.start.cast(), self.length, advice) }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The first byte of each page.
    pub fn pages(&self) -> impl Iterator<Item = *mut u8> {
        (0..self.length).step_by(page_size()).map(|offset| self.start.wrapping_add(offset))
    }

    /// Gives every page memory of its own, by writing a zero to it.
    pub fn write_pages(&self) {
        // SAFETY: each page is mapped and writable.
        self.pages().for_each(|page| unsafe { page.write_volatile(0) });
    }

    pub fn read_pages(&self) {
        // SAFETY: each page is mapped.
        self.pages().for_each(|page| _ = unsafe { page.read_volatile() });
    }

    /// Unmaps the memory as dropping it does, but reports an error.
    #[inline(always)]
    pub fn unmap(self) -> Result<()> {
        std::mem::ManuallyDrop::new(self).release().context("`munmap` failed")
    }

    #[inline(always)]
    fn release(&mut self) -> rustix::io::Result<()> {
        // SAFETY: the range is ours, and both callers are the last to use it.
        unsafe { munmap(self.start.cast(), self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

/// Refuses more than half of the memory that is free, since each configuration's worker takes as
/// much again, and the machine has other work.
pub fn check_free(bytes: u64) -> Result<()> {
    // For so little memory, the check would cost more than the allocation.
    if bytes <= 1 << 20 {
        return Ok(());
    }
    let installed = Some(memory::installed()).filter(|&all| all > 0);
    let Some(free) = memory::available().or(installed).filter(|free| bytes > free / 2) else {
        return Ok(());
    };
    let why = format!(
        "it needs {} of memory for each configuration, and only {} is free: choose a size below \
         half of that",
        rough_size(bytes),
        rough_size(free)
    );
    // A size that could never fit is the user's mistake. One that only does not fit now skips the
    // workload.
    Err(if installed.is_some_and(|all| bytes > all) { usage(why) } else { unavailable(why) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_of_any_size_starts_on_a_page() {
        for size in [1, 4096, 1 << 20] {
            let block = Block::new(size);
            assert_eq!((block.len(), block.as_ptr().addr() % page_size()), (size, 0));
        }
    }
}
