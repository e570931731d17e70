//! Takes the spans of each control host by host, and gives them back one control at a time. They
//! wait in a spool, because a large fleet has millions of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::error::Result;
use crate::model::{
    ControlPolicy, ControlRecord, ControlResult, ControlSpan, ControlState, HostControl, LazyList,
    ListSource, Time,
};
use crate::spool::Spool;

/// A page holds at least this many spans of one control, unless it is the last.
const PAGE_SPANS: usize = 500;

/// The start and the end in milliseconds, the policy, and a position in [`Shared::results`].
type Span = (i64, i64, Option<usize>, usize);
/// Each host's position in [`Shared::hosts`], and its spans.
type Page = Vec<(usize, Vec<Span>)>;

#[derive(Default)]
struct Shared {
    hosts: Vec<Arc<str>>,
    results: IndexSet<Arc<ControlResult>>,
    pages: Spool<Page>,
}

#[derive(Default)]
struct Control {
    policies: Vec<ControlPolicy>,
    /// The numbers of its full pages in the spool.
    pages: Vec<usize>,
    last_page: Page,
    last_page_spans: usize,
}

#[derive(Default)]
pub struct ControlPages {
    shared: Shared,
    controls: BTreeMap<String, Control>,
}

impl ControlPages {
    /// `divide` gives the host's spans, and adds their policies to those of the control.
    pub fn add(
        &mut self,
        control: String,
        host: &Arc<str>,
        divide: impl FnOnce(&mut Vec<ControlPolicy>) -> Vec<ControlSpan>,
    ) {
        let (shared, control) = (&mut self.shared, self.controls.entry(control).or_default());
        if shared.hosts.last() != Some(host) {
            shared.hosts.push(host.clone());
        }
        let spans = Vec::from_iter(divide(&mut control.policies).into_iter().map(|span| {
            let (result, _) = shared.results.insert_full(span.result);
            (span.from.millis(), span.to.millis(), span.policy, result)
        }));
        control.last_page_spans += spans.len();
        control.last_page.push((shared.hosts.len() - 1, spans));
        if control.last_page_spans >= PAGE_SPANS {
            control.end_page(&mut shared.pages);
        }
    }

    /// Gives the controls, sorted by name.
    pub fn finish(mut self) -> Result<Vec<ControlRecord>> {
        (self.controls.values_mut()).for_each(|it| it.end_page(&mut self.shared.pages));
        self.shared.pages.check()?;
        let shared = Arc::new(self.shared);
        let records = self.controls.into_iter().map(|(name, control)| {
            let (shared, pages) = (shared.clone(), control.pages);
            ControlRecord {
                name,
                policies: control.policies,
                hosts: LazyList::Stored(Arc::new(StoredHosts { shared, pages })),
            }
        });
        Ok(records.collect())
    }
}

impl Control {
    fn end_page(&mut self, spool: &mut Spool<Page>) {
        self.pages.push(spool.push(&self.last_page));
        self.last_page.clear();
        self.last_page_spans = 0;
    }
}

/// The hosts of one control.
struct StoredHosts {
    shared: Arc<Shared>,
    pages: Vec<usize>,
}

impl ListSource<HostControl> for StoredHosts {
    fn load(&self) -> Vec<HostControl> {
        let (shared, mut hosts) = (&self.shared, Vec::new());
        let span = |&(from, to, policy, result): &Span| ControlSpan {
            from: Time::from_millis(from),
            to: Time::from_millis(to),
            policy,
            result: shared.results[result].clone(),
        };
        for page in self.pages.iter().filter_map(|&it| shared.pages.get(it)) {
            hosts.extend(page.iter().map(|(host, spans)| {
                let spans = Vec::from_iter(spans.iter().map(span));
                let state = spans.iter().map(|span| span.result.state).min();
                HostControl {
                    host: shared.hosts[*host].clone(),
                    state: state.unwrap_or(ControlState::Unobserved),
                    spans,
                }
            }));
        }
        hosts
    }

    fn read_error(&self) -> Option<String> {
        let error = self.shared.pages.check_reads().err();
        error.map(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spans_come_back_from_several_pages_in_a_file() {
        let host = |control: i64, n: i64| {
            let state = [ControlState::Covered, ControlState::Violated][(n % 2) as usize];
            let span = |at| ControlSpan {
                from: Time::from_millis(n + at),
                to: Time::from_millis(n + at + 1),
                policy: (at > 0).then_some(0),
                result: Arc::new(ControlResult::without_value(state, control.to_string())),
            };
            HostControl {
                host: format!("web{n}").into(),
                state,
                spans: (0..3).map(span).collect(),
            }
        };
        let mut pages = ControlPages::default();
        pages.shared.pages = Spool::holding(1);
        for (n, control) in (0..400).flat_map(|n| [(n, 1), (n, 0)]) {
            let HostControl { host, spans, .. } = host(control, n);
            pages.add(control.to_string(), &host, |_| spans);
        }
        assert_eq!(pages.controls["0"].pages.len(), 2);
        let controls = pages.finish().unwrap();
        for control in [0, 1] {
            let expected = Vec::from_iter((0..400).map(|n| host(control, n)));
            assert_eq!(controls[control as usize].hosts.load(), expected);
        }
    }
}
