//! Short requests that ask for much.

use larder_resp::Value;

use crate::wire::{Line, start};

#[test]
fn the_output_limit_holds_within_one_request() {
    let server = start(&[("client-output-buffer-limit", "normal 1mb 0 0")]);
    let mut other = Line::to(&server);
    let large = "x".repeat(500_000);
    other.pipeline([format!("HSET h f {large}"), format!("XADD s * f {large}")]);
    // Each would take 25 GB or more.
    let many = |words: &str| words.repeat(50_000);
    for (count, request) in (1..).zip([
        vec![format!("HMGET h{}", many(" f"))],
        vec![format!("XREAD STREAMS{}{}", many(" s"), many(" 0"))],
        format!("MULTI;{}EXEC", many("HGET h f;")).split(';').map(str::to_owned).collect(),
        vec!["EVAL 'local t = {} t[1] = t t[2] = t return t' 0".into()],
    ]) {
        let mut client = Line::to(&server);
        request
            .iter()
            .for_each(|line| client.0.send(larder_resp::split_words(line.as_bytes()).unwrap()));
        let mut replies = request.iter().map_while(|_| client.0.receive().ok());
        assert!(replies.all(|reply| matches!(reply, Value::Status(_))));
        assert_eq!(other.info("client_output_buffer_limit_disconnections"), count);
    }
}

#[test]
fn sort_refuses_to_fetch_one_large_value_over_and_over() {
    let server = start(&[]);
    let mut client = Line::to(&server);
    client.pipeline([&format!("RPUSH l{}", " 1".repeat(100_000)), "SETRANGE k1 999999 x"]);
    let refusal = client.ask("SORT l BY nosort GET k* STORE l").to_string();
    assert!(refusal.ends_with("fetch too much data"), "{refusal}");
    assert_eq!(client.int("LLEN l"), 100_000);
}

#[test]
fn a_script_that_encodes_without_end_can_be_killed() {
    let server = start(&[("busy-reply-threshold", "1")]);
    let mut killer = Line::to(&server);
    for encoding in ["t", "cjson.encode(t)", "cmsgpack.pack(t)"] {
        let mut client = Line::to(&server);
        let script = format!(
            "local t = {{}} for _ = 1, 14 do t = {{t, t, t, t, t, t, t, t}} end return {encoding}"
        );
        client.0.send(["EVAL", &script, "0"]);
        client.0.flush().unwrap();
        crate::wire::eventually(|| killer.ask("SCRIPT KILL").as_str() == Some("OK"));
        let reply = client.0.receive().unwrap().to_string();
        assert!(reply.contains("ERR Script killed by user"), "{reply}");
    }
}

#[test]
fn many_prefixes_are_checked_without_comparing_each_pair() {
    let prefixes: String = (0..50_000).map(|number| format!(" PREFIX {number}:")).collect();
    let request = format!("CLIENT TRACKING ON BCAST{prefixes} PREFIX 49999:a");
    let refusal = Line::to(&start(&[])).pipeline([request])[0].to_string();
    assert!(refusal.contains("'49999:' overlaps with another provided prefix '49999:a'"));
}

#[test]
fn a_script_cannot_fetch_one_large_string_over_and_over() {
    let server = start(&[]);
    let mut client = Line::to(&server);
    client.ask("SETRANGE k 9999999 x");
    let request = format!("EVAL return#redis.call('MGET',unpack(ARGV)) 0{}", " k".repeat(5000));
    let refusal = client.pipeline([request])[0].to_string();
    assert!(refusal.contains("not enough memory"), "{refusal}");
}
