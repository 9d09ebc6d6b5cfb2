//! Entries, groups and producers together.

use std::collections::BTreeMap;

use super::*;

const LIMITS: NodeLimits = NodeLimits { max_bytes: 4096, max_entries: 10 };

fn id(ms: u64) -> StreamId {
    StreamId { ms, seq: 0 }
}

fn stream_of(count: u64) -> Stream {
    let mut stream = Stream::default();
    (1..=count).for_each(|ms| stream.entries.append(id(ms), &["f", "v"], LIMITS));
    stream
}

fn plain(entry: Entry) -> (StreamId, Vec<Vec<u8>>) {
    (entry.id, entry.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect())
}

#[test]
fn entries_agree_with_a_model_and_clones_stay_as_they_were() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut stream, mut model) = (Stream::default(), BTreeMap::new());
    for _ in 0..60 {
        let (clone, before) = (stream.clone(), model.clone());
        for _ in 0..50 {
            let now = stream.entries.last_id.ms + random.u64(..2) * random.u64(..300);
            let new = stream.entries.next_id(now).unwrap();
            let values = [random.i64(..).to_string(), "x".repeat(1 << random.u8(..13))];
            let pair =
                |_| [random.u8(..2).to_string().into(), values[random.usize(..2)].clone().into()];
            let fields: Vec<Vec<u8>> = (0..1 + new.ms % 2).flat_map(pair).collect();
            stream.entries.append(new, &fields, LIMITS);
            model.insert(new, fields);
        }
        let ids: Vec<_> = model.keys().copied().collect();
        let mut pick = || ids[random.usize(..ids.len())];
        for victim in [(); 15].map(|()| pick()) {
            assert_eq!(stream.entries.delete(victim), model.remove(&victim).is_some());
            assert!(stream.entries.get(victim).is_none());
        }
        let min = pick().min(pick()).min(pick());
        let trim = Trim { threshold: Threshold::MinId(min), approximate: false, limit: 0 };
        assert_eq!(stream.trim(trim, References::Keep).count, model.range(..min).count() as u64);
        model = model.split_off(&min);

        let (a, b) = (pick(), pick());
        let (start, end) = (a.min(b), a.max(b));
        let expected = model.range(start..=end).map(|(id, fields)| (*id, fields.clone()));
        assert!(stream.entries.range(start, end).map(plain).eq(expected.clone()));
        assert!(stream.entries.range_back(start, end).map(plain).eq(expected.rev()));
        assert_eq!(stream.entries.len(), model.len() as u64);
        assert!(clone.entries.range(StreamId::MIN, StreamId::MAX).map(plain).eq(before));
    }
    stream.trim(
        Trim { threshold: Threshold::MaxLen(0), approximate: false, limit: 0 },
        References::Keep,
    );
    assert_eq!(stream.heap_bytes(), 0);
}

#[test]
fn approximate_trimming_removes_whole_nodes_within_the_limit() {
    let mut stream = stream_of(55);
    let mut trim = |approximate, limit| {
        stream
            .trim(Trim { threshold: Threshold::MaxLen(12), approximate, limit }, References::Keep)
            .count
    };
    assert_eq!([trim(true, 9), trim(true, 25), trim(true, 0), trim(false, 0)], [0, 20, 20, 3]);
    assert_eq!(stream.entries.first_id(), id(44));
}

#[test]
fn pending_entries_follow_their_owner_and_released_ones_come_first() {
    let mut stream = stream_of(5);
    let mut group = stream.groups.create(b"g").unwrap();
    let [ann, bob] = [b"ann", b"bob"].map(|name| Some(group.add_consumer(name, 0).0));
    for (ms, owner, delivered_at) in [(1, ann, 9), (2, ann, 7), (3, ann, 7), (4, ann, 7)] {
        group.advance(id(ms), &stream.entries);
        group.set_pending(id(ms), Pending { owner, delivered_at, deliveries: 1 });
    }
    group.set_pending(id(2), Pending { owner: bob, delivered_at: 7, deliveries: 2 });
    group.set_pending(id(4), Pending { owner: None, delivered_at: 0, deliveries: 1 });
    assert!(group.pending_by_idleness().map(|(id, _)| id.ms).eq([4, 3, 2, 1]));
    assert_eq!((group.released_count(), group.lag(&stream.entries)), (1, Some(1)));
    assert_eq!(group.remove_consumer(b"ann"), Some(2));
    drop(group);

    let all = Trim { threshold: Threshold::MaxLen(0), approximate: false, limit: 0 };
    assert_eq!(stream.trim(all, References::Respect).count, 2);
    assert_eq!(stream.trim(all, References::Delete).count, 3);
    assert_eq!(stream.groups.get(b"g").unwrap().pending_count(), 0);
    assert!(stream.groups.remove(b"g"));
    assert_eq!(stream.heap_bytes(), 0);
}

#[test]
fn producers_forget_by_count_and_by_age() {
    let mut producers = Producers::default();
    (1..=3).for_each(|n| producers.record(b"p", &[n], id(n.into()), 2));
    assert_eq!([1, 2].map(|n| producers.find(b"p", &[n])), [None, Some(id(2))]);
    producers.expire(2);
    assert_eq!([2, 3].map(|n| producers.find(b"p", &[n])), [None, Some(id(3))]);
    producers.expire(3);
    assert_eq!((producers.len(), producers.heap_bytes(), producers.added), (0, 0, 3));
}

#[test]
fn looking_ahead_ends_at_any_length() {
    for (count, last_step) in [(0, 1), (1, 6), (2000, 6)] {
        let entries = stream_of(count).entries;
        assert_eq!((0..10).find(|&step| !entries.lookahead(step).1), Some(last_step));
    }
}
