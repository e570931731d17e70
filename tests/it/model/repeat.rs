//! A repeat scan takes over the earlier facts of a clean service whose files and process are
//! unchanged, so it misses the loads in between. That must change no verdict and no window.

use confgap::model::{ServiceFacts, Verdict};

use super::*;

/// What the collector checks before it reuses facts. Workers, pid files and logs are left out, as for
/// a service whose loads show only in the journal.
fn is_unchanged(earlier: &Facts, now: &Facts) -> bool {
    let inputs = |it: &ServiceFacts| {
        let pid = it.process.as_ref().map(|it| it.pid);
        (pid, it.files.clone(), it.folders.clone())
    };
    let clock_step = now.system.booted_at - earlier.system.booted_at;
    inputs(&earlier.services[0]) == inputs(&now.services[0])
        && clock_step.num_milliseconds().abs() <= 100
        && (now.now - earlier.now).num_days() < 1
}

#[test]
fn a_repeat_scan_gives_the_verdicts_and_windows_of_a_full_one() {
    let (full, repeat) = (Bench::without_database(), Bench::without_database());
    let reuses = Cell::new(0);
    let outcome = runner(1000).run(&(setups(), plays(20)), |(setup, steps)| {
        let (mut host, mut cached) = (Host::new(setup), None::<Facts>);
        full.begin();
        repeat.begin();
        for facts in steps.iter().filter_map(|&step| host.play(step)) {
            let read = cached
                .take()
                .filter(|earlier| is_unchanged(earlier, &facts));
            reuses.set(reuses.get() + usize::from(read.is_some()));
            let read = read.unwrap_or_else(|| facts.clone());
            let reused = Facts {
                services: read.services.clone(),
                ..facts.clone()
            };
            let (ours, theirs) = (repeat.with_history(&reused), full.with_history(&facts));
            cached = (ours.verdict == Verdict::InSync).then_some(read);
            let told = |it: Finding| (it.verdict, it.remedy, it.window, it.closed_windows);
            prop_assert_eq!(told(ours), told(theirs));
        }
        Ok(())
    });
    conclude(outcome);
    assert!(reuses.get() > 100, "only {reuses:?} scans reused facts");
}
