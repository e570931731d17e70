//! The manual pages and the docs. tests/package.sh tries the completions in real shells.

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use confgap::cli::Cli;
use regex::Regex;

use crate::settings::{confgap, run};

/// Every command, with its name as `confgap-history-prune`.
fn commands(name: String, command: &clap::Command) -> Vec<(String, clap::Command)> {
    let below = command.get_subcommands();
    let below = below.flat_map(|sub| commands(format!("{name}-{}", sub.get_name()), sub));
    let mut all: Vec<_> = below.collect();
    all.push((name, command.clone()));
    all
}

fn flags(command: &clap::Command) -> impl Iterator<Item = String> {
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    shown.filter_map(|arg| Some(format!("--{}", arg.get_long()?)))
}

fn pages() -> Vec<PathBuf> {
    let find = |pattern| glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let all = find("*.md").chain(find("docs/**/*.md"));
    all.map(Result::unwrap).collect()
}

#[test]
fn each_command_has_a_manual_page_with_all_its_flags() {
    let home = tempfile::tempdir().unwrap();
    let (code, ..) = run(confgap(home.path()).args(["man", "--out", "man/man1"]));
    assert_eq!(code, 0);
    let page = |name: &str| fs::read_to_string(home.path().join(format!("work/man/man1/{name}.1")));
    for (name, command) in commands("confgap".into(), &Cli::command()) {
        let page = page(&name).expect(&name).replace("\\-", "-");
        for flag in flags(&command) {
            assert!(page.contains(&flag), "{name} {flag}");
        }
    }
    let printed = run(confgap(home.path()).arg("man")).1;
    assert_eq!(printed, page("confgap").unwrap());

    let (code, _, said) = run(confgap(home.path()).args(["man", "--out", "/dev/null/x"]));
    assert!(code == 1 && said.contains("/dev/null/x"), "{said}");
}

/// The anchors that a Markdown renderer gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        let kept = |c: char| c.is_alphanumeric() || " -_".contains(c);
        words.replace(|c| !kept(c), "").replace(' ', "-")
    };
    let text = fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    headings.map(anchor).collect()
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:\s]*)(?:#([^)\s]+))?\)").unwrap();
    let (mut links, mut broken) = (0, Vec::new());
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let has = |anchor: regex::Match| anchors(&target).contains(&anchor.as_str().into());
            links += 1;
            if !target.exists() || !found.get(2).is_none_or(has) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(links > 50 && broken.is_empty(), "{broken:#?}");
}
