//! Serves the latest of a series of estimates to Prometheus, with counters that sum them all.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::output::note;
use crate::base::error::usage;
use crate::estimate::Answer;
use crate::report::export;
use crate::report::export::estimate::Counters;

/// The number of threads that answer requests. A client that stalls holds up one of them, for at
/// most `PATIENCE` per request.
const THREADS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_REQUEST: usize = 16 << 10;

type Latest = Mutex<Option<Arc<str>>>;

/// Serves until a signal comes or `watch` fails. A signal ends the process at once, so `watch` must
/// hold nothing that needs cleaning up.
pub fn serve(address: SocketAddr, mut watch: impl FnMut() -> Result<Answer>) -> Result<()> {
    let listener = TcpListener::bind(address).map_err(|error| {
        usage(format!("cannot listen on {address}: {error}; give --listen another address"))
    })?;
    // A container's first process gets only the signals that it has a handler for.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(true.into()))?;
    }
    let latest = Arc::new(Latest::default());
    for _ in 0..THREADS {
        let (listener, latest) = (listener.try_clone()?, Arc::clone(&latest));
        std::thread::Builder::new().spawn(move || {
            listener.incoming().flatten().for_each(|client| _ = answer(client, &latest));
        })?;
    }
    note(&format!("Serving http://{}/metrics", listener.local_addr()?));
    let mut counters = Counters::default();
    loop {
        let estimate = watch()?;
        counters.add(&estimate);
        let page = (export::estimate::render(&estimate) + &counters.render()).into();
        *latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(page);
    }
}

fn answer(mut client: TcpStream, latest: &Latest) -> io::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    // A timeout of zero is an error, which ends the request.
    let left = || Some(deadline.saturating_duration_since(Instant::now()));
    let (mut request, mut block) = (Vec::new(), [0; 2048]);
    while !request.ends_with(b"\r\n\r\n") {
        client.set_read_timeout(left())?;
        match client.read(&mut block)? {
            count if count == 0 || request.len() > LONGEST_REQUEST => return Ok(()),
            count => request.extend(&block[..count]),
        }
    }
    let is_for_metrics =
        request.starts_with(b"GET /metrics ") || request.starts_with(b"GET /metrics?");
    let page = latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let (status, body) = match page.as_deref() {
        _ if !is_for_metrics => ("404 Not Found", "There is only GET /metrics.\n"),
        None => ("503 Service Unavailable", "The first watch has not ended yet.\n"),
        Some(page) => ("200 OK", page),
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    let mut rest = reply.as_bytes();
    while !rest.is_empty() {
        client.set_write_timeout(left())?;
        rest = &rest[client.write(rest)?..];
    }
    Ok(())
}
