//! RDB files, payloads of `RESTORE`, and append-only files.

use std::collections::BTreeSet;
use std::path::Path;

use crc_fast::CrcAlgorithm;
use larder_resp::{ReplyParser, encode_request, split_words};

use super::bench::{Bench, CONFIG, DUMP, FORBIDDEN, only};
use super::commands::{dispatch_seeds, play};
use super::values::exercise;
use super::{mentions, owned};
use crate::persist::aof::Manifest;
use crate::persist::rdb::payload;

const CHECKSUM_SIZE: usize = 8;
const MAX_SEED_SIZE: usize = 2048;

/// An input is a payload without its checksum, which no mutation would get past.
pub fn restore(input: &[u8]) {
    let checksum = crc_fast::checksum(CrcAlgorithm::Crc64Redis, input);
    let payload = [input, &checksum.to_le_bytes()].concat();
    let _ = payload::restore_libraries(&payload);
    if payload::restore(&payload, &CONFIG).is_ok() {
        let bench = Bench::empty(false);
        let reply = bench.with_clients(|it| it.call(&[&b"RESTORE"[..], b"k", b"0", &payload]));
        assert_eq!(reply.to_string(), "OK");
        exercise(&bench);
    }
}

pub fn rdb(input: &[u8]) {
    if let Ok(bench) = Bench::load(only(DUMP, input), false) {
        exercise(&bench);
    }
}

pub fn aof(input: &[u8]) {
    let path = Path::new("manifest");
    if let Ok(manifest) = Manifest::parse(path, input) {
        let again = Manifest::parse(path, manifest.to_text().as_bytes()).unwrap();
        assert!(again.parts().eq(manifest.parts()));
    }
    // A crash may cut a whole log anywhere. A cut value that holds commands passes for damage.
    if replay(input).is_some_and(|bench| files_named(&bench, ".tail").is_empty()) {
        let (mut rest, mut parser, mut count) = (input, ReplyParser::default(), 0);
        while let Ok(Some(_)) = parser.parse(&mut rest) {
            count += 1;
        }
        let is_plain = rest.is_empty()
            && !input.contains(&b'#')
            && memchr::memchr_iter(b'*', input).count() == count;
        assert!(!is_plain || replay(&input[..input.len() * 2 / 3]).is_some());
    }
    // Few mutations leave the lengths right, so the input is also taken as lines of words.
    let mut encoded = Vec::new();
    let commands = input.split(|&byte| byte == b'\n').filter_map(split_words);
    commands.filter(|words| !words.is_empty()).for_each(|it| encode_request(&mut encoded, it));
    replay(&encoded);
}

/// The server that starts from this log, if one does.
fn replay(log: &[u8]) -> Option<Bench> {
    // A replay refuses these, but the fuzzer must stay in the process even if that breaks.
    if FORBIDDEN.iter().any(|name| mentions(log, name)) {
        return None;
    }
    let loaded = Bench::load(only("/data/appendonly.aof", log), true);
    let bench = loaded.ok().filter(|it| !it.instance.is_stopping())?;
    bench.assert_survives_restart(false);
    Some(bench)
}

/// What `harvest` takes from the servers that the transcripts leave: one of each length.
fn after_transcripts(harvest: impl Fn(&Bench) -> Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut seeds: Vec<_> = dispatch_seeds().iter().flat_map(|it| harvest(&play(it))).collect();
    let mut seen = BTreeSet::new();
    seeds.retain(|it| it.len() <= MAX_SEED_SIZE && seen.insert((it.first().copied(), it.len())));
    seeds
}

fn files_named(bench: &Bench, ending: &str) -> Vec<Vec<u8>> {
    let files = bench.disk.contents().into_iter();
    owned(files.filter(|(path, _)| path.to_string_lossy().ends_with(ending)).map(|file| file.1))
}

pub fn restore_seeds() -> Vec<Vec<u8>> {
    let mut seeds = after_transcripts(|bench| {
        let keys = bench.inspect("keys *").as_slice().unwrap().to_vec();
        let dumps = keys.iter().map(|key| bench.inspect(&format!("dump {key}")));
        let dumps = dumps.filter_map(|dump| Some(dump.as_bytes()?.to_vec()));
        dumps.map(|dump| dump[..dump.len() - CHECKSUM_SIZE].to_vec()).collect()
    });
    // Encodings that Larder reads and never writes.
    let ziplist = b"\x16\x16\0\0\0\x12\0\0\0\x04\0\0\x01a\x03\xf2\x02\x01b\x03\xfe\x09\xff";
    let old: [(&[u8], &[u8]); _] = [
        (b"\x01", b"\x02\x01a\xc0\x07"),
        (b"\x03", b"\x02\x01a\x031.5\x01b\xfe"),
        (b"\x0a", ziplist),
        (b"\x0c", ziplist),
        (b"\x0d", ziplist),
        (b"\x0e\x01", ziplist),
        (b"\x12\x01\x01", b"\x01a"),
    ];
    seeds.extend(old.map(|(kind, body)| [kind, body, b"\x09\0"].concat()));
    seeds.push(b"\x14\x0d\x0d\0\0\0\x02\0\x81a\x02\x81b\x02\xff\x0b\0".into());
    seeds.push(b"\x16\x01\x01a\x01b\0\0\0\0\0\x02\0\0\x50\0".into());
    seeds
}

pub fn rdb_seeds() -> Vec<Vec<u8>> {
    after_transcripts(|bench| {
        bench.inspect("save");
        files_named(bench, DUMP)
    })
}

pub fn aof_seeds() -> Vec<Vec<u8>> {
    let logs = after_transcripts(|bench| {
        bench.instance.persistence.log.flush(&bench.instance.keyspace);
        let [base, log, manifest] =
            [".base.rdb", ".incr.aof", ".manifest"].map(|it| files_named(bench, it).concat());
        // Without the lines that hold checksums, as Redis writes it, mutations get further.
        let lines = log.split_inclusive(|&byte| byte == b'\n');
        let plain = lines.filter(|line| !line.starts_with(b"#B")).collect::<Vec<_>>().concat();
        match log.len() % 8 {
            0 => vec![log, manifest],
            1 => vec![[base, plain].concat()],
            _ => vec![plain],
        }
    });
    [logs, dispatch_seeds()].concat()
}

#[test]
fn a_log_that_would_steer_the_server_is_refused() {
    for command in ["CLOCK FREEZE", "CONFIG SET maxmemory 1", "SUBSCRIBE news", "SAVE"] {
        let mut log = Vec::new();
        encode_request(&mut log, split_words(command.as_bytes()).unwrap());
        let refusal = Bench::load(only("/data/appendonly.aof", &log), true).err().unwrap();
        assert!(refusal.to_string().contains("does not replay"), "{refusal}");
    }
}
