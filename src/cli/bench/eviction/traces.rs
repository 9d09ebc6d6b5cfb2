//! Sequences of requests, each for a numbered key.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::bench::zipf;

const SCANS: usize = 20;
const HOT_SETS: usize = 10;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Pattern {
    /// Zipf 0.9
    Steady,
    /// A quarter of the requests are runs of keys that never return
    Scans,
    /// Other keys become the popular ones, nine times
    Shifts,
}

pub struct Trace {
    pub name: String,
    pub requests: Vec<u32>,
}

impl Trace {
    pub fn generate(pattern: Pattern, keys: usize, length: usize, seed: u64) -> Trace {
        let request = |(rank, index): (usize, usize)| {
            (match pattern {
                Pattern::Scans if index * SCANS * 4 / length % 4 == 3 => keys + index,
                Pattern::Shifts => (rank + index * HOT_SETS / length * keys / HOT_SETS) % keys,
                Pattern::Steady | Pattern::Scans => rank,
            }) as u32
        };
        let name = clap::ValueEnum::to_possible_value(&pattern).unwrap_or_default();
        Trace {
            name: name.get_name().into(),
            requests: zipf::ranks(keys, seed).zip(0..length).map(request).collect(),
        }
    }

    pub fn read(path: &Path) -> Result<Trace> {
        let name = path.display().to_string();
        let text = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let is_utf16 = text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff");
        ensure!(!is_utf16, "{name} is in UTF-16: save it as UTF-8");
        let requests = number_lines(&text);
        ensure!(!requests.is_empty(), "{name} holds no keys");
        Ok(Trace { name, requests })
    }

    /// How many requests from `first` on would miss an exact LRU cache of `capacity` keys.
    pub fn lru_misses(&self, capacity: usize, first: usize) -> usize {
        let (mut last_use, mut oldest, mut misses) = (HashMap::new(), 0, 0);
        for (index, key) in self.requests.iter().enumerate() {
            misses += usize::from(last_use.insert(key, index).is_none() && index >= first);
            while last_use.len() > capacity {
                if last_use.get(&self.requests[oldest]) == Some(&oldest) {
                    last_use.remove(&self.requests[oldest]);
                }
                oldest += 1;
            }
        }
        misses
    }
}

fn number_lines(text: &[u8]) -> Vec<u32> {
    let text = text.trim_prefix(b"\xef\xbb\xbf");
    let lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
    let mut numbers = HashMap::new();
    let number = |key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    };
    lines.filter(|key| !key.is_empty()).map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_is_replayed_through_exact_lru() {
        let requests = number_lines(b"\xef\xbb\xbfa\r\nb\n\na \nc\na\nb");
        assert_eq!(requests, [0, 1, 0, 2, 0, 1]);
        let trace = Trace { name: String::new(), requests };
        assert_eq!([1, 2, 3].map(|capacity| trace.lru_misses(capacity, 0)), [6, 4, 3]);
    }
}
