//! The cost of a request without the kernel's part: `cargo bench --bench requests`.

mod common;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use larder::Server;
use larder_resp::{Limits, Parsed, RequestParser};

use common::{GET_OR_SET, KEYS, MGET, PIPELINE, pipelines};

fn requests(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("requests");
    group.throughput(Throughput::Elements(PIPELINE as u64));

    let (input, mut spans) = (&pipelines(GET_OR_SET, KEYS)[0], Vec::new());
    group.bench_function("parse", |bencher| {
        bencher.iter(|| {
            let (mut parser, mut start) = (RequestParser::default(), 0);
            spans.clear();
            while let Ok(Parsed::Borrowed { end }) =
                parser.parse(input, start, Limits::default(), &mut spans)
            {
                start = end;
            }
            spans.len()
        });
    });

    let server = Server::start().expect("a server starts");
    common::fill(&server);
    let handle = server.handle();
    let mut client = handle.local_client();
    for (name, workload, key_count) in
        [("get-set", GET_OR_SET, KEYS), ("get-set-cached", GET_OR_SET, 1000), ("mget", MGET, KEYS)]
    {
        let pipelines = pipelines(workload, key_count);
        let mut pipelines = pipelines.iter().cycle();
        group.bench_function(name, |bencher| {
            bencher.iter(|| pipelines.next().map(|requests| client.run(requests)))
        });
    }
}

criterion_group!(benches, requests);
criterion_main!(benches);
