//! `$name` and `${name}` in a probe's paths and commands. `$$` is a dollar sign.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub type Vars = BTreeMap<String, String>;

/// The variables that every probe has without declaring them.
pub const BUILT_IN: &[&str] = &[
    "exe",
    "pid",
    "cwd",
    "unit",
    "instance",
    "title",
    "unit_command",
];

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(?:\$|([a-z_][a-z0-9_]*)|\{([a-z_][a-z0-9_]*)\})").expect("a valid pattern")
});

fn name<'t>(reference: &Captures<'t>) -> Option<&'t str> {
    Some(reference.get(1).or(reference.get(2))?.as_str())
}

pub fn names(template: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(template).filter_map(|c| name(&c))
}

/// `None` if a variable that it names has no value.
pub fn fill(template: &str, vars: &Vars) -> Option<String> {
    names(template).all(|n| vars.contains_key(n)).then(|| {
        let value = |c: &Captures<'_>| name(c).map_or("$", |n| vars[n].as_str()).to_owned();
        REFERENCE.replace_all(template, value).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_not_expanded_again() {
        let vars = Vars::from([("a".into(), "$b".into())]);
        assert_eq!(fill("$a/${a}x$$a", &vars).as_deref(), Some("$b/$bx$a"));
        assert_eq!(fill("$b", &vars), None);
    }
}
