//! Runs the target of `src/fuzzing` that `LARDER_FUZZ_TARGET` names, so one build serves all.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use larder::fuzzing::{Mutator, TARGETS, Target};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("LARDER_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
        panic!("LARDER_FUZZ_TARGET must be one of {names:?}")
    })
});
static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| (TARGET.seeds)());
static MUTATOR: LazyLock<Mutator> = LazyLock::new(|| Mutator::new(&SEEDS));

fn write_seeds() {
    let Some(corpus) = env::var_os("LARDER_FUZZ_CORPUS") else { return };
    for (number, seed) in SEEDS.iter().enumerate() {
        fs::write(std::path::Path::new(&corpus).join(format!("seed-{number}")), seed).unwrap();
    }
}

fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    if random.bool() {
        return fuzzer_mutate(data, size, max_size);
    }
    let mut input = data[..size].to_vec();
    MUTATOR.mutate(&mut input, &mut random);
    input.truncate(max_size);
    data[..input.len()].copy_from_slice(&input);
    input.len()
});
