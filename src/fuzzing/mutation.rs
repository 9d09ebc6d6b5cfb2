//! Changes to an input that know of words and lines, which libFuzzer's own do not.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

const EDGES: &str = "0 1 -1 2 -2 127 128 255 256 4096 65535 65536 2147483647 2147483648 \
    -2147483648 4294967295 4294967296 70368744177663 281474976710655 4611686018427387904 \
    9223372036854775807 -9223372036854775807 -9223372036854775808 18446744073709551615 \
    18446744073709551615-18446744073709551615 inf -inf nan 1e308 -1e308 5e-324 0.5 \"\"";
const EDGE_BYTES: &[u8] = b"\x00\x01\x3f\x40\x7f\x80\x81\xc0\xc3\xf0\xf4\xfe\xff";

/// Draws on the words and lines of the seeds.
pub struct Mutator {
    words: Vec<Vec<u8>>,
    lines: Vec<Vec<u8>>,
}

fn is_space(byte: &u8) -> bool {
    byte.is_ascii_whitespace()
}

fn is_line_end(byte: &u8) -> bool {
    *byte == b'\n'
}

/// The word or line around a random place.
fn pick(input: &[u8], is_boundary: fn(&u8) -> bool, random: &mut Rng) -> Range<usize> {
    let at = random.usize(..=input.len());
    let start = input[..at].iter().rposition(is_boundary).map_or(0, |before| before + 1);
    start..input[at..].iter().position(is_boundary).map_or(input.len(), |after| at + after)
}

impl Mutator {
    pub fn new(seeds: &[Vec<u8>]) -> Self {
        let distinct = |is_boundary: fn(&u8) -> bool| {
            let pieces = seeds.iter().flat_map(|seed| seed.split(is_boundary));
            super::owned(pieces.collect::<BTreeSet<_>>())
        };
        Self { words: distinct(is_space), lines: distinct(is_line_end) }
    }

    pub fn mutate(&self, input: &mut Vec<u8>, random: &mut Rng) {
        let (word, line) = (pick(input, is_space, random), pick(input, is_line_end, random));
        let at = random.usize(..=input.len());
        let byte = at..input.len().min(at + 1);
        let known_word = &self.words[random.usize(..self.words.len())];
        let known_line = &self.lines[random.usize(..self.lines.len())];
        let (place, new) = match random.u8(..14) {
            0..3 => (word, random.choice(EDGES.split(' ').collect::<Vec<_>>()).unwrap().into()),
            3 => (word, known_word.clone()),
            4 => (word, input[pick(input, is_space, random)].to_vec()),
            5 => (word.end..word.end, [b" ", &known_word[..]].concat()),
            6 => (word, Vec::new()),
            7 => (line.end..line.end, [b"\n", &input[pick(input, is_line_end, random)]].concat()),
            8 => {
                // A foreign line gets the first argument of this one, which is usually the key.
                let mut words: Vec<_> = known_line.split(is_space).collect();
                let key = input[line.clone()].split(is_space).nth(1);
                words.get_mut(1).zip(key).into_iter().for_each(|(word, key)| *word = key);
                (line.end..line.end, [b"\n", &words.join(&b' ')[..]].concat())
            }
            9 => (byte, vec![random.u8(..)]),
            10 => (byte, vec![*random.choice(EDGE_BYTES).unwrap()]),
            11 | 12 => {
                // Makes a member equal to its neighbour.
                let near = input.get(at.saturating_sub(random.usize(1..8)));
                (byte, near.into_iter().copied().collect())
            }
            _ => (byte, Vec::new()),
        };
        input.splice(place, new);
    }
}
