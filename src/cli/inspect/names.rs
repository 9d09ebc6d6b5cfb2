//! Keys' names: how they are grouped, and how they are shown.

const MAX_PREFIX_BYTES: usize = 128;

/// The `service:entity` of a name: up to two parts that end in a colon, short of any identifier.
pub fn prefix(name: &[u8]) -> &[u8] {
    let is_identifier = |part: &[u8]| {
        part[0].is_ascii_digit()
            || part.contains(&b'@')
            || (part.len() > 16 && part.iter().any(u8::is_ascii_digit))
    };
    let parts = name[..name.len().min(MAX_PREFIX_BYTES)].split_inclusive(|&byte| byte == b':');
    let kept = parts.take(2).take_while(|part| part.ends_with(b":") && !is_identifier(part));
    &name[..kept.map(<[u8]>::len).sum::<usize>().saturating_sub(1)]
}

fn escaped(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

/// The name, with `\xNN` for backslashes, control characters and whatever is not UTF-8.
pub fn printable(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || character == '\\' {
                text += &escaped(character.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(character);
            }
        }
        text += &escaped(chunk.invalid());
    }
    text
}

/// A first character that would make a spreadsheet run the name as a formula is escaped too.
pub fn csv_field(name: &[u8]) -> String {
    let is_formula = name.first().is_some_and(|first| b"=+-@ ".contains(first));
    let (first, rest) = name.split_at(is_formula.into());
    format!("\"{}{}\"", escaped(first), printable(rest).replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_stops_before_identifiers() {
        for (name, expected) in [
            ("shop:cart:7:items", "shop:cart"),
            ("user:7:profile", "user"),
            ("api:v2:x", "api:v2"),
            ("user:ann", "user"),
            ("plain", ""),
            ("", ""),
        ] {
            assert_eq!(prefix(name.as_bytes()), expected.as_bytes());
        }
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(printable(b"\xc3\xa9\x1b\n\xff\\"), r"é\x1b\x0a\xff\x5c");
        assert_eq!(csv_field(b"=A(\"b\",1)"), r#""\x3dA(""b"",1)""#);
    }
}
