//! Moving bytes to and from files and sockets.

use std::os::unix::net::UnixStream;

use anyhow::Result;
use rustix::io::{pread, pwrite};
use rustix::net::{RecvFlags, SendFlags, recv, send, sockopt};

use crate::base::error::unavailable;
use crate::base::units::rough_size;
use crate::workload::micro::mechanisms::KERNEL;
#[cfg(not(linux))]
use crate::workload::micro::support::linux_only as io_uring;
use crate::workload::micro::support::repeat::{repeat, rounds};
use crate::workload::micro::support::{memory, scratch, size, whole};
use crate::workload::{Args, Builtin, Context, Param, Probe, Type, param, probe, time_loop};

const FILE: &[Param] = &[size(1 << 30, "4k", "Bytes in a call")];
const SOCKET: &[Param] = &[size(16 << 20, "64", "Bytes in a call")];

pub const BUILTINS: &[Builtin] = &[
    probe("file-read", "Read from a file in the page cache", KERNEL, FILE, read),
    probe("file-write", "Overwrite part of a file in the page cache", KERNEL, FILE, write),
    probe("send", "Send on a Unix socket that has room", KERNEL, SOCKET, socket::<true>),
    probe(
        "recv",
        "Receive on a Unix socket that has data waiting",
        KERNEL,
        SOCKET,
        socket::<false>,
    ),
    probe(
        "io-uring",
        "The work of `read`, with one kernel entry for a whole batch",
        KERNEL,
        &[param(
            "batch",
            Type::Count(1, 4096),
            "32",
            "Reads for each kernel entry; the time is that of one read",
        )],
        io_uring,
    ),
];

fn read(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    file(args, |file, block| whole("pread", pread(file, &mut *block, 0), block.len()))
}

fn write(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    file(args, |file, block| whole("pwrite", pwrite(file, block, 0), block.len()))
}

fn file(
    args: &Args,
    transfer: impl Fn(&std::fs::File, &mut [u8]) -> Result<()> + 'static,
) -> Result<Box<dyn Probe>> {
    let size = args.size("size")?;
    memory::check_free(2 * size)?;
    let (file, mut block) = (scratch::file(size as usize)?, memory::Block::new(size as usize));
    repeat(move || transfer(&file, &mut block))
        .fact("file system", Some(scratch::file_system()))
        .ready()
}

/// Alternately fills and empties a socket, and times either the sending or the receiving.
fn socket<const SENDING: bool>(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    const MOST: u64 = 64;
    let mut pair = SocketPair::new(args.size("size")? as usize)?;
    let fit = (0..MOST).take_while(|_| pair.send().is_ok()).count() as u64;
    while pair.receive().is_ok() {}
    if fit == 0 {
        let size = rough_size(pair.block.len() as u64);
        return Err(unavailable(format!("{size} does not fit a socket: see net.core.wmem_max")));
    }
    // How much fits varies a little with how the kernel's memory is laid out.
    let probe = rounds(if fit < MOST { fit.div_ceil(2) } else { fit }, move |count| {
        let sending = time_loop(count, || pair.send())?;
        let receiving = time_loop(count, || pair.receive())?;
        Ok(if SENDING { sending } else { receiving })
    });
    probe.ready()
}

struct SocketPair {
    near: UnixStream,
    far: UnixStream,
    block: memory::Block,
}

impl SocketPair {
    fn new(size: usize) -> Result<Self> {
        let (near, far) = UnixStream::pair()?;
        for end in [&near, &far] {
            end.set_nonblocking(true)?;
            // The kernel may grant a smaller buffer, so the caller finds out how much fits.
            let room = (4 * size).max(1 << 20);
            let _ = sockopt::set_socket_send_buffer_size(end, room);
            let _ = sockopt::set_socket_recv_buffer_size(end, room);
        }
        Ok(Self { near, far, block: memory::Block::new(size) })
    }

    #[inline(always)]
    fn send(&self) -> Result<()> {
        whole("send", send(&self.near, &self.block, SendFlags::empty()), self.block.len())
    }

    #[inline(always)]
    fn receive(&mut self) -> Result<()> {
        let received = recv(&self.far, &mut self.block[..], RecvFlags::empty());
        whole("recv", received.map(|(length, _)| length), self.block.len())
    }
}

#[cfg(linux)]
fn io_uring(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    use io_uring::{IoUring, opcode, types};

    use crate::workload::micro::support::repeat::repeat_many;

    let batch = args.count("batch")? as usize;
    let off = |why: anyhow::Error| {
        unavailable(format!("io_uring is off, filtered or older than Linux 5.6: {why}"))
    };
    let mut ring = IoUring::new(batch as u32).map_err(|error| off(error.into()))?;
    // Non-blocking, so that no kernel hands the reads to a thread of its own.
    let zero =
        std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/zero")?;
    // The byte is never freed, because after an error the kernel could still be writing to it.
    let byte: *mut u8 = Box::into_raw(Box::new(0));
    let reads = vec![opcode::Read::new(types::Fd(zero.as_raw_fd()), byte, 1).build(); batch];
    let mut submit = move || {
        // SAFETY: the byte lives for ever, and the probe holds the descriptor open.
        unsafe { ring.submission().push_multiple(&reads) }?;
        ring.submit_and_wait(batch)?;
        let done = ring.completion().filter(|read| read.result() == 1).count();
        anyhow::ensure!(done == batch, "only {done} of {batch} reads succeeded");
        Ok(())
    };
    submit().map_err(off)?;
    repeat_many(batch as u64, submit).holding(zero).ready()
}
