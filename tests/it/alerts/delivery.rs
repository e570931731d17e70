//! Slack and webhooks: failures, pauses, limits and hostile text.

use std::time::{Duration, Instant};

use super::*;

fn two_incidents() -> Vec<HostReport> {
    vec![edited("web1"), host("db1", vec![stale("sshd", &["/s"])])]
}

#[test]
fn what_was_not_delivered_is_sent_by_the_next_scan_in_order() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    server.answer(&["500 Oops"]);
    assert_eq!(
        rig.scan(vec![edited("web1")]),
        "alerts to hook: 1 not sent, and kept for the next scan: \
         it answered 500 Internal Server Error"
    );
    let refused = only(&server);

    server.answer(&[&format!("307 Moved\r\nLocation: {}", server.url())]);
    assert!(rig.scan(vec![reloaded("web1")]).contains("2 not sent"));
    assert_eq!(only(&server), refused);

    assert_eq!(rig.scan(vec![]), "");
    let [new, resolved] = server.take_json().try_into().unwrap();
    assert_eq!((new, &resolved["event"]), (refused, &json!("resolved")));
    rig.scan(vec![]);
    assert_eq!(server.take(), []);
}

#[test]
fn one_dead_destination_holds_up_no_other() {
    let server = Server::http();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let rig = Rig::new(json!({
        "dead": {"type": "slack", "url": format!("http://{}/SECRET", closed.local_addr().unwrap())},
        "unset": {"type": "slack", "url_env": "CONFGAP_TEST_UNSET"},
        "alive": {"type": "webhook", "url": server.url(), "token": "SECRET-token"},
    }));
    let warnings = rig.scan(vec![edited("web1")]);
    assert!(warnings.contains("Connection refused"), "{warnings}");
    assert!(
        warnings.contains("$CONFGAP_TEST_UNSET is not set"),
        "{warnings}"
    );
    let [(head, _)] = server.take().try_into().unwrap();
    assert!(
        head.contains("authorization: Bearer SECRET-token\r\n"),
        "{head}"
    );
}

#[test]
fn retry_after_is_waited_for_or_kept_by_later_scans() {
    let server = Server::http();
    let rig = Rig::to("slack", &server);
    server.answer(&["429 Slow\r\nRetry-After: 1"]);
    let began = Instant::now();
    assert_eq!(rig.scan(vec![edited("web1")]), "");
    assert!(began.elapsed() >= Duration::from_secs(1));
    assert_eq!(server.take().len(), 2);

    server.answer(&["503 Later\r\nRetry-After: 99999999999999"]);
    for _ in 0..2 {
        assert!(
            rig.scan(vec![reloaded("web1")])
                .contains("asked for a pause until")
        );
    }
    assert_eq!(server.take().len(), 1);
}

#[test]
fn a_refused_message_blocks_no_other_and_is_given_up_after_a_week() {
    for (days, expected, again) in [(6, "1 not sent", 1), (8, "gave up on", 0)] {
        let server = Server::http();
        let rig = Rig::to("webhook", &server);
        let mut first = scan(two_incidents());
        first.sweep.finished_at = Time::now() - chrono::TimeDelta::days(days);
        server.answer(&["400 No"]);
        assert!(rig.run(first, None).contains(expected));
        assert_eq!(server.take().len(), 2);
        rig.scan(two_incidents());
        assert_eq!(server.take().len(), again);
    }
}

#[test]
fn an_interrupted_scan_leaves_its_news_for_the_next() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    let mut stopped = scan(vec![edited("web1")]);
    stopped.sweep.interrupted = true;
    rig.run(stopped, None);
    assert_eq!(server.take(), []);
    rig.scan(vec![]);
    assert_eq!(only(&server)["event"], "new");
}

#[test]
fn scans_at_the_same_time_send_each_alert_once() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    rig.scan(vec![]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(rig.scan(two_incidents()), ""));
        }
    });
    assert_eq!(server.take().len(), 2);
}

#[test]
fn a_full_outbox_keeps_what_is_severe() {
    let server = Server::http();
    let rig = Rig::to("webhook", &server);
    let own = |n| {
        host(
            &format!("web{n}"),
            vec![stale("nginx", &[&format!("/{n}")])],
        )
    };
    let mut hosts: Vec<_> = (0..1001).map(own).collect();
    hosts.push(host(
        "db1",
        vec![exposing(stale("sshd", &[]), Severity::High, Some("x"))],
    ));
    server.answer(&["500 Oops"]);
    let warnings = rig.scan(hosts);
    assert!(
        warnings.contains("2 dropped") && warnings.contains("1000 not sent"),
        "{warnings}"
    );
    assert_eq!(server.take_titles(), ["[high] sshd is stale on db1"]);
}

#[test]
fn a_large_hostile_incident_stays_text_and_within_the_limits() {
    let (slack, hook) = (Server::http(), Server::http());
    let rig = Rig::new(json!({
        "slack": {"type": "slack", "url": slack.url()},
        "hook": {"type": "webhook", "url": hook.url()},
    }));
    let hostile = "<!channel> <https://x.example|a> \"}\u{1b}[2J\n*b* & 🔥";
    let paths: Vec<String> = (0..12)
        .map(|n| format!("/{n}{}", "<".repeat(300)))
        .collect();
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    let finding = exposing(stale("nginx", &paths[..1]), Severity::High, Some(hostile));
    let mut hosts: Vec<_> = (0..2000)
        .map(|n| host(&format!("<@U>{n}"), vec![finding.clone()]))
        .collect();
    hosts.push(host(hostile, vec![stale("sshd", &paths)]));
    assert_eq!(rig.scan(hosts), "");

    let messages = slack.take_json();
    assert_eq!(messages.len(), 2);
    for message in &messages {
        assert!(!message.to_string().contains(['<', '>']), "{message}");
        assert_eq!(message["mrkdwn"], false);
        for block in message["blocks"].as_array().unwrap() {
            let text = block["text"]["text"].as_str().unwrap();
            assert_eq!(block["text"]["type"], "plain_text");
            assert!(text.encode_utf16().count() <= 3000 && !text.contains('\u{1b}'));
        }
    }
    let text = messages[0]["blocks"][1]["text"]["text"].as_str().unwrap();
    let listed = text.matches(": since 2026-08-11 11:00:00 UTC").count();
    assert!(listed > 10 && text.contains(&format!("and {} more hosts", 2000 - listed)));
    assert!(text.starts_with("Exposed: &lt;!channel&gt;"), "{text}");

    let bodies = hook.take();
    assert!((240_000..=250_000).contains(&bodies[0].1.len()));
    let [large, small] = [0, 1].map(|n| serde_json::from_str::<Value>(&bodies[n].1).unwrap());
    assert_eq!(large["host_count"], 2000);
    assert_eq!(
        (hosts_of(&small), &small["paths"][9]),
        (vec![hostile], &json!("and 3 more"))
    );
}
