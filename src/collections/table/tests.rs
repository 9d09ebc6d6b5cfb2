//! The table against a simple model.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};

use super::super::entry::Content;
use std::ops::ControlFlow;

use super::*;

fn hash(key: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(key);
    hasher.finish()
}

fn id(entry: EntryRef<u32>) -> u32 {
    u32::from_le_bytes(entry.key().try_into().unwrap())
}

fn find(table: &Table<u32>, id: u32) -> Option<Position> {
    table.find(hash(&id.to_le_bytes()), &id.to_le_bytes()).map(|(position, _)| position)
}

fn entry(id: u32, value: u32) -> Entry<u32> {
    Entry::new(&id.to_le_bytes(), Content::Boxed(Box::new(value)), None)
}

fn insert(table: &mut Table<u32>, id: u32) -> Position {
    table.insert(hash(&id.to_le_bytes()), entry(id, 0), hash)
}

#[test]
fn agrees_with_a_map_through_splits_and_merges() {
    let mut random = fastrand::Rng::with_seed(2);
    let (mut table, mut model) = (Table::default(), BTreeMap::new());
    for insert_percent in [90, 2, 70, 0] {
        for step in 0..40_000 {
            let key = random.u32(..8000);
            match (find(&table, key), random.u32(..100) < insert_percent) {
                (None, true) => {
                    insert(&mut table, key);
                    assert_eq!(model.insert(key, 0), None);
                }
                (Some(position), true) => {
                    let old = table.replace(position, entry(key, step));
                    assert_eq!(old.into_boxed().map(|value| *value), model.insert(key, step));
                }
                (found, false) => {
                    let old = found.and_then(|position| table.remove(position).into_boxed());
                    assert_eq!(old.map(|value| *value), model.remove(&key));
                }
            }
        }
        (0..table.segment_count()).for_each(|number| {
            _ = table.offer_blocks(number, 0, usize::MAX, &mut |address, _| address % 3 == 0)
        });
        assert_eq!(table.len(), model.len());
        assert!(table.iter().map(id).collect::<BTreeSet<_>>().iter().eq(model.keys()));
        assert!(table.heap_bytes() <= 1024 + 32 * table.len(), "{} bytes", table.heap_bytes());
    }
}

#[test]
fn a_scan_finds_every_lasting_key_while_the_table_grows_and_shrinks() {
    let mut table = Table::default();
    (0..300).for_each(|key| _ = insert(&mut table, key));
    let (mut seen, mut next) = (BTreeSet::new(), Some(0));
    while let Some(position) = next {
        let mut found = Vec::new();
        next = table.scan(position, 40, &mut found);
        seen.extend(found.into_iter().map(id));
        for key in 300..6000 {
            match find(&table, key) {
                Some(position) => drop(table.remove(position)),
                None => _ = insert(&mut table, key),
            }
        }
    }
    assert!((0..300).all(|key| seen.contains(&key)));
}

#[test]
fn sweeps_and_timed_samples_see_only_timed_entries() {
    let mut table = Table::default();
    for key in 0..3000 {
        let position = insert(&mut table, key);
        if key % 100 == 7 {
            table.note_deadline(position, key.into());
        }
    }
    assert_eq!(table.earliest_deadlines().min(), Some(7));
    for number in 0..table.segments().len() {
        table.sweep(number, |entry| Some(u64::from(id(entry))).filter(|&deadline| deadline > 2800));
    }
    assert_eq!(table.earliest_deadlines().min(), Some(2807));
    let mut sampled = BTreeSet::new();
    let _ = table.sample(u64::MAX / 3, 8, true, |_, entry| {
        sampled.insert(id(entry));
        ControlFlow::Continue(())
    });
    assert_eq!(sampled, BTreeSet::from([2807, 2907]));
}
