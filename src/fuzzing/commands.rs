//! Command dispatch. An input is a transcript without its replies.

use larder_resp::split_words;

use super::bench::Bench;
use super::mentions;

/// Every reply is well formed, and both the log and a snapshot bring the data back.
pub fn dispatch(input: &[u8]) {
    let bench = play(input);
    if bench.instance.is_stopping() {
        return;
    }
    // A script may keep its writes out of the log.
    if !mentions(input, "set_repl") {
        bench.assert_survives_restart(true);
    }
    bench.assert_survives_restart(false);
}

pub(super) fn play(input: &[u8]) -> Bench {
    let bench = Bench::empty(true);
    bench.with_clients(|clients| {
        for words in input.split(|&byte| byte == b'\n').filter_map(split_words) {
            let (client, words) = match words.split_first() {
                Some((name, rest)) if name.ends_with(b":") => (1 + usize::from(name[0] % 3), rest),
                _ => (0, &words[..]),
            };
            clients.send(client, words);
        }
    });
    bench
}

/// The transcripts that stand beside the handlers.
pub fn dispatch_seeds() -> Vec<Vec<u8>> {
    let folder = ::glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let files = ::glob::glob(&format!("{folder}/src/commands/**/*.rs")).unwrap();
    let mut seeds = Vec::new();
    for source in files.map(|path| std::fs::read_to_string(path.unwrap()).unwrap()) {
        for (text, _) in source.split("r#\"").skip(1).filter_map(|rest| rest.split_once("\"#")) {
            let requests = text.lines().filter_map(|line| Some(line.split_once("=> ")?.0.trim()));
            seeds.push(requests.collect::<Vec<_>>().join("\n").into_bytes());
        }
    }
    // These take seconds by design.
    seeds.retain(|seed| !seed.is_empty() && !mentions(seed, "pfselftest"));
    seeds
}
