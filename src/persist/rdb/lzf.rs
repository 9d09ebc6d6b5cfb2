//! LZF, the compression inside RDB strings.
//!
//! A control byte below 32 is followed by that many literals, plus one. Any other is a match: its
//! top three bits are the length less two (7 means that the next byte adds to it), and its low five
//! bits and one more byte are the distance less one.

const MAX_LITERALS: usize = 32;
const MAX_DISTANCE: usize = 1 << 13;
const MAX_MATCH: usize = 7 + 255 + 2;
/// The longest match takes three bytes.
const MAX_RATIO: usize = MAX_MATCH / 3;
const MAX_TABLE_BITS: u32 = 12;

/// Where each hash of four bytes was last seen.
///
/// Positions count on across inputs, so those left by earlier ones are out of reach and the table
/// needs no clearing, which would cost more than compressing a short string.
pub struct Compressor {
    /// Only as long as the longest input so far can use.
    seen: Vec<u32>,
    origin: u32,
}

impl Default for Compressor {
    fn default() -> Self {
        Self { seen: Vec::new(), origin: 1 }
    }
}

impl Compressor {
    /// Replaces `out` with the compressed input, unless that would be longer than `limit`.
    pub fn compress(&mut self, input: &[u8], limit: usize, out: &mut Vec<u8>) -> bool {
        let origin = self.origin;
        self.origin = origin.wrapping_add(input.len() as u32);
        out.clear();
        let bits = (input.len().max(1).ilog2() + 3).min(MAX_TABLE_BITS);
        self.seen.resize(self.seen.len().max(1 << bits), 0);
        let (mut at, mut literals_from) = (0, 0);
        while let Some(word) = input.get(at..).and_then(<[u8]>::first_chunk::<4>) {
            let hash = u32::from_le_bytes(*word).wrapping_mul(0x9E37_79B1) >> (32 - bits);
            let position = origin.wrapping_add(at as u32);
            let last = std::mem::replace(&mut self.seen[hash as usize], position);
            let distance = position.wrapping_sub(last) as usize;
            let in_reach = distance.wrapping_sub(1) < at.min(MAX_DISTANCE);
            if !in_reach || !input[at - distance..].starts_with(word) {
                // Stride faster through data that does not compress.
                at += 1 + ((at - literals_from) >> 5);
                continue;
            }
            let ahead = &input[at..input.len().min(at + MAX_MATCH)];
            let length = common_prefix(ahead, &input[at - distance..]);
            push_literals(&input[literals_from..at], out);
            let [high, low] = (distance as u16 - 1).to_be_bytes();
            match length - 2 {
                short @ ..7 => out.extend([(short as u8) << 5 | high, low]),
                long => out.extend([7 << 5 | high, (long - 7) as u8, low]),
            }
            at += length;
            literals_from = at;
        }
        let rest = &input[literals_from..];
        let fits = out.len() + rest.len() + rest.len().div_ceil(MAX_LITERALS) <= limit;
        if fits {
            push_literals(rest, out);
        }
        fits
    }
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

fn push_literals(literals: &[u8], out: &mut Vec<u8>) {
    for run in literals.chunks(MAX_LITERALS) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

/// Appends exactly `length` bytes to `out`, or gives `None` if the input does not make that many.
pub fn decompress(mut input: &[u8], length: usize, out: &mut Vec<u8>) -> Option<()> {
    if length > input.len().saturating_mul(MAX_RATIO) {
        return None;
    }
    out.reserve(length);
    let (start, end) = (out.len(), out.len() + length);
    while let Some(&control) = input.split_off_first() {
        let control = usize::from(control);
        if control < MAX_LITERALS {
            out.extend_from_slice(input.split_off(..=control)?);
        } else {
            let mut left = (control >> 5) + 2;
            if control >> 5 == 7 {
                left += usize::from(*input.split_off_first()?);
            }
            let distance = ((control & 31) << 8 | usize::from(*input.split_off_first()?)) + 1;
            let from = out.len().checked_sub(distance).filter(|&from| from >= start)?;
            if distance == 1 {
                out.resize(out.len() + left, out[from]);
                left = 0;
            }
            // A match may overlap its own output, in which case each copy doubles the pattern.
            while left > 0 {
                let step = left.min(out.len() - from);
                out.extend_from_within(from..from + step);
                left -= step;
            }
        }
        if out.len() > end {
            return None;
        }
    }
    (out.len() == end).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut compressor = Compressor { origin: u32::MAX - 50_000, ..Compressor::default() };
        for round in 0..300 {
            let (alphabet, length) =
                (random.u8(..) >> (round % 8), random.usize(..1 << (round % 16)));
            let input: Vec<u8> = (0..length).map(|_| random.u8(..=alphabet)).collect();
            let (mut packed, mut output) = (Vec::new(), b"kept".to_vec());
            assert!(compressor.compress(&input, usize::MAX, &mut packed));
            decompress(&packed, input.len(), &mut output).unwrap();
            assert_eq!(output[4..], input);
        }
    }

    #[test]
    fn only_repetitive_input_meets_a_limit() {
        let (mut compressor, mut out) = (Compressor::default(), Vec::new());
        assert!(compressor.compress(&b"abc".repeat(1000), 50, &mut out));
        assert!(!compressor.compress(b"abcdefghijklmnopqrstuvwxyz", 26, &mut out));
    }

    #[test]
    fn damaged_input_is_refused() {
        let unpack = |input: &[u8], length| decompress(input, length, &mut b"before".to_vec());
        assert_eq!(unpack(b"\x00a\x20\x00", 4), Some(()));
        assert_eq!(unpack(b"\x00a\x20\x01", 4), None, "reaches before the start");
        assert_eq!(unpack(b"\x00a\x20\x00", 3), None, "too long");
        assert_eq!(unpack(b"\x00a\x20", 4), None, "cut short");
        assert_eq!(unpack(b"\x00a", usize::MAX), None, "an impossible length");
    }
}
