//! What to watch, and how.

use std::time::Duration;

use crate::state::cgroup::Cgroup;

#[derive(Debug)]
pub struct Request {
    /// What a reader calls the subject, such as "unit redis".
    pub name: String,
    pub subject: Subject,
    pub by: Option<By>,
    /// The longest that the watch may last.
    pub limit: Option<Duration>,
    /// Count every system call, whatever that costs the subject.
    pub exact: bool,
    /// This watch is one of an endless series, so it gives up precision to use less CPU time.
    #[cfg_attr(not(linux), allow(dead_code))]
    pub repeated: bool,
}

#[derive(Debug)]
pub enum Subject {
    /// A program to start, and its arguments.
    Command(Vec<String>),
    /// Running processes, each with its descendants.
    Processes(Vec<u32>),
    /// A cgroup, with those below it.
    Cgroup(Cgroup),
    Machine,
}

/// What the cost is divided among.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// Every cgroup of the machine; needs --system
    Cgroup,
    /// Every process of the workload
    Process,
    /// System calls, with their sizes and kinds of descriptor
    Call,
    /// The call stacks that make the system calls
    Caller,
}
