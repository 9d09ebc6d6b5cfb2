//! Reads replies, however they are cut into pieces.

use crate::{Value, parse_int};

/// Dropping or showing a [`Value`] recurses, so a peer may not choose the depth.
const MAX_DEPTH: usize = 256;

/// The bytes are not RESP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed reply")]
pub struct MalformedReply;

/// Remembers the aggregates that are still open, so that no element is parsed twice.
#[derive(Debug, Default)]
pub struct ReplyParser {
    open: Vec<Aggregate>,
}

#[derive(Debug)]
struct Aggregate {
    marker: u8,
    len: usize,
    items: Vec<Value>,
}

enum Token {
    Whole(Value),
    Opening(Aggregate),
}

impl ReplyParser {
    /// Advances `input` past what it takes in, and returns the next reply once that is whole.
    /// Call again with the rest of `input` followed by more bytes.
    pub fn parse(&mut self, input: &mut &[u8]) -> Result<Option<Value>, MalformedReply> {
        loop {
            let value = match self.open.pop_if(|it| it.items.len() == it.len) {
                // Attributes annotate the next value, and are skipped.
                Some(Aggregate { marker: b'|', .. }) => continue,
                Some(aggregate) => aggregate.close(),
                None => match next_token(input)? {
                    None => return Ok(None),
                    Some(Token::Whole(value)) => value,
                    Some(Token::Opening(_)) if self.open.len() == MAX_DEPTH => Err(MalformedReply)?,
                    Some(Token::Opening(aggregate)) => {
                        self.open.push(aggregate);
                        continue;
                    }
                },
            };
            match self.open.last_mut() {
                Some(parent) => parent.items.push(value),
                None => return Ok(Some(value)),
            }
        }
    }
}

impl Aggregate {
    fn close(self) -> Value {
        match self.marker {
            b'~' => Value::Set(self.items),
            b'>' => Value::Push(self.items),
            b'%' => {
                let mut items = self.items.into_iter();
                Value::Map(std::iter::from_fn(|| items.next().zip(items.next())).collect())
            }
            _ => Value::Array(self.items),
        }
    }
}

fn next_token(input: &mut &[u8]) -> Result<Option<Token>, MalformedReply> {
    let Some(end) = memchr::memchr(b'\n', input) else { return Ok(None) };
    let [marker, line @ .., b'\r'] = &input[..end] else { return Err(MalformedReply) };
    let mut rest = &input[end + 1..];
    let length = || parse_int(line).and_then(|it| usize::try_from(it).ok()).ok_or(MalformedReply);
    let token = match (marker, line) {
        (b'+', _) => Token::Whole(Value::Status(line.to_vec())),
        (b'-', _) => Token::Whole(Value::Error(line.to_vec())),
        (b':', _) => Token::Whole(Value::Int(parse_int(line).ok_or(MalformedReply)?)),
        (b',', _) => Token::Whole(Value::Double(line.to_vec())),
        (b'(', _) => Token::Whole(Value::BigNumber(line.to_vec())),
        (b'#', b"t" | b"f") => Token::Whole(Value::Boolean(line == b"t")),
        (b'_', b"") | (b'$', b"-1") => Token::Whole(Value::Null),
        (b'*', b"-1") => Token::Whole(Value::NullArray),
        (b'$' | b'=' | b'!', _) => {
            let Some((body, after)) = rest.split_at_checked(length()?.saturating_add(2)) else {
                return Ok(None);
            };
            rest = after;
            Token::Whole(match (marker, body) {
                (b'$', [text @ .., b'\r', b'\n']) => Value::Bulk(text.to_vec()),
                (b'!', [text @ .., b'\r', b'\n']) => Value::Error(text.to_vec()),
                (b'=', &[a, b, c, b':', ref text @ .., b'\r', b'\n']) => {
                    Value::Verbatim { format: [a, b, c], text: text.to_vec() }
                }
                _ => return Err(MalformedReply),
            })
        }
        (b'*' | b'~' | b'>' | b'%' | b'|', _) => {
            let len = length()?.saturating_mul(if b"%|".contains(marker) { 2 } else { 1 });
            Token::Opening(Aggregate { marker: *marker, len, items: Vec::new() })
        }
        _ => return Err(MalformedReply),
    };
    *input = rest;
    Ok(Some(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_parses_however_it_is_cut() {
        let bytes =
            b">9\r\n+OK\r\n-ERR no\r\n|1\r\n:1\r\n:2\r\n:-3\r\n$3\r\na\r\n\r\n$-1\r\n*0\r\n\
                      %1\r\n#t\r\n,1.5\r\n~1\r\n(12\r\n=6\r\ntxt:hi\r\n";
        let expected = r#">[OK, (error) ERR no, -3, "a\r\n", (nil), [], {(true): (double) 1.5}, ~[(big number) 12], "hi"]"#;
        for cut in 0..bytes.len() {
            let mut parser = ReplyParser::default();
            let mut head = &bytes[..cut];
            assert_eq!(parser.parse(&mut head), Ok(None));
            let mut rest = &bytes[cut - head.len()..];
            assert_eq!(parser.parse(&mut rest).unwrap().unwrap().to_string(), expected);
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for bytes in ["?\r\n", "\n", ":x\r\n", "$-2\r\n", "$1\r\nabcd", &"*1\r\n".repeat(999)] {
            assert_eq!(ReplyParser::default().parse(&mut bytes.as_bytes()), Err(MalformedReply));
        }
    }
}
