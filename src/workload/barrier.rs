//! A barrier before each timed part, so that no copy is timed while another still sets up.

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::launch::Finished;
use crate::state::KernelFiles;
use crate::state::kernel_files::CpuTimes;

/// A barrier that, unlike the standard one, a member can leave, so that a copy that fails does not
/// hold up the others.
#[derive(Default)]
pub(super) struct Barrier {
    state: Mutex<BarrierState>,
    opened: Condvar,
}

#[derive(Default)]
struct BarrierState {
    members: usize,
    waiting: usize,
    /// The members that are inside the timed part.
    running: usize,
    openings: u64,
    round: Round,
}

/// One timed part of all the copies.
#[derive(Default)]
pub(super) struct Round {
    /// From the first start to the last end.
    pub span: Option<(Instant, Instant)>,
    pub before: Option<CpuTimes>,
    pub after: Option<CpuTimes>,
}

impl Barrier {
    fn lock(&self) -> MutexGuard<'_, BarrierState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn last_round(&self) -> Round {
        std::mem::take(&mut self.lock().round)
    }

    fn open_if_full(&self, state: &mut BarrierState) {
        if state.waiting > 0 && state.waiting == state.members {
            state.running = std::mem::take(&mut state.waiting);
            state.openings += 1;
            state.round = Round { before: KernelFiles::live().cpu_times(), ..Round::default() };
            self.opened.notify_all();
        }
    }
}

/// A copy's membership of a barrier, which ends when this value is dropped.
pub(super) struct Member(Arc<Barrier>);

thread_local! {
    static MEMBER: RefCell<Option<Member>> = const { RefCell::new(None) };
}

impl Member {
    pub fn join(barrier: &Arc<Barrier>) -> Self {
        barrier.lock().members += 1;
        Self(Arc::clone(barrier))
    }

    pub fn during<R>(self, work: impl FnOnce() -> R) -> R {
        MEMBER.set(Some(self));
        let result = work();
        MEMBER.take();
        result
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.members -= 1;
        self.0.open_if_full(&mut state);
    }
}

/// In a copy's thread, waits until every copy is about to be timed, and gives that moment.
pub(super) fn line_up() -> Option<Instant> {
    MEMBER.with_borrow(|member| {
        let Member(barrier) = member.as_ref()?;
        let mut state = barrier.lock();
        let before = state.openings;
        state.waiting += 1;
        barrier.open_if_full(&mut state);
        drop(barrier.opened.wait_while(state, |state| state.openings == before));
        Some(Instant::now())
    })
}

/// Ends the timed part that [`line_up`] began. If `program` is given, its own start and end are
/// used, since they are more exact.
pub(super) fn finish(began: Instant, program: Option<&Finished>) {
    let (start, end) =
        program.map_or((began, Instant::now()), |run| (run.started, run.started + run.wall));
    MEMBER.with_borrow(|member| {
        let Some(Member(barrier)) = member else { return };
        let mut state = barrier.lock();
        let (first, last) = state.round.span.unwrap_or((start, end));
        state.round.span = Some((first.min(start), last.max(end)));
        state.running -= 1;
        if state.running == 0 {
            state.round.after = KernelFiles::live().cpu_times();
        }
    });
}
