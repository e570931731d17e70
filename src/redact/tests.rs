use super::Redactor;
use crate::model::DigestKey;
use crate::probe::dialect::Dialect;
use crate::probe::{Catalog, Globs};

const SECRET: &str = "hunter2";

fn redactor() -> Redactor {
    Redactor::new(DigestKey::random())
}

/// The text as a built-in probe would keep it.
fn kept(redactor: &Redactor, probe: &str, text: &str) -> String {
    let catalog = Catalog::load(&[]).unwrap();
    let probe = &catalog.get(probe).unwrap().probe;
    redactor.file(text, probe.dialect, &probe.secrets)
}

#[test]
fn no_format_lets_a_secret_through() {
    let cases = [
        ("redis", "requirepass hunter2"),
        ("redis", "# requirepass hunter2"),
        ("nginx", "proxy_set_header X-Api hunter2;"),
        ("haproxy", "  http-request set-header X-Api hunter2"),
        ("apache", "RequestHeader set X-Api hunter2"),
        ("redis", "requirepass no;hunter2"),
        ("redis", "requirepass \"on #hunter2\""),
        ("redis", "primaryauth hunter2"),
        ("redis", "tls-key-file-pass hunter2"),
        ("redis", "user app on >hunter2 ~* +@all"),
        ("redis", "rename-command CONFIG hunter2"),
        ("postgresql", "primary_conninfo = 'host=a password=hunter2'"),
        (
            "postgresql",
            "archive_command = 'curl -u me:hunter2 -T %p a'",
        ),
        (
            "postgresql",
            "host all all ::1/128 ldap ldapbindpasswd=hunter2",
        ),
        (
            "postgresql",
            "host all all ::1/128 radius radiussecrets=\"a,hunter2\"",
        ),
        ("mysql", "[client]\npassword = \"yes; hunter2\""),
        ("mysql", "[galera]\nwsrep_sst_auth=sst:hunter2"),
        ("mysql", "[mysqld]\nfile-key-management-filekey=hunter2"),
        ("prometheus", "basic_auth:\n  password: |\n    hunter2\n"),
        ("prometheus", "- headers:\n    X-Org: hunter2\n"),
        ("prometheus", "params:\n  k:\n  - hunter2\n"),
        ("prometheus", "{\"credentials\": \"hunter2\"}"),
        ("prometheus", "url: https://me:hunter2@example.test/write"),
        ("fail2ban", "action = a\n  b[cftoken=\"hunter2\"]"),
        (
            "nginx",
            "proxy_set_header Authorization\n  \"Basic hunter2\";",
        ),
        ("nginx", "a on; set $b hunter2;"),
        ("nginx", "'set' $b hunter2;"),
        ("nginx", "set $b # c\n hunter2;"),
        ("nginx", "set $b\n# c; d\n hunter2;"),
        ("nginx", "set $b \"c;\nhunter2\";"),
        ("nginx", "fastcgi_param\n \"c;\"\n hunter2;"),
        ("nginx", "fastcgi_param on\n hunter2;"),
        ("nginx", "proxy_set_header 'Any' # c;\n\n hunter2;"),
        ("nginx", "a b; fastcgi_param /etc/c\n d\n hunter2;"),
        ("apache", "RequestHeader /etc/a\\\n hunter2"),
        ("postfix", "bind_pw = a\n  hunter2"),
        ("fail2ban", "password = no\n  hunter2"),
        ("apache", "SetEnv A AGE-SECRET-KEY-1Q \\\n hunter2"),
        ("nginx", "set $a \"AGE-SECRET-KEY-1Q\nhunter2\";"),
        (
            "apache",
            "SetEnv A -----BEGIN PRIVATE KEY----- \\\n-----END PRIVATE KEY----- \\\n hunter2",
        ),
        ("prometheus", "password: on\n  hunter2"),
        ("prometheus", "password: a\n  hunter2"),
        ("prometheus", "password: # c\n  hunter2"),
    ];
    let keys = super::private_key::EXAMPLES.map(|key| ("sshd", key));
    for (probe, text) in cases.into_iter().chain(keys) {
        let shown = kept(&redactor(), probe, text);
        assert!(!shown.contains(SECRET), "{probe}: {shown}");
        assert_eq!(shown.lines().count(), text.lines().count(), "{shown}");
    }
}

#[test]
fn a_heading_in_a_comment_starts_no_private_key() {
    let text = "# ---- PRIVATE KEY ----\nMaxAuthTries 5\n";
    let shown = kept(&redactor(), "sshd", text);
    assert!(shown.ends_with("\nMaxAuthTries 5\n"), "{shown}");
}

#[test]
fn what_is_no_secret_stays() {
    let cases = [
        ("redis", "maxmemory 64mb\nprotected-mode yes\n"),
        (
            "postgresql",
            "password_encryption = md5\nssl_key_file = '/etc/a.key' # b\n",
        ),
        (
            "nginx",
            "ssl_certificate_key /etc/a.key; listen 80;\nssl_password_file /etc/b;\n",
        ),
        (
            "sshd",
            "PasswordAuthentication no\nPermitEmptyPasswords no\n",
        ),
    ];
    for (probe, text) in cases {
        assert_eq!(kept(&redactor(), probe, text), text);
    }
}

#[test]
fn the_setting_after_a_secret_stays() {
    for (probe, secret, next) in [
        ("nginx", "set $a # b\n 'c;';\n", "listen 80;\n"),
        ("nginx", "location / { set $a b; } # c\n", "listen 80;\n"),
        ("nginx", "fastcgi_param on\n b;\n", "listen 80;\n"),
        ("nginx", "ssl_certificate_key /etc/a; # b\n", "listen 80;\n"),
        ("prometheus", "- key: /etc/a\n", "  username: c\n"),
        ("prometheus", "- password: a\n    b\n", "  username: c\n"),
    ] {
        let shown = kept(&redactor(), probe, &format!("{secret}{next}"));
        assert!(shown.ends_with(next), "{shown}");
    }
}

#[test]
fn units_and_environment_files_keep_only_their_shape() {
    let (redactor, none) = (redactor(), Globs::default());
    let unit =
        "ExecStart=/bin/a -p 1234 --b=hunter2 \\\n hunter2\nEnvironment=A=hunter2\nUser=app\n";
    let shown = redactor.file(unit, Dialect::SystemdUnit, &none);
    assert!(
        !shown.contains(SECRET) && !shown.contains(" 1234"),
        "{shown}"
    );
    assert!(shown.ends_with("User=app\n"), "{shown}");
    let shown = redactor.file("A='x\nhunter2'\n", Dialect::Environment, &none);
    assert!(
        shown.starts_with("A=") && !shown.contains(SECRET),
        "{shown}"
    );
}

#[test]
fn a_mask_shows_a_change_and_only_under_its_key() {
    let (one, other) = (redactor(), redactor());
    assert_eq!(one.mask("a"), one.mask("a"));
    assert_ne!(one.mask("a"), one.mask("b"));
    assert_ne!(one.mask("a"), other.mask("a"));
}

#[test]
fn a_message_loses_the_secrets_that_files_held() {
    let redactor = redactor();
    kept(
        &redactor,
        "redis",
        "requirepass hunter2\nuser app on >swordfish",
    );
    kept(&redactor, "redis", "# The password is in another file.");
    assert_eq!(redactor.message("try another"), "try another");
    let message = redactor.message("bad words 'hunter2' and 'swordfish'");
    assert_eq!(message, "bad words '<redacted>' and '<redacted>'");
}

#[test]
fn a_file_that_was_seen_before_is_redacted_as_if_it_were_new() {
    let (key, text) = (DigestKey::random(), "password hunter2;\nmotto swordfish;\n");
    let file = |key: &DigestKey, secrets: &[&str]| {
        let redactor = Redactor::new(key.clone());
        let secrets = Globs::from(Vec::from_iter(secrets.iter().map(|&name| name.to_owned())));
        let shown = redactor.file(text, Dialect::Nginx, &secrets);
        assert_eq!(redactor.message("bad hunter2"), "bad <redacted>");
        shown
    };
    let first = file(&key, &[]);
    assert!(first.contains("swordfish") && first == file(&key, &[]));
    assert!(!file(&key, &["motto"]).contains("swordfish"));
    assert_ne!(first, file(&DigestKey::random(), &[]));
}
