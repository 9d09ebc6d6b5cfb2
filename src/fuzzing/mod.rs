//! What the fuzzer runs. `fuzz/run` drives these targets with libFuzzer, and `cargo test` with a
//! few seeded mutations. No ordinary build contains them.

mod bench;
mod codecs;
mod commands;
mod files;
mod mutation;
mod parsers;
mod values;

pub use mutation::Mutator;

pub struct Target {
    pub name: &'static str,
    /// Panics if the input shows a fault.
    pub check: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Each row also makes a test, which tries so many mutations.
macro_rules! targets {
    ($($module:ident::$name:ident, $seeds:ident, $mutations:literal;)*) => {
        pub const TARGETS: &[Target] = &[$(
            Target { name: stringify!($name), check: $module::$name, seeds: $module::$seeds }
        ),*];

        $(
            #[test]
            fn $name() {
                try_mutations(stringify!($name), $mutations);
            }
        )*
    };
}

targets! {
    parsers::resp, resp_seeds, 2000;
    parsers::config, config_seeds, 100;
    parsers::glob, glob_seeds, 5000;
    parsers::listpack, listpack_seeds, 5000;
    codecs::cjson, cjson_seeds, 2000;
    codecs::cmsgpack, cmsgpack_seeds, 2000;
    codecs::structs, structs_seeds, 2000;
    files::restore, restore_seeds, 2000;
    files::rdb, rdb_seeds, 100;
    files::aof, aof_seeds, 50;
    commands::dispatch, dispatch_seeds, 100;
}

#[cfg(test)]
fn try_mutations(name: &str, quick: usize) {
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let seeds = (target.seeds)();
    let (mutator, mut random) = (Mutator::new(&seeds), fastrand::Rng::with_seed(1));
    let mutants = (0..crate::testing::rounds(quick)).map(|_| {
        let mut input = random.choice(&seeds).unwrap().clone();
        (0..random.u8(1..4)).for_each(|_| mutator.mutate(&mut input, &mut random));
        input
    });
    for input in seeds.iter().cloned().chain(mutants) {
        let outcome = std::panic::catch_unwind(|| (target.check)(&input));
        assert!(outcome.is_ok(), "{name} fails on b\"{}\"", input.escape_ascii());
    }
}

fn owned<T: AsRef<[u8]>>(seeds: impl IntoIterator<Item = T>) -> Vec<Vec<u8>> {
    seeds.into_iter().map(|seed| seed.as_ref().to_vec()).collect()
}

/// The first line, and the rest.
fn split_line(input: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\n', input).map_or((input, &[]), |at| (&input[..at], &input[at + 1..]))
}

fn mentions(input: &[u8], word: &str) -> bool {
    input.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}
