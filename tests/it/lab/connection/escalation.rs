use confgap::model::Stage::Become;
use serde_json::{Value, json};

use super::{Setting, check, check_both, count, session};
use crate::transport::exercise;

const CONTROLLER: &str =
    "printf 'Host *\\n HostName 10.77.1.1\\n HostKeyAlias 10.77.1.1\\n' > .ssh/config";

const HOST: &str = r#"
for name in asks wrong tty ttyasks none narrow noisy; do user "$name"; done
user csh /usr/bin/tcsh; user fish /usr/bin/fish
echo 'root:root-pw' | chpasswd -c SHA256
write /etc/sudoers.d/test 'Defaults:tty,ttyasks,csh requiretty
Defaults:tty use_pty
Defaults:ttyasks !use_pty
Defaults timestamp_timeout=0
Defaults:asks lecture=always
asks,wrong,ttyasks,csh,fish,noisy ALL=(ALL) ALL
tty ALL=(ALL) NOPASSWD: ALL
narrow ALL=(ALL) NOPASSWD: /usr/bin/id'
write /etc/doas.conf 'permit nopass ops
permit asks
permit wrong'
write /home/noisy/.bashrc 'head -c 50000 /dev/urandom; echo oops >&2; printf "Password: "; set -x'
write /home/csh/.cshrc 'echo welcome'
mount --bind -o ro /tmp /tmp
serve 2200; serve 2201 PermitTTY=no
"#;

fn by(method: &str, user: &str, password: &str) -> Value {
    json!({
        "ansible_port": 2200,
        "ansible_user": user,
        "ansible_become": true,
        "ansible_become_method": method,
        "ansible_become_password": password,
    })
}

fn and(mut vars: Value, name: &str, value: &str) -> Value {
    vars[format!("ansible_{name}")] = json!(value);
    vars
}

#[test]
#[ignore = "needs the lab"]
fn every_way_to_become() {
    let setting = Setting {
        test: "escalation::every_way_to_become",
        controller: CONTROLLER,
        hosts: &[HOST],
    };
    setting.run(async {
        methods().await;
        refusals().await;
        shells().await;
    });
}

async fn methods() {
    let root = |vars| ("a", vars, Ok("root"));
    check_both(&[
        root(by("sudo", "ops", "")),
        root(by("sudo", "ops", "never asked for")),
        root(by("sudo", "asks", "asks-pw")),
        root(by("sudo", "tty", "")),
        root(by("sudo", "ttyasks", "ttyasks-pw")),
        root(by("sudo", "csh", "csh-pw")),
        root(by("sudo", "fish", "fish-pw")),
        root(by("sudo", "noisy", "noisy-pw")),
        root(and(by("sudo", "asks", "asks-pw"), "become_flags", "-i -n")),
        root(by("su", "none", "root-pw")),
        root(and(by("su", "fish", "root-pw"), "become_flags", "-")),
        root(and(by("su", "ops", ""), "become_exe", "sudo su -")),
        root(by("doas", "ops", "")),
        root(by("doas", "asks", "asks-pw")),
        (
            "a",
            and(by("sudo", "ops", ""), "become_user", "nobody"),
            Ok("nobody"),
        ),
        (
            "a",
            and(by("su", "ops", "csh-pw"), "become_user", "csh"),
            Ok("csh"),
        ),
        (
            "a",
            and(by("su", "ops", "fish-pw"), "become_user", "fish"),
            Ok("fish"),
        ),
        (
            "a",
            and(by("sudo", "none", ""), "become_user", "none"),
            Ok("none"),
        ),
    ])
    .await;
}

async fn refusals() {
    let refused = |vars, words| ("a", vars, Err((Become, words)));
    let cases = [
        refused(by("sudo", "asks", ""), "sudo needs a password"),
        refused(by("su", "asks", ""), "su needs a password"),
        refused(by("doas", "asks", ""), "doas needs a password"),
        refused(by("sudo", "wrong", "guess"), "sudo refused the password"),
        refused(by("su", "wrong", "guess"), "su refused the password"),
        refused(by("doas", "wrong", "guess"), "doas refused the password"),
        refused(by("sudo", "asks", "a\nb"), "more than one line"),
        refused(
            by("sudo", "none", "none-pw"),
            "does not allow a shell as root",
        ),
        refused(
            by("sudo", "narrow", "narrow-pw"),
            "does not allow a shell as root",
        ),
        refused(by("doas", "none", ""), "does not allow a shell as root"),
        refused(
            and(by("sudo", "ops", ""), "become_user", "x; id"),
            "unknown user x; id",
        ),
        refused(
            and(by("sudo", "ops", ""), "become_exe", "/opt/sudo"),
            "not installed",
        ),
        refused(
            and(by("sudo", "tty", ""), "port", "2201"),
            "needs a terminal",
        ),
    ];
    check_both(&cases).await;
    let tries = count(
        "a",
        "journalctl --sync; journalctl -t sudo",
        "wrong : 1 incorrect",
    );
    assert_eq!(tries.await, 2);
}

/// The framing holds on pipes and on terminals, under each `sh` that hosts have.
async fn shells() {
    for vars in [by("sudo", "noisy", "noisy-pw"), by("sudo", "tty", "")] {
        exercise(session("openssh", "a", vars).await).await;
    }
    for vars in [by("su", "none", "root-pw"), by("doas", "asks", "asks-pw")] {
        exercise(session("builtin", "a", vars).await).await;
    }
    let mut root = session("builtin", "a", by("sudo", "ops", "")).await;
    for shell in ["dash", "bash", "busybox"] {
        let busybox = "ln -s /usr/bin/busybox /usr/local/bin/stty";
        let more = if shell == "busybox" { busybox } else { "true" };
        let link = format!("ln -sf {shell} /usr/bin/sh && {more} && readlink /bin/sh");
        assert_eq!(
            root.run(&link).await.unwrap().trim_ascii(),
            shell.as_bytes()
        );
        for vars in [by("sudo", "fish", "fish-pw"), by("sudo", "tty", "")] {
            exercise(session("builtin", "a", vars).await).await;
        }
    }
    let plain = json!({"ansible_user": "csh"});
    check("builtin", &[("a", plain, Ok("csh"))]).await;
}
