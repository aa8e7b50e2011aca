//! Shares numbered jobs among threads, with a result that does not depend on how.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// As much as a main thread has, so that an input which compiles on one thread compiles on several.
const STACK_BYTES: usize = 8 << 20;

/// Runs one job for each of `sizes`, on this thread and `threads - 1` others, each with a state of its own.
///
/// Returns the results in order, up to the first that `has_failed`, and what `finish` makes of each state.
pub(crate) fn run<State, Done: Send, Rest: Send>(
    threads: usize,
    sizes: impl ExactSizeIterator<Item = usize>,
    (start, finish): (impl Fn() -> State + Sync, impl Fn(State) -> Rest + Sync),
    job: impl Fn(&mut State, usize) -> Done + Sync,
    has_failed: impl Fn(&Done) -> bool + Sync,
) -> (Vec<Done>, Vec<Rest>) {
    let mut order: Vec<_> = sizes.map(Reverse).zip(0..).collect();
    // Largest first, so that buffers grow only once, and no thread is left alone with a long one at the end.
    order.sort_unstable();
    let (next, end) = (AtomicUsize::new(0), AtomicUsize::new(order.len()));
    let work = || {
        let (mut state, mut results) = (start(), Vec::new());
        while let Some(&(_, number)) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            if number < end.load(Ordering::Relaxed) {
                let result = job(&mut state, number);
                if has_failed(&result) {
                    end.fetch_min(number + 1, Ordering::Relaxed);
                }
                results.push((number, result));
            }
        }
        (results, finish(state))
    };
    let (results, rests): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| spawn_elsewhere(scope, work);
        let others: Vec<_> = (1..threads.min(order.len())).map_while(spawn).collect();
        let join = |other: thread::ScopedJoinHandle<'_, _>| {
            other.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
        };
        [work()].into_iter().chain(others.into_iter().map(join)).unzip()
    });
    let mut places: Vec<_> = (0..end.into_inner()).map(|_| None).collect();
    for (number, result) in results.into_iter().flatten() {
        if let Some(place) = places.get_mut(number) {
            *place = Some(result);
        }
    }
    (places.into_iter().map(|place| place.expect("every job before the end was run")).collect(), rests)
}

/// Linux often queues a new thread behind its parent, and takes up to 15 ms to notice an idle processor. So the parent
/// lets it run, and it moves itself.
fn spawn_elsewhere<'scope, T: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<thread::ScopedJoinHandle<'scope, T>> {
    #[cfg(target_os = "linux")]
    let work = {
        let parents = rustix::thread::sched_getcpu();
        move || {
            leave_processor(parents).ok();
            work()
        }
    };
    let handle = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
    thread::yield_now();
    handle
}

/// The thread may come back to it later.
#[cfg(target_os = "linux")]
fn leave_processor(number: usize) -> rustix::io::Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    if sched_getcpu() == number && number < CpuSet::MAX_CPU {
        let allowed = sched_getaffinity(None)?;
        let mut others = allowed;
        others.unset(number);
        sched_setaffinity(None, &others)?;
        sched_setaffinity(None, &allowed)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_failure_wins_whatever_the_order_of_work() {
        for threads in 1..4 {
            let (results, _) = super::run(threads, 0..100, (|| (), drop), |_, job| job, |job| job % 30 == 29);
            assert_eq!(results, Vec::from_iter(0..30));
        }
    }
}
