//! Takes a request or an answer, and gives it with slots where it differs from session to session.

use std::ops::Range;

use memchr::memmem;

const SHORTEST_MARKER: usize = 16;

/// Where each marker is. A marker is a long hexadecimal number, or the long run of dots and slashes
/// in a spelling of /dev/null. One that is not random does no harm.
pub fn markers(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let class = |byte: u8| match byte {
        b'0'..=b'9' | b'a'..=b'f' => 1,
        b'.' | b'/' => 2,
        _ => 0,
    };
    // No marker fits between two of the bytes that are looked at.
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let own = class(*text.get(at)?);
            let is_alike = |byte: &&u8| own != 0 && class(**byte) == own;
            let start = at - text[..at].iter().rev().take_while(is_alike).count();
            let end = at + text[at..].iter().take_while(is_alike).count();
            at = end + SHORTEST_MARKER - 1;
            if end - start >= SHORTEST_MARKER {
                return Some(start..end);
            }
        }
    })
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Template {
    text: Vec<u8>,
    /// A position in `text`, and the number of the value that belongs there.
    slots: Vec<(usize, usize)>,
}

impl Template {
    /// Has a slot for each marker, and for `word`. Those that are new are added to `values`.
    pub fn of_request(text: &[u8], word: &[u8], values: &mut Vec<Vec<u8>>) -> Self {
        let number = |place: Range<usize>| {
            let found = &text[place.clone()];
            let known = values.iter().rposition(|value| value == found);
            let number = known.unwrap_or_else(|| {
                values.push(found.to_vec());
                values.len() - 1
            });
            (place, number)
        };
        let found = markers(text).chain(places(text, word));
        Self::cut(text, found.map(number).collect())
    }

    /// Has a slot wherever one of `values` is.
    pub fn of_answer(text: &[u8], values: &[Vec<u8>]) -> Self {
        let values = values.iter().enumerate();
        let found = values.flat_map(|(n, value)| places(text, value).map(move |place| (place, n)));
        Self::cut(text, found.collect())
    }

    fn cut(text: &[u8], mut found: Vec<(Range<usize>, usize)>) -> Self {
        found.sort_by_key(|(place, _)| place.start);
        let (mut template, mut done) = (Self::default(), 0);
        template.text.reserve(text.len());
        for (place, number) in found {
            if place.start >= done {
                template.text.extend_from_slice(&text[done..place.start]);
                template.slots.push((template.text.len(), number));
                done = place.end;
            }
        }
        template.text.extend_from_slice(&text[done..]);
        template
    }

    pub fn fill(&self, values: &[Vec<u8>]) -> Vec<u8> {
        let (mut parts, mut done) = (Vec::with_capacity(2 * self.slots.len() + 1), 0);
        for &(at, number) in &self.slots {
            let value = values.get(number).map_or(&[][..], Vec::as_slice);
            parts.extend([&self.text[done..at], value]);
            done = at;
        }
        parts.push(&self.text[done..]);
        parts.concat()
    }
}

fn places<'a>(text: &'a [u8], word: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
    let starts = memmem::find_iter(text, word).take_while(|_| !word.is_empty());
    starts.map(|at| at..at + word.len())
}
