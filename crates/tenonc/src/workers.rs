//! Shares numbered jobs among threads, with a result that does not depend on how.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// As much as a main thread has, so that an input which compiles on one thread compiles on several.
const STACK_BYTES: usize = 8 << 20;

/// Runs jobs `0..count`, on this thread and `threads - 1` others, each with a state of its own.
///
/// Returns the results in order, up to the first that `has_failed`, and the states.
pub(crate) fn run<State: Send, Done: Send>(
    threads: usize,
    count: usize,
    start: impl Fn() -> State + Sync,
    job: impl Fn(&mut State, usize) -> Done + Sync,
    has_failed: impl Fn(&Done) -> bool + Sync,
) -> (Vec<Done>, Vec<State>) {
    // Jobs are handed out in order, so all before one that fails have been begun, and get finished.
    let next = AtomicUsize::new(0);
    let work = || {
        let (mut state, mut results) = (start(), Vec::new());
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= count {
                return (results, state);
            }
            let result = job(&mut state, number);
            if has_failed(&result) {
                next.fetch_max(count, Ordering::Relaxed);
            }
            results.push((number, result));
        }
    };
    let (mut results, states) = thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads.min(count)).map_while(spawn).collect();
        let (mut results, state) = work();
        let mut states = vec![state];
        for other in others {
            let (theirs, state) = other.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload));
            results.extend(theirs);
            states.push(state);
        }
        (results, states)
    });
    results.sort_unstable_by_key(|result| result.0);
    let end = results.iter().position(|result| has_failed(&result.1)).map_or(count, |failed| failed + 1);
    (results.into_iter().take(end).map(|result| result.1).collect(), states)
}
