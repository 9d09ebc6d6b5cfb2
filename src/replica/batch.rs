//! Cuts a master's stream into whole commands and transactions, however it arrives.

use std::ops::Range;

use larder_resp::{Limits, Parsed, RequestParser, Span};

/// The commands at the start of the input that have been parsed and not run.
#[derive(Default)]
pub(super) struct Batch {
    parser: RequestParser,
    /// Each one's words among `spans`, and where it ends in the input.
    commands: Vec<(Range<usize>, usize)>,
    pub spans: Vec<Span>,
    /// How many of them are outside any unfinished transaction.
    whole: usize,
    is_in_transaction: bool,
}

impl Batch {
    /// Reads what has been added to `input`. Gives `None` if that is malformed.
    pub fn parse(&mut self, input: &[u8]) -> Option<()> {
        let limits = Limits { max_word: u32::MAX as usize, authenticated: true };
        loop {
            let (start, first) =
                (self.commands.last().map_or(0, |(_, end)| *end), self.spans.len());
            match self.parser.parse(input, start, limits, &mut self.spans) {
                Ok(Parsed::Incomplete) => return Some(()),
                Ok(Parsed::Borrowed { end }) => self.commands.push((first..self.spans.len(), end)),
                _ => return None,
            }
            let name = self.spans.get(first).map_or(&[][..], |span| span.of(input));
            self.is_in_transaction |= name.eq_ignore_ascii_case(b"multi");
            self.is_in_transaction &= !name.eq_ignore_ascii_case(b"exec");
            if !self.is_in_transaction {
                self.whole = self.commands.len();
            }
        }
    }

    /// The words of each command that may run.
    pub fn whole_commands(&self) -> impl Iterator<Item = Range<usize>> {
        self.commands[..self.whole]
            .iter()
            .map(|(words, _)| words.clone())
            .filter(|it| !it.is_empty())
    }

    /// How much of the input those take.
    pub fn whole_bytes(&self) -> usize {
        self.commands[..self.whole].last().map_or(0, |(_, end)| *end)
    }

    /// Forgets those commands, and takes them out of `input`.
    pub fn remove_whole(&mut self, input: &mut Vec<u8>) {
        let last = self.commands.drain(..std::mem::take(&mut self.whole)).next_back();
        let Some((Range { end: words, .. }, bytes)) = last else { return };
        input.drain(..bytes);
        self.spans.drain(..words);
        for (range, end) in &mut self.commands {
            (*range, *end) = (range.start - words..range.end - words, *end - bytes);
        }
        for span in &mut self.spans {
            *span = Span { start: span.start - bytes, end: span.end - bytes };
        }
    }
}

#[cfg(test)]
mod tests {
    use larder_resp::encode_request;

    use super::*;

    #[test]
    fn a_transaction_comes_out_whole_wherever_the_stream_is_cut() {
        let mut stream = Vec::new();
        for command in ["a 1", "MULTI", "b 2", "c", "EXEC", "d 3"] {
            encode_request(&mut stream, command.split(' ').collect::<Vec<_>>());
        }
        for size in 1..=stream.len() {
            let (mut batch, mut input, mut seen) = (Batch::default(), Vec::new(), String::new());
            for piece in stream.chunks(size) {
                input.extend_from_slice(piece);
                batch.parse(&input).unwrap();
                for span in batch.whole_commands().flat_map(|words| &batch.spans[words]) {
                    seen += str::from_utf8(span.of(&input)).unwrap();
                }
                assert_eq!(seen.contains("MULTI"), seen.contains("EXEC"));
                batch.remove_whole(&mut input);
            }
            assert_eq!((&*seen, input.len()), ("a1MULTIb2cEXECd3", 0));
        }
    }
}
