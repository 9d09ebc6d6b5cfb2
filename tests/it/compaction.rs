//! Resident memory follows the data down, whatever shape the values have.

use crate::persistence::{LARDER, Process};
use crate::wire::eventually;

const KEYS: usize = 500;
const MEGABYTE: i64 = 1 << 20;

/// Each makes a value of about 30 KB under `key`.
const SHAPES: [&str; 6] = [
    "redis.call('set', key, text:rep(30))",
    "for i = 1, 30 do redis.call('hset', key, i, text) end",
    "for i = 1, 30 do redis.call('sadd', key, i .. text) end",
    "for i = 1, 30 do redis.call('zadd', key, i, i .. text) end",
    "for i = 1, 30 do redis.call('rpush', key, text) end",
    "for i = 1, 30 do redis.call('xadd', key, i, 'f', text) end",
];

fn figure(server: &mut Process, field: &str) -> i64 {
    let info = server.client.call(["INFO", "memory"]).unwrap();
    let mut lines = info.as_str().unwrap().lines();
    lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap().parse().unwrap()
}

#[test]
fn deleting_nine_keys_in_ten_gives_their_memory_back_and_changes_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Process::start(LARDER, folder.path(), "--busy-reply-threshold 0");
    let for_each_key = |server: &mut Process, shape: usize, body: &str| {
        let start = "local text = string.rep('x', 1000)";
        server.run(&format!(
            r#"EVAL "{start} for n = 1, {KEYS} do local key = '{shape}:' .. n {body} end" 0"#
        ));
    };
    for_each_key(&mut server, 0, "");
    let empty = figure(&mut server, "used_memory_rss");
    for (shape, body) in SHAPES.iter().enumerate() {
        for_each_key(&mut server, shape, body);
    }
    assert!(figure(&mut server, "used_memory") > 80 * MEGABYTE);
    for shape in 0..SHAPES.len() {
        for_each_key(&mut server, shape, "if n % 10 > 0 then redis.call('del', key) end");
    }
    let state = |server: &mut Process| {
        (server.client.call(["DEBUG", "DIGEST"]).unwrap(), figure(server, "used_memory_dataset"))
    };
    let before = state(&mut server);
    eventually(|| figure(&mut server, "used_memory_rss") < empty + before.1 + 16 * MEGABYTE);
    assert_eq!(state(&mut server), before);
}
