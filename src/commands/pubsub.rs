//! Publishing and subscribing.

use std::mem;

use super::prelude::*;
use crate::clients::Subscription::{self, *};
use crate::glob;

const ANY_TIME: Flags = PUBSUB | LOADING | STALE;
const CHANGE: Flags = ANY_TIME | NO_SCRIPT | WHILE_SUBSCRIBED;
const PUBLISH: Flags = ANY_TIME | FAST | MAY_REPLICATE;
const SHARD_CHANNELS: KeySpec = KeySpec::all_from(1, NOT_KEY);

pub const FAMILY: Family = Family {
    group: "pubsub",
    categories: 0,
    commands: &[
        Command::new("subscribe", -2, |cx, args| subscribe(cx, args, Channel))
            .flags(CHANGE | DENY_OOM)
            .doc("channel...", "Listen to channels."),
        Command::new("psubscribe", -2, |cx, args| subscribe(cx, args, Pattern))
            .flags(CHANGE | DENY_OOM)
            .doc("pattern...", "Listen to the channels that match patterns."),
        Command::new("ssubscribe", -2, |cx, args| subscribe(cx, args, ShardChannel))
            .flags(CHANGE | DENY_OOM)
            .keys(SHARD_CHANNELS)
            .doc("shardchannel...", "Listen to shard channels."),
        Command::new("unsubscribe", -1, |cx, args| unsubscribe(cx, args, Channel))
            .flags(CHANGE)
            .doc("[channel...]", "Stop listening to channels."),
        Command::new("punsubscribe", -1, |cx, args| unsubscribe(cx, args, Pattern))
            .flags(CHANGE)
            .doc("[pattern...]", "Stop listening to patterns."),
        Command::new("sunsubscribe", -1, |cx, args| unsubscribe(cx, args, ShardChannel))
            .flags(CHANGE)
            .keys(SHARD_CHANNELS)
            .doc("[shardchannel...]", "Stop listening to shard channels."),
        Command::new("publish", 3, |cx, args| publish(cx, args, Channel))
            .flags(PUBLISH)
            .doc("channel message", "Send a message to a channel."),
        Command::new("spublish", 3, |cx, args| publish(cx, args, ShardChannel))
            .flags(PUBLISH)
            .key(NOT_KEY)
            .doc("shardchannel message", "Send a message to a shard channel."),
        Command::container(
            "pubsub",
            &[
                Command::new("channels", -2, |cx, args| channels(cx, args, Channel))
                    .flags(ANY_TIME)
                    .doc("[pattern]", "List the channels that have listeners."),
                Command::new("shardchannels", -2, |cx, args| channels(cx, args, ShardChannel))
                    .flags(ANY_TIME)
                    .doc("[pattern]", "List the shard channels that have listeners."),
                Command::new("numsub", -2, |cx, args| numsub(cx, args, Channel))
                    .flags(ANY_TIME)
                    .doc("[channel...]", "Count each channel's listeners."),
                Command::new("shardnumsub", -2, |cx, args| numsub(cx, args, ShardChannel))
                    .flags(ANY_TIME)
                    .doc("[shardchannel...]", "Count each shard channel's listeners."),
                Command::new("numpat", 2, numpat)
                    .flags(ANY_TIME)
                    .doc("", "Count the patterns that are listened to."),
            ],
        )
        .doc("", "Look at who listens to what."),
    ],
};

/// Confirms one change, with the number of subscriptions that the client then has.
fn confirm(cx: &mut Context, args: &Args, kind: Subscription, name: Option<&[u8]>) {
    let [channels, patterns, shard_channels] = &cx.client.modes.subscriptions;
    cx.reply.push(3);
    cx.reply.field(args.command().name).bulk_or_null(name);
    cx.reply.count(if kind == ShardChannel {
        shard_channels.len()
    } else {
        channels.len() + patterns.len()
    });
}

fn subscribe(cx: &mut Context, args: &mut Args, kind: Subscription) -> Outcome {
    if kind == ShardChannel && cx.caller == Caller::Transaction {
        return Err(error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    for name in args.rest() {
        cx.client.modes.subscriptions[kind as usize].insert(name.into());
        cx.server.clients.pubsub.subscribe(kind, name, &cx.client.handle);
        confirm(cx, args, kind, Some(name));
    }
    cx.publish_profile();
    Ok(())
}

fn unsubscribe(cx: &mut Context, args: &mut Args, kind: Subscription) -> Outcome {
    let names: Vec<Box<[u8]>> = if args.is_done() {
        cx.client.modes.subscriptions[kind as usize].iter().cloned().collect()
    } else {
        args.rest().map(Box::from).collect()
    };
    names
        .iter()
        .for_each(|name| cx.server.clients.pubsub.unsubscribe(kind, name, cx.client.handle.id));
    // No message may follow the confirmation, after which a RESP2 client would take it for a reply.
    if cx.caller == Caller::Client {
        cx.deliver_mail();
    }
    for name in &names {
        cx.client.modes.subscriptions[kind as usize].remove(name);
        confirm(cx, args, kind, Some(name));
    }
    if names.is_empty() {
        confirm(cx, args, kind, None);
    }
    cx.publish_profile();
    Ok(())
}

impl Context<'_> {
    pub(super) fn unsubscribe_from_everything(&mut self) {
        for (kind, names) in
            Subscription::ALL.into_iter().zip(mem::take(&mut self.client.modes.subscriptions))
        {
            names.iter().for_each(|name| {
                self.server.clients.pubsub.unsubscribe(kind, name, self.client.handle.id)
            });
        }
    }
}

fn publish(cx: &mut Context, args: &mut Args, kind: Subscription) -> Outcome {
    let (channel, message) = (args.bytes()?, args.bytes()?);
    cx.db.relay(&[args.command().name.as_bytes(), channel, message]);
    let pubsub = &cx.server.clients.pubsub;
    if cx.caller == Caller::Client {
        cx.reply.count(pubsub.publish(kind, channel, message));
    } else {
        cx.reply.count(pubsub.reach(kind, channel));
        cx.db.outbox.publish(kind, channel.to_vec(), message);
    }
    Ok(())
}

fn channels(cx: &mut Context, args: &mut Args, kind: Subscription) -> Outcome {
    let pattern = args.optional();
    args.end().map_err(|_| args.bad_subcommand())?;
    cx.reply.bulks(
        cx.server
            .clients
            .pubsub
            .topics(kind, |name| pattern.is_none_or(|pattern| glob::matches(pattern, name))),
    );
    Ok(())
}

fn numsub(cx: &mut Context, args: &mut Args, kind: Subscription) -> Outcome {
    cx.reply.array(args.remaining() * 2);
    for name in args.rest() {
        cx.reply.bulk(name);
        cx.reply.count(cx.server.clients.pubsub.subscriber_count(kind, name));
    }
    Ok(())
}

fn numpat(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.count(cx.server.clients.pubsub.topic_count(Pattern));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn messages_reach_channels_and_patterns() {
        transcript(
            r#"
            bob: SUBSCRIBE news   => ["subscribe", "news", 1]
            bob: PSUBSCRIBE n?ws  => ["psubscribe", "n?ws", 2]
            bob: GET k            => (error) ERR Can't execute 'get'*
            PUBLISH news hi       => 2
            bob:                  => ["message", "news", "hi"]
            bob:                  => ["pmessage", "n?ws", "news", "hi"]
            SPUBLISH news hi      => 0
            bob: UNSUBSCRIBE      => ["unsubscribe", "news", 1]
            PUBSUB NUMSUB news    => ["news", 0]
            "#,
        );
    }

    #[test]
    fn keyspace_events_follow_writes_and_expiry() {
        transcript(
            r#"
            config notify-keyspace-events KA
            bob: SUBSCRIBE __keyspace@0__:k => *
            SET k v PX 1                    => OK
            bob:                            => ["message", "__keyspace@0__:k", "set"]
            bob:                            => ["message", "__keyspace@0__:k", "expire"]
            bob:                            => ["message", "__keyspace@0__:k", "expired"]
            "#,
        );
    }
}
