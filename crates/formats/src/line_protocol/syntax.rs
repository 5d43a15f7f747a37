//! Where line protocol's lines and words end, and its escapes.

use std::borrow::Cow;

/// Each search for a quote that is not there reads the rest of the text. After this many, no string spans lines.
const MOST_UNCLOSED: usize = 8;

/// The lines that are not blank or comments, each with the number that an editor shows for its start.
pub(crate) fn numbered_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let (mut rest, mut next_number) = (text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text), 1);
    let mut unclosed = 0;
    let all = std::iter::from_fn(move || {
        let end = Some(rest)
            .filter(|rest| !rest.is_empty())
            .map(|rest| (unclosed < MOST_UNCLOSED).then(|| end_of_line(rest)))?;
        unclosed += usize::from(end == Some(None));
        // A quote that nothing closes starts no string, so it spoils only its own line.
        let (line, after) = rest.split_at(end.flatten().unwrap_or_else(|| first_break(rest)));
        let number = next_number;
        next_number += 1 + line.iter().filter(|byte| **byte == b'\n').count();
        rest = after.get(1..).unwrap_or_default();
        Some((number, line))
    });
    all.filter(|(_, line)| !matches!(line.trim_ascii_start(), [] | [b'#', ..]))
}

fn first_break(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}

/// The end of the first line, whose strings may hold line breaks. `None` if one of them is never closed.
///
/// It does not depend on the line being right, so the text in a bad line's string is never taken for lines.
pub(super) fn end_of_line(text: &[u8]) -> Option<usize> {
    let end = first_break(text);
    let start = end - text[..end].trim_ascii_start().len();
    if memchr::memchr(b'"', &text[..end]).is_none() || text[start] == b'#' {
        return Some(end);
    }
    let (mut at, mut is_past_tags) = (start, false);
    while let Some(&byte) = text.get(at).filter(|byte| **byte != b'\n') {
        let is_escaped = at > 0 && text[at - 1] == b'\\';
        is_past_tags |= byte == b' ' && !is_escaped;
        at += 1;
        if is_past_tags && byte == b'=' && !is_escaped && text.get(at) == Some(&b'"') {
            at += 2 + closing_quote(&text[at + 1..])?;
        }
    }
    Some(at)
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Reads one line from left to right.
pub(super) struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    pub fn new(line: &'a str) -> Self {
        Self(line)
    }

    /// The text before the first of `ends` that does not follow a backslash, still escaped.
    pub fn until<const N: usize>(&mut self, ends: &[u8; N]) -> &'a str {
        let bytes = self.0.as_bytes();
        let is_end =
            |at: &usize| ends.iter().any(|end| bytes[*at] == *end) && (*at == 0 || bytes[at - 1] != b'\\');
        let word;
        (word, self.0) = self.0.split_at((0..bytes.len()).find(is_end).unwrap_or(bytes.len()));
        word
    }

    /// Passes over `mark` if it comes next.
    pub fn take(&mut self, mark: u8) -> bool {
        self.0.strip_prefix(char::from(mark)).map(|rest| self.0 = rest).is_some()
    }

    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    pub fn rest(&self) -> &'a str {
        self.0
    }

    /// The rest of a string whose opening quote was taken.
    pub fn string(&mut self) -> Result<String, &'static str> {
        let end = closing_quote(self.0.as_bytes()).ok_or("has a quote that is never closed")?;
        let text;
        (text, self.0) = (&self.0[..end], &self.0[end + 1..]);
        match self.0.as_bytes() {
            [] | [b' ' | b',', ..] => Ok(unescape(text, &['"', '\\']).into()),
            _ => Err("has text after its closing quote"),
        }
    }
}

/// A measurement or a field's name.
pub(super) fn unescape_name(text: &str) -> Cow<'_, str> {
    unescape(text, &[' ', ',', '=', '"'])
}

/// A tag's name or text.
pub(super) fn unescape_tag(text: &str) -> Cow<'_, str> {
    unescape(text, &[' ', ',', '='])
}

/// A backslash before any other character stands for itself.
fn unescape<'a>(text: &'a str, marks: &[char]) -> Cow<'a, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut characters = text.chars().peekable();
    let next = || match characters.next()? {
        '\\' => Some(characters.next_if(|next| marks.contains(next)).unwrap_or('\\')),
        other => Some(other),
    };
    std::iter::from_fn(next).collect::<String>().into()
}
