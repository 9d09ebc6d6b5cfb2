//! Requests as runs of words in a buffer.

use crate::reply::{write_bulk, write_header};

/// Where one word lies in a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    #[inline]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start..self.end]
    }
}

/// A request that owns its words, for one that outlives the read buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl Request {
    pub fn with_capacity(words: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), spans: Vec::with_capacity(words) }
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(word);
        self.spans.push(Span { start, end: self.bytes.len() });
    }

    /// Empties the request and keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// The buffer that [`spans`](Self::spans) point into.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn words(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.spans.iter().map(|span| span.of(&self.bytes))
    }
}

impl<Word: AsRef<[u8]>> FromIterator<Word> for Request {
    fn from_iter<Words: IntoIterator<Item = Word>>(words: Words) -> Self {
        let mut request = Self::default();
        words.into_iter().for_each(|word| request.push(word.as_ref()));
        request
    }
}

/// Appends a request to `out` as an array of bulk strings.
#[inline]
pub fn encode_request<Words>(out: &mut Vec<u8>, words: Words)
where
    Words: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
{
    let words = words.into_iter();
    write_header(out, b'*', words.len());
    words.for_each(|word| write_bulk(out, word.as_ref()));
}
