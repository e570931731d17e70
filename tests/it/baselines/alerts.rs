//! Drift is announced as drift, and only a scan that looks for it can resolve it.

use super::*;
use crate::alerts::servers::Server;

#[test]
fn drift_is_told_once_and_resolved_only_by_a_scan_with_baselines() {
    let (site, server) = (Site::saved(), Server::http());
    let hook = format!("{{type: webhook, url: '{}'}}", server.url());
    site.write(
        "confgap.yml",
        &format!("alerts: {{destinations: {{hook: {hook}}}}}"),
    );
    site.put("app.conf", "by hand\n");
    site.drift(2);
    site.drift(2);
    let [new] = server.take_json().try_into().unwrap();
    has(
        new["title"].as_str().unwrap(),
        &["differs from the baseline"],
    );
    assert_eq!(new["baseline"], true);

    site.put("app.conf", "by hand again\n");
    site.drift(2);
    site.drift(2);
    let [more] = server.take_json().try_into().unwrap();
    assert_eq!(
        (&more["event"], &more["incident"]),
        (&new["event"], &new["incident"])
    );

    site.ends(0, "scan --probe-dir idle --probe idle");
    site.ends(0, "baseline accept --reason fine");
    site.ends(0, "scan --probe-dir idle --probe idle");
    assert_eq!(server.take(), []);
    site.drift(0);
    let [resolved] = server.take_json().try_into().unwrap();
    assert_eq!(resolved["event"], "resolved");
    assert_eq!(resolved["hosts"][0]["window"]["ended_by"], "accepted");
}
