//! The strict subset of the protocol that an AOF holds: arrays of bulk strings, and `#` lines.

use std::ops::Range;

/// Why bytes are not a whole command.
#[derive(PartialEq, Eq, Debug)]
pub enum Stop {
    /// They could be the start of one.
    Incomplete,
    /// This byte cannot be right.
    Malformed(usize),
}

/// Reads the `<marker><digits>\r\n` at `at`, and gives the number and the offset after it.
#[inline(always)]
fn number_line(bytes: &[u8], mut at: usize, marker: u8) -> Result<(usize, usize), Stop> {
    if *bytes.get(at).ok_or(Stop::Incomplete)? != marker {
        return Err(Stop::Malformed(at));
    }
    let (start, mut number) = (at + 1, 0);
    loop {
        at += 1;
        match *bytes.get(at).ok_or(Stop::Incomplete)? {
            digit @ b'0'..=b'9' if at - start < 18 => {
                number = number * 10 + usize::from(digit - b'0')
            }
            _ if at == start => return Err(Stop::Malformed(at)),
            _ => return Ok((number, line_end(bytes, at)?)),
        }
    }
}

#[inline(always)]
fn line_end(bytes: &[u8], at: usize) -> Result<usize, Stop> {
    match bytes.get(at..) {
        Some([b'\r', b'\n', ..]) => Ok(at + 2),
        None | Some([] | [b'\r']) => Err(Stop::Incomplete),
        Some(_) => Err(Stop::Malformed(at)),
    }
}

/// Visits the arguments of the command at `at`, and gives the offset after it.
#[inline]
pub fn command(
    bytes: &[u8],
    at: usize,
    mut visit: impl FnMut(Range<usize>),
) -> Result<usize, Stop> {
    let (count, mut next) = number_line(bytes, at, b'*')?;
    if count == 0 {
        return Err(Stop::Malformed(at));
    }
    for _ in 0..count {
        let (length, start) = number_line(bytes, next, b'$')?;
        next = line_end(bytes, start + length)?;
        visit(start..start + length);
    }
    Ok(next)
}

/// The offset after the `#` line at `at`.
pub fn annotation(bytes: &[u8], at: usize) -> Result<usize, Stop> {
    memchr::memchr(b'\n', &bytes[at..]).map(|end| at + end + 1).ok_or(Stop::Incomplete)
}

/// The name of the command at `at`, and the offset after the command.
pub fn named_command(bytes: &[u8], at: usize) -> Result<(&[u8], usize), Stop> {
    let mut name = None;
    let end = command(bytes, at, |argument| _ = name.get_or_insert(argument))?;
    Ok((&bytes[name.unwrap_or_default()], end))
}

/// Whether an unfinished command hides whole ones that run to the end of `tail`.
///
/// If so, one of its lengths is damaged. A write that was cut short has nothing after it.
pub fn hides_later_commands(tail: &[u8]) -> bool {
    let mut from = 0;
    while let Some(found) = memchr::memmem::find(&tail[from..], b"\r\n*") {
        let start = from + found + 2;
        let (mut at, mut whole) = (start, 0);
        let stop = loop {
            let is_annotation = tail.get(at) == Some(&b'#');
            match if is_annotation { annotation(tail, at) } else { command(tail, at, drop) } {
                Ok(end) => (at, whole) = (end, whole + 1),
                Err(stop) => break stop,
            }
        };
        if stop == Stop::Incomplete && whole > 0 {
            return true;
        }
        from = at;
    }
    false
}
