//! The long form of a seeded check. The integration tests include this file too.

/// How many rounds a check runs: `quick`, times `LARDER_TEST_SCALE` if that is set.
pub fn rounds(quick: usize) -> usize {
    quick * std::env::var("LARDER_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
