//! Opens the disk and the two network cards, and makes one round trip at a time.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, RecvFlags, SocketType, recv, socket};

use super::{CARD_ADDRESSES, DISK_SERIAL};
use crate::base::error::unavailable;
use crate::state::devices;
use crate::workload::micro::support::memory::Block;
use crate::workload::micro::support::repeat::{batches, repeat};
use crate::workload::micro::support::whole;
use crate::workload::{Args, Context, Probe, time_loop};

/// The EtherType that IEEE 802 keeps for local experiments.
const PROTOCOL: u16 = 0x88b5;
const FRAME: usize = 64;
const MOST_TRIES: u32 = 3;

fn absent(what: &str) -> anyhow::Error {
    unavailable(format!(
        "only spectax's guests have its {what}: use --configs auto+guest, or --on vm"
    ))
}

pub fn disk(_: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let path = devices::disk(DISK_SERIAL).ok_or_else(|| absent("disk"))?;
    let file = File::options().read(true).custom_flags(libc::O_DIRECT).open(&path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    let mut block = Block::new(4096);
    repeat(move || whole("pread", rustix::io::pread(&file, &mut block[..], 0), 4096)).ready()
}

pub fn network(_: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let [sender, receiver] = CARD_ADDRESSES.map(packet_socket);
    round_trips(sender?, receiver?, Duration::from_secs(5))
}

fn round_trips(sender: OwnedFd, receiver: OwnedFd, timeout: Duration) -> Result<Box<dyn Probe>> {
    set_socket_timeout(&receiver, Timeout::Recv, Some(timeout))?;
    // A broadcast, with a number after its header.
    let mut frame = [0; FRAME];
    frame[..6].fill(0xff);
    frame[12..14].copy_from_slice(&PROTOCOL.to_be_bytes());
    let (mut number, mut received) = (u64::from(std::process::id()) << 32, [0; FRAME]);
    let batch = move |count| {
        // Ethernet may lose a frame. That batch's time then includes the timeout, so the batch is
        // repeated.
        for _ in 0..MOST_TRIES {
            // The frames of other configurations' workers queue up here, and a full queue drops ours.
            while recv(&receiver, &mut received, RecvFlags::DONTWAIT).is_ok() {}
            let took = time_loop(count, || {
                number += 1;
                frame[14..22].copy_from_slice(&number.to_be_bytes());
                whole("write", rustix::io::write(&sender, &frame), FRAME)?;
                while received != frame {
                    rustix::io::read(&receiver, &mut received).context("`read` failed")?;
                }
                anyhow::Ok(())
            });
            if !took.as_ref().is_err_and(|error| error.downcast_ref() == Some(&Errno::AGAIN)) {
                return took;
            }
        }
        bail!(
            "{MOST_TRIES} frames did not reach the second network card within {timeout:?}: \
             run it again when the host is less busy"
        )
    };
    batches(batch).ready()
}

fn packet_socket(card: &str) -> Result<OwnedFd> {
    let index = devices::network_interface(card).ok_or_else(|| absent("network cards"))?;
    let socket = socket(AddressFamily::PACKET, SocketType::RAW, None)
        .context("cannot open a packet socket")?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: PROTOCOL.to_be(),
        sll_ifindex: index,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let length = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the address has that length, and outlives the call.
    let bound = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), length) };
    ensure!(bound == 0, "cannot bind to {card}: {}", std::io::Error::last_os_error());
    Ok(socket)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::*;

    /// UDP stands in for the cards: it too drops what finds the queue full.
    fn link() -> (UdpSocket, UdpSocket) {
        let [from, to] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        from.connect(to.local_addr().unwrap()).unwrap();
        (from, to)
    }

    #[test]
    fn other_workers_frames_cost_no_frame_of_ours() {
        let (sender, receiver) = link();
        rustix::net::sockopt::set_socket_recv_buffer_size(&receiver, 4096).unwrap();
        let (other, queue) = (sender.try_clone().unwrap(), receiver.try_clone().unwrap());
        let mut probe =
            round_trips(sender.into(), receiver.into(), Duration::from_secs(5)).unwrap();
        (0..100).for_each(|_| assert_eq!(other.send(&[0; FRAME]).unwrap(), FRAME));
        let drops = || {
            let port = format!(":{:04X} ", queue.local_addr().unwrap().port());
            let sockets = std::fs::read_to_string("/proc/net/udp").unwrap();
            let is_queue = |line: &&str| line.contains(&format!("{port}00000000:0000"));
            let line = sockets.lines().find(is_queue).unwrap();
            line.split_whitespace().last().unwrap().parse::<u32>().unwrap()
        };
        let before = drops();
        assert!(before > 0, "the queue is not full");
        probe.run(3).unwrap();
        assert_eq!(drops(), before);
    }

    #[test]
    fn a_batch_that_lost_a_frame_is_done_again_whole() {
        let ((sender, near), (far, receiver)) = (link(), link());
        let relay = std::thread::spawn(move || {
            let mut frame = [0; FRAME];
            near.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            for is_lost in [false, true, false, false, false] {
                near.recv(&mut frame).unwrap();
                assert!(is_lost || far.send(&frame).is_ok());
            }
        });
        round_trips(sender.into(), receiver.into(), Duration::from_secs(2))
            .unwrap()
            .run(3)
            .unwrap();
        relay.join().unwrap();
    }

    #[test]
    fn a_dead_link_is_an_error_and_never_a_time() {
        let ((sender, _near), (_far, receiver)) = (link(), link());
        let probe = round_trips(sender.into(), receiver.into(), Duration::from_millis(1));
        let error = probe.unwrap().run(1).unwrap_err().to_string();
        assert!(error.starts_with("3 frames did not reach the second network card"), "{error}");
    }
}
