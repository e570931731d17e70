//! Takes an ssh_config keyword, and tells whether the built-in client supports it.

use std::collections::HashMap;
use std::sync::LazyLock;

/// The keywords that the built-in client follows.
const FOLLOWED: &str = "addressfamily batchmode bindaddress casignaturealgorithms certificatefile \
    ciphers connecttimeout globalknownhostsfile hashknownhosts hostkeyalgorithms hostkeyalias \
    hostname identitiesonly identityagent identityfile kbdinteractiveauthentication kexalgorithms \
    macs nohostauthenticationforlocalhost passwordauthentication port preferredauthentications \
    proxycommand proxyjump pubkeyauthentication serveralivecountmax serveraliveinterval \
    stricthostkeychecking tag user userknownhostsfile";

/// The keywords that do not affect a scan, or that the manual lists as ignored.
const IGNORED: &str = "addkeystoagent canonicaldomains canonicalizefallbacklocal \
    canonicalizemaxdots canonicalizepermittedcnames channeltimeout checkhostip cipher \
    clearallforwardings compression compressionlevel connectionattempts controlmaster controlpath \
    controlpersist dynamicforward enableescapecommandline enablesshkeysign escapechar \
    exitonforwardfailure fingerprinthash forkafterauthentication forwardagent forwardx11 \
    forwardx11timeout forwardx11trusted gatewayports gssapiauthentication gssapiclientidentity \
    gssapidelegatecredentials gssapikexalgorithms gssapikeyexchange gssapirenewalforcesrekey \
    gssapiserveridentity gssapitrustdns hostbasedacceptedalgorithms hostbasedkeytypes \
    ignoreunknown ipqos kbdinteractivedevices keepalive localcommand localforward loglevel \
    logverbose numberofpasswordprompts obscurekeystroketiming permitlocalcommand permitremoteopen \
    protocol pubkeyacceptedalgorithms pubkeyacceptedkeytypes rekeylimit remotecommand \
    remoteforward requesttty requiredrsasize rhostsrsaauthentication rsaauthentication \
    securitykeyprovider sendenv sessiontype setenv stdinnull streamlocalbindmask \
    streamlocalbindunlink syslogfacility tcpkeepalive tunnel tunneldevice updatehostkeys \
    usekeychain useprivilegedport useroaming versionaddendum visualhostkey warnweakcrypto \
    xauthlocation";

/// The keywords that the built-in client lacks. They matter only when they are turned on.
const UNSUPPORTED: &str = "bindinterface canonicalizehostname hostbasedauthentication \
    knownhostscommand pkcs11provider proxyusefdpass revokedhostkeys verifyhostkeydns";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Support {
    Supported,
    Unsupported,
    Unknown,
}

pub fn support(keyword: &str) -> Support {
    static KNOWN: LazyLock<HashMap<&str, Support>> = LazyLock::new(|| {
        let each = |list: &'static str, support| list.split(' ').map(move |it| (it, support));
        (each(FOLLOWED, Support::Supported))
            .chain(each(IGNORED, Support::Supported))
            .chain(each(UNSUPPORTED, Support::Unsupported))
            .collect()
    });
    KNOWN.get(keyword).copied().unwrap_or(Support::Unknown)
}

/// The keyword in lower case and under its present name.
pub fn canonical(keyword: &str) -> String {
    let lower = keyword.to_lowercase();
    match lower.as_str() {
        "challengeresponseauthentication" => "kbdinteractiveauthentication".into(),
        "protocolkeepalives" => "serveraliveinterval".into(),
        _ => lower,
    }
}
