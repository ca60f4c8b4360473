//! Small UDP packets on loopback, sent and received in bursts by one thread.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

use crate::base::error::unavailable;
use crate::workload::{
    Args, Better, Builtin, Context, Measured, Probe, Series, Type, param, probe,
};

pub const BUILTIN: Builtin = probe(
    "packets",
    "Small UDP packets a second on loopback, sent and received",
    crate::workload::micro::SWITCH,
    &[param(
        "size",
        Type::Size(1, 1472),
        "18",
        "Bytes of payload; 18 fill the smallest Ethernet frame",
    )],
    open,
);

/// The number of packets in a burst. It is small enough for the receive buffer, so that none is
/// dropped.
const BURST: u64 = 32;

struct Packets {
    sender: UdpSocket,
    receiver: UdpSocket,
    payload: Vec<u8>,
    /// Each slice's packets a second: both ways, sending alone and receiving alone.
    rates: Vec<[f64; 3]>,
}

fn open(args: &Args, _: &Context) -> Result<Box<dyn Probe>> {
    let bind = || {
        UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
            .map_err(|error| unavailable(format!("no UDP on loopback: {error}")))
    };
    let (sender, receiver) = (bind()?, bind()?);
    sender.connect(receiver.local_addr()?)?;
    receiver.connect(sender.local_addr()?)?;
    receiver.set_read_timeout(Some(Duration::from_secs(5)))?;
    let payload = vec![0x5a; args.size("size")? as usize];
    Ok(Box::new(Packets { sender, receiver, payload, rates: Vec::new() }))
}

impl Probe for Packets {
    fn run(&mut self, count: u64) -> Result<Duration> {
        let (mut sending, mut receiving) = (Duration::ZERO, Duration::ZERO);
        let mut buffer = [0; 2048];
        for first in (0..count).step_by(BURST as usize) {
            let burst = BURST.min(count - first);
            let started = Instant::now();
            for _ in 0..burst {
                self.sender.send(&self.payload).context("cannot send on loopback")?;
            }
            let sent = Instant::now();
            for _ in 0..burst {
                let length = self.receiver.recv(&mut buffer).context("a packet was lost")?;
                ensure!(length == self.payload.len(), "a packet arrived with another length");
            }
            receiving += sent.elapsed();
            sending += sent - started;
        }
        let times = [sending + receiving, sending, receiving];
        if !times.contains(&Duration::ZERO) {
            self.rates.push(times.map(|time| count as f64 / time.as_secs_f64()));
        }
        Ok(sending + receiving)
    }

    fn warm_up(&mut self, count: u64) -> Result<Duration> {
        let kept = self.rates.len();
        self.run(count).inspect(|_| self.rates.truncate(kept))
    }

    fn finish(&mut self, _: Vec<f64>) -> Result<Measured> {
        ensure!(!self.rates.is_empty(), "the clock is too coarse to time a burst of packets");
        let series = |(index, name)| {
            let samples = self.rates.iter().map(|rates: &[f64; 3]| rates[index]).collect();
            Series::new(name, "packets/s", Better::Higher, samples)
        };
        Ok(Measured::of(["rate", "sent", "received"].into_iter().enumerate().map(series).collect()))
    }
}
