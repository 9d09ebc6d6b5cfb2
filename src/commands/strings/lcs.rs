//! `LCS`.

use crate::commands::prelude::*;

pub const FAMILY: Family =
    super::family(&[Command::read("lcs", -3, lcs).keys(KeySpec::range(1, 1, 1, RO | ACCESS)).doc(
        "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
        "Find the longest common subsequence of two strings.",
    )]);

/// The usual table of subsequence lengths, at one bit a cell (Hyyrö's method): bit `j` of row `i`
/// is clear if `b[j]` lengthens the subsequence of `a[..i]` and `b[..j]`.
struct Lengths {
    rows: Vec<u64>,
    words: usize,
}

impl Lengths {
    fn new(a: &[u8], b: &[u8]) -> Self {
        let words = b.len().div_ceil(64);
        let mut occurrences: [Vec<u64>; 256] = std::array::from_fn(|_| Vec::new());
        a.iter().for_each(|&byte| occurrences[usize::from(byte)].resize(words, 0));
        for (index, &byte) in b.iter().enumerate() {
            if let Some(word) = occurrences[usize::from(byte)].get_mut(index / 64) {
                *word |= 1 << (index % 64);
            }
        }
        let mut rows = vec![u64::MAX; words * (a.len() + 1)];
        for (index, &byte) in a.iter().enumerate() {
            let (above, row) = rows[index * words..].split_at_mut(words);
            let mut carry = false;
            for ((cell, &above), &matches) in
                row.iter_mut().zip(&*above).zip(&occurrences[usize::from(byte)])
            {
                let sum;
                (sum, carry) = above.carrying_add(above & matches, carry);
                *cell = sum | (above & !matches);
            }
        }
        Self { rows, words }
    }

    /// Whether the subsequence of `a[..i]` and `b[..j]` is longer than that without `b[j - 1]`.
    fn grows_at(&self, i: usize, j: usize) -> bool {
        self.rows[i * self.words + (j - 1) / 64] >> ((j - 1) % 64) & 1 == 0
    }
}

/// Runs that the strings share, the last first: where each starts in `a` and in `b`, and its
/// length.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<(usize, usize, usize)> {
    let (lengths, mut runs) = (Lengths::new(a, b), Vec::<(usize, usize, usize)>::new());
    let (mut i, mut j) = (a.len(), b.len());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            let earlier = runs.pop_if(|run| (run.0, run.1) == (i, j)).map_or(0, |run| run.2);
            (i, j) = (i - 1, j - 1);
            runs.push((i, j, earlier + 1));
        } else if lengths.grows_at(i, j) {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}

fn lcs(cx: &mut Context, args: &mut Args) -> Outcome {
    let strings = cx
        .db
        .get_strings(&args.keys(2)?)
        .or(Err(error("ERR The specified keys must contain string values")))?;
    let (mut wants_len, mut wants_runs, mut with_lengths, mut shortest) = (false, false, false, 0);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"LEN" => wants_len = true,
            b"IDX" => wants_runs = true,
            b"WITHMATCHLEN" => with_lengths = true,
            b"MINMATCHLEN" => shortest = args.int()?.max(0) as usize,
            _ => return Err(SYNTAX),
        }
    }
    let (a, b, reply) = (strings[0], strings[1], &mut cx.reply);
    if wants_len && wants_runs {
        return Err(error("ERR If you want both the length and indexes, please just use IDX."));
    } else if (a.len() + 1).saturating_mul(b.len() + 1) > cx.config.proto_max_bulk_len / 4 {
        return Err(error(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let mut runs = common_runs(a, b);
    let len = runs.iter().map(|run| run.2).sum();
    if wants_runs {
        runs.retain(|run| run.2 >= shortest);
        reply.map(2);
        reply.field("matches").array(runs.len());
        for (in_a, in_b, len) in runs {
            reply.array(2 + usize::from(with_lengths));
            for start in [in_a, in_b] {
                reply.array(2);
                reply.count(start);
                reply.count(start + len - 1);
            }
            with_lengths.then(|| reply.count(len));
        }
        reply.field("len").count(len);
    } else if wants_len {
        reply.count(len);
    } else {
        reply.bulk(
            runs.iter()
                .rev()
                .map(|&(start, _, len)| &a[start..][..len])
                .collect::<Vec<_>>()
                .concat(),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn runs_are_listed_from_the_end() {
        transcript(
            r#"
            MSET a plumjam b lumpyjar          => OK
            LCS a b                            => "lumja"
            LCS a b LEN                        => 5
            LCS a b IDX WITHMATCHLEN           => ["matches", [[[4, 5], [5, 6], 2], [[1, 3], [0, 2], 3]], "len", 5]
            LCS a none                         => ""
            "#,
        );
    }
}
