//! The quoting rules shared by inline commands and redis.conf.

/// Splits a line into words. `"..."` takes C-like escapes, `'...'` only `\'`.
///
/// Gives `None` if a quote is left open, or closed with no space after it.
pub fn split_words(line: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    let mut rest = line;
    while let Some(start) = rest.iter().position(|&byte| !is_space(byte)) {
        let mut word = Vec::new();
        rest = read_word(&rest[start..], &mut word)?;
        words.push(word);
    }
    Some(words)
}

/// Whether the line's words are plain runs of bytes between spaces.
pub(crate) fn is_plain(line: &[u8]) -> bool {
    !line.iter().any(|&byte| matches!(byte, b'"' | b'\'' | b'\t'..=b'\r'))
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn read_word<'a>(mut rest: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        match rest {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Some(rest),
            [quote @ (b'"' | b'\''), inside @ ..] => {
                let after = read_quoted(inside, *quote, word)?;
                return after.first().is_none_or(|&byte| is_space(byte)).then_some(after);
            }
            [byte, after @ ..] => {
                word.push(*byte);
                rest = after;
            }
        }
    }
}

fn read_quoted<'a>(mut rest: &'a [u8], quote: u8, word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, after) = match rest {
            [] => return None,
            [b'\\', escape @ ..] if quote == b'"' => unescape(escape)?,
            [b'\\', b'\'', after @ ..] => (b'\'', after),
            [byte, after @ ..] if *byte == quote => return Some(after),
            [byte, after @ ..] => (*byte, after),
        };
        word.push(byte);
        rest = after;
    }
}

fn unescape(escape: &[u8]) -> Option<(u8, &[u8])> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    if let [b'x', high, low, after @ ..] = escape
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return Some(((high * 16 + low) as u8, after));
    }
    let (&letter, after) = escape.split_first()?;
    let byte = match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 8,
        b'a' => 7,
        other => other,
    };
    Some((byte, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes() {
        let words = split_words(br#"  set a"b c" 'it\'s\n' "\x41\x4g\t" '' "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ab c", br"it's\n", b"Ax4g\t", b""]);
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#""open"#, r#""a"b"#, "'a'b", r#""a\"#] {
            assert_eq!(split_words(line.as_bytes()), None, "{line}");
        }
    }
}
