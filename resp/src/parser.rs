//! Finds requests in a read buffer without copying them.

use crate::{Request, Span, inline, parse_int};

/// The longest inline request, and the longest line that may announce a length.
const MAX_LINE: usize = 64 * 1024;

/// What a request may declare.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest word, in bytes.
    pub max_word: usize,
    /// An unauthenticated client may send only ten words of 16 KB each.
    pub authenticated: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_word: 512 << 20, authenticated: true }
    }
}

/// A malformed request. The stream cannot be read past one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("too big mbulk count string")]
    LongCount,
    #[error("too big bulk count string")]
    LongLength,
    #[error("too big inline request")]
    LongInline,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
}

/// What stands at a position in the buffer. A request may have no words; it then gets no reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// Only the beginning of a request.
    Incomplete,
    /// A request whose words were added to the caller's spans. The next starts at `end`.
    Borrowed { end: usize },
    /// An inline request whose words had to be unquoted.
    Owned { request: Box<Request>, end: usize },
}

/// Parses one client's requests, in time linear in their size however they are cut up.
///
/// It holds no memory, so a declared length costs nothing until the bytes arrive.
#[derive(Debug, Default)]
pub struct RequestParser {
    /// Of an incomplete array: the bytes already checked, and the words that come after them.
    checked: usize,
    words_left: usize,
}

impl RequestParser {
    /// Parses the request at `start`. After [`Parsed::Incomplete`], the next call must be for
    /// that same request, which may have moved within the buffer; or else use a new parser.
    #[inline(always)]
    pub fn parse(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
        spans: &mut Vec<Span>,
    ) -> Result<Parsed, ProtocolError> {
        match input.get(start) {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return parse_inline(input, start, spans),
        }
        if self.words_left > 0 && !self.resume(input, start, limits)? {
            return Ok(Parsed::Incomplete);
        }
        let Some((mut words_left, mut at)) = read_count(input, start, limits)? else {
            return Ok(Parsed::Incomplete);
        };
        let first = spans.len();
        while words_left > 0 {
            match read_word(input, at, limits) {
                Ok(Some(word)) => {
                    spans.push(word);
                    (at, words_left) = (word.end + 2, words_left - 1);
                }
                stopped => {
                    spans.truncate(first);
                    stopped?;
                    *self = Self { checked: at - start, words_left };
                    return Ok(Parsed::Incomplete);
                }
            }
        }
        Ok(Parsed::Borrowed { end: at })
    }

    /// Of the incomplete request that `input` starts with, where the word that is arriving will
    /// lie, if its length is known and allowed.
    #[inline]
    pub fn awaited_word(&self, input: &[u8], limits: Limits) -> Option<Span> {
        let rest = input.get(self.checked..).filter(|_| self.words_left > 0)?;
        let (len, width) = read_long_length(rest, limits).ok()??;
        Some(Span { start: self.checked + width, end: self.checked + width + len })
    }

    /// Checks the words that have arrived since the last call, and tells whether that is all.
    #[cold]
    fn resume(
        &mut self,
        input: &[u8],
        start: usize,
        limits: Limits,
    ) -> Result<bool, ProtocolError> {
        while self.words_left > 0 {
            let Some(word) = read_word(input, start + self.checked, limits)? else {
                return Ok(false);
            };
            self.checked = word.end + 2 - start;
            self.words_left -= 1;
        }
        Ok(true)
    }
}

#[inline(always)]
fn read_count(
    input: &[u8],
    at: usize,
    limits: Limits,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let (count, next) = match read_short_header(&input[at..], b'*') {
        Some((count, width)) => (count, at + width),
        None => match read_long_count(&input[at..])? {
            Some((count, width)) => (count, at + width),
            None => return Ok(None),
        },
    };
    if count > 10 && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedCount);
    }
    Ok(Some((count, next)))
}

#[inline(always)]
fn read_word(input: &[u8], at: usize, limits: Limits) -> Result<Option<Span>, ProtocolError> {
    let rest = &input[at..];
    let (len, width) = match read_short_header(rest, b'$') {
        Some(header) => header,
        None => match read_long_length(rest, limits)? {
            Some(header) => header,
            None => return Ok(None),
        },
    };
    // Like Redis, skip the two bytes that end a word without reading them.
    Ok((rest.len() - width >= len + 2).then_some(Span { start: at + width, end: at + width + len }))
}

/// Reads `$7\r\n` or `$42\r\n`, which nearly every header is: the number and the header's width.
#[inline(always)]
fn read_short_header(rest: &[u8], marker: u8) -> Option<(usize, usize)> {
    // No whole word is shorter than this, so one check of the length covers both forms.
    let &[first, high, low, last, _] = rest.first_chunk()?;
    let high = usize::from(high).wrapping_sub(b'0'.into());
    if first != marker || high > 9 {
        return None;
    } else if low == b'\r' {
        return Some((high, 4));
    }
    let low = usize::from(low).wrapping_sub(b'0'.into());
    (last == b'\r' && low <= 9 && high != 0).then(|| (high * 10 + low, 5))
}

#[cold]
fn read_long_count(rest: &[u8]) -> Result<Option<(usize, usize)>, ProtocolError> {
    let Some(line) = read_line(rest, ProtocolError::LongCount)? else { return Ok(None) };
    let count = parse_int(&line[1..]).filter(|&count| count <= i32::MAX.into());
    Ok(Some((count.ok_or(ProtocolError::InvalidCount)?.max(0) as usize, line.len() + 2)))
}

#[cold]
fn read_long_length(rest: &[u8], limits: Limits) -> Result<Option<(usize, usize)>, ProtocolError> {
    let Some(line) = read_line(rest, ProtocolError::LongLength)? else { return Ok(None) };
    if rest[0] != b'$' {
        return Err(ProtocolError::ExpectedBulk(rest[0]));
    }
    match parse_int(&line[1..]).and_then(|len| usize::try_from(len).ok()) {
        Some(len) if len > limits.max_word => Err(ProtocolError::InvalidLength),
        Some(len) if len > 16384 && !limits.authenticated => {
            Err(ProtocolError::UnauthenticatedLength)
        }
        Some(len) => Ok(Some((len, line.len() + 2))),
        None => Err(ProtocolError::InvalidLength),
    }
}

fn read_line(rest: &[u8], too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    match memchr::memchr(b'\r', rest) {
        Some(len) => Ok((len + 2 <= rest.len()).then_some(&rest[..len])),
        None if rest.len() > MAX_LINE => Err(too_long),
        None => Ok(None),
    }
}

#[inline(never)]
fn parse_inline(
    input: &[u8],
    start: usize,
    spans: &mut Vec<Span>,
) -> Result<Parsed, ProtocolError> {
    let rest = &input[start..];
    let Some(len) = memchr::memchr(b'\n', rest) else {
        return if rest.len() > MAX_LINE {
            Err(ProtocolError::LongInline)
        } else {
            Ok(Parsed::Incomplete)
        };
    };
    let end = start + len + 1;
    let line = rest[..len].trim_suffix(b"\r");
    if !inline::is_plain(line) {
        let words = inline::split_words(line).ok_or(ProtocolError::UnbalancedQuotes)?;
        return Ok(Parsed::Owned { request: Box::new(words.iter().collect()), end });
    }
    let mut at = start;
    for word in line.split(|&byte| byte == b' ') {
        if !word.is_empty() {
            spans.push(Span { start: at, end: at + word.len() });
        }
        at += word.len() + 1;
    }
    Ok(Parsed::Borrowed { end })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::encode_request;

    type Words = Vec<Vec<u8>>;

    /// Parses `input` as it would arrive, `step` bytes at a time.
    fn parse_in_steps(input: &[u8], step: usize) -> (Vec<Words>, Option<ProtocolError>) {
        let (mut parser, mut requests, mut start) = (RequestParser::default(), Vec::new(), 0);
        for received in (step..input.len()).step_by(step).chain([input.len()]) {
            loop {
                let mut spans = Vec::new();
                start = match parser.parse(&input[..received], start, Limits::default(), &mut spans)
                {
                    Err(error) => return (requests, Some(error)),
                    Ok(Parsed::Incomplete) => break,
                    Ok(Parsed::Borrowed { end }) => {
                        requests.push(spans.iter().map(|span| span.of(input).to_vec()).collect());
                        end
                    }
                    Ok(Parsed::Owned { request, end }) => {
                        requests.push(request.words().map(<[u8]>::to_vec).collect());
                        end
                    }
                };
            }
        }
        (requests, None)
    }

    #[test]
    fn malformed_requests_get_redis_errors() {
        use ProtocolError::*;
        let long = |prefix: &str| prefix.to_owned() + &"1".repeat(MAX_LINE + 1);
        for (input, error) in [
            ("*01\r\n", InvalidCount),
            ("*2147483648\r\n", InvalidCount),
            ("*1\r\nfoo\r\n", ExpectedBulk(b'f')),
            ("*1\r\n\r\n", ExpectedBulk(b'\r')),
            ("*1\r\n$-1\r\n", InvalidLength),
            ("*1\r\n$536870913\r\n", InvalidLength),
            ("echo \"a\r\n", UnbalancedQuotes),
            (&long("*"), LongCount),
            (&long("*1\r\n$"), LongLength),
            (&long(""), LongInline),
        ] {
            assert_eq!(parse_in_steps(input.as_bytes(), 4096).1, Some(error));
        }
    }

    #[test]
    fn inline_requests_split_on_spaces() {
        let (requests, error) = parse_in_steps(b" get  a \r\n\r\nset 'a b'\tc\n*-1\r\n", 3);
        let expected: [&[&[u8]]; 4] = [&[b"get", b"a"], &[], &[b"set", b"a b", b"c"], &[]];
        assert_eq!(requests, expected);
        assert_eq!(error, None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn encoded_requests_come_back(
            requests in vec(vec(vec(any::<u8>(), 0..130), 0..13), 0..4),
            step in 1..200usize,
        ) {
            let mut input = Vec::new();
            requests.iter().for_each(|words| encode_request(&mut input, words));
            prop_assert_eq!(parse_in_steps(&input, step), (requests, None));
        }

        #[test]
        fn junk_parses_alike_however_it_is_cut(input in "([*$][-0-3]{0,2}\r\n|[a\"' \r\n])*", step in 1..9usize) {
            prop_assert_eq!(parse_in_steps(input.as_bytes(), step), parse_in_steps(input.as_bytes(), 1 << 20));
        }
    }
}
