//! What the benchmarks share: the binary's allocator, and encoded requests.

use larder::Server;
use larder_resp::encode_request;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub const KEYS: u32 = 2_000_000;
pub const PIPELINE: usize = 64;
const VALUE: &str = "0123456789abcdef0123456789abcdef";

/// Appends one request, on keys that it takes from the iterator.
pub type Workload = fn(&mut Vec<u8>, &mut dyn Iterator<Item = String>);

pub const GET_OR_SET: Workload = |out, keys| match keys.next() {
    Some(key) if fastrand::bool() => encode_request(out, ["GET", &key]),
    key => encode_request(out, ["SET", &key.unwrap_or_default(), VALUE]),
};

pub const MGET: Workload = |out, keys| {
    encode_request(out, ["MGET".into()].into_iter().chain(keys.take(4)).collect::<Vec<_>>())
};

fn key(number: u32) -> String {
    format!("key:{number:010}")
}

/// Pipelines of requests on keys drawn evenly from the first `key_count`.
pub fn pipelines(workload: Workload, key_count: u32) -> Vec<Vec<u8>> {
    let mut keys = std::iter::repeat_with(|| key(fastrand::u32(..key_count)));
    let pipeline = |_| {
        let mut requests = Vec::new();
        (0..PIPELINE).for_each(|_| workload(&mut requests, &mut keys));
        requests
    };
    (0..16_384).map(pipeline).collect()
}

pub fn fill(server: &Server) {
    let (handle, mut request) = (server.handle(), Vec::new());
    let mut client = handle.local_client();
    for number in 0..KEYS {
        request.clear();
        encode_request(&mut request, ["SET", &key(number), VALUE]);
        client.run(&request);
    }
}
