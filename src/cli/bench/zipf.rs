//! Keys of which a few are popular and most are not.

const EXPONENT: f64 = 0.9;

/// Ranks below `keys` without end, drawn by Zipf's law.
pub fn ranks(keys: usize, seed: u64) -> impl Iterator<Item = usize> {
    let (mut random, mut total) = (fastrand::Rng::with_seed(seed), 0.0);
    let accumulate = |rank: usize| {
        total += (rank as f64).powf(-EXPONENT);
        total
    };
    let cumulative: Vec<f64> = (1..=keys).map(accumulate).collect();
    std::iter::repeat_with(move || {
        let point = random.f64() * total;
        cumulative.partition_point(|&sum| sum < point)
    })
}
