//! Takes many paths or unit names, and gives one command that asks about all of them, and its answers.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use memchr::memmem;

use super::bytes::{quote, quote_all};
use super::view::View;

/// The answers by word. A word without an answer is absent.
pub type Answers = BTreeMap<String, String>;

/// Paths or names, each once.
pub type Words = IndexSet<String, foldhash::fast::RandomState>;

/// The key of the answer of a batch that has only one.
pub const WHOLE: &str = "";

/// A round runs these in this order. What is on disk is read after what systemd has
/// loaded, and a file's times before its content, so that a change in between shows in the times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Batch {
    /// `systemctl show` of the loaded units that match patterns.
    Units,
    /// The same, but a unit that has exited is included only if a word names it.
    BusyUnits,
    /// lstat of paths; a word that ends in `/` stands for that folder's entries. The answers are
    /// under `S` and the path, with `X` and `R` for folders that cannot be entered or listed.
    Stat,
    /// The text of regular files.
    Read,
    /// The same without any private key.
    Public,
    /// The text of all of them if none holds a private key, and otherwise no answer.
    Keyless,
    /// The first PEM certificate of each, and nothing else of it.
    Certificate,
    /// Their SHA-256.
    Hash,
    /// Which of them hold a private key.
    Private,
    /// systemd's own journal entries about units, and its reloads.
    UnitJournal,
    /// The journal's entries that fit any of the matches, such as `_PID=7`.
    Journal,
    /// The end of regular files.
    Tail,
    /// The lines that match this pattern, in a file or in the files of a folder.
    Lines(&'static str),
    /// The answers to the requests of `exchange.py`.
    Exchange,
}

pub struct Call {
    pub script: String,
    marker: String,
}

impl Batch {
    pub fn call(self, view: &View, words: &Words) -> Call {
        let random = rand::random::<u64>();
        let path = |word: &String| match view.prefix() {
            "" => quote(word),
            prefix => quote(&[prefix, word].concat()),
        };
        let marker = match self {
            Self::Read
            | Self::Public
            | Self::Keyless
            | Self::Certificate
            | Self::Hash
            | Self::Tail => {
                let step = |bit: u32| if random >> bit & 1 == 1 { "./" } else { "/" };
                format!("/dev/{}null", (0..64).map(step).collect::<String>())
            }
            _ => format!("{random:016x}"),
        };
        // A FIFO would never end, so anything but a regular file is replaced by nothing.
        let regular = |function: &str, between: &str| {
            let tests = words.iter().enumerate().map(|(n, word)| {
                format!(
                    "cg_{n}={}; [ -f \"$cg_{n}\" ] || cg_{n}=/dev/null/-\n",
                    path(word)
                )
            });
            let uses = (0..words.len()).map(|n| format!(" {between}\"$cg_{n}\""));
            let (tests, uses): (String, String) = (tests.collect(), uses.collect());
            format!("{tests}cg_s={marker}\n{function} -{uses} {between}")
        };
        let script = match self {
            Self::Stat => {
                let spell = |word: &String| match word.strip_suffix('/') {
                    Some(_) if word.len() > 1 => format!("{0}* {0}.[!.]*", path(word)),
                    _ => path(word),
                };
                let words: Vec<String> = words.iter().map(spell).collect();
                format!("cg_stat {marker} {}", words.join(" "))
            }
            Self::Read => regular("cg_read", "$cg_s "),
            Self::Public => regular("cg_public", "$cg_s "),
            Self::Keyless => regular("cg_keyless", "$cg_s "),
            Self::Certificate => regular("cg_certificate", "$cg_s "),
            Self::Hash => regular("cg_hash", "$cg_s "),
            Self::Private => regular("cg_private", ""),
            Self::Tail => regular("cg_tail", "$cg_s "),
            Self::Lines(pattern) => {
                let paths = Vec::from_iter(words.iter().map(path)).join(" ");
                format!(
                    "cg_many grep -rHs {} {paths}",
                    quote(&format!("-e{pattern}"))
                )
            }
            // The requests may hold a password, so they are on no command line.
            Self::Exchange => format!(
                "printf '%s\\n' {} | cg_python {}",
                quote_all(words),
                quote(include_str!("exchange.py"))
            ),
            Self::Journal => format!("cg_journal - {}", quote_all(words)),
            Self::Units => format!("cg_units - {}", quote_all(words)),
            Self::BusyUnits => format!("cg_busy_units - {}", quote_all(words)),
            Self::UnitJournal => {
                let units = words.iter().map(|unit| quote(&format!("UNIT={unit}")));
                format!(
                    "cg_journal - _PID=1 {} + _PID=1 MESSAGE=Reloading. MESSAGE=Reloading... \
                     MESSAGE=Reexecuting. MESSAGE=Reexecuting...",
                    units.collect::<Vec<_>>().join(" ")
                )
            }
        };
        Call {
            script: view.enter(&script),
            marker,
        }
    }

    pub fn answers(self, call: &Call, view: &View, words: &Words, text: &str) -> Answers {
        let marker = &call.marker;
        match self {
            Self::Stat => stats(marker, view.prefix(), text),
            Self::Read | Self::Public | Self::Keyless | Self::Certificate | Self::Tail => {
                contents(marker, view.prefix(), words, text)
            }
            Self::Hash => {
                let parts: Vec<&str> = text.split(&format!("{marker}\n")).collect();
                let sum = |part: &&str| {
                    let sum = part.trim_start_matches('\\').get(..64)?;
                    // With no answer for the file, the part holds only the next marker's sum.
                    part.contains('\n').then(|| sum.to_owned())
                };
                let sums = words.iter().zip(parts.iter().skip(1).map(sum));
                let whole = parts.len() == words.len() + 2;
                sums.filter_map(|(word, sum)| Some((word.clone(), sum.filter(|_| whole)?)))
                    .collect()
            }
            Self::Private => (words.iter())
                .filter(|word| text.contains(&format!("{word}\n")))
                .map(|word| (word.clone(), String::new()))
                .collect(),
            Self::Lines(_) => {
                let mut answers = Answers::new();
                for (path, line) in text.lines().filter_map(|line| line.split_once(':')) {
                    let mut asked = [path, path.rsplit_once('/').map_or("", |it| it.0)].into_iter();
                    if let Some(word) = asked.find(|word| words.contains(*word)) {
                        *answers.entry(word.to_owned()).or_default() += &format!("{line}\n");
                    }
                }
                answers
            }
            Self::Exchange => (words.iter().cloned())
                .zip(text.split_terminator('\n').map(String::from))
                .collect(),
            Self::Units | Self::BusyUnits | Self::UnitJournal | Self::Journal => {
                Answers::from([(WHOLE.into(), text.to_owned())])
            }
        }
    }

    /// The same paths below a process's root folder.
    pub fn below(self, root: &str, words: &[String]) -> Vec<String> {
        // Without an answer for the root itself, a missing answer says nothing about a path.
        let itself = (self == Self::Stat).then_some("/");
        let words = words.iter().map(String::as_str).chain(itself);
        words.map(|word| word_below(root, word)).collect()
    }

    /// The answers to `words` in one root folder, as if they had been asked for inside it. It takes no
    /// others, since each of a thousand files may have a caller of its own.
    pub fn answers_below(self, root: &str, words: &[String], all: &Answers) -> Answers {
        let kinds: &[&str] = match self {
            Self::Stat => &["S", "X", "R"],
            _ => &[""],
        };
        let mut own = Answers::new();
        for (kind, word) in (kinds.iter()).flat_map(|kind| words.iter().map(move |it| (kind, it))) {
            let start = kind.len() + root.len();
            let key = [kind, &*word_below(root, word)].concat();
            let is_listing = self == Self::Stat && word.len() > 1 && word.ends_with('/');
            let is_own = |it: &String| *it == key || (is_listing && it.starts_with(&key));
            for (path, text) in (all.range(key.clone()..)).take_while(|(it, _)| is_own(it)) {
                crate::budget::spend(text.len());
                let path = if word == "/" { "/" } else { &path[start..] };
                own.insert([kind, path].concat(), text.clone());
            }
        }
        if all.contains_key(&format!("S{root}/.")) && all.contains_key("S/.") {
            own.insert("S/.".to_owned(), String::new());
        }
        own
    }
}

fn word_below(root: &str, word: &str) -> String {
    [root, if word == "/" { "/." } else { word }].concat()
}

fn stats(marker: &str, prefix: &str, text: &str) -> Answers {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let (start, name_marker) = (format!("\n{marker}"), format!("{marker}N"));
    let name_finder = memmem::Finder::new(&name_marker);
    let key = |kind: &str, path: &str| match path {
        "/." => [kind, path].concat(),
        _ => [kind, path.strip_prefix(prefix).unwrap_or(path)].concat(),
    };
    let answer = |record: &str| {
        let (kind, record) = record.split_at_checked(1)?;
        if kind != "S" {
            return Some((key(kind, record), String::new()));
        }
        let (left, quoted) = record.split_at(name_finder.find(record.as_bytes())?);
        let (fields, path) = left.split_at(memchr::memchr_iter(b'|', left.as_bytes()).nth(4)? + 1);
        let target = link_target(path, &quoted[name_marker.len()..]).unwrap_or_default();
        Some((key(kind, path), [fields, target].concat()))
    };
    let starts = memmem::find_iter(text.as_bytes(), &start);
    let starts = Vec::from_iter(starts.chain([text.len()]));
    let records = starts
        .windows(2)
        .map(|it| &text[it[0] + start.len()..it[1]]);
    records.filter_map(answer).collect()
}

/// The target in stat's `%N`, which new coreutils leave bare and others put in quotes.
/// uutils chooses the quotes for each end of a link by its content.
fn link_target<'a>(path: &str, quoted: &'a str) -> Option<&'a str> {
    const QUOTES: [(char, char); 3] = [('\'', '\''), ('`', '\''), ('"', '"')];
    let bare = quoted
        .strip_prefix(path)
        .and_then(|it| it.strip_prefix(" -> "));
    bare.or_else(|| {
        let name = |(open, close): (char, char)| {
            let rest = quoted.strip_prefix(open)?.strip_prefix(path)?;
            rest.strip_prefix(close)?.strip_prefix(" -> ")
        };
        let target = QUOTES.into_iter().find_map(name)?;
        let inside = |(open, close): (char, char)| target.strip_prefix(open)?.strip_suffix(close);
        QUOTES.into_iter().find_map(inside)
    })
}

fn contents(marker: &str, prefix: &str, words: &Words, text: &str) -> Answers {
    let header = format!("==> {marker} <==\n");
    let starts_line = |at: &usize| *at == 0 || text.as_bytes()[at - 1] == b'\n';
    let starts = Vec::from_iter(memmem::find_iter(text.as_bytes(), &header).filter(starts_line));
    if starts.len() != words.len() + 1 {
        return Answers::new();
    }
    let content = |(word, ends): (&String, &[usize])| {
        let part = text.get(ends[0] + header.len()..ends[1] - 1)?;
        let content = part.strip_prefix(&["\n==> ", prefix, word, " <==\n"].concat());
        let content = content.or_else(|| Some(part.split_once(" <==\n")?.1))?;
        Some((word.clone(), content.to_owned()))
    };
    (words.iter().zip(starts.windows(2)))
        .filter_map(content)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    fn run(batch: Batch, words: &[String]) -> Answers {
        let words: Words = words.iter().cloned().collect();
        let view = View::default();
        let call = batch.call(&view, &words);
        let script = tempfile::NamedTempFile::new().unwrap();
        let text = format!("{}\n{}", include_str!("library.sh"), call.script);
        std::fs::write(&script, text).unwrap();
        let output = Command::new("sh").arg(script.path()).output().unwrap();
        batch.answers(
            &call,
            &view,
            &words,
            &String::from_utf8_lossy(&output.stdout),
        )
    }

    #[test]
    fn odd_names_and_contents_keep_their_files_apart() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/{name}", folder.path().display());
        let [odd, empty, fifo, gone, link] = ["a |'\n\\b", "empty", "fifo", "gone", "l"].map(at);
        let text = format!("\n==> {empty} <==\nno final newline");
        std::fs::write(&odd, &text).unwrap();
        std::fs::write(&empty, "").unwrap();
        std::os::unix::fs::symlink("x -> 'y'", &link).unwrap();
        assert!(
            Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        let words = [gone, odd.clone(), fifo, empty.clone()];

        let expected = [(odd.clone(), text), (empty.clone(), String::new())];
        assert_eq!(run(Batch::Read, &words), Answers::from(expected));
        let sums = run(Batch::Hash, &words);
        assert_eq!(sums.len(), 2);
        assert!(sums[&empty].starts_with("e3b0c442") && !sums[&odd].starts_with("e3b0c442"));
        let stats = run(Batch::Stat, &[at("")]);
        assert!(stats.contains_key(&format!("S{odd}")));
        assert!(stats[&format!("S{link}")].ends_with("|x -> 'y'"));
    }

    #[test]
    fn a_caller_below_a_root_gets_its_own_answers_and_no_others() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_str().unwrap();
        std::fs::create_dir(folder.path().join("d")).unwrap();
        for name in ["a", "ab", "d/x"] {
            std::fs::write(folder.path().join(name), name).unwrap();
        }
        let words = ["/", "/a", "/ab", "/d/", "/./"].map(String::from);
        let own = |batch: Batch, root: &str, word: &str| {
            let all = run(batch, &batch.below(root, &words));
            let own = batch.answers_below(root, &[word.to_owned()], &all);
            Vec::from_iter(own.into_keys()).join(" ")
        };
        assert_eq!(own(Batch::Read, root, "/a"), "/a");
        assert_eq!(own(Batch::Stat, root, "/"), "S/ S/.");
        assert_eq!(own(Batch::Stat, root, "/a"), "S/. S/a");
        assert_eq!(own(Batch::Stat, root, "/d/"), "S/. S/d/x");
        assert_eq!(own(Batch::Stat, root, "/./"), "S/. S/./a S/./ab S/./d");
        assert_eq!(own(Batch::Stat, &format!("{root}/gone"), "/a"), "");
    }

    #[test]
    fn files_of_unknown_syntax_travel_at_once_only_if_none_may_hold_a_key() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| format!("{}/{name}", folder.path().display());
        let key = "password\n-----BEGIN PRIVATE KEY-----\nabc\n";
        for (name, text) in [("a", "one"), ("b", "two\n"), ("it's *\n", key)] {
            std::fs::write(path(name), text).unwrap();
        }
        let both = Answers::from([(path("a"), "one".into()), (path("b"), "two\n".into())]);
        assert_eq!(run(Batch::Keyless, &["a", "b"].map(path)), both);
        for other in ["it's *\n", "gone"] {
            assert_eq!(run(Batch::Keyless, &["a", other].map(path)), Answers::new());
        }
    }

    #[test]
    fn no_kind_of_private_key_travels() {
        use crate::redact::private_key::{END, EXAMPLES, START};
        let library = include_str!("library.sh");
        assert!(library.contains(&format!("'{START}'")) && library.contains(&format!("'{END}'")));
        let file = tempfile::NamedTempFile::new().unwrap();
        let paths = [file.path().display().to_string()];
        for key in EXAMPLES {
            std::fs::write(&file, format!("before\n{key}\nafter\n")).unwrap();
            assert!(run(Batch::Private, &paths).contains_key(&paths[0]), "{key}");
            assert_eq!(run(Batch::Keyless, &paths), Answers::new());
            let public = &run(Batch::Public, &paths)[&paths[0]];
            assert_eq!(
                Vec::from_iter(public.split_whitespace()),
                ["before", "after"]
            );
        }
    }

    #[test]
    fn only_the_first_certificate_of_a_file_travels() {
        let folder = tempfile::tempdir().unwrap();
        let pem = |kind: &str, body: &str| {
            format!("-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n")
        };
        let [first, second] = ["first", "second"].map(|body| pem("CERTIFICATE", body));
        let key = pem("PRIVATE KEY", "hush");
        let cut = "-----BEGIN CERTIFICATE-----\nhalf";
        let texts = [
            format!("{key}{first}{second}{key}"),
            cut.to_owned(),
            format!("hush\n{key}"),
            format!("{cut}\n{key}"),
            second.trim_end().to_owned(),
        ];
        let path = |n: usize| format!("{}/{n}", folder.path().display());
        for (n, text) in texts.iter().enumerate() {
            std::fs::write(path(n), text).unwrap();
        }
        let read = run(Batch::Certificate, &Vec::from_iter((0..6).map(path)));
        assert_eq!(
            [&read[&path(0)], &read[&path(2)], &read[&path(4)]],
            [&first, "", &second]
        );
        assert_eq!(read.len(), 5);
        assert!(!read.values().any(|text| text.contains("hush")), "{read:?}");
    }

    #[test]
    fn more_files_than_one_command_line_takes_are_all_read() {
        let folder = tempfile::tempdir().unwrap();
        let paths: Vec<String> = (0..2100)
            .map(|n| format!("{}/{n}", folder.path().display()))
            .collect();
        paths.iter().for_each(|p| std::fs::write(p, p).unwrap());
        let read = run(Batch::Read, &paths);
        assert!(paths.iter().all(|path| read.get(path) == Some(path)));
    }
}
