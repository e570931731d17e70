//! Which of Ansible's many ways to say a thing wins.

use std::os::unix::fs::PermissionsExt;

use confgap::model::{AnsibleConfig, Stage};
use serde_json::json;

use super::{DEAD_END, ISOLATED, arguments, connector, failure, used};

fn config(entries: &[(&str, &str, &str)], environment: &[(&str, &str)]) -> AnsibleConfig {
    AnsibleConfig {
        path: Some("/repo/ansible.cfg".into()),
        entries: (entries.iter())
            .map(|&(section, key, value)| ((section.into(), key.into()), value.into()))
            .collect(),
        environment: (environment.iter())
            .map(|&(name, value)| (name.into(), value.into()))
            .collect(),
    }
}

#[tokio::test]
async fn variables_beat_flags_which_beat_the_environment_and_the_file() {
    let file = [("defaults", "remote_user", "file")];
    let (filed, both) = (
        config(&file, &[]),
        config(&file, &[("ANSIBLE_REMOTE_USER", "env")]),
    );
    let flag = &["-u", "flag"][..];
    for (config, flags, vars, expected) in [
        (
            &filed,
            &[][..],
            json!({}),
            "file < remote_user in /repo/ansible.cfg",
        ),
        (&both, &[], json!({}), "env < $ANSIBLE_REMOTE_USER"),
        (&both, flag, json!({"ansible_user": null}), "flag < --user"),
        (
            &both,
            flag,
            json!({"ansible_user": r"AD\a b"}),
            r"AD\a b < ansible_user in vars",
        ),
        (
            &both,
            flag,
            json!({"ansible_user": "UNDEFINED", "ansible_ssh_user": "b"}),
            "b < ansible_ssh_user in vars",
        ),
    ] {
        let connector = arguments(flags).connector(config).unwrap();
        assert_eq!(
            used(&failure(&connector, "h", vars).await, "user"),
            expected
        );
    }
}

#[tokio::test]
async fn ssh_args_beat_the_port_which_beats_the_common_args() {
    let connector = connector(&["--ssh-common-args", "-p 3 -l common"]);
    let mut vars = json!({"ansible_port": 2});
    let found = failure(&connector, "h", vars.clone()).await;
    assert_eq!(used(&found, "port"), "2 < ansible_port in vars");
    assert_eq!(used(&found, "user"), "common < --ssh-common-args");
    vars["ansible_ssh_args"] = json!(format!("{ISOLATED} {DEAD_END} -oPort=1"));
    let found = failure(&connector, "h", vars).await;
    assert_eq!(used(&found, "port"), "1 < ansible_ssh_args in vars");
}

#[tokio::test]
async fn the_config_file_sets_keys_checking_and_become() {
    let entries = [
        ("defaults", "private_key_file", "keys/id"),
        ("defaults", "host_key_checking", "False"),
        ("privilege_escalation", "become", "yes"),
        (
            "privilege_escalation",
            "become_method",
            "community.general.doas",
        ),
        ("privilege_escalation", "become_user", "general"),
        ("doas_become_plugin", "user", "special"),
    ];
    let connector = arguments(&[]).connector(&config(&entries, &[])).unwrap();
    let found = failure(&connector, "h", json!({})).await;
    assert!(used(&found, "IdentityFile").starts_with("/repo/keys/id <"));
    assert!(used(&found, "StrictHostKeyChecking").starts_with("no < host_key_checking"));
    assert!(used(&found, "become user").starts_with("special <"));
    let vars = json!({"ansible_become": false, "ansible_become_password": "UNDEFINED"});
    let found = failure(&connector, "h", vars).await;
    assert_eq!(found.message, "the ProxyCommand failed: dead end");
    assert_eq!(used(&found, "become user"), "");
}

#[tokio::test]
async fn no_failure_holds_a_secret() {
    let vars = json!({
        "ansible_user": "ops",
        "ansible_password": "s3cret-1",
        "ansible_become_pass": "s3cret-2",
        "ansible_private_key": "s3cret-3",
        "ansible_private_key_passphrase": "s3cret-4",
        "ansible_ssh_args":
            format!("{ISOLATED} -o 'ProxyCommand=sh -c \"echo no >&2\" --token s3cret-5'"),
    });
    let found = failure(&connector(&["-b"]), "h", vars).await;
    assert_eq!(
        used(&found, "password"),
        "(hidden) < ansible_password in vars"
    );
    assert!(!format!("{found:?}").contains("s3cret"), "{found:?}");
}

#[tokio::test]
async fn windows_and_network_hosts_are_skipped() {
    for vars in [
        json!({"ansible_connection": "winrm", "ansible_password": "UNDEFINED"}),
        json!({"ansible_connection": "ansible.builtin.psrp"}),
        json!({"ansible_shell_type": "powershell"}),
        json!({"ansible_connection": "ansible.netcommon.network_cli"}),
        json!({"ansible_connection": "local", "ansible_network_os": "ios"}),
    ] {
        let found = failure(&connector(&[]), "h", vars).await;
        assert_eq!(found.stage, Stage::Skipped, "{found:?}");
    }
}

#[tokio::test]
async fn a_bad_setting_is_named() {
    for (name, value, cause) in [
        ("ansible_port", json!(70000), "from 1 to 65535"),
        ("ansible_port", json!([22]), "not text"),
        ("ansible_host", json!("UNDEFINED"), "'x' is undefined"),
        (
            "ansible_host",
            json!("-oProxyCommand=x"),
            "not a valid host",
        ),
        ("ansible_host", json!("a;b"), "not a valid host"),
        ("ansible_become", json!("maybe"), "neither true nor false"),
        ("ansible_ssh_timeout", json!(-1), "not a number of seconds"),
        ("ansible_ssh_extra_args", json!("-o 'User=a"), "not closed"),
        ("ansible_ssh_extra_args", json!("-o"), "no value"),
        (
            "ansible_ssh_extra_args",
            json!("stray"),
            "not an ssh option",
        ),
        (
            "ansible_ssh_extra_args",
            json!("-oStrictHostKeyChecking=nope"),
            "accept-new",
        ),
        (
            "ansible_ssh_extra_args",
            json!("-oRevokedHostKeys=/x"),
            "does not support RevokedHostKeys",
        ),
        (
            "ansible_ssh_extra_args",
            json!("-oProxyJmup=x"),
            "does not support ProxyJmup",
        ),
    ] {
        let connector = connector(&["--transport", "builtin"]);
        let found = failure(&connector, "h", json!({name: value})).await;
        assert_eq!(found.stage, Stage::Resolve, "{found:?}");
        assert!(found.message.contains(name), "{found:?}");
        assert!(found.message.contains(cause), "{found:?}");
    }
}

#[tokio::test]
async fn what_is_unsupported_is_a_failure_and_not_a_skip() {
    for vars in [
        json!({"ansible_connection": "community.docker.docker"}),
        json!({"ansible_become": true, "ansible_become_method": "pbrun"}),
    ] {
        let found = failure(&connector(&[]), "h", vars).await;
        assert_eq!(found.stage, Stage::Resolve);
        assert!(found.message.ends_with("is not supported"), "{found:?}");
    }
}

#[test]
fn forks_come_from_the_flag_then_from_ansible() {
    let seven = config(&[("defaults", "forks", "7")], &[]);
    assert_eq!(arguments(&["-f", "3"]).forks(&seven).unwrap(), 3);
    assert_eq!(arguments(&[]).forks(&seven).unwrap(), 7);
    let default = arguments(&[]).forks(&config(&[], &[])).unwrap();
    assert!((8..=300).contains(&default));
    let zero = config(&[], &[("ANSIBLE_FORKS", "0")]);
    let error = arguments(&[]).forks(&zero).unwrap_err();
    assert!(error.to_string().contains("$ANSIBLE_FORKS"));
}

#[tokio::test]
async fn a_password_file_is_read_or_run_and_sent_only_at_the_prompt() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, mode, text: &str| {
        let path = folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        path.display().to_string()
    };
    let program = write("program", 0o700, "#!/bin/sh\necho 'pass word'\n");
    let saved = write("saved", 0o600, "\u{feff}pass word\r\n");
    let wrong = write("wrong", 0o600, "other");
    let sudo = "while printf confgap-password: && read -r it && [ \"$it\" != 'pass word' ]; do
        echo Sorry; done; shift 6; exec \"$@\"";
    let vars = json!({
        "ansible_become_user": "somebody",
        "ansible_become_exe": format!("sh {}", write("sudo", 0o600, sudo)),
    });
    let host = super::host("here", vars);
    let by = |file| connector(&["-c", "local", "-b", "--become-password-file", file]);
    for file in [&program, &saved] {
        let mut session = by(file).connect(&host).await.unwrap();
        assert_eq!(session.run("echo in").await.unwrap(), b"in\n");
    }
    let refused = by(&wrong).connect(&host).await.err().unwrap();
    assert_eq!(refused.message, "sudo refused the password");

    for (file, cause) in [
        (write("empty", 0o600, "\n"), "empty password"),
        (
            write("failing", 0o700, "#!/bin/sh\nexit 3\n"),
            "failed with",
        ),
        (format!("{saved}-missing"), "cannot be read"),
    ] {
        let arguments = arguments(&["--connection-password-file", &file]);
        let error = arguments.connector(&config(&[], &[])).err().unwrap();
        assert!(error.to_string().starts_with(&file));
        assert!(error.to_string().contains(cause), "{error}");
    }
}
