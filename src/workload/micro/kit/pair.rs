//! Places the two ends of a two-sided probe on CPUs.

use std::time::Duration;

use anyhow::Result;

use super::cpus::pin;
use super::repeat::Batches;
use crate::base::error::{nearest, unavailable, usage};
use crate::workload::{Args, Context, Param, Probe, Type};

pub const CPUS: Param = Param {
    name: "cpus",
    kind: Type::Word,
    default: "same",
    help: "Where the two ends run: `same` hardware thread, `sibling` threads of a core, another \
           `core`, another `socket`, or two CPU numbers such as `2+3`",
};

const NAMED: [(&str, Apart); 4] = [
    ("same", Apart::Same),
    ("sibling", Apart::Sibling),
    ("core", Apart::Core),
    ("socket", Apart::Socket),
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Apart {
    Same,
    Sibling,
    Core,
    Socket,
}

#[derive(Debug, PartialEq)]
enum Wanted {
    Apart(Apart),
    Exactly(usize, usize),
}

/// Where a CPU is. `core` is the list of its core's threads, which unlike `core_id` is unique.
#[derive(Debug)]
struct Seat {
    cpu: usize,
    core: String,
    socket: String,
}

/// The CPUs of the calling thread and of its partner; `None` where threads cannot be pinned.
#[derive(Debug, Clone, Copy)]
pub struct Pair(Option<(usize, usize)>);

pub fn check(args: &Args) -> Result<()> {
    parse(args.text(CPUS.name)?).map(drop)
}

impl Pair {
    /// Chooses both CPUs, and moves the calling thread to the first.
    pub fn take(args: &Args, context: &Context) -> Result<Self> {
        let cpus = match (parse(args.text(CPUS.name)?)?, context.cpu) {
            (Wanted::Exactly(mine, theirs), _) => (mine, theirs),
            (Wanted::Apart(Apart::Same), _) => return Ok(Self::together(context)),
            (Wanted::Apart(apart), home) => {
                let seats: Vec<Seat> = context.allowed_cpus.iter().filter_map(seat).collect();
                choose(apart, home, &seats)?
            }
        };
        pin(cpus.0)?;
        Ok(Self(Some(cpus)))
    }

    pub fn partner(self) -> Option<usize> {
        self.0.map(|(_, theirs)| theirs)
    }

    /// Both ends stay where the worker is.
    pub fn together(context: &Context) -> Self {
        Self(context.cpu.map(|cpu| (cpu, cpu)))
    }

    /// The probe, with a warning if its ends are not where they were meant to be.
    pub fn noted(
        self,
        probe: Batches<impl FnMut(u64) -> Result<Duration> + 'static>,
    ) -> Result<Box<dyn Probe>> {
        let unpinned =
            "Threads cannot be pinned here, so the scheduler placed both ends of two-sided probes.";
        probe.warning(self.0.is_none().then_some(unpinned)).ready()
    }
}

fn parse(text: &str) -> Result<Wanted> {
    if let Some((_, apart)) = NAMED.iter().find(|(name, _)| *name == text) {
        return Ok(Wanted::Apart(*apart));
    }
    let numbers = text.split_once('+').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    numbers.map(|(mine, theirs)| Wanted::Exactly(mine, theirs)).ok_or_else(|| {
        let hint = match nearest(text, NAMED.map(|(name, _)| name)) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "give same, sibling, core, socket, or two CPU numbers such as 2+3".into(),
        };
        usage(format!("cpus: unknown value `{text}`: {hint}"))
    })
}

fn seat(&cpu: &usize) -> Option<Seat> {
    let read = |name| {
        std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/{name}")).ok()
    };
    Some(Seat { cpu, core: read("thread_siblings_list")?, socket: read("physical_package_id")? })
}

/// Two CPUs that are so far apart, starting from `home` if it has such a neighbour.
fn choose(apart: Apart, home: Option<usize>, seats: &[Seat]) -> Result<(usize, usize)> {
    let distance = |a: &Seat, b: &Seat| match () {
        () if a.cpu == b.cpu => Apart::Same,
        () if a.socket != b.socket => Apart::Socket,
        () if a.core != b.core => Apart::Core,
        () => Apart::Sibling,
    };
    let neighbour = |a: &Seat| {
        let fitting = seats.iter().filter(|b| distance(a, b) == apart);
        fitting.min_by_key(|b| b.cpu.abs_diff(a.cpu)).map(|b| (a.cpu, b.cpu))
    };
    let at_home = seats.iter().filter(|seat| Some(seat.cpu) == home);
    at_home.chain(seats.iter().rev()).find_map(neighbour).ok_or_else(|| {
        unavailable(match apart {
            _ if seats.is_empty() => "this system does not show how its CPUs are laid out",
            Apart::Same | Apart::Sibling => "no CPU on offer has an SMT sibling",
            Apart::Core => "no socket has two cores on offer",
            Apart::Socket => "only one socket is on offer",
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seats(layout: &[(&str, &str)]) -> Vec<Seat> {
        let seat = |(cpu, &(core, socket)): (usize, &(&str, &str))| Seat {
            cpu,
            core: core.into(),
            socket: socket.into(),
        };
        layout.iter().enumerate().map(seat).collect()
    }

    #[test]
    fn each_distance_finds_its_cpu() {
        let half = [("0,4", "0"), ("1,5", "0"), ("2,6", "1"), ("3,7", "1")];
        let seats = seats(&[half, half].concat());
        for (apart, partner) in [(Apart::Sibling, 3), (Apart::Core, 6), (Apart::Socket, 5)] {
            assert_eq!(choose(apart, Some(7), &seats).unwrap(), (7, partner));
        }
    }

    #[test]
    fn a_hybrid_cpu_moves_to_a_core_with_siblings_and_has_no_second_socket() {
        let seats = seats(&[("0-1", "0"), ("0-1", "0"), ("2", "0")]);
        assert_eq!(choose(Apart::Sibling, Some(2), &seats).unwrap(), (1, 0));
        assert!(choose(Apart::Socket, Some(2), &seats).unwrap_err().to_string().contains("socket"));
    }

    #[test]
    fn placements_are_names_or_two_numbers() {
        assert_eq!(parse("2+3").unwrap(), Wanted::Exactly(2, 3));
        assert!(parse("sibbling").unwrap_err().to_string().contains("did you mean `sibling`"));
        assert!(["", "2", "2+", "-1+0", "1+2+3"].iter().all(|text| parse(text).is_err()));
    }
}
