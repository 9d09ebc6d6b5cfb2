//! Compares a reply with the right-hand side of a transcript's line.

use larder_resp::Value;

pub(super) fn is_met(expected: &str, reply: &Value) -> bool {
    let shown = reply.to_string();
    if let Some(expected) = expected.strip_prefix("unordered pairs ") {
        sorted(expected, 2) == sorted(&shown, 2)
    } else if let Some(expected) = expected.strip_prefix("unordered ") {
        sorted(expected, 1) == sorted(&shown, 1)
    } else if let Some((low, high)) =
        expected.strip_prefix("between ").and_then(|range| range.split_once(' '))
    {
        let range = low.parse().unwrap()..=high.parse().unwrap();
        reply.as_int().is_some_and(|number: i64| range.contains(&number))
    } else {
        let pattern = expected.replace('\\', "\\\\").replace('[', "\\[").replace('?', "\\?");
        crate::glob::matches(pattern.as_bytes(), shown.as_bytes())
    }
}

/// An aggregate's opening, and its outermost elements, sorted in groups of `group`.
fn sorted(shown: &str, group: usize) -> (&str, Vec<Vec<&str>>) {
    let Some(opening) = shown.find(['[', '{']) else { return (shown, Vec::new()) };
    let body = &shown[opening + 1..shown.len() - 1];
    let (mut depth, mut quoted, mut escaped) = (0, false, false);
    let is_separator = |character| {
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            '[' | '{' if !quoted => depth += 1,
            ']' | '}' if !quoted => depth -= 1,
            ',' => return !quoted && depth == 0,
            _ => {}
        }
        false
    };
    let elements: Vec<_> = body.split(is_separator).map(str::trim).collect();
    let mut groups: Vec<_> = elements.chunks(group).map(<[_]>::to_vec).collect();
    groups.sort();
    (&shown[..=opening], groups)
}

#[test]
fn only_the_stated_freedom_is_allowed() {
    let reply = Value::Array(["a", "1,", "b", "2"].map(|it| Value::Bulk(it.into())).to_vec());
    for (expected, met) in [
        (r#"["a", *, "2"]"#, true),
        (r#"["?", *]"#, false),
        (r#"["a"]"#, false),
        (r#"unordered ["2", "b", "a", "1,"]"#, true),
        (r#"unordered ~["2", "b", "a", "1,"]"#, false),
        (r#"unordered pairs ["b", "2", "a", "1,"]"#, true),
        (r#"unordered pairs ["a", "2", "b", "1,"]"#, false),
        ("between 0 9", false),
    ] {
        assert_eq!(is_met(expected, &reply), met, "{expected}");
    }
}
