//! The buffers in which the kernel leaves samples, one for each CPU.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::bindings::{perf_event_attr, perf_event_mmap_page};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::event::{Attach, Event, Events};

/// The buffers belong to events that last for the whole watch, so that those of a window only
/// have to be pointed at them.
pub struct Rings(BTreeMap<i32, Ring>);

impl Rings {
    /// `bytes` is a power of two. Where the user may not lock that much memory, it is halved until
    /// the buffers fit.
    pub fn open(
        owner: perf_event_attr,
        attach: &Attach,
        cpus: &[i32],
        bytes: usize,
    ) -> io::Result<Self> {
        let (page, owners) = (rustix::param::page_size(), Events::open(owner, attach, cpus)?);
        let mut bytes = bytes.max(page);
        loop {
            let maps = owners.0.iter().map(|(_, event)| Mapping::new(event, bytes));
            match maps.collect::<Result<Vec<_>, _>>() {
                Err(Errno::PERM | Errno::NOMEM) if bytes > page => bytes /= 2,
                // The kernel's word for too much locked memory would read as a lack of privilege.
                Err(Errno::PERM) => return Err(Errno::NOMEM.into()),
                maps => {
                    let ring = |((cpu, owner), mapping)| (cpu, Ring { mapping, owner });
                    return Ok(Self(owners.0.into_iter().zip(maps?).map(ring).collect()));
                }
            }
        }
    }

    /// Has each of `events` send its samples to the buffer of its CPU.
    pub fn receive(&self, events: &Events) -> io::Result<()> {
        events.0.iter().try_for_each(|(cpu, event)| {
            event.send_samples_to(&self.0.get(cpu).ok_or(Errno::NODEV)?.owner)
        })
    }

    /// Gives `take` the CPU, the type and the body of each record that has come.
    pub fn drain(&mut self, mut take: impl FnMut(i32, u32, Fields)) {
        for (cpu, ring) in &mut self.0 {
            ring.mapping.drain(|kind, body| take(*cpu, kind, Fields(body)));
        }
    }
}

/// Reads the fields of a record in order. Each gives `None` past the end.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes(4)?.first_chunk()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(*self.bytes(8)?.first_chunk()?))
    }
}

struct Ring {
    mapping: Mapping,
    owner: Event,
}

/// A page of control data, and then the ring itself.
struct Mapping {
    start: *mut u8,
    page: usize,
    bytes: usize,
}

impl Mapping {
    fn new(event: &Event, bytes: usize) -> Result<Self, Errno> {
        let (page, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe {
            mmap(std::ptr::null_mut(), page + bytes, access, MapFlags::SHARED, event, 0)
        }?;
        Ok(Self { start: start.cast(), page, bytes })
    }

    fn drain(&mut self, mut take: impl FnMut(u32, &[u8])) {
        let control = self.start.cast::<perf_event_mmap_page>();
        // SAFETY: the first page is that structure, and the kernel treats both fields as atomic.
        let (head, tail) = unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*control).data_head);
            (head, AtomicU64::from_ptr(&raw mut (*control).data_tail))
        };
        // The bytes from `at` on, cut short where the ring wraps around.
        let piece = |at: u64, length: usize| {
            let offset = at as usize % self.bytes;
            // SAFETY: it lies inside the ring, and only what is between the tail and the head is
            // asked for, which the kernel leaves alone until the tail moves.
            unsafe {
                let start = self.start.add(self.page + offset);
                std::slice::from_raw_parts(start, length.min(self.bytes - offset))
            }
        };
        let (mut at, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        // A record begins with its type, two bytes of flags and its length, which never wrap.
        while at < end
            && let &[a, b, c, d, _, _, low, high] = piece(at, 8)
            && let Some(length) = usize::from(u16::from_ne_bytes([low, high])).checked_sub(8)
        {
            let (kind, first) = (u32::from_ne_bytes([a, b, c, d]), piece(at + 8, length));
            match length - first.len() {
                0 => take(kind, first),
                rest => take(kind, &[first, piece(0, rest)].concat()),
            }
            at += 8 + length as u64;
        }
        tail.store(end, Ordering::Release);
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing points into it any more.
        let _ = unsafe { munmap(self.start.cast(), self.page + self.bytes) };
    }
}
