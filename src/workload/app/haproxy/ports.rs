//! Listening sockets on loopback, and whether their clients ran out of ports.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::base::error::unavailable;
use crate::base::interrupt;
use crate::state::KernelFiles;
use crate::state::conntrack::{ConnectionTable, LINGERS};
use crate::state::system::connections_to;

/// The share of the local port range above which ports count as exhausted. Linux takes a client's
/// port from one half of the range, and searches for a long time once that half is full.
const CROWDED: f64 = 0.45;

/// A socket on a free port, to be handed to a server so that nobody can take the port first.
pub fn listen() -> Result<TcpListener> {
    // Closed connections can hold every port of the first address for a minute.
    let addresses = [1, 2].map(|last| SocketAddr::from((Ipv4Addr::new(127, 0, 0, last), 0)));
    let listener = TcpListener::bind(&addresses[..]).context("cannot listen on loopback")?;
    rustix::net::listen(&listener, 65_535)?;
    Ok(listener)
}

/// Succeeds if one request gets status 200.
pub fn answers(address: SocketAddr) -> Result<()> {
    let timeout = Duration::from_secs(1);
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut start = [0; 12];
    stream.read_exact(&mut start)?;
    ensure!(start.ends_with(b" 200"), "it answers {}", String::from_utf8_lossy(&start));
    Ok(())
}

/// Fails if closed connections to one of `servers` hold so many ports that new ones had to wait.
pub fn check_exhaustion(servers: [SocketAddr; 2], requests: f64) -> Result<()> {
    // Listing the connections takes a tenth of a second, and a short trial cannot make enough.
    let most = KernelFiles::live().local_ports().map_or(f64::MAX, |ports| CROWDED * ports as f64);
    ensure!(
        requests < most || servers.iter().all(|it| connections_to(it.port()) as f64 <= most),
        "the load ran out of local ports, so its rate is not throughput: widen \
         net.ipv4.ip_local_port_range, or use keep-alive"
    );
    Ok(())
}

/// Waits until a trial cannot fill the firewall's table, which would cut the whole host off.
pub fn await_room_in_firewall(kernel: KernelFiles, keep_alive: bool) -> Result<()> {
    let Some(table) = kernel.connection_table().filter(|_| !keep_alive) else { return Ok(()) };
    let has_room = || kernel.connection_table().is_none_or(ConnectionTable::has_room);
    let could_fit = ConnectionTable { used: 0, ..table }.has_room();
    if could_fit && interrupt::wait_until(2 * LINGERS, Duration::from_secs(1), has_room)? {
        return Ok(());
    }
    Err(unavailable(format!(
        "a trial could fill the firewall's table of {} connections: run `sysctl \
         net.netfilter.nf_conntrack_max={}`, or use keep-alive",
        table.most,
        table.ample()
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trial_waits_for_room_in_the_firewall_and_never_starts_where_it_cannot_fit() {
        let root = tempfile::tempdir().unwrap();
        let put = |name: &str, text: &str| {
            let path = root.path().join("proc").join("sys/net").join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(root.path().join("new"), text).unwrap();
            std::fs::rename(root.path().join("new"), path).unwrap();
        };
        let (kernel, used) = (KernelFiles(root.path()), "netfilter/nf_conntrack_count");
        put("ipv4/ip_local_port_range", "32768\t60999");
        put("netfilter/nf_conntrack_max", "16384");
        put(used, "0");
        await_room_in_firewall(kernel, false).expect("nothing is tracked");
        put(used, "9");
        await_room_in_firewall(kernel, true).unwrap();
        assert!(await_room_in_firewall(kernel, false).unwrap_err().to_string().contains("16384"));
        put("netfilter/nf_conntrack_max", "262144");
        put(used, "200000");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(100));
                put(used, "100000");
            });
            await_room_in_firewall(kernel, false).unwrap();
            assert_eq!(kernel.connection_table().unwrap().used, 100_000);
        });
    }
}
