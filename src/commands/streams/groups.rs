//! `XGROUP`.

use super::open_group::OpenGroup;
use super::{no_such_group, parse_bound, parse_id};
use crate::commands::prelude::*;
use crate::keyspace::Unit;
use crate::types::Stream;

const fn row(name: &'static str, arity: i32, handler: Handler, effect: KeyFlags) -> Command {
    Command::write(name, arity, handler).keys(KeySpec::at(2, RW | effect))
}

pub const FAMILY: Family = super::family(&[Command::container(
    "xgroup",
    &[
        row("create", -5, |cx, args| position(cx, args, true), INSERT)
            .flags(DENY_OOM)
            .doc("key group <id|$> [MKSTREAM] [ENTRIESREAD count]", "Create a consumer group."),
        row("setid", -5, |cx, args| position(cx, args, false), UPDATE)
            .doc("key group <id|$> [ENTRIESREAD count]", "Move a group's place in the stream."),
        row("destroy", 4, destroy, DELETE).doc("key group", "Delete a group."),
        row("createconsumer", 5, createconsumer, INSERT)
            .flags(DENY_OOM)
            .doc("key group consumer", "Add a consumer to a group."),
        row("delconsumer", 5, delconsumer, DELETE)
            .doc("key group consumer", "Delete a consumer, with its pending entries."),
    ],
)
.doc("", "Manage consumer groups.")]);

const KEY_REQUIRED: CommandError = error(
    "ERR The XGROUP subcommand requires the key to exist. Note \
     that for CREATE you may want to use the MKSTREAM option to \
     create an empty stream automatically.",
);

fn open_existing<'u, 'k>(
    db: &'u mut Unit<'k>,
    key: Key<'u>,
    name: &'u [u8],
) -> Outcome<OpenGroup<'u, 'k>> {
    let stream = db.get_mut::<Stream>(key)?.ok_or(KEY_REQUIRED)?;
    OpenGroup::of(stream, key, name).ok_or_else(|| no_such_group(key, name))
}

/// `CREATE` and `SETID`.
fn position(cx: &mut Context, args: &mut Args, creates: bool) -> Outcome {
    let (key, name, id) = (args.key()?, args.bytes()?, args.bytes()?);
    let (mut makes_stream, mut entries_read) = (false, None);
    while let Some(keyword) = args.keyword() {
        match keyword.upper() {
            b"MKSTREAM" if creates => makes_stream = true,
            b"ENTRIESREAD" if !args.is_done() => match args.int()? {
                ..-1 => return Err(error("ERR value for ENTRIESREAD must be positive or -1")),
                count => entries_read = u64::try_from(count).ok(),
            },
            _ => return Err(args.bad_subcommand()),
        }
    }
    let mut stream = Some(cx.db.get_or_create::<Stream>(key)?)
        .filter(|stream| makes_stream || !stream.is_new())
        .ok_or(KEY_REQUIRED)?;
    if !creates && stream.groups.get(name).is_none() {
        return Err(no_such_group(key, name));
    }
    let id = match id {
        _ if args.len() > 7 + usize::from(creates) => return Err(args.bad_subcommand()),
        b"$" => stream.entries.last_id,
        _ if creates => parse_id(id, 0)?,
        _ => parse_bound(id, 0)?,
    };
    let is_new = stream.is_new();
    let Stream { entries, groups, .. } = stream.edit();
    let group = if creates { groups.create(name) } else { groups.get_mut(name) };
    let mut group = group.ok_or(error("BUSYGROUP Consumer Group name already exists"))?;
    (group.last_delivered, group.entries_read) =
        (id, entries_read.map(|read| read.min(entries.added)));
    drop(group);
    stream.changed(Event::NONE, is_new.into());
    stream.changed_quietly(Event::stream(if creates { "xgroup-create" } else { "xgroup-setid" }));
    cx.reply.ok();
    Ok(())
}

fn destroy(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut stream = cx.db.get_mut::<Stream>(args.key()?)?.ok_or(KEY_REQUIRED)?;
    let existed = stream.edit().groups.remove(args.bytes()?);
    if existed {
        stream.changed_quietly(Event::stream("xgroup-destroy"));
    }
    cx.reply.flag(existed);
    Ok(())
}

fn createconsumer(cx: &mut Context, args: &mut Args) -> Outcome {
    let now = cx.db.now() as i64;
    let (mut open, consumer) =
        (open_existing(&mut cx.db, args.key()?, args.bytes()?)?, args.bytes()?);
    let is_new = open.group().find_consumer(consumer).is_none();
    if is_new {
        open.consumer(consumer, now);
    }
    cx.reply.flag(is_new);
    Ok(())
}

fn delconsumer(cx: &mut Context, args: &mut Args) -> Outcome {
    let (mut open, consumer) =
        (open_existing(&mut cx.db, args.key()?, args.bytes()?)?, args.bytes()?);
    let pending = open.edit(|group, _| group.remove_consumer(consumer));
    if pending.is_some() {
        open.stream.changed_quietly(Event::stream("xgroup-delconsumer"));
    }
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn groups_and_consumers_come_and_go() {
        transcript(
            r#"
            XGROUP CREATE log team $                  => (error) ERR The XGROUP subcommand requires the key to exist*
            XGROUP CREATE log team x MKSTREAM         => (error) ERR Invalid stream ID*
            EXISTS log                                => 0
            XGROUP CREATE log team $ MKSTREAM         => OK
            XGROUP CREATE log team $                  => (error) BUSYGROUP *
            XGROUP CREATECONSUMER log team w          => 1
            XADD log 1 n 1                            => "1-0"
            XREADGROUP GROUP team w STREAMS log >     => *
            XGROUP DELCONSUMER log team w             => 1
            bob: XREADGROUP GROUP team w BLOCK 0 STREAMS log > => (blocks)
            XGROUP DESTROY log team                   => 1
            bob:                                      => (error) NOGROUP *
            "#,
        );
    }
}
