//! `MONITOR`.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::redaction::redacted;
use crate::clients::{ClientHandle, Mail};
use crate::commands::prelude::*;
use crate::keyspace::Gate;

pub const FAMILY: Family = super::family(&[Command::new("monitor", 1, monitor)
    .flags(super::ANY_TIME)
    .doc("", "Stream every command that the server runs.")]);

#[derive(Default)]
pub(super) struct Monitors(Mutex<Vec<Arc<ClientHandle>>>);

fn monitor(cx: &mut Context, _: &mut Args) -> Outcome {
    if cx.caller != Caller::Client {
        return Err(error("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if !std::mem::replace(&mut cx.client.modes.is_monitor, true) {
        let mut monitors = cx.server.observatory.monitors.0.lock();
        monitors.push(cx.client.handle.clone());
        cx.server.keyspace.gates.set(Gate::MONITORED, true);
        cx.reply.ok();
    }
    cx.publish_profile();
    Ok(())
}

impl Context<'_> {
    pub(in crate::commands) fn stop_monitoring(&mut self) {
        if std::mem::take(&mut self.client.modes.is_monitor) {
            let mut monitors = self.server.observatory.monitors.0.lock();
            monitors.retain(|monitor| monitor.id != self.client.handle.id);
            self.server.keyspace.gates.set(Gate::MONITORED, !monitors.is_empty());
        }
    }

    #[cold]
    pub(in crate::commands) fn feed_monitors(&mut self, args: &Args) {
        let (endpoints, micros) =
            (&self.client.handle.endpoints, self.server.keyspace.clock.unix_micros());
        if args.command().has(ADMIN) || self.server.keyspace.gates.closed().contains(Gate::LOADING)
        {
            return;
        }
        let origin = match endpoints.remote.strip_suffix(":0") {
            _ if self.caller == Caller::Script => "lua".into(),
            Some(path) if endpoints.is_unix => format!("unix:{}", path.escape_debug()),
            _ => endpoints.remote.clone(),
        };
        let mut line = format!(
            "+{}.{:06} [{} {origin}]",
            micros / 1_000_000,
            micros % 1_000_000,
            self.db.selected
        )
        .into_bytes();
        for word in redacted(args) {
            line.extend(b" \"");
            for &byte in word {
                match byte {
                    7 => line.extend(b"\\a"),
                    8 => line.extend(b"\\b"),
                    b'\'' => line.push(byte),
                    _ => _ = write!(line, "{}", byte.escape_ascii()),
                }
            }
            line.push(b'"');
        }
        line.extend(b"\r\n");
        let line = Bytes::from(line);
        self.server
            .observatory
            .monitors
            .0
            .lock()
            .iter()
            .for_each(|monitor| monitor.send(Mail::Raw(line.clone())));
    }
}
