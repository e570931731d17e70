//! Checks that the imports in `src/` run one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Each top-level module may import only those before it.
const ORDER: &str = "model text error input yaml tls spool budget probe redact inventory transport \
    history remote host container live discover collect judge baseline playbook settings policy sweep \
    remedy notify report bundle app cli";
const LARGEST_CIRCLE: usize = 3;

/// The path of a file's module, such as `["transport", "ssh"]`. It is empty for `lib.rs`.
type Module = Vec<String>;
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// The text of each file in `src/`, by its path there.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let pattern = glob::Pattern::escape(root.to_str().unwrap()) + "/**/*.rs";
    let files = glob::glob(&pattern).unwrap().map(Result::unwrap);
    let name = |file: &Path| file.strip_prefix(&root).unwrap().display().to_string();
    files
        .map(|file| (name(&file), fs::read_to_string(&file).unwrap()))
        .collect()
}

/// The paths that `text` names, in `use` lines and in code. Comments and unit tests are left out.
fn paths_in(text: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
        [
            r"(?s)#\[cfg\(test\)\]\s*mod \w+ \{.*",
            r"//.*",
            r#"\buse ([^;"]*);"#,
            r" as \w+|\s",
            r"([\w:]*)\{([^{}]*)\}",
            r"(?:::)?\w+(?:::\w+)+",
        ]
        .map(|pattern| Regex::new(pattern).unwrap())
    });
    let [tests, comment, import, noise, group, path] = &*PATTERNS;
    let text = comment
        .replace_all(&tests.replace(text, ""), "")
        .into_owned();
    let code = import.replace_all(&text, "");
    let mut paths: Vec<String> = path.find_iter(&code).map(|it| it.as_str().into()).collect();
    for found in import.captures_iter(&text) {
        let mut list = noise.replace_all(&found[1], "").into_owned();
        while let Some(inner) = group.captures(&list) {
            let names = inner[2].split_terminator(',');
            let expanded = Vec::from_iter(names.map(|name| format!("{}{name}", &inner[1])));
            let range = inner.get(0).unwrap().range();
            list.replace_range(range, &expanded.join(","));
        }
        paths.extend(list.split(',').map(String::from));
    }
    paths
}

/// The deepest file that `path` names when it is written in `from`.
fn resolve(from: &Module, path: &str, files: &BTreeMap<Module, &str>) -> Module {
    let mut module = from.clone();
    for word in path.split("::") {
        match word {
            "crate" => module.clear(),
            "self" => {}
            "super" => drop(module.pop()),
            _ => {
                module.push(word.into());
                if !files.contains_key(&module) {
                    module.pop();
                    break;
                }
            }
        }
    }
    module
}

/// Which files each file imports. Files that hold only tests are left out.
fn graph(sources: &BTreeMap<String, String>) -> Graph {
    let mut files = BTreeMap::new();
    for (name, text) in sources {
        let parts = name.trim_end_matches(".rs").split('/');
        let parts = parts.filter(|part| !["mod", "lib"].contains(part));
        let module: Module = parts.map(String::from).collect();
        if module != ["main"] && !module.iter().any(|part| part == "tests") {
            files.insert(module, text.as_str());
        }
    }
    let imports = |from: &Module, text| {
        let targets = paths_in(text)
            .into_iter()
            .map(|path| resolve(from, &path, &files));
        targets.filter(|to| to != from).collect()
    };
    files
        .iter()
        .map(|(from, text)| (from.clone(), imports(from, *text)))
        .collect()
}

fn reachable<'a>(graph: &'a Graph, start: &'a Module) -> BTreeSet<&'a Module> {
    let (mut seen, mut queue) = (BTreeSet::new(), vec![start]);
    while let Some(module) = queue.pop() {
        queue.extend(graph[module].iter().filter(|&next| seen.insert(next)));
    }
    seen
}

/// Each group of files that all import each other, directly or not.
fn circles(graph: &Graph) -> BTreeSet<Vec<&Module>> {
    let reach: BTreeMap<_, _> = graph.keys().map(|it| (it, reachable(graph, it))).collect();
    let circles = reach.iter().map(|(start, reached)| {
        let leads_back = |other: &&Module| reach[other].contains(start);
        reached
            .iter()
            .copied()
            .filter(leads_back)
            .collect::<Vec<_>>()
    });
    circles.filter(|circle| !circle.is_empty()).collect()
}

#[test]
fn a_module_imports_only_earlier_modules() {
    let rank = |name: &String| {
        let place = ORDER.split(' ').position(|known| known == name);
        place.unwrap_or_else(|| panic!("add the module `{name}` to ORDER"))
    };
    let mut wrong = Vec::new();
    for (from, imports) in graph(&sources()) {
        let Some(own) = from.first().map(rank) else {
            continue;
        };
        let later = imports.iter().filter(|to| to.first().map(rank) > Some(own));
        wrong.extend(later.map(|to| format!("{} imports {}", from.join("::"), to.join("::"))));
    }
    assert!(
        wrong.is_empty(),
        "imports of later modules:\n{}",
        wrong.join("\n")
    );
}

#[test]
fn no_import_circle_has_more_than_three_files() {
    let graph = graph(&sources());
    let mut report = String::new();
    for circle in circles(&graph)
        .iter()
        .filter(|it| it.len() > LARGEST_CIRCLE)
    {
        report += &format!("\na circle of {} files:\n", circle.len());
        for &from in circle {
            let inside = graph[from].iter().filter(|to| circle.contains(to));
            let names = Vec::from_iter(inside.map(|to| to.join("::")));
            report += &format!("  {} -> {}\n", from.join("::"), names.join(", "));
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn a_circle_is_found_through_every_form_of_import() {
    let sources = [
        ("a/mod.rs", "pub use b::Thing;"),
        ("a/b.rs", "use super::{c::{self, X as Y}, e};"),
        ("a/c.rs", "fn f() { crate::d::g() }"),
        ("d.rs", "use crate::a::Thing;"),
        (
            "a/e.rs",
            "// crate::d::g\n#[cfg(test)]\nmod tests { use crate::d; }",
        ),
        ("lib.rs", ""),
    ];
    let graph = graph(
        &sources
            .map(|(name, text)| (name.into(), text.into()))
            .into(),
    );
    let found = circles(&graph).into_iter().flatten();
    assert_eq!(
        Vec::from_iter(found.map(|it| it.join("::"))),
        ["a", "a::b", "a::c", "d"]
    );
}

#[test]
fn only_the_fix_command_can_reach_the_code_that_changes_hosts() {
    let users: Vec<String> = (sources().into_iter())
        .filter(|(name, _)| !name.starts_with("remedy/"))
        .filter(|(_, text)| text.contains("crate::remedy") || text.contains("app::fix"))
        .map(|(name, _)| name)
        .collect();
    assert_eq!(
        users,
        [
            "app/fix/drift.rs",
            "app/fix/job.rs",
            "app/fix/mod.rs",
            "app/fix/planning.rs",
            "cli/fix.rs",
            "report/fix.rs"
        ]
    );
}
