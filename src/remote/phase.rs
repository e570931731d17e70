//! Takes work that asks a host questions, and says which phase those questions belong to.

use std::cell::Cell;
use std::future::poll_fn;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Label {
    pub name: &'static str,
    pub position: Position,
}

/// Where a phase stands in relation to the recheck of the files' times.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Position {
    #[default]
    Other,
    /// Often only the recheck follows a round of this phase.
    Late,
    Recheck,
}

thread_local! {
    static CURRENT: Cell<Label> = Cell::default();
}

/// Runs `work` as a phase. Within another phase, the inner one counts.
pub fn labelled<T>(label: Label, work: impl Future<Output = T>) -> impl Future<Output = T> {
    // On the heap, a phase takes memory only while it runs.
    let mut work = Box::pin(work);
    poll_fn(move |context| {
        let outer = CURRENT.replace(label);
        let progress = work.as_mut().poll(context);
        CURRENT.set(outer);
        progress
    })
}

/// The phase of the caller. Its name is empty outside any phase.
pub fn current() -> Label {
    CURRENT.get()
}
