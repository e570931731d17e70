//! Takes the line on which a secret starts, and says which of the next lines belong to it.

use super::private_key;
use crate::probe::dialect::Dialect;

/// How a secret continues past the end of its line.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Continuation {
    No,
    /// To the end of the next line that is not continued.
    Line,
    /// To a closing quote or bracket.
    Until(char),
    /// To the `;` that ends one of nginx's statements, from within this quote if any.
    Statement(Option<char>),
    /// To the end of a private key.
    Key,
    /// While lines are indented further than this, as in YAML.
    Indent(usize),
}

impl Continuation {
    /// `secret` is the part of `line` that was masked.
    pub fn of_secret(line: &str, secret: &str, dialect: Dialect) -> Self {
        let end = secret.trim_end();
        let value = end.trim_start_matches([' ', '\t', '=', ':']);
        let open = |quote: &char| line.matches(*quote).count() % 2 == 1 && value.contains(*quote);
        let quote = ['"', '\''].into_iter().find(open);
        match (quote, end.chars().last(), dialect) {
            (_, Some('\\'), _) => Self::Line,
            (_, _, Dialect::SystemdUnit | Dialect::Sshd) => Self::No,
            (_, last, Dialect::Nginx) if last != Some('{') || quote.is_some() => {
                Self::statement(line, None, false)
            }
            (Some(quote), ..) => Self::Until(quote),
            (_, _, Dialect::Environment) => Self::No,
            (_, Some('{'), _) => Self::Until('}'),
            (_, Some('['), _) => Self::Until(']'),
            _ if continues_when_indented(line, dialect) => Self::Indent(indent(line)),
            _ if value.is_empty() || value.starts_with(['|', '>']) => Self::Indent(indent(line)),
            _ => Self::No,
        }
    }

    /// A value such as `on` is shown, but it may be only the first word of a longer secret.
    pub fn of_plain_value(line: &str, dialect: Dialect) -> Self {
        match dialect {
            _ if line.trim_end().ends_with('\\') => Self::Line,
            Dialect::Nginx => Self::statement(line, None, false),
            _ if continues_when_indented(line, dialect) => Self::Indent(indent(line)),
            _ => Self::No,
        }
    }

    /// Whether a statement is unfinished at the line's end. A quoted `;` does not end it.
    fn statement(line: &str, mut quote: Option<char>, mut unfinished: bool) -> Self {
        let (mut chars, mut in_word) = (line.chars(), false);
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\\', _) => (in_word, unfinished) = (chars.next().is_some(), true),
                (_, Some(end)) if c == end => (quote, in_word) = (None, false),
                (_, Some(_)) => {}
                ('#', _) if !in_word => break,
                ('"' | '\'', _) if !in_word => (quote, unfinished) = (Some(c), true),
                ('{' | '}', _) if !in_word => unfinished = false,
                (';', _) => (in_word, unfinished) = (false, false),
                (' ' | '\t' | '\r' | '\n', _) => in_word = false,
                _ => (in_word, unfinished) = (true, true),
            }
        }
        match unfinished {
            true => Self::Statement(quote),
            false => Self::No,
        }
    }

    /// Whether `line` belongs to the secret, and how the secret continues after it.
    pub fn after(self, line: &str) -> (bool, Self) {
        let continues = match self {
            Self::No => return (false, self),
            Self::Indent(outer) if indent(line) <= outer && !line.trim().is_empty() => {
                return (false, Self::No);
            }
            Self::Statement(quote) => return (true, Self::statement(line, quote, true)),
            Self::Key if private_key::ends_in(line) && line.trim_end().ends_with('\\') => {
                return (true, Self::Line);
            }
            Self::Indent(_) => true,
            Self::Line => line.trim_end().ends_with('\\'),
            Self::Until(end) => !line.contains(end),
            Self::Key => !private_key::ends_in(line),
        };
        (true, if continues { self } else { Self::No })
    }
}

fn continues_when_indented(line: &str, dialect: Dialect) -> bool {
    match dialect {
        Dialect::Yaml | Dialect::Prometheus | Dialect::Ini => true,
        Dialect::Plain | Dialect::Postfix => line.contains('='),
        _ => false,
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '-']).len()
}
