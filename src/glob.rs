//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

/// Whether `pattern` matches the whole of `text`.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches`], but ASCII letters match in either case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

/// Only the latest `*` is ever retried: an earlier one can absorb nothing that it cannot. Once the
/// retries have cost more than [`matches_all_ways`] would, that takes over.
fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    // As in Redis, no pattern but the empty one matches the empty text. Commands that let a lone
    // `*` select everything test for it themselves.
    if text.is_empty() {
        return pattern.is_empty();
    }
    let (mut retry, mut budget) = (None, 256 * pattern.len() + 8 * text.len());
    while let Some((&byte, text_after)) = text.split_first() {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, text_after));
            continue;
        }
        let (is_match, pattern_after) = match_one(pattern, byte, fold);
        if is_match {
            (pattern, text) = (pattern_after, text_after);
            continue;
        }
        let Some(resume) = retry else { return false };
        (pattern, text) = resume;
        let Some(left) = budget.checked_sub(pattern.len() - pattern_after.len()) else {
            return matches_all_ways(pattern, text, fold);
        };
        (retry, budget) = (text.get(1..).map(|shorter| (pattern, shorter)), left);
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// Whether a `*` and then `pattern` match. It follows every way at once, a bit for each, over 64
/// elements of the pattern at a time.
#[cold]
fn matches_all_ways(mut pattern: &[u8], text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    // By length, the beginnings of the text that the pattern so far matches.
    let mut reached = vec![true; text.len() + 1];
    while !pattern.is_empty() {
        let Some(start) = reached.iter().position(|&it| it) else { return false };
        let (mut takers, mut starred, mut count) = ([0u64; 256], 0, 0);
        while count < u64::BITS && !pattern.is_empty() {
            for (byte, takers) in (0..=u8::MAX).zip(&mut takers) {
                *takers |= u64::from(match_one(pattern, byte, fold).0) << count;
            }
            pattern = match_one(pattern, 0, fold).1;
            while let [b'*', rest @ ..] = pattern {
                (pattern, starred) = (rest, starred | 1 << count);
            }
            count += 1;
        }
        let (mut ways, mut enters) = (0, std::mem::take(&mut reached[start]));
        for (&byte, next) in text[start..].iter().zip(&mut reached[start + 1..]) {
            ways = (ways << 1 | u64::from(enters)) & takers[usize::from(byte)] | ways & starred;
            enters = std::mem::replace(next, ways >> (count - 1) & 1 == 1);
        }
    }
    reached[text.len()]
}

/// Whether the pattern's first element takes one byte, and the rest of the pattern.
#[inline(always)]
fn match_one(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    match pattern {
        [] => (false, pattern),
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte, fold);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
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
    fn following_all_ways_agrees_with_retrying() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |pieces: &[&str], most: usize| -> String {
            (0..random.usize(1..most)).map(|_| *random.choice(pieces).unwrap()).collect()
        };
        let mut matched = 0;
        for round in 0..1000 {
            let pieces = ["a", "?", "?", "[ab]", "[^b]", "\\a", "?*", "b**"];
            let pattern = draw(&pieces, if round % 10 == 0 { 150 } else { 6 });
            let text = draw(&["a", "a", "a", "a", "a", "b"], 3 * pattern.len() + 2);
            let expected = matches(format!("*{pattern}").as_bytes(), text.as_bytes());
            assert_eq!(matches_all_ways(pattern.as_bytes(), text.as_bytes(), |it| it), expected);
            matched += usize::from(expected);
        }
        assert!((200..800).contains(&matched), "{matched}");
    }

    #[test]
    fn a_long_class_is_not_read_again_for_each_byte() {
        let (pattern, text) = (format!("*[{}]*", "b".repeat(20_000)), "a".repeat(1_000_000));
        assert!(!matches(pattern.as_bytes(), text.as_bytes()));
        assert!(matches(pattern.as_bytes(), (text + "ba").as_bytes()));
    }

    #[test]
    fn many_stars_do_not_explode() {
        let pattern = "a*".repeat(50_000) + "b";
        assert!(!matches(pattern.as_bytes(), &[b'a'; 100_000]));
    }
}
