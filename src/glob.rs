//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

/// Whether `pattern` matches the whole of `text`.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches`], but ASCII letters match in either case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

/// Only the latest `*` is ever retried: an earlier one can absorb nothing that it cannot. That
/// bounds the time by the product of the two lengths.
fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    // As in Redis, no pattern but the empty one matches the empty text. Commands that let a lone
    // `*` select everything test for it themselves.
    if text.is_empty() {
        return pattern.is_empty();
    }
    let mut retry = None;
    while let Some((&byte, text_after)) = text.split_first() {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, text_after));
        } else if let Some(pattern_after) = match_one(pattern, byte, fold) {
            (pattern, text) = (pattern_after, text_after);
        } else if let Some(resume) = retry {
            (pattern, text) = resume;
            retry = text.get(1..).map(|shorter| (pattern, shorter));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Matches the pattern's first element against one byte, and returns the rest of the pattern.
fn match_one(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    match pattern {
        [] => None,
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found).then_some(rest)
        }
        [b'[', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            found.then_some(rest)
        }
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => {
            (fold(*literal) == fold(byte)).then_some(rest)
        }
    }
}

/// A class that is never closed runs to the end of the pattern.
fn search_class(mut class: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        class = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => {
                found |= *literal == byte;
                rest
            }
            [from, b'-', to, rest @ ..] => {
                // Redis orders range ends as signed characters.
                let (from, to) = (from.cast_signed(), to.cast_signed());
                let folded = |end: i8| fold(end.cast_unsigned()).cast_signed();
                let range = folded(from.min(to))..=folded(from.max(to));
                found |= range.contains(&fold(byte).cast_signed());
                rest
            }
            [literal, rest @ ..] => {
                found |= fold(*literal) == fold(byte);
                rest
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_rules_of_redis() {
        for (pattern, text, expected) in [
            ("h?llo", "hello", true),
            ("h*o", "hellooo", true),
            ("h*o", "hellox", false),
            ("*a*b**", "xaab", true),
            ("*ab", "aab", true),
            ("h[^e]llo", "hello", false),
            ("[z-a]", "m", true),
            ("[a-]", "]", true),
            ("[\\]]", "]", true),
            ("[ab", "b", true),
            ("[]", "a", false),
            ("\\*", "*", true),
            ("\\*", "a", false),
            ("a\\", "a\\", true),
            ("", "", true),
            ("*", "", false),
            ("A", "a", false),
        ] {
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
        assert!(matches_ignoring_case(b"MAX[A-Z]*", b"maxmemory"));
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(50_000) + "b";
        assert!(!matches(pattern.as_bytes(), &[b'a'; 100_000]));
    }
}
