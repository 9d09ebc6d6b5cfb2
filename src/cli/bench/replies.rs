//! Counts replies without building them.

use anyhow::{Result, bail};

/// Knows how much of a batch of replies is still to come.
#[derive(Default)]
pub struct ReplyCounter {
    /// Values still to begin, those inside arrays among them.
    values: usize,
    /// Bytes left of the current string.
    skip: usize,
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
}

impl ReplyCounter {
    pub fn expect(&mut self, replies: usize) {
        self.values += replies;
    }

    pub fn is_done(&self) -> bool {
        self.outstanding() == 0
    }

    /// How many replies have yet to end, if none of them is an aggregate.
    pub fn outstanding(&self) -> usize {
        self.values + usize::from(self.skip > 0)
    }

    /// Fails on an error reply, since a refused request is not work done.
    pub fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let skipped = self.skip.min(bytes.len());
            self.skip -= skipped;
            bytes = &bytes[skipped..];
            let Some(end) = bytes.iter().position(|&byte| byte == b'\n') else {
                self.partial_line.extend_from_slice(bytes);
                return Ok(());
            };
            if self.partial_line.is_empty() {
                self.count_line(&bytes[..end])?;
            } else {
                let line = [&std::mem::take(&mut self.partial_line), &bytes[..end]].concat();
                self.count_line(&line)?;
            }
            bytes = &bytes[end + 1..];
        }
    }

    #[inline]
    fn count_line(&mut self, line: &[u8]) -> Result<()> {
        let number =
            |digits: &[u8]| digits.iter().fold(0, |sum, digit| sum * 10 + usize::from(digit & 15));
        match line {
            _ if self.values == 0 => bail!("the server sent more replies than it got requests"),
            [b'+' | b':' | b'_' | b',', ..] | [b'$' | b'*', b'-', ..] => {}
            [b'$' | b'=', digits @ .., b'\r'] => self.skip = number(digits) + 2,
            [b'*' | b'~' | b'>', digits @ .., b'\r'] => self.values += number(digits),
            [b'%', digits @ .., b'\r'] => self.values += 2 * number(digits),
            _ => bail!("the server replied {}", line.trim_ascii().escape_ascii()),
        }
        self.values -= 1;
        Ok(())
    }
}

#[test]
fn replies_are_counted_however_they_are_cut() {
    let bytes = b"+OK\r\n*3\r\n$12\r\n-not\r\nerror\n\r\n$-1\r\n*0\r\n$1\r\nx\r\n";
    for cut in 0..bytes.len() {
        let mut counter = ReplyCounter::default();
        counter.expect(3);
        counter.feed(&bytes[..cut]).unwrap();
        assert!(!counter.is_done());
        counter.feed(&bytes[cut..]).unwrap();
        assert!(counter.is_done());
        counter.expect(1);
        assert!(counter.feed(b"*1\r\n-ERR no\r\n").is_err());
    }
}
