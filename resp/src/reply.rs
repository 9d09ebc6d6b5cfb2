//! Writes replies in either protocol version, so that callers need not know which.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use crate::DoubleText;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A position in a [`Reply`], valid until any of it is consumed.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    copied: usize,
    shared: usize,
}

/// A queue of encoded replies. Large strings are held by reference.
#[derive(Debug, Default)]
pub struct Reply {
    pub protocol: Protocol,
    copied: Vec<u8>,
    /// How much of `copied` has been consumed.
    consumed: usize,
    /// Strings held by reference, each with the offset in `copied` that it precedes.
    shared: VecDeque<(usize, Bytes)>,
    shared_len: usize,
    limit: Limit,
}

/// How long `copied` may grow.
#[derive(Debug)]
struct Limit {
    len: usize,
    /// Its length when a write first found it past that.
    passed_at: Option<usize>,
}

impl Default for Limit {
    fn default() -> Self {
        Self { len: usize::MAX, passed_at: None }
    }
}

#[inline]
pub(crate) fn write_header(out: &mut Vec<u8>, marker: u8, number: usize) {
    let digit = |number: usize| b'0' + number as u8;
    match number {
        0..10 => out.extend_from_slice(&[marker, digit(number), b'\r', b'\n']),
        10..100 => {
            out.extend_from_slice(&[marker, digit(number / 10), digit(number % 10), b'\r', b'\n'])
        }
        _ => write_long_header(out, marker, number),
    }
}

#[inline(never)]
fn write_long_header(out: &mut Vec<u8>, marker: u8, number: usize) {
    write_line(out, marker, itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
pub(crate) fn write_bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    write_header(out, b'$', bytes.len());
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

fn write_line(out: &mut Vec<u8>, marker: u8, text: &[u8]) {
    out.push(marker);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// Lets the queue copy about `bytes` more. What comes after that is dropped.
    #[inline]
    pub fn limit_growth(&mut self, bytes: usize) -> Mark {
        self.limit.len = self.copied.len().saturating_add(bytes);
        self.mark()
    }

    /// Ends the limit. If something was dropped, this says so, and goes back to `start`.
    #[inline]
    pub fn end_limit(&mut self, start: Mark) -> bool {
        let has_overflowed = std::mem::take(&mut self.limit).passed_at.is_some();
        if has_overflowed {
            self.truncate(start);
        }
        has_overflowed
    }

    /// Whether something was dropped, so that what came since the limit was set is not whole.
    #[inline]
    pub fn has_overflowed(&self) -> bool {
        self.limit.passed_at.is_some()
    }

    /// Only strings and arrays ask, as no long reply goes without them.
    #[inline]
    fn has_room(&mut self) -> bool {
        self.copied.len() <= self.limit.len || self.overflow()
    }

    #[cold]
    fn overflow(&mut self) -> bool {
        self.copied.truncate(*self.limit.passed_at.get_or_insert(self.copied.len()));
        false
    }

    /// Appends bytes that are already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) {
        self.copied.extend_from_slice(encoded);
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    /// A simple string. Line breaks become spaces, so the text cannot forge another reply.
    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.one_line(b'+', text.as_ref());
    }

    /// An error, starting with its code. Line breaks become spaces.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.one_line(b'-', text.as_ref());
    }

    fn one_line(&mut self, marker: u8, text: &[u8]) {
        self.copied.push(marker);
        self.copied.extend(
            text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }),
        );
        self.raw(b"\r\n");
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => {
                write_line(&mut self.copied, b':', itoa::Buffer::new().format(value).as_bytes())
            }
        }
    }

    /// An integer that is a length or a count.
    #[inline]
    pub fn count(&mut self, count: usize) {
        write_header(&mut self.copied, b':', count);
    }

    /// The integer 1 or 0, which is how commands say yes or no in both protocols.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(value.into());
    }

    /// A RESP3 boolean; 1 or 0 in RESP2.
    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        if self.has_room() {
            write_bulk(&mut self.copied, bytes.as_ref());
        }
    }

    /// A string that is sent from where it lies.
    pub fn shared_bulk(&mut self, bytes: Bytes) {
        if !self.has_room() {
            return;
        }
        write_header(&mut self.copied, b'$', bytes.len());
        self.shared(bytes);
        self.raw(b"\r\n");
    }

    /// Appends bytes that are already encoded, and are sent from where they lie.
    pub fn shared(&mut self, encoded: Bytes) {
        if !encoded.is_empty() {
            self.shared_len += encoded.len();
            self.shared.push_back((self.copied.len(), encoded));
        }
    }

    /// An integer as a string.
    #[inline]
    pub fn bulk_int(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A RESP3 double; a string in RESP2.
    pub fn double(&mut self, value: f64) {
        self.number_text(b',', &DoubleText::new(value));
    }

    /// A double that the caller has printed.
    pub fn double_text(&mut self, text: &[u8]) {
        self.number_text(b',', text);
    }

    /// A RESP3 big number; a string in RESP2.
    pub fn big_number(&mut self, digits: &[u8]) {
        self.number_text(b'(', digits);
    }

    fn number_text(&mut self, marker: u8, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.one_line(marker, text),
        }
    }

    /// Text for people, with a format such as `txt`; a plain string in RESP2.
    pub fn verbatim(&mut self, format: &[u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() || !self.has_room() {
            return self.bulk(text);
        }
        write_header(&mut self.copied, b'=', text.len() + 4);
        self.raw(format);
        write_line(&mut self.copied, b':', text);
    }

    /// A missing string.
    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    /// A missing array.
    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        if self.has_room() {
            write_header(&mut self.copied, b'*', len);
        }
    }

    /// An array of strings.
    pub fn bulks<Items>(&mut self, items: Items)
    where
        Items: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Starts a map; a flat array in RESP2.
    #[inline]
    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => write_header(&mut self.copied, b'%', pairs),
        }
    }

    /// Writes the name of a map's next entry, and returns the reply for its value.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    /// Starts a set; an array in RESP2.
    #[inline]
    pub fn set(&mut self, len: usize) {
        self.array_like(b'~', len);
    }

    /// Starts a message that no request asked for; an array in RESP2.
    pub fn push(&mut self, len: usize) {
        self.array_like(b'>', len);
    }

    /// The first byte of a [`push`](Self::push), whose others are the same in both protocols.
    #[inline]
    pub fn push_marker(&mut self) {
        self.copied.push(if self.is_resp3() { b'>' } else { b'*' });
    }

    fn array_like(&mut self, marker: u8, len: usize) {
        let marker = if self.is_resp3() { marker } else { b'*' };
        write_header(&mut self.copied, marker, len);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { copied: self.copied.len(), shared: self.shared.len() }
    }

    /// Takes back everything written since `mark`.
    pub fn truncate(&mut self, mark: Mark) {
        self.copied.truncate(mark.copied);
        self.shared_len -=
            self.shared.drain(mark.shared..).map(|(_, bytes)| bytes.len()).sum::<usize>();
    }

    /// Puts what `header` writes at `mark`, for an aggregate whose length was not known then.
    /// Later marks become invalid.
    pub fn insert(&mut self, mark: Mark, header: impl FnOnce(&mut Self)) {
        let (end, shared) = (self.copied.len(), self.shared.len());
        header(self);
        if self.has_overflowed() {
            return;
        }
        debug_assert_eq!(shared, self.shared.len(), "a header holds no shared string");
        let width = self.copied.len() - end;
        self.copied[mark.copied..].rotate_right(width);
        self.shared.range_mut(mark.shared..).for_each(|(offset, _)| *offset += width);
    }

    /// Moves everything in `other` to the end of this queue.
    pub fn append(&mut self, other: &mut Self) {
        let (base, skipped) = (self.copied.len(), other.consumed);
        self.shared
            .extend(other.shared.drain(..).map(|(offset, bytes)| (base + offset - skipped, bytes)));
        self.shared_len += other.shared_len;
        self.raw(&other.copied[skipped..]);
        other.clear();
    }

    /// The bytes not yet consumed.
    #[inline]
    pub fn len(&self) -> usize {
        self.copied.len() - self.consumed + self.shared_len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory kept for copied bytes.
    pub fn capacity(&self) -> usize {
        self.copied.capacity()
    }

    pub fn clear(&mut self) {
        self.copied.clear();
        self.shared.clear();
        (self.consumed, self.shared_len) = (0, 0);
    }

    /// The bytes not yet consumed, if they lie in one piece.
    #[inline]
    pub fn as_slice(&self) -> Option<&[u8]> {
        self.shared.is_empty().then(|| &self.copied[self.consumed..])
    }

    /// The bytes not yet consumed, in order.
    pub fn chunks(&self) -> impl Iterator<Item = &[u8]> {
        let mut from = self.consumed;
        let last = self.shared.back().map_or(from, |&(offset, _)| offset);
        self.shared
            .iter()
            .flat_map(move |(offset, bytes)| {
                [&self.copied[std::mem::replace(&mut from, *offset)..*offset], bytes]
            })
            .chain([&self.copied[last..]])
            .filter(|chunk| !chunk.is_empty())
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.chunks().collect::<Vec<_>>().concat()
    }

    /// Drops the first `count` bytes, which have been sent.
    pub fn consume(&mut self, mut count: usize) {
        if count == self.len() {
            return self.clear();
        }
        while let Some((offset, bytes)) = self.shared.front_mut()
            && count > *offset - self.consumed
        {
            count -= *offset - self.consumed;
            self.consumed = *offset;
            let taken = count.min(bytes.len());
            bytes.advance(taken);
            self.shared_len -= taken;
            count -= taken;
            if bytes.is_empty() {
                self.shared.pop_front();
            }
        }
        self.consumed += count;
        // A reader that never quite catches up must not make the buffer grow for ever.
        if self.consumed > self.copied.len() / 2 {
            self.copied.drain(..self.consumed);
            self.shared.iter_mut().for_each(|(offset, _)| *offset -= self.consumed);
            self.consumed = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol, write: impl Fn(&mut Reply)) -> String {
        let mut reply = Reply::new(protocol);
        write(&mut reply);
        String::from_utf8(reply.to_vec()).unwrap().replace("\r\n", " ")
    }

    #[test]
    fn resp3_types_fall_back_in_resp2() {
        let write = |reply: &mut Reply| {
            reply.map(1);
            reply.field("k").double(1.5);
            reply.set(120);
            reply.null();
            reply.null_array();
            reply.boolean(true);
            reply.verbatim(b"txt", "hi");
            reply.int(-12);
        };
        assert_eq!(written(Protocol::Resp2, write), "*2 $1 k $3 1.5 *120 $-1 *-1 :1 $2 hi :-12 ");
        assert_eq!(written(Protocol::Resp3, write), "%1 $1 k ,1.5 ~120 _ _ #t =6 txt:hi :-12 ");
    }

    #[test]
    fn an_error_cannot_forge_a_second_reply() {
        let mut reply = Reply::default();
        reply.error("ERR a\r\n+OK");
        assert_eq!(reply.to_vec(), b"-ERR a  +OK\r\n");
    }

    #[test]
    fn shared_strings_keep_their_place_through_edits_and_partial_sends() {
        let expected = b"+OK\r\n*2\r\n$5\r\nfirst\r\n$6\r\nsecond\r\n";
        for step in 1..expected.len() {
            let mut items = Reply::default();
            let start = items.mark();
            items.shared_bulk("first".into());
            items.shared_bulk("second".into());
            let end = items.mark();
            items.shared_bulk("dropped".into());
            items.truncate(end);
            items.insert(start, |reply| reply.array(2));
            let mut reply = Reply::default();
            reply.ok();
            reply.append(&mut items);
            for sent in (0..expected.len()).step_by(step) {
                assert_eq!(reply.to_vec(), expected[sent..]);
                reply.consume(step.min(reply.len()));
            }
            assert!(reply.is_empty());
        }
    }
}
