//! Streams, both ways.
//!
//! A node is a listpack: the counts of live and deleted entries, the shared field names, a zero,
//! and then each entry as flags, its ID less the node's, its fields, and its count of elements.

use std::collections::BTreeMap;

use super::input::Input;
use super::output::Output;
use super::{Fault, decode, ensure, kind};
use crate::collections::listpack::{Element, Iter, Listpack};
use crate::config::Config;
use crate::types::stream::{Entries, Group, Node, Pending, Producers, Retention, Stream, StreamId};

const DELETED: i64 = 1;
const SAME_NAMES: i64 = 2;
/// Stands for an unknown count of entries read.
const UNKNOWN: u64 = u64::MAX;
const BAD_PENDING: &str = "a stream's pending entries do not match its consumers";

pub fn kind_of(stream: &Stream) -> u8 {
    let producers = &stream.producers;
    if stream.groups.iter().any(|(_, group)| group.released_count() > 0) {
        kind::STREAM_WITH_RELEASES
    } else if producers.retention.is_some() || producers.len() > 0 || producers.added > 0 {
        kind::STREAM_WITH_PRODUCERS
    } else {
        kind::STREAM_WITH_ACTIVE_TIMES
    }
}

impl Output {
    fn id(&mut self, id: StreamId) {
        self.number(id.ms);
        self.number(id.seq);
    }

    fn raw_id(&mut self, id: StreamId) {
        self.raw(&id.to_bits().to_be_bytes());
    }
}

impl Input<'_> {
    fn id(&mut self) -> Result<StreamId, Fault> {
        Ok(StreamId { ms: self.number()?, seq: self.number()? })
    }

    fn raw_id(&mut self) -> Result<StreamId, Fault> {
        Ok(StreamId::from_bits(u128::from_be_bytes(self.array()?)))
    }
}

pub fn write(out: &mut Output, kind: u8, stream: &Stream, config: &Config) {
    let Stream { entries, groups, producers } = stream;
    out.count(entries.node_count());
    entries.nodes().for_each(|node| write_node(out, node));
    out.number(entries.len());
    [entries.last_id, entries.first_id(), entries.max_deleted_id]
        .into_iter()
        .for_each(|id| out.id(id));
    out.number(entries.added);
    out.count(groups.len());
    for (name, group) in groups.iter() {
        out.string(name);
        write_group(out, kind, group);
    }
    if kind >= kind::STREAM_WITH_PRODUCERS {
        write_producers(out, producers, config);
    }
}

fn write_node(out: &mut Output, source: &Node) {
    let Some(first) = source.starting_at(StreamId::MIN).next() else { return };
    let int = |number: usize| Element::Int(number as i64);
    let mut node = Listpack::default();
    node.insert(node.end(), [source.live as usize, 0, source.names().len()].map(int));
    source.names().chain([int(0)]).for_each(|element| node.push(element));
    for entry in source.starting_at(StreamId::MIN) {
        let (fields, StreamId { ms, seq }) = (entry.fields(), entry.id);
        let count = fields.len();
        let has_same_names = entry.has_shared_names();
        let flags = if has_same_names { SAME_NAMES } else { 0 };
        let head = [flags, (ms - first.id.ms) as i64, seq.wrapping_sub(first.id.seq) as i64];
        node.insert(node.end(), head.map(Element::Int));
        if has_same_names {
            fields.for_each(|(_, value)| node.push(value));
            node.push(int(count + 3));
        } else {
            node.push(int(count));
            fields.for_each(|(name, value)| node.insert(node.end(), [name, value]));
            node.push(int(2 * count + 4));
        }
    }
    out.count(size_of::<u128>());
    out.raw_id(first.id);
    out.string(node.as_bytes());
}

fn write_group(out: &mut Output, kind: u8, group: &Group) {
    out.id(group.last_delivered);
    out.number(group.entries_read.unwrap_or(UNKNOWN));
    out.count(group.pending_count());
    for (id, pending) in group.pending_from(StreamId::MIN) {
        out.raw_id(id);
        out.time(pending.delivered_at);
        out.number(pending.deliveries);
    }
    out.count(group.consumer_count());
    for consumer in group.consumers() {
        out.string(&consumer.name);
        out.time(consumer.seen_at);
        out.time(consumer.active_at);
        out.count(consumer.pending_count());
        consumer.pending_from(StreamId::MIN).for_each(|id| out.raw_id(id));
    }
    if kind >= kind::STREAM_WITH_RELEASES {
        out.count(group.released_count());
        group.pending_by_idleness().take(group.released_count()).for_each(|(id, _)| out.raw_id(id));
    }
}

fn write_producers(out: &mut Output, producers: &Producers, config: &Config) {
    let retention = producers.retention.unwrap_or(Retention::configured(config));
    out.number(retention.seconds);
    out.number(retention.max_messages);
    out.count(producers.len());
    for (name, producer) in producers.iter() {
        out.string(name);
        out.count(producer.messages().len());
        for (message, id) in producer.messages() {
            out.string(message);
            out.id(id);
        }
    }
    out.number(producers.added);
    out.number(producers.duplicates);
}

pub fn read(input: &mut Input, kind: u8, config: &Config) -> Result<Stream, Fault> {
    let mut stream = Stream::default();
    let entries = &mut stream.entries;
    for _ in 0..input.count()? {
        let base = input.owned_string()?.try_into().map(u128::from_be_bytes).ok();
        let node = decode::packed(input, kind)?;
        base.and_then(|base| read_node(StreamId::from_bits(base), &node, entries))
            .ok_or(Fault::Damaged("a stream's node is invalid"))?;
    }
    ensure(input.number()? == entries.len(), "a stream's length does not match its entries")?;
    let last_id = input.id()?;
    ensure(last_id >= entries.last_id, "a stream's last ID is below its entries")?;
    entries.last_id = last_id;
    if kind >= kind::STREAM_WITH_COUNTERS {
        let _first_id = input.id()?;
        (entries.max_deleted_id, entries.added) = (input.id()?, input.number()?);
    }
    for _ in 0..input.count()? {
        let group = stream.groups.create(&input.owned_string()?);
        let mut group = group.ok_or(Fault::Damaged("a stream has two groups of one name"))?;
        read_group(input, kind, &mut group, entries)?;
    }
    if kind >= kind::STREAM_WITH_PRODUCERS {
        stream.producers = read_producers(input, config)?;
    }
    Ok(stream)
}

fn read_node(base: StreamId, node: &Listpack, entries: &mut Entries) -> Option<()> {
    let int = |elements: &mut Iter| elements.next()?.to_int();
    let count = |elements: &mut Iter| usize::try_from(int(elements)?).ok();
    let mut elements = node.iter();
    let (live, deleted, name_count) =
        (count(&mut elements)?, count(&mut elements)?, count(&mut elements)?);
    let names: Vec<Element> = elements.by_ref().take(name_count).collect();
    (int(&mut elements)? == 0 && node.end() < 2 * Listpack::SAFE_SIZE).then_some(())?;

    let (mut copy, mut fields, mut last_id) = (None, Vec::new(), entries.last_id);
    for _ in 0..live.checked_add(deleted)? {
        let flags = int(&mut elements)?;
        let ms = base.ms.wrapping_add_signed(int(&mut elements)?);
        let id = StreamId { ms, seq: base.seq.wrapping_add_signed(int(&mut elements)?) };
        fields.clear();
        let element_count = if flags & SAME_NAMES != 0 {
            fields.extend(names.iter().copied().zip(elements.by_ref().take(name_count)));
            fields.len() + 3
        } else {
            for _ in 0..count(&mut elements)? {
                fields.push((elements.next()?, elements.next()?));
            }
            2 * fields.len() + 4
        };
        (count(&mut elements)? == element_count).then_some(())?;
        if flags & DELETED == 0 {
            (id > std::mem::replace(&mut last_id, id)).then_some(())?;
            let copy = copy.get_or_insert_with(|| Node::new(id, names.iter().copied(), node.end()));
            copy.push_as(id, flags & SAME_NAMES != 0, fields.iter().copied());
        }
    }
    let added = copy.map_or(0, |copy| entries.push_node(copy));
    (added == live && elements.next().is_none()).then_some(())
}

fn read_group(
    input: &mut Input,
    kind: u8,
    group: &mut Group,
    entries: &Entries,
) -> Result<(), Fault> {
    group.last_delivered = input.id()?;
    group.entries_read = if kind >= kind::STREAM_WITH_COUNTERS {
        Some(input.number()?).filter(|&read| read <= i64::MAX as u64)
    } else {
        entries.added_through(group.last_delivered)
    };
    let mut unplaced = BTreeMap::new();
    for _ in 0..input.count()? {
        let id = input.raw_id()?;
        let pending =
            Pending { owner: None, delivered_at: input.time()?, deliveries: input.number()? };
        ensure(unplaced.insert(id, pending).is_none(), BAD_PENDING)?;
    }
    let mut take = |input: &mut Input| {
        unplaced.remove_entry(&input.raw_id()?).ok_or(Fault::Damaged(BAD_PENDING))
    };
    let mut owned = Vec::new();
    for _ in 0..input.count()? {
        let (name, seen_at) = (input.owned_string()?, input.time()?);
        let (owner, is_new) = group.add_consumer(&name, seen_at);
        ensure(is_new, "a stream's group has two consumers of one name")?;
        group.consumer_mut(owner).active_at =
            if kind >= kind::STREAM_WITH_ACTIVE_TIMES { input.time()? } else { seen_at };
        for _ in 0..input.count()? {
            let (id, pending) = take(input)?;
            owned.push((id, Pending { owner: Some(owner), ..pending }));
        }
    }
    // Entries delivered in the same millisecond are redelivered in the order of their IDs.
    owned.sort_by_key(|(id, _)| *id);
    owned.into_iter().for_each(|(id, pending)| group.set_pending(id, pending));
    if kind >= kind::STREAM_WITH_RELEASES {
        for _ in 0..input.count()? {
            let (id, pending) = take(input)?;
            group.set_pending(id, pending);
        }
    }
    ensure(unplaced.is_empty(), BAD_PENDING)
}

fn read_producers(input: &mut Input, config: &Config) -> Result<Producers, Fault> {
    let retention = Retention { seconds: input.number()?, max_messages: input.number()? };
    let is_sane =
        (1..=86_400).contains(&retention.seconds) && (1..=10_000).contains(&retention.max_messages);
    ensure(is_sane, "a stream's limits for producers are out of range")?;
    let mut producers = Producers::default();
    producers.retention =
        Some(retention).filter(|&retention| retention != Retention::configured(config));
    for _ in 0..input.count()? {
        let name = input.owned_string()?;
        for _ in 0..input.count()? {
            let (message, id) = (input.owned_string()?, input.id()?);
            if producers.find(&name, &message).is_none() {
                producers.record(&name, &message, id, retention.max_messages);
            }
        }
    }
    (producers.added, producers.duplicates) = (input.number()?, input.number()?);
    Ok(producers)
}
