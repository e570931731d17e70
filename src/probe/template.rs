//! `$name` and `${name}` in a probe's paths and commands. `$$` is a dollar sign.

use std::collections::BTreeMap;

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

/// Divides a template into parts. Each is some plain text, and the name that follows it.
fn parts(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let mut rest = Some(template);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((before, after)) = text.split_once('$') else {
            return Some((text, None));
        };
        let braced = || {
            let (name, after) = split_name(after.strip_prefix('{')?)?;
            Some((name, after.strip_prefix('}')?))
        };
        let (part, after) = match split_name(after).or_else(braced) {
            Some((name, after)) => ((before, Some(name)), after),
            None => {
                let after = after.strip_prefix('$').unwrap_or(after);
                ((&text[..=before.len()], None), after)
            }
        };
        rest = Some(after);
        Some(part)
    })
}

/// The name at the start of `text`, and what follows it.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let rest = text.trim_start_matches(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    (text.starts_with(|c| matches!(c, 'a'..='z' | '_')))
        .then(|| text.split_at(text.len() - rest.len()))
}

pub fn names(template: &str) -> impl Iterator<Item = &str> {
    parts(template).filter_map(|(_, name)| name)
}

/// `None` if a variable that it names has no value.
pub fn fill(template: &str, vars: &Vars) -> Option<String> {
    let mut filled = String::with_capacity(template.len());
    for (text, name) in parts(template) {
        filled += text;
        if let Some(name) = name {
            filled += vars.get(name)?;
        }
    }
    Some(filled)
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

    #[test]
    fn a_dollar_sign_without_a_name_stays() {
        for text in ["$", "a$", "$1 $A $é", "${a", "${}", "${1}"] {
            assert_eq!(fill(text, &Vars::new()).as_deref(), Some(text));
        }
    }
}
