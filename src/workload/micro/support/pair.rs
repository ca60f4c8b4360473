//! Places the two ends of a two-sided probe on CPUs.

use std::time::Duration;

use anyhow::Result;

use super::repeat::Batches;
use crate::base::error::{nearest, unavailable, usage};
use crate::launch::affinity::pin;
use crate::workload::{Args, Context, Param, Probe, Type, param};

pub const CPUS: Param = param(
    "cpus",
    Type::Word,
    "same",
    "Where the two ends run: `same` hardware thread, `sibling` threads of a core, another \
           `core`, another `socket`, or two CPU numbers such as `2+3`",
);

const NAMED: [(&str, Distance); 4] = [
    ("same", Distance::Same),
    ("sibling", Distance::Sibling),
    ("core", Distance::Core),
    ("socket", Distance::Socket),
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Distance {
    Same,
    Sibling,
    Core,
    Socket,
}

#[derive(Debug, PartialEq)]
enum Placement {
    Distance(Distance),
    Exactly(usize, usize),
}

/// The place of a CPU in the topology. `core` is the list of its core's threads, which unlike
/// `core_id` is unique.
#[derive(Debug)]
struct Location {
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

/// Checks the parameter `cpus` of a probe whose two ends both keep running, and so cannot share a
/// CPU.
pub fn check_apart(args: &Args) -> Result<()> {
    let is_shared = match parse(args.text(CPUS.name)?)? {
        Placement::Distance(apart) => apart == Distance::Same,
        Placement::Exactly(mine, theirs) => mine == theirs,
    };
    match is_shared {
        true => Err(usage("cpus: both ends have to run at once: give sibling, core or socket")),
        false => Ok(()),
    }
}

impl Pair {
    /// Chooses both CPUs, and moves the calling thread to the first.
    pub fn pin(args: &Args, context: &Context) -> Result<Self> {
        let cpus = match (parse(args.text(CPUS.name)?)?, context.cpu) {
            (Placement::Exactly(mine, theirs), _) => (mine, theirs),
            (Placement::Distance(Distance::Same), _) => return Ok(Self::together(context)),
            (Placement::Distance(apart), first) => {
                let locations: Vec<Location> =
                    context.allowed_cpus.iter().filter_map(location).collect();
                choose(apart, first, &locations)?
            }
        };
        pin(cpus.0)?;
        Ok(Self(Some(cpus)))
    }

    pub fn partner(self) -> Option<usize> {
        self.0.map(|(_, theirs)| theirs)
    }

    /// Leaves both ends on the worker's CPU.
    pub fn together(context: &Context) -> Self {
        Self(context.cpu.map(|cpu| (cpu, cpu)))
    }

    /// The probe, with a warning if its ends are not where they were meant to be.
    pub fn into_probe(
        self,
        probe: Batches<impl FnMut(u64) -> Result<Duration> + 'static>,
    ) -> Result<Box<dyn Probe>> {
        let unpinned =
            "Threads cannot be pinned here, so the scheduler placed both ends of two-sided probes.";
        probe.warning(self.0.is_none().then_some(unpinned)).ready()
    }
}

fn parse(text: &str) -> Result<Placement> {
    if let Some((_, apart)) = NAMED.iter().find(|(name, _)| *name == text) {
        return Ok(Placement::Distance(*apart));
    }
    let numbers = text.split_once('+').and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    numbers.map(|(mine, theirs)| Placement::Exactly(mine, theirs)).ok_or_else(|| {
        let hint = match nearest(text, NAMED.map(|(name, _)| name)) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "give same, sibling, core, socket, or two CPU numbers such as 2+3".into(),
        };
        usage(format!("cpus: unknown value `{text}`: {hint}"))
    })
}

fn location(&cpu: &usize) -> Option<Location> {
    let (core, socket) = crate::state::system::core_and_socket(cpu)?;
    Some(Location { cpu, core, socket })
}

/// Two CPUs at this distance, of which one is `first` if possible.
fn choose(apart: Distance, first: Option<usize>, locations: &[Location]) -> Result<(usize, usize)> {
    let distance = |a: &Location, b: &Location| match () {
        () if a.cpu == b.cpu => Distance::Same,
        () if a.socket != b.socket => Distance::Socket,
        () if a.core != b.core => Distance::Core,
        () => Distance::Sibling,
    };
    let neighbour = |a: &Location| {
        let fitting = locations.iter().filter(|b| distance(a, b) == apart);
        fitting.min_by_key(|b| b.cpu.abs_diff(a.cpu)).map(|b| (a.cpu, b.cpu))
    };
    let preferred = locations.iter().filter(|location| Some(location.cpu) == first);
    preferred.chain(locations.iter().rev()).find_map(neighbour).ok_or_else(|| {
        unavailable(match apart {
            _ if locations.is_empty() => "this system does not show how its CPUs are laid out",
            Distance::Same | Distance::Sibling => "no available CPU has an SMT sibling",
            Distance::Core => "no socket has two available cores",
            Distance::Socket => "only one socket is available",
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn locations(layout: &[(&str, &str)]) -> Vec<Location> {
        let location = |(cpu, &(core, socket)): (usize, &(&str, &str))| Location {
            cpu,
            core: core.into(),
            socket: socket.into(),
        };
        layout.iter().enumerate().map(location).collect()
    }

    #[test]
    fn each_distance_finds_its_cpu() {
        let half = [("0,4", "0"), ("1,5", "0"), ("2,6", "1"), ("3,7", "1")];
        let locations = locations(&[half, half].concat());
        for (apart, partner) in [(Distance::Sibling, 3), (Distance::Core, 6), (Distance::Socket, 5)]
        {
            assert_eq!(choose(apart, Some(7), &locations).unwrap(), (7, partner));
        }
    }

    #[test]
    fn a_hybrid_cpu_moves_to_a_core_with_siblings_and_has_no_second_socket() {
        let locations = locations(&[("0-1", "0"), ("0-1", "0"), ("2", "0")]);
        assert_eq!(choose(Distance::Sibling, Some(2), &locations).unwrap(), (1, 0));
        assert!(
            choose(Distance::Socket, Some(2), &locations)
                .unwrap_err()
                .to_string()
                .contains("socket")
        );
    }

    #[test]
    fn placements_are_names_or_two_numbers() {
        assert_eq!(parse("2+3").unwrap(), Placement::Exactly(2, 3));
        assert!(parse("sibbling").unwrap_err().to_string().contains("did you mean `sibling`"));
        assert!(["", "2", "2+", "-1+0", "1+2+3"].iter().all(|text| parse(text).is_err()));
    }
}
