//! Takes a document, and chooses the hosts that the page lists. A browser cannot hold every host of
//! a very large fleet.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::model::Severity;
use crate::report::document::Document;
use crate::report::entry::{Effect, Entry, State};
use crate::report::phrases::count;
use crate::report::totals::sentence;

const MAX_HOSTS: usize = 10_000;
const MAX_ENTRIES: usize = 120_000;

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Fails,
    Unchecked,
    Open,
    Past,
    None,
}

impl Urgency {
    fn of(entry: &Entry) -> Self {
        match (entry.effect, entry.state) {
            (Some(Effect::Fails), _) => Self::Fails,
            (Some(Effect::Doubtful), _) | (_, State::Unknown) => Self::Unchecked,
            (_, State::Stale | State::Failed) => Self::Open,
            (_, State::Closed | State::Unobserved) => Self::Past,
            _ => Self::None,
        }
    }

    fn text(self) -> &'static str {
        match self {
            Self::Fails => "with findings that fail the run",
            Self::Unchecked => "not fully checked",
            Self::Open => "with open findings that do not fail the run",
            Self::Past => "with only closed windows or earlier times not observed",
            Self::None => "with no finding",
        }
    }
}

pub struct Selection {
    /// For each host of the document, whether the page lists it.
    pub is_listed: Vec<bool>,
    left_out: BTreeMap<Urgency, usize>,
}

impl Selection {
    pub fn of(document: &Document) -> Self {
        let mut hosts = Vec::from_iter(document.hosts().enumerate().map(|(at, host)| {
            let entries = host.entries_in_brief();
            let ranks = entries
                .iter()
                .map(|it| (Urgency::of(it), Reverse(it.severity)));
            let rank = ranks
                .min()
                .unwrap_or((Urgency::None, Reverse(None::<Severity>)));
            (rank, at, entries.len())
        }));
        hosts.sort_unstable();
        let mut selection = Self {
            is_listed: vec![false; hosts.len()],
            left_out: BTreeMap::new(),
        };
        let mut entries = 0;
        for (n, ((urgency, _), at, own)) in hosts.into_iter().enumerate() {
            match n < MAX_HOSTS && entries < MAX_ENTRIES {
                true => selection.is_listed[at] = true,
                false => *selection.left_out.entry(urgency).or_default() += 1,
            }
            entries += own;
        }
        selection
    }

    /// Says what the page leaves out and how to get it, if it leaves out anything.
    pub fn notice(&self) -> Option<String> {
        let (all, left_out) = (self.is_listed.len(), self.left_out.values().sum::<usize>());
        let kinds = self.left_out.iter().map(|(it, &n)| (it.text(), n));
        (left_out > 0).then(|| {
            format!(
                "The incidents, lists and search below cover the {} most urgent of {}. They leave \
                 out {}. The totals above count every host. --format csv and --format json have \
                 every host, and --limit makes a page for some of them.",
                all - left_out,
                count(all, "host"),
                sentence(count(left_out, "host"), kinds)
            )
        })
    }
}
