//! Describing and closing connections.

use larder_resp::Protocol;

use crate::clients::{ClientClass, ClientHandle, Mail, Profile};
use crate::commands::Instance;
use crate::commands::prelude::*;

/// One line of `CLIENT LIST`. Fields about Redis's own buffers hold the nearest thing here.
pub fn describe_client(server: &Instance, client: &ClientHandle, now: u64) -> String {
    let (p, endpoints) = (client.profile.lock().clone(), &client.endpoints);
    let flags: String =
        Profile::FLAG_LETTERS.chars().filter(|&letter| p.has(letter as u8)).collect();
    let seconds_since = |time: u64| now.saturating_sub(time) / 1000;
    let fields: [(&str, &dyn std::fmt::Display); _] = [
        ("id", &client.id),
        ("addr", &endpoints.remote),
        ("laddr", &endpoints.local),
        ("fd", &endpoints.descriptor),
        ("name", &p.name),
        ("age", &seconds_since(client.connected_at)),
        ("idle", &seconds_since(p.last_active)),
        ("flags", &if flags.is_empty() { "N" } else { &flags }),
        ("db", &p.db),
        ("sub", &p.subscriptions[0]),
        ("psub", &p.subscriptions[1]),
        ("ssub", &p.subscriptions[2]),
        ("multi", &p.queued_commands.map_or(-1, |count| count as i64)),
        ("watch", &p.watches),
        ("qbuf", &p.input_bytes),
        ("qbuf-free", &(p.input_capacity - p.input_bytes)),
        ("argv-mem", &0),
        ("multi-mem", &p.queued_bytes),
        ("rbs", &0),
        ("rbp", &0),
        ("obl", &0),
        ("oll", &usize::from(p.output_bytes > 0)),
        ("omem", &p.output_bytes),
        ("omem-shared", &0),
        ("omem-unshared", &p.output_bytes),
        (
            "tot-mem",
            &(p.buffer_bytes() + size_of::<ClientHandle>() + size_of::<crate::commands::Client>()),
        ),
        ("events", &if p.output_bytes > 0 { "rw" } else { "r" }),
        ("cmd", &p.last_command.map_or("NULL", |id| &server.commands.all()[id].full_name)),
        ("user", &String::from_utf8_lossy(&p.user)),
        ("redir", &p.redirect.map_or(-1, |id| id as i64)),
        ("resp", &if p.protocol == Protocol::Resp3 { 3 } else { 2 }),
        ("lib-name", &p.library_name),
        ("lib-ver", &p.library_version),
        ("io-thread", &client.worker),
        ("tot-net-in", &p.total_received),
        ("tot-net-out", &p.total_sent),
        ("tot-cmds", &p.total_commands),
        ("read-events", &p.total_reads),
        ("avg-pipeline-len-sum", &p.total_commands),
        ("avg-pipeline-len-cnt", &p.total_reads),
    ];
    fields.map(|(name, value)| format!("{name}={value}")).join(" ")
}

impl Context<'_> {
    /// Brings the running client's profile up to date. That is otherwise done when it rests, after
    /// its replies have left, so a change of mode that others must see by then calls this.
    pub fn publish_profile(&mut self) {
        self.client.db = self.db.selected;
        let profile = &mut *self.client.handle.profile.lock();
        self.client.describe(profile);
        (profile.protocol, profile.last_active) = (self.reply.protocol, self.db.now());
    }
}

fn reply_lines(cx: &mut Context, clients: &[std::sync::Arc<ClientHandle>]) -> Outcome {
    cx.publish_profile();
    let lines: String = clients
        .iter()
        .map(|client| describe_client(cx.server, client, cx.db.now()) + "\n")
        .collect();
    cx.reply.verbatim(b"txt", lines);
    Ok(())
}

pub(super) fn info(cx: &mut Context, _: &mut Args) -> Outcome {
    let client = cx.client.handle.clone();
    reply_lines(cx, &[client])
}

fn class(args: &mut Args) -> Outcome<ClientClass> {
    use ClientClass::*;
    let unknown =
        CommandError::quoting("ERR Unknown client type '", args.peek().ok_or(SYNTAX)?, "'");
    args.choice(&[
        ("NORMAL", Normal),
        ("PUBSUB", PubSub),
        ("REPLICA", Replica),
        ("SLAVE", Replica),
        ("MASTER", Master),
    ])
    .or(Err(unknown))
}

pub(super) fn list(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut clients = cx.server.clients.all();
    if args.remaining() == 2 && args.eat("TYPE") {
        let class = class(args)?;
        clients.retain(|client| client.profile.lock().class == class);
    } else if args.remaining() > 1 && args.eat("ID") {
        clients.clear();
        while !args.is_done() {
            clients
                .extend(cx.server.clients.get(args.int_or(error("ERR Invalid client ID"))? as u64));
        }
    }
    args.end()?;
    reply_lines(cx, &clients)
}

pub(super) fn kill(cx: &mut Context, args: &mut Args) -> Outcome {
    let mut clients = cx.server.clients.all();
    let is_old_form = args.remaining() == 1;
    let mut skips_caller = !is_old_form;
    if is_old_form {
        let address = args.bytes()?;
        clients.retain(|client| client.endpoints.remote.as_bytes() == address);
    }
    while let Some(keyword) = args.keyword() {
        let value = args.peek().ok_or(SYNTAX)?;
        match keyword.upper() {
            b"ID" => {
                let id =
                    args.int_in_or(1..=i64::MAX, error("ERR client-id should be greater than 0"))?;
                clients.retain(|client| client.id == id as u64);
            }
            b"MAXAGE" => {
                let seconds = u64::try_from(
                    args.int_or(error("ERR maxage is not an integer or out of range"))?,
                )
                .unwrap_or(0);
                if seconds == 0 {
                    return Err(error("ERR maxage should be greater than 0"));
                }
                clients.retain(|client| {
                    cx.db.now().saturating_sub(client.connected_at) / 1000 >= seconds
                });
            }
            b"TYPE" => {
                let class = class(args)?;
                clients.retain(|client| client.profile.lock().class == class);
            }
            b"SKIPME" => skips_caller = args.choice(&[("YES", true), ("NO", false)])?,
            b"USER" if !cx.is_user(value) => {
                return Err(CommandError::quoting("ERR No such user '", value, "'"));
            }
            name @ (b"USER" | b"ADDR" | b"LADDR") => {
                args.bytes()?;
                clients.retain(|client| match name {
                    b"USER" => client.profile.lock().user == value,
                    b"ADDR" => client.endpoints.remote.as_bytes() == value,
                    _ => client.endpoints.local.as_bytes() == value,
                });
            }
            _ => return Err(SYNTAX),
        }
    }
    clients.retain(|client| !(skips_caller && client.id == cx.client.handle.id));
    clients.iter().for_each(|client| cx.kill_client(client));
    match clients.len() {
        0 if is_old_form => return Err(error("ERR No such client")),
        _ if is_old_form => cx.reply.ok(),
        count => cx.reply.count(count),
    }
    Ok(())
}

impl Context<'_> {
    /// Closes a connection. The running client gets its reply first.
    pub fn kill_client(&mut self, client: &ClientHandle) {
        if client.id == self.client.handle.id {
            self.client.is_closing = true;
        } else {
            self.server.clients.remove(client.id);
            client.send(Mail::Kill);
        }
    }
}
