//! Keeps values from a vault, and those that Terraform calls sensitive, out of a failure.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Failure, SECRET_OF, UsedSetting};

const HIDDEN: &str = "(hidden)";
/// A shorter value would also be found inside other words.
const SHORTEST: usize = 4;

/// Hides the secret ones' values, and returns them.
pub fn settings(used: &mut [UsedSetting]) -> Vec<String> {
    let secret = used.iter_mut().filter(|it| it.origin.contains(SECRET_OF));
    (secret.map(|it| std::mem::replace(&mut it.value, HIDDEN.into()))).collect()
}

/// `known` are the values of the secret settings that were in use.
pub fn failure(failure: &mut Failure, mut known: Vec<String>) {
    // A value that was refused never came into use. Its error quotes it and names its origin.
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(\\.|[^"\\])*""#).expect("a valid pattern"));
    if failure.message.contains(SECRET_OF) {
        failure.message = QUOTED.replace_all(&failure.message, HIDDEN).into_owned();
    }
    known.extend(settings(&mut failure.settings));
    known.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let values = failure.settings.iter_mut().map(|it| &mut it.value);
    for text in values
        .chain([&mut failure.message])
        .chain(&mut failure.hint)
    {
        for value in known.iter().filter(|value| value.len() >= SHORTEST) {
            *text = text.replace(value, HIDDEN);
        }
    }
}
