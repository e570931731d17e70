//! Which sshd configs would plainly bar the present login.

use confgap::remedy::lockout::reason;

const LOGIN: &str = "@user ops;@client 10.1.2.3;@address 10.0.0.5;@port 22;@groups ops sudo;\
    @method publickey;@keys yes;listenaddress 0.0.0.0:22;pubkeyauthentication yes;\
    passwordauthentication no;permitrootlogin without-password;authenticationmethods any;\
    forcecommand none;maxsessions 10";

/// Each of `changes` replaces the lines with its key.
fn verdict(changes: &str) -> Option<String> {
    let key = |line: &str| line.split(' ').next().map(str::to_owned);
    let kept = (LOGIN.split(';')).filter(|line| changes.split(';').all(|c| key(c) != key(line)));
    reason(&Vec::from_iter(kept.chain(changes.split(';'))).join("\n"))
}

#[test]
fn a_plain_lockout_is_named() {
    for (changes, named) in [
        ("listenaddress 0.0.0.0:2222", "port 22"),
        (
            "listenaddress 127.0.0.1:22;listenaddress [::]:22",
            "10.0.0.5",
        ),
        ("allowusers alice;allowusers bob", "AllowUsers"),
        ("allowusers ops@192.168.0.0/16", "AllowUsers"),
        ("denyusers o*", "DenyUsers"),
        ("denyusers *@10.1.0.0/16", "DenyUsers"),
        ("allowgroups wheel", "AllowGroups"),
        ("denygroups sudo", "DenyGroups"),
        ("@user root;permitrootlogin no", "PermitRootLogin"),
        (
            "@user root;@method password;passwordauthentication yes",
            "PermitRootLogin",
        ),
        (
            "pubkeyauthentication no;passwordauthentication yes",
            "PubkeyAuthentication",
        ),
        ("@keys no;passwordauthentication yes", "AuthorizedKeysFile"),
        ("@method password", "PasswordAuthentication"),
        (
            "authenticationmethods publickey,password",
            "AuthenticationMethods",
        ),
        ("forcecommand internal-sftp", "ForceCommand"),
        ("maxsessions 0", "MaxSessions"),
    ] {
        let found = verdict(changes).unwrap_or_default();
        assert!(found.contains(named), "{changes}: {found}");
    }
}

#[test]
fn ordinary_hardening_passes() {
    for changes in [
        "permitrootlogin no",
        "@user root",
        "listenaddress 0.0.0.0:2222;listenaddress 10.0.0.5:22",
        "allowusers alice;allowusers ops@10.0.0.0/8",
        "allowusers ops@*.example.org",
        "denyusers ops@192.168.1.1",
        "allowgroups sudo",
        "@keys no;trustedusercakeys /etc/ssh/ca.pub",
        "@method password;kbdinteractiveauthentication yes",
        "authenticationmethods publickey,password publickey",
    ] {
        assert_eq!(verdict(changes), None, "{changes}");
    }
    assert_eq!(
        reason(""),
        None,
        "another sshd than the one we came through"
    );
}
