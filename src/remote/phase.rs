//! Takes work that asks a host questions, and names the phase that those questions belong to.

use std::cell::Cell;
use std::future::poll_fn;

thread_local! {
    static CURRENT: Cell<&'static str> = const { Cell::new("") };
}

/// Runs `work` as the phase `name`. Within another phase, the inner name counts.
pub fn named<T>(name: &'static str, work: impl Future<Output = T>) -> impl Future<Output = T> {
    // On the heap, a phase takes memory only while it runs.
    let mut work = Box::pin(work);
    poll_fn(move |context| {
        let outer = CURRENT.replace(name);
        let progress = work.as_mut().poll(context);
        CURRENT.set(outer);
        progress
    })
}

/// The phase of the caller. It is empty outside any phase.
pub fn current() -> &'static str {
    CURRENT.get()
}
