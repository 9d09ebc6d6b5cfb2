//! `CONFIG`.

use super::ANY_TIME;
use crate::commands::prelude::*;
use crate::config::{Config, SetError};

pub const FAMILY: Family = super::family(&[Command::container(
    "config",
    &[
        Command::new("get", -3, get)
            .flags(ANY_TIME)
            .doc("pattern...", "Give the directives that match."),
        // Roaming lets a change take every shard, as switching the journal must.
        Command::new("set", -4, set)
            .flags(ANY_TIME | ROAMS)
            .tips(EVERY_NODE)
            .doc("<directive value>...", "Change directives, all or none."),
        Command::new("resetstat", 2, resetstat)
            .flags(ANY_TIME)
            .tips(EVERY_NODE)
            .doc("", "Set the counters of INFO back to zero."),
        Command::new("rewrite", 2, rewrite)
            .flags(ANY_TIME)
            .tips(EVERY_NODE)
            .doc("", "Write the present settings into the configuration file."),
    ],
)
.doc("", "Read and change the configuration.")]);

fn get(cx: &mut Context, args: &mut Args) -> Outcome {
    let found = cx.config.get(&args.rest().collect::<Vec<_>>());
    cx.reply.map(found.len());
    found.into_iter().for_each(|(name, value)| cx.reply.field(&name).bulk(value));
    Ok(())
}

fn set(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut changes = Vec::new();
    while let Some(name) = args.optional() {
        changes.push((name, args.bytes()?));
    }
    let (server, old) = (cx.server, cx.server.config());
    server
        .update_config(|old| {
            let new = old.updated(&changes, cx.client.handle.endpoints.is_local)?;
            cx.check_persistence_change(old, &new)?;
            check_room_for_clients(old, &new)?;
            server.host.reconfigure(
                old,
                &new,
                changes.iter().any(|(name, _)| name.to_ascii_lowercase().starts_with(b"tls-")),
            )?;
            server.log.set_level(new.loglevel);
            Ok(new)
        })
        .map_err(|refusal: SetError| format!("ERR {refusal}"))?;
    cx.refresh();
    if changes.iter().any(|(name, _)| name.eq_ignore_ascii_case(b"requirepass")) {
        cx.apply_requirepass();
    }
    cx.apply_persistence_change(&old);
    crate::commands::replication::apply_config(&server.keyspace, &cx.config);
    cx.reply.ok();
    Ok(())
}

/// Clients that took the last descriptors would make every save fail.
fn check_room_for_clients(old: &Config, new: &Config) -> Result<(), SetError> {
    let room = crate::system::room_for_clients(new.io_threads);
    if new.maxclients <= old.maxclients.max(room) {
        return Ok(());
    }
    let reason = format!(
        "The operating system is not able to handle the \
         specified number of clients, try with {room}"
    );
    Err(SetError::Refused { name: "maxclients".into(), reason })
}

fn resetstat(cx: &mut Context, _: &mut Args) -> Outcome {
    let server = cx.server;
    server.stats.reset();
    server.access.denials.lock().totals = Default::default();
    server.observatory.gauges.lock().forget_rates();
    server.observatory.slow_log.lock().totals = Default::default();
    server.keyspace.reclaimer.counts().freed.store(0, std::sync::atomic::Ordering::Relaxed);
    cx.reply.ok();
    Ok(())
}

fn rewrite(cx: &mut Context, _: &mut Args) -> Outcome {
    let path = cx
        .config
        .config_file
        .as_ref()
        .ok_or(error("ERR The server is running without a config file"))?;
    let users = if cx.config.aclfile.is_some() {
        Vec::new()
    } else {
        cx.server.access.declarations(&cx.server.commands, &cx.config)
    };
    Config { users, ..Config::clone(&cx.config) }
        .rewrite(path)
        .map_err(|cause| format!("ERR Rewriting config file: {cause}"))?;
    cx.reply.ok();
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_refused_directive_undoes_the_others() {
        transcript(
            r#"
            CONFIG SET maxmemory 1gb maxmemory-samples 7   => OK
            CONFIG SET maxmemory 2gb maxmemory-samples x   => (error) ERR CONFIG SET failed (possibly related to argument 'maxmemory-samples')*
            CONFIG GET maxmemory                           => ["maxmemory", "1073741824"]
            CONFIG SET databases 2                         => (error) *can't set immutable config
            "#,
        );
    }
}
