//! The protocol, configuration files, patterns and listpacks.

use larder_resp::{Limits, Parsed, ReplyParser, RequestParser, encode_request, split_words};

use super::{owned, split_line};
use crate::collections::listpack::{Element, Listpack};
use crate::config::{self, Config};

/// Requests and replies read the same however they are cut up, and requests encode back.
pub fn resp(input: &[u8]) {
    let (whole, step) = (input.len().max(1), 1 + input.len() % 3);
    for authenticated in [true, false] {
        let limits = Limits { authenticated, ..Limits::default() };
        assert_eq!(requests(input, step, limits), requests(input, whole, limits));
    }
    let mut found = requests(input, whole, Limits::default());
    found.retain(Result::is_ok);
    let mut encoded = Vec::new();
    found.iter().flatten().for_each(|words| encode_request(&mut encoded, words));
    assert_eq!(requests(&encoded, whole, Limits::default()), found);
    assert_eq!(replies(input, step), replies(input, whole));
}

/// The ends of the pieces in which `input` arrives.
fn arrivals(input: &[u8], step: usize) -> impl Iterator<Item = usize> {
    (step..input.len()).step_by(step).chain([input.len()])
}

fn requests(input: &[u8], step: usize, limits: Limits) -> Vec<Result<Vec<Vec<u8>>, String>> {
    let (mut parser, mut start, mut found) = (RequestParser::default(), 0, Vec::new());
    for arrived in arrivals(input, step) {
        loop {
            let (mut spans, words);
            spans = Vec::new();
            (words, start) = match parser.parse(&input[..arrived], start, limits, &mut spans) {
                Ok(Parsed::Incomplete) => break,
                Ok(Parsed::Borrowed { end }) => (owned(spans.iter().map(|it| it.of(input))), end),
                Ok(Parsed::Owned { request, end }) => (owned(request.words()), end),
                Err(error) => return found.into_iter().chain([Err(error.to_string())]).collect(),
            };
            found.push(Ok(words));
        }
    }
    found
}

fn replies(input: &[u8], step: usize) -> Vec<String> {
    let (mut parser, mut start, mut found) = (ReplyParser::default(), 0, Vec::new());
    for arrived in arrivals(input, step) {
        let mut rest = &input[start..arrived];
        while let Some(outcome) = parser.parse(&mut rest).transpose() {
            let Ok(reply) = outcome else { return found };
            found.push(reply.to_string());
        }
        start = arrived - rest.len();
    }
    found
}

pub fn resp_seeds() -> Vec<Vec<u8>> {
    owned([
        "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$0\r\n\r\n*0\r\n*-1\r\n*1\r\n$4\r\nPING\r\n",
        "GET k\r\n\r\nSET \"a\\x41\\n b\" 'c\\'d'\nPING\n",
        "+OK\r\n-ERR no\r\n:-5\r\n$-1\r\n_\r\n#t\r\n,1.5\r\n(12\r\n=5\r\ntxt:a\r\n!1\r\nx\r\n",
        "%1\r\n+a\r\n~2\r\n:1\r\n*0\r\n|1\r\n+k\r\n+v\r\n>1\r\n$1\r\nm\r\n",
    ])
}

/// A file that loads gives the same settings after `CONFIG REWRITE`, and with other line ends.
pub fn config(input: &[u8]) {
    let Ok(input) = &config::read_text(input) else { return };
    let mut lines = config::lines(input).filter_map(|line| split_words(line.trim_ascii()));
    // That would read files.
    if lines.any(|words| words.first().is_some_and(|it| it.eq_ignore_ascii_case(b"include"))) {
        return;
    }
    // After a blank line, no bytes are taken for another byte order mark.
    let load = |text: &[u8]| Config::from_arguments(&["-".into()], &[b"\n", text].concat()[..]);
    let Ok(config) = load(input) else { return };
    let with_crlf = config::lines(input).collect::<Vec<_>>().join(&b"\r\n"[..]);
    let settings = |config: &Config| (config.get(&[b"*"]), config.users.clone());
    for text in [config.rewritten(input), with_crlf] {
        let (old, new) = (settings(&config), settings(&load(&text).unwrap()));
        old.0.iter().zip(&new.0).for_each(|(old, new)| assert_eq!(old, new));
        assert_eq!(old.1, new.1);
    }
}

pub fn config_seeds() -> Vec<Vec<u8>> {
    let defaults = Config::default().get(&[b"*"]);
    let lines = defaults.iter().map(|(name, value)| match value.escape_ascii().to_string() {
        value if value.is_empty() => format!("{name} \"\"\n"),
        value => format!("{name} {value}\n"),
    });
    let mut seeds = owned(lines.collect::<Vec<_>>().chunks(8).map(<[_]>::concat));
    seeds.extend(owned([
        "\u{feff}# note\r\nuser ann on >pw ~k* +@all\r\nrename-command GET ''\r\nsave 1 2\rsave 3 4",
        "replicaof 127.0.0.1 1\nmaxmemory-clients 5%\nnotify-keyspace-events KEA\nbind * -::1",
    ]));
    seeds
}

/// The first line is the pattern. It must agree with a matcher that tries every way.
pub fn glob(input: &[u8]) {
    let (pattern, text) = split_line(input);
    let expected = if text.is_empty() { pattern.is_empty() } else { matches_slowly(pattern, text) };
    assert_eq!(crate::glob::matches(pattern, text), expected);
    let ignoring_case = |text: &[u8]| crate::glob::matches_ignoring_case(pattern, text);
    // As in Redis, an escaped letter in a class keeps its case.
    assert!(
        pattern.contains(&b'\\')
            || ignoring_case(text) == ignoring_case(&text.to_ascii_uppercase())
    );
}

fn matches_slowly(mut pattern: &[u8], text: &[u8]) -> bool {
    // Which beginnings of the text the pattern so far matches, by their length.
    let mut reached: Vec<bool> = (0..=text.len()).map(|len| len == 0).collect();
    while let Some((&first, mut rest)) = pattern.split_first() {
        if first == b'*' {
            (1..reached.len()).for_each(|len| reached[len] |= reached[len - 1]);
        } else {
            let (mut ranges, mut is_negated) = (Vec::new(), first == b'?');
            if first == b'[' {
                is_negated = rest.first() == Some(&b'^');
                rest = &rest[is_negated.into()..];
                while let Some(&low) = rest.split_off_first().filter(|&&byte| byte != b']') {
                    let (range, used) = match (low, rest) {
                        (b'\\', &[escaped, ..]) => ([escaped; 2], 1),
                        (_, &[b'-', high, ..]) => ([low, high], 2),
                        _ => ([low; 2], 0),
                    };
                    ranges.push(range.map(u8::cast_signed));
                    rest = &rest[used..];
                }
            } else if first != b'?' {
                let escaped = if first == b'\\' { rest.split_off_first() } else { None };
                ranges.push([escaped.unwrap_or(&first).cast_signed(); 2]);
            }
            let takes =
                |byte: i8| ranges.iter().any(|&[a, b]| (a.min(b)..=a.max(b)).contains(&byte));
            let steps = text.iter().zip(&reached);
            let steps = steps.map(|(byte, &was)| was && takes(byte.cast_signed()) != is_negated);
            reached = [false].into_iter().chain(steps).collect();
        }
        pattern = rest;
    }
    reached[text.len()]
}

pub fn glob_seeds() -> Vec<Vec<u8>> {
    owned(["h?l*o\nhello", "*a*b**\nxaab", "[^a-c]\\*[z-x\\]]\nd*]", "*[ab\nccb", "a*a*b\naaaa"])
}

/// An input is a listpack without its size. If that is valid, it reads alike by every route, and
/// stays valid when changed.
pub fn listpack(input: &[u8]) {
    assert!(Listpack::validate(input.to_vec()).is_none_or(|it| it.iter().count() == it.len()));
    let size = (input.len() as u32 + 4).to_le_bytes();
    let Some(mut pack) = Listpack::validate([&size, input].concat()) else { return };
    let texts = |pack: &Listpack| pack.iter().map(Element::to_vec).collect::<Vec<_>>();
    let mut model = texts(&pack);
    assert_eq!(pack.len(), model.len());
    assert!(pack.iter().rev().map(Element::to_vec).eq(model.iter().rev().cloned()));
    for (index, text) in model.iter().enumerate().take(20) {
        assert_eq!(&pack.get(pack.seek(index)).to_vec(), text);
        let first = model.iter().position(|other| other == text).unwrap();
        assert_eq!(pack.find(Element::new(text), 1), Some(pack.seek(first)));
    }
    if let Some(last) = model.pop() {
        pack.remove(pack.seek(model.len()), 1);
        pack.insert(Listpack::START, [Element::new(&last)]);
        pack.replace(pack.seek(model.len() / 2), Element::new(input));
        model.insert(0, last);
        let middle = (model.len() - 1) / 2;
        model[middle] = input.to_vec();
    }
    assert_eq!(texts(&Listpack::validate(pack.as_bytes().to_vec()).unwrap()), model);
}

pub fn listpack_seeds() -> Vec<Vec<u8>> {
    let long = "x".repeat(130);
    let integers = ["0", "127", "-4096", "32767", "-8388608", "2147483647", "-9000000000"];
    let seeds = [&[][..], &["a", "", "a"], &integers, &[&long, "7"]].map(|texts: &[&str]| {
        let mut pack = Listpack::default();
        texts.iter().for_each(|text| pack.push(Element::new(text.as_bytes())));
        pack.as_bytes()[4..].to_vec()
    });
    seeds.into()
}
