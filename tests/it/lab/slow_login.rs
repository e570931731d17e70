//! A host may change between a scan's login and its first round.

use super::Lab;

#[test]
#[ignore = "needs the lab"]
fn a_handshake_from_before_a_reload_of_sshd_is_not_used() {
    let lab = Lab::up(&["web"]);
    // The scan's own sudo makes the change, once.
    lab.play(
        "web",
        r#"write /opt/roll-out 'echo Ciphers aes256-ctr,aes128-ctr > /etc/ssh/sshd_config.d/new.conf
sleep 0.2; systemctl reload ssh; sleep 0.5; rm /usr/local/bin/sudo'
           write /usr/local/bin/sudo '#!/bin/sh
/usr/bin/sudo sh /opt/roll-out < /dev/null; exec /usr/bin/sudo "$@"'
           chmod +x /usr/local/bin/sudo"#,
    );
    let scan = lab.scan(&["--probe", "sshd", "--no-history"]);
    lab.play("web", "test -e /etc/ssh/sshd_config.d/new.conf");
    let sshd = scan.service("web", "sshd");
    assert_eq!(sshd["verdict"], "in-sync", "{sshd}");
    assert!(sshd["evidence"].to_string().contains("handshake ("));
}
