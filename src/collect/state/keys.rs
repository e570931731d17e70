//! Takes sshd's config and the users, and gives the fingerprints of their authorized keys.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use futures::future::join_all;
use futures::join;
use sha2::{Digest, Sha256};

use super::files::{about, is_volatile};
use super::lines::named;
use super::paths::{WholeFile, read_login_file, read_whole, redactor, unchanged_since, unreadable};
use super::text::without_comments;
use crate::host::context::Host;
use crate::host::process;
use crate::model::{Gap, PartFacts, Time};
use crate::probe::Globs;
use crate::probe::dialect::Dialect;
use crate::probe::state::{AuthorizedKeys, State};
use crate::redact::Redactor;
use crate::remote::fs::{Listing, Lookup, join, parent};

const SETTING: &str = "authorizedkeysfile";
const MAX_INCLUDE_LEVELS: usize = 16;
/// Stands for the user of a file that is the same for all.
const EVERYBODY: &str = "*";

struct User {
    name: String,
    uid: String,
    home: String,
}

/// The values of `AuthorizedKeysFile`.
#[derive(Default)]
struct Places {
    /// The first statement outside any `Match` block.
    general: Option<Vec<String>>,
    /// The statements inside `Match` blocks, which are tried for every user.
    conditional: Vec<String>,
    /// When the config last changed.
    since: Time,
}

/// The files that sshd would look in.
pub struct KeyFiles {
    /// Whose keys each file holds, and its path.
    files: BTreeSet<(String, String)>,
    /// When sshd's config or the list of users last changed.
    since: Time,
    /// When the folders of homes last changed.
    homes_since: Option<Time>,
}

pub async fn locate(host: &Host<'_>, rule: &AuthorizedKeys) -> Result<KeyFiles, Gap> {
    let look_up = async |templates: &[String], users: &[User]| {
        let of_user = |user| templates.iter().filter_map(move |it| file_of(it, user));
        let files = users.iter().flat_map(of_user);
        let files = BTreeSet::from_iter(files.map(|(user, path)| (user.to_owned(), path)));
        join_all(files.iter().map(|(_, path)| host.fs.resolve(path))).await;
        files
    };
    let (templates, users) = join!(templates(host, rule), async {
        let (users, since) = users(host, rule).await?;
        // Most hosts use the default, so do not wait for the config's includes.
        look_up(&rule.default, &users).await;
        Ok((users, since))
    });
    let ((templates, one), (users, other)) = (templates?, users?);
    let homes = join_all(rule.homes.iter().map(|folder| host.fs.resolve(folder))).await;
    let homes = homes.iter().filter(|folder| folder.stat().is_some());
    Ok(KeyFiles {
        files: look_up(&templates, &users).await,
        since: one.max(other),
        homes_since: homes.map(unchanged_since).max(),
    })
}

pub async fn read(host: &Host<'_>, state: &State, located: Result<KeyFiles, Gap>) -> PartFacts {
    let mut part = PartFacts::default();
    let KeyFiles {
        files,
        mut since,
        homes_since,
    } = match located {
        Ok(located) => located,
        Err(gap) => {
            part.gaps.push(gap);
            return part;
        }
    };
    let texts = join_all(files.iter().map(|(_, path)| read_login_file(host, path))).await;
    let word = state.item.as_deref().unwrap_or_default();
    let mut items: BTreeMap<String, (BTreeSet<String>, Time)> = BTreeMap::new();
    let general = since;
    for ((user, path), text) in files.iter().zip(texts) {
        let (text, at) = match text {
            Ok(read) => read,
            Err(gap) => {
                part.unread.push(format!("{word}:{user}:"));
                part.gaps.push(gap);
                continue;
            }
        };
        // A missing file counts too: its keys may have gone with it.
        if text.is_some() || !is_volatile(path) {
            since = since.max(at);
        }
        part.lists.insert(path.clone(), at);
        let access = access(host, path).await;
        let lines = without_comments(text.as_deref().unwrap_or_default());
        for (fingerprint, about) in lines.filter_map(|line| key(&redactor(host), line)) {
            let item = (items.entry(format!("{word}:{user}:{fingerprint}"))).or_default();
            item.0.insert(format!("file: {path}\n{access}{about}"));
            item.1 = item.1.max(at).max(general);
        }
    }
    let found = |(name, (about, at))| (name, named(String::from_iter(about), at));
    part.found = items.into_iter().map(found).collect();
    part.lists_since = homes_since.max(Some(general));
    part.listed_since = part.lists_since.max(Some(since));
    part
}

/// Who may change a file of keys. sshd ignores a file that others can write.
async fn access(host: &Host<'_>, path: &str) -> String {
    let file = host.fs.resolve(path).await;
    let folder = file.stat().and(host.fs.known(parent(&file.real)));
    let folder = folder.map(|stat| {
        let mode = stat.mode & 0o7777;
        format!("folder: {mode:04o} {}:{}\n", stat.uid, stat.gid)
    });
    file.stat().map(about).into_iter().chain(folder).collect()
}

/// Whose keys the file holds, and its path.
fn file_of<'a>(template: &str, user: &'a User) -> Option<(&'a str, String)> {
    let template = template.strip_prefix("~/").unwrap_or(template);
    let mut path = String::new();
    let mut chars = template.chars();
    while let Some(c) = chars.next() {
        match c {
            '%' => match chars.next()? {
                'h' => path += &user.home,
                'u' => path += &user.name,
                'U' if !user.uid.is_empty() => path += &user.uid,
                '%' => path.push('%'),
                _ => return None,
            },
            _ => path.push(c),
        }
    }
    let is_shared = path.starts_with('/') && path == template.replace("%%", "%");
    let owner = if is_shared { EVERYBODY } else { &user.name };
    Some((owner, join(&user.home, &path)))
}

async fn users(host: &Host<'_>, rule: &AuthorizedKeys) -> Result<(Vec<User>, Time), Gap> {
    let list = async |folder: &String| {
        let resolved = host.fs.resolve(folder).await;
        match resolved.end {
            Lookup::Missing => Some(Listing::default()),
            _ => host.fs.list(&resolved.real).await,
        }
    };
    let homes = join_all(rule.homes.iter().map(list));
    let (listed, homes) = join!(read_whole(host, &rule.users), homes);
    let (text, since) = listed?;
    let text = text.ok_or_else(|| unreadable(host, &rule.users))?;
    let user = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, uid, _, _, home, ..] => Some(User {
            name: name.to_owned(),
            uid: uid.to_owned(),
            home: join("/", home),
        }),
        _ => None,
    };
    let mut users: Vec<User> = without_comments(&text).filter_map(user).collect();
    for (folder, entries) in rule.homes.iter().zip(homes) {
        let entries = entries.ok_or_else(|| unreadable(host, folder))?;
        for (name, stat) in entries.iter().filter(|(_, stat)| stat.is_folder()) {
            let home = join(folder, name);
            let is_his =
                |user: &User| user.name == *name || user.home.trim_end_matches('/') == home;
            if name != "lost+found" && !users.iter().any(is_his) {
                let (name, uid) = (name.clone(), stat.uid.to_string());
                users.push(User { name, uid, home });
            }
        }
    }
    Ok((users, since))
}

/// Every value of the setting that one of the host's servers could use.
async fn templates(host: &Host<'_>, rule: &AuthorizedKeys) -> Result<(Vec<String>, Time), Gap> {
    let tasks = host.system.children(1).filter(|t| t.name == rule.process);
    let (servers, usual) = join!(
        join_all(tasks.map(|task| process::inspect(host, task))),
        join_all(rule.config.iter().map(|path| host.fs.resolve(path))),
    );
    let usual = usual.iter().position(|file| file.end != Lookup::Missing);
    let usual = usual.map(|at| rule.config[at].clone());
    let servers = servers.into_iter().flatten();
    let servers = servers.filter(|server| server.user.uid == 0 && !server.contained);
    let mut starts: BTreeSet<_> = servers
        .map(|server| flags(&server.argv.join(" ")))
        .collect();
    if starts.is_empty() {
        starts.insert((None, None));
    }
    let base = rule.config.first().map_or("/", |path| parent(path));
    let (mut all, mut since) = (BTreeSet::new(), Time::default());
    for (config, given) in starts {
        let mut places = Places {
            general: given,
            ..Places::default()
        };
        if let Some(config) = config.or(usual.clone()) {
            let file = read_login_file(host, &config).await;
            follow(host, base, (&config, file), false, 0, &mut places).await?;
        }
        all.extend(places.general.unwrap_or_else(|| rule.default.clone()));
        all.extend(places.conditional);
        since = since.max(places.since);
    }
    all.retain(|template| !template.eq_ignore_ascii_case("none"));
    Ok((all.into_iter().collect(), since))
}

/// The config and the value of the setting that a server's command line gives.
fn flags(title: &str) -> (Option<String>, Option<Vec<String>>) {
    let title = title.split(" [listener]").next().unwrap_or_default();
    let (mut config, mut given) = (None, None);
    for flag in title.split(" -").skip(1) {
        let flag = flag.trim_start_matches(['D', 'e', '4', '6', 'q']);
        if let Some(path) = flag.strip_prefix('f') {
            config = Some(join("/", path.trim()));
        }
        let option = flag.strip_prefix('o').map(|text| Dialect::Sshd.parse(text));
        let option = option.into_iter().flatten().find(|s| s.is(SETTING));
        given = given.or(option.map(|setting| setting.values));
    }
    (config, given)
}

async fn follow(
    host: &Host<'_>,
    base: &str,
    (path, file): (&str, WholeFile),
    in_block: bool,
    depth: usize,
    places: &mut Places,
) -> Result<(), Gap> {
    if depth > MAX_INCLUDE_LEVELS {
        let reason = format!("{path} is over {MAX_INCLUDE_LEVELS} levels of includes deep");
        return Err(Gap::new(reason, "look for an include that loops"));
    }
    let (text, since) = file?;
    places.since = places.since.max(since);
    for setting in Dialect::Sshd.parse(&text.unwrap_or_default()) {
        let in_block = in_block || !setting.block.is_empty();
        if setting.is("include") {
            for pattern in &setting.values {
                let (paths, picked) = host.fs.glob(&join(base, pattern)).await;
                let mut hidden = picked.iter().filter(|folder| folder.entries.is_none());
                if let Some(folder) = hidden.find(|folder| folder.folder.end != Lookup::Missing) {
                    return Err(unreadable(host, &folder.path));
                }
                let files = join_all(paths.iter().map(|path| read_login_file(host, path))).await;
                for file in paths.iter().map(String::as_str).zip(files) {
                    Box::pin(follow(host, base, file, in_block, depth + 1, places)).await?;
                }
            }
        } else if setting.is(SETTING) && in_block {
            places.conditional.extend(setting.values);
        } else if setting.is(SETTING) {
            places.general.get_or_insert(setting.values);
        }
    }
    Ok(())
}

/// Splits at each `separator` that is not in double quotes.
fn split(text: &str, separator: impl Fn(char) -> bool) -> Vec<&str> {
    let (mut quoted, mut escaped) = (false, false);
    let ends = |c: char| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\';
        !quoted && separator(c)
    };
    text.split(ends).filter(|word| !word.is_empty()).collect()
}

/// The fingerprint of the key on a line, as `ssh-keygen -l` prints it, and what else the line says.
fn key(redactor: &Redactor, line: &str) -> Option<(String, String)> {
    let words = split(line, |c| c == ' ' || c == '\t');
    let blob = |at: usize| {
        let word = words.get(at).filter(|word| word.starts_with("AAAA"))?;
        Some((at, STANDARD.decode(word).ok()?))
    };
    let (at, blob) = blob(1).or_else(|| blob(2))?;
    let mut about = format!("type: {}\n", words[at - 1]);
    let options = (at == 2).then(|| split(words[0], |c| c == ','));
    for option in options.into_iter().flatten() {
        let is_secret = |name: &str| ["command", "environment"].contains(&&*name.to_lowercase());
        about += &match option.split_once('=').filter(|(name, _)| is_secret(name)) {
            Some((name, value)) => format!("option: {name}={}\n", redactor.mask(value)),
            None => format!("option: {option}\n"),
        };
    }
    if words.len() > at + 1 {
        let comment = redactor.value("comment", &words[at + 1..].join(" "), &Globs::default());
        about += &format!("comment: {comment}\n");
    }
    let fingerprint = STANDARD_NO_PAD.encode(Sha256::digest(blob));
    Some((format!("SHA256:{fingerprint}"), about))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DigestKey;

    #[test]
    fn options_are_kept_and_cannot_pass_for_the_key() {
        let redactor = Redactor::new(DigestKey::random());
        let bare = key(&redactor, "ssh-ed25519 AAAAC3Nz").unwrap();
        let line = r#"from="a,b",command="x \" ssh-rsa AAAAB3Nz hunter2" ssh-ed25519 AAAAC3Nz me"#;
        let (fingerprint, about) = key(&redactor, line).unwrap();
        assert_eq!(fingerprint, bare.0);
        assert!(about.starts_with("type: ssh-ed25519\noption: from=\"a,b\"\noption: command=<red"));
        assert!(about.ends_with("comment: me\n") && !about.contains("hunter2"));
        assert_eq!(key(&redactor, "root:$y$hash:19000::::::"), None);
    }

    #[test]
    fn tokens_and_flags_lead_to_the_file() {
        let [name, uid, home] = ["amy", "7", "/home/amy"].map(String::from);
        let amy = User { name, uid, home };
        for (template, owner, path) in [
            (".ssh/keys", "amy", "/home/amy/.ssh/keys"),
            ("%h/k%%", "amy", "/home/amy/k%"),
            ("/etc/keys/%u.%U", "amy", "/etc/keys/amy.7"),
            ("/etc/keys/all", "*", "/etc/keys/all"),
        ] {
            assert_eq!(file_of(template, &amy), Some((owner, path.into())));
        }
        let title = "sshd: /usr/sbin/sshd -Df /x -oAuthorizedKeysFile=a b [listener] 0 of 10-100";
        let given = Some(vec!["a".into(), "b".into()]);
        assert_eq!(flags(title), (Some("/x".into()), given));
    }
}
