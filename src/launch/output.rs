//! Collects a program's output, and passes it to a reader line by line after the program has ended.
//!
//! A reader that parsed lines as they arrived would let the pipe fill up, and so slow down the
//! program that is being timed.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::base::text::Tail;
use crate::base::{dirs, interrupt};

/// A line longer than this reaches the reader in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// Once this much output has been collected, it is passed to the reader while the program still
/// runs.
const LARGEST_SPOOL: usize = 256 << 20;
const CHUNK: usize = 1 << 16;
/// The largest pipe that an unprivileged user may have by default.
const PIPE_BYTES: usize = 1 << 20;
/// How long output is left to collect in the pipe between reads, because waking the reader costs
/// the writing program time.
const PAUSE: Duration = Duration::from_millis(1);

/// A function that is called with each line of a program's output.
pub type LineReader<'a> = &'a mut dyn FnMut(Stream, &[u8]);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

/// Makes a reader that appends up to 16 MiB of output to `text`. It takes both streams, unless
/// `only` names one.
pub fn text_reader(text: &mut String, only: Option<Stream>) -> impl FnMut(Stream, &[u8]) {
    move |stream, line| {
        if only.is_none_or(|only| only == stream) && text.len() < 16 << 20 {
            text.extend([&String::from_utf8_lossy(line), "\n"]);
        }
    }
}

struct Pipe {
    stream: Stream,
    end: PipeReader,
    open: bool,
}

pub(super) struct Output<'a> {
    pipes: Vec<Pipe>,
    /// True if the pipes are large enough for all that a program can write during a [`PAUSE`].
    can_pause: bool,
    spool: Option<Spool<'a>>,
    pub tail: Tail,
}

impl<'a> Output<'a> {
    pub fn attach(command: &mut Command, reader: Option<LineReader<'a>>) -> Result<Self> {
        let (mut pipes, mut can_pause) = (Vec::new(), reader.is_some());
        let mut pipe = |stream| -> Result<Stdio> {
            let (end, far_end) = std::io::pipe()?;
            rustix::io::ioctl_fionbio(&end, true)?;
            can_pause = can_pause && enlarge(&end);
            pipes.push(Pipe { stream, end, open: true });
            Ok(far_end.into())
        };
        command.stdout(if reader.is_some() { pipe(Stream::Out)? } else { Stdio::null() });
        command.stderr(pipe(Stream::Err)?);
        let spool = reader.map(Spool::new).transpose()?;
        Ok(Self { pipes, can_pause, spool, tail: Tail::default() })
    }

    /// Collects output until `ended` is readable. Returns false if the deadline passes first.
    pub fn read_until(&mut self, ended: BorrowedFd, deadline: Instant) -> Result<bool> {
        loop {
            let open = self.pipes.iter().filter(|pipe| pipe.open).map(|pipe| pipe.end.as_fd());
            let fds: Vec<_> = [ended].into_iter().chain(open).collect();
            match interrupt::readable(&fds, deadline)?.first() {
                None => return Ok(false),
                Some(0) => return Ok(true),
                Some(_) => {}
            }
            if self.drain()? < PIPE_BYTES / 4 && self.can_pause {
                interrupt::readable(&[ended], Instant::now() + PAUSE)?;
            }
        }
    }

    /// Passes the remaining output to the reader. Returns true if the output was so large that some
    /// of it had to be passed on earlier.
    pub fn finish(&mut self) -> Result<bool> {
        self.drain()?;
        self.spool.take().map_or(Ok(false), Spool::finish)
    }

    /// Reads what is waiting in the pipes, and returns the number of bytes. It reads about one full
    /// pipe at most, since a daemon may have inherited the pipe and go on writing.
    fn drain(&mut self) -> Result<usize> {
        let (mut buffer, mut total) = ([MaybeUninit::uninit(); CHUNK], 0);
        for pipe in &mut self.pipes {
            let mut taken = 0;
            while pipe.open && taken < PIPE_BYTES {
                let Ok((fresh, _)) = rustix::io::read(&pipe.end, &mut buffer) else { break };
                (pipe.open, taken) = (!fresh.is_empty(), taken + fresh.len());
                if pipe.stream == Stream::Err {
                    self.tail.push(fresh);
                }
                if let Some(spool) = &mut self.spool {
                    spool.push(pipe.stream, fresh).context("cannot keep the program's output")?;
                }
            }
            total += taken;
        }
        Ok(total)
    }
}

#[cfg(linux)]
fn enlarge(pipe: &PipeReader) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, PIPE_BYTES).is_ok()
}

#[cfg(not(linux))]
fn enlarge(_pipe: &PipeReader) -> bool {
    false
}

thread_local! {
    /// The previous spool's file, kept for reuse. Writing to newly allocated pages is several times
    /// slower, which would hold up the program.
    static SPARE_FILE: Cell<Option<File>> = const { Cell::new(None) };
}

/// Output that the reader has not seen yet. It is kept in a file rather than on the heap, because a
/// child's peak memory can be measured only if it is above spectax's own.
struct Spool<'a> {
    reader: LineReader<'a>,
    file: File,
    bytes: usize,
    /// The stream and length of each piece of the file.
    chunks: Vec<(Stream, usize)>,
    /// The unfinished line of each stream.
    lines: [Vec<u8>; 2],
    overflowed: bool,
}

impl<'a> Spool<'a> {
    fn new(reader: LineReader<'a>) -> std::io::Result<Self> {
        let file = SPARE_FILE.take().map_or_else(dirs::unlinked_file, Ok)?;
        let lines = Default::default();
        Ok(Self { reader, file, bytes: 0, chunks: Vec::new(), lines, overflowed: false })
    }

    fn push(&mut self, stream: Stream, bytes: &[u8]) -> std::io::Result<()> {
        if self.bytes >= LARGEST_SPOOL {
            self.overflowed = true;
            self.replay()?;
        }
        match self.chunks.last_mut() {
            Some((last, length)) if *last == stream => *length += bytes.len(),
            _ => self.chunks.push((stream, bytes.len())),
        }
        self.bytes += bytes.len();
        self.file.write_all(bytes)
    }

    fn replay(&mut self) -> std::io::Result<()> {
        self.file.rewind()?;
        let mut file = BufReader::with_capacity(CHUNK, &self.file);
        for (stream, length) in self.chunks.drain(..) {
            let (line, mut chunk) =
                (&mut self.lines[stream as usize], (&mut file).take(length as u64));
            while (&mut chunk).take(LONGEST_LINE as u64).read_until(b'\n', line)? > 0 {
                if line.pop_if(|last| *last == b'\n').is_some() || line.len() >= LONGEST_LINE {
                    (self.reader)(stream, line);
                    line.clear();
                }
            }
        }
        self.bytes = 0;
        self.file.rewind()
    }

    fn finish(mut self) -> Result<bool> {
        self.replay()?;
        for (stream, line) in [Stream::Out, Stream::Err].into_iter().zip(&self.lines) {
            if !line.is_empty() {
                (self.reader)(stream, line);
            }
        }
        SPARE_FILE.set(Some(self.file));
        Ok(self.overflowed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::launch::Launcher;

    #[test]
    fn no_line_is_matched_until_the_program_has_ended() {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", "seq 500000; printf 'x\\ny' >&2; : >done"]).current_dir(&folder);
        let (mut count, mut errors) = (0, Vec::new());
        let mut read = |stream, line: &[u8]| {
            assert!(count > 0 || folder.path().join("done").exists());
            match stream {
                Stream::Out => count += 1,
                Stream::Err => return errors.extend(line),
            }
            assert_eq!(line, count.to_string().as_bytes());
        };
        let finished = Launcher::default().run(command, Duration::from_secs(60), Some(&mut read));
        assert!(finished.unwrap().warning.is_none());
        assert_eq!((count, errors), (500_000, b"xy".to_vec()));
    }
}
