//! `AUTH` and `ACL`.

mod denials;
mod enforcement;
mod selector;
mod user;
mod users;

use std::sync::Arc;

use larder_resp::Reply;
use parking_lot::Mutex;

pub use user::User;

use self::denials::Denials;
use self::selector::Selector;
use self::users::{DEFAULT, Users};
use super::prelude::*;
use super::table::Table;
use crate::config::{self, Config};

const fn open(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(NO_SCRIPT | LOADING | STALE)
}

const fn admin(name: &'static str, arity: i32, handler: Handler) -> Command {
    open(name, arity, handler).flags(ADMIN)
}

pub const AUTH: Family = Family {
    group: "connection",
    categories: category::CONNECTION,
    commands: &[open("auth", -2, auth)
        .flags(FAST | NO_AUTH | ALLOW_BUSY)
        .doc("[username] password", "Log in.")],
};

pub const FAMILY: Family = Family {
    group: "server",
    categories: 0,
    commands: &[Command::container(
        "acl",
        &[
            admin("setuser", -3, setuser)
                .tips(EVERY_NODE)
                .doc("username [rule...]", "Create or change a user."),
            admin("getuser", 3, getuser).doc("username", "Describe a user."),
            admin("deluser", -3, deluser)
                .tips(EVERY_NODE)
                .doc("username...", "Delete users, and close their connections."),
            admin("users", 2, users).doc("", "Name the users."),
            admin("list", 2, list).doc("", "Give each user's rules."),
            admin("dryrun", -4, dryrun)
                .doc("username command [argument...]", "Say whether a user may run a request."),
            admin("log", -2, denials::log).doc("[count|RESET]", "Give the recent refusals."),
            admin("load", 2, load).doc("", "Replace all users with those in the aclfile."),
            admin("save", 2, save).tips(EVERY_NODE).doc("", "Write all users to the aclfile."),
            open("whoami", 2, whoami).doc("", "Name this connection's user."),
            open("cat", -2, cat).doc("[category]", "Name the categories, or the commands in one."),
            open("genpass", -2, genpass).doc("[bits]", "Make a random password."),
        ],
    )
    .doc("", "Manage users and what they may do.")],
};

pub struct Access {
    users: Mutex<Users>,
    pub denials: Mutex<Denials>,
}

impl Access {
    pub fn new(table: &Table, config: &Config) -> Result<Self, String> {
        Ok(Self { users: Mutex::new(Users::configured(table, config)?), denials: Mutex::default() })
    }

    /// The words of the `user` directives that would give these users. A needless one for the
    /// default user is left out, since it would outrank any later edit of `requirepass`.
    pub fn declarations(&self, table: &Table, config: &Config) -> Vec<Vec<Vec<u8>>> {
        let implied = users::undeclared_default(table, config).words();
        let was_declared = config.users.iter().any(|words| words[0] == DEFAULT);
        let users = self.users.lock();
        let all = users.0.values().map(|user| user.words());
        all.filter(|words| was_declared || *words != implied).collect()
    }

    fn lines(&self) -> Vec<Vec<u8>> {
        self.users.lock().0.values().map(|user| user.line()).collect()
    }
}

fn auth(cx: &mut Context, args: &mut Args) -> Outcome {
    match (args.bytes()?, args.optional()) {
        _ if !args.is_done() => return Err(SYNTAX),
        (user, Some(password)) => cx.authenticate(user, Some(password))?,
        (_, None) if cx.server.access.users.lock().default_user().needs_no_password => {
            return Err(error(
                "ERR AUTH <password> called without any password configured for the \
                 default user. Are you sure your configuration is correct?",
            ));
        }
        (password, None) => cx.authenticate(DEFAULT, Some(password))?,
    }
    cx.reply.ok();
    Ok(())
}

fn setuser(cx: &mut Context, args: &mut Args) -> Outcome {
    let (name, table, config) = (args.bytes()?, &cx.server.commands, cx.config.clone());
    if selector::has_space(name) {
        return Err(error("ERR Usernames can't contain spaces or null characters"));
    }
    cx.change_users(|users| {
        let old = users
            .0
            .get(name)
            .map_or_else(|| User::new(name, table, &config), |user| User::clone(user));
        old.with_rules(table, &config, args.rest())
            .map(|new| users.0.insert(name.into(), Arc::new(new)))
    })?;
    cx.reply.ok();
    Ok(())
}

fn write_selector(reply: &mut Reply, selector: &Selector) {
    for (name, rules) in [
        ("commands", selector.command_rules()),
        ("keys", selector.key_rules()),
        ("channels", selector.channel_rules()),
    ] {
        reply.field(name).bulk(rules.join(&b' '));
    }
}

fn getuser(cx: &mut Context, args: &mut Args) -> Outcome {
    let reply = &mut cx.reply;
    let Some(user) = cx.server.access.users.lock().0.get(args.bytes()?).cloned() else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| reply.bulk(flag));
    reply.field("passwords").bulks(user.passwords.iter().map(hex::encode));
    write_selector(reply, &user.selectors[0]);
    reply.field("selectors").array(user.selectors.len() - 1);
    for selector in &user.selectors[1..] {
        reply.map(3);
        write_selector(reply, selector);
    }
    Ok(())
}

fn deluser(cx: &mut Context, args: &mut Args) -> Outcome {
    if args.clone().rest().any(|name| name == DEFAULT) {
        return Err(error("ERR The 'default' user cannot be removed"));
    }
    let deleted =
        cx.change_users(|users| args.rest().filter_map(|name| users.0.remove(name)).count());
    cx.reply.count(deleted);
    Ok(())
}

fn users(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulks(cx.server.access.users.lock().0.keys());
    Ok(())
}

fn list(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulks(cx.server.access.lines());
    Ok(())
}

fn dryrun(cx: &mut Context, args: &mut Args) -> Outcome {
    let (name, request) = (args.bytes()?, args.rest_as_request());
    let user = cx
        .server
        .access
        .users
        .lock()
        .0
        .get(name)
        .cloned()
        .ok_or_else(|| CommandError::quoting("ERR User '", name, "' not found"))?;
    let command = cx
        .server
        .commands
        .resolve(&request)
        .ok_or_else(|| CommandError::quoting("ERR Command '", request.get(0), "' not found"))?;
    let request = request.calling(command);
    if !command.takes(request.len()) {
        return Err(request.wrong_arity());
    }
    match user.check(&request) {
        Ok(()) => cx.reply.ok(),
        Err(denial) => cx.reply.bulk(enforcement::explain(denial, &user, &request, true)),
    }
    Ok(())
}

fn file(config: &Config) -> Outcome<std::path::PathBuf> {
    config.aclfile.as_ref().map(|path| config.dir.join(path)).ok_or(error(
        "ERR This Redis instance is not configured to use an ACL file. You may \
         want to specify users via the ACL SETUSER command and then issue a CONFIG \
         REWRITE (assuming you have a Redis configuration file set) in order to \
         store users in the Redis configuration.",
    ))
}

fn load(cx: &mut Context, _: &mut Args) -> Outcome {
    file(&cx.config)?;
    let loaded = Users::configured(&cx.server.commands, &cx.config).map_err(|problem| {
        format!(
            "ERR {problem} WARNING: ACL errors detected, no change to the \
             previously active ACL rules was performed"
        )
    })?;
    cx.change_users(|users| *users = loaded);
    cx.reply.ok();
    Ok(())
}

fn save(cx: &mut Context, _: &mut Args) -> Outcome {
    let text: Vec<u8> = cx
        .server
        .access
        .lines()
        .into_iter()
        .flat_map(|line| line.into_iter().chain(*b"\n"))
        .collect();
    config::replace_file(&file(&cx.config)?, |_| text).map_err(|cause| {
        cx.server.log.warning(format_args!("Saving the ACL file: {cause}"));
        error(
            "ERR There was an error trying to save the ACLs. Please \
             check the server logs for more information",
        )
    })?;
    cx.reply.ok();
    Ok(())
}

fn whoami(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.bulk(&cx.client.handle.profile.lock().user);
    Ok(())
}

fn cat(cx: &mut Context, args: &mut Args) -> Outcome {
    match args.optional() {
        _ if !args.is_done() => return Err(args.bad_subcommand()),
        None => cx.reply.bulks(category::NAMES.iter().map(|(_, name)| name)),
        Some(name) => {
            let bit = category::named(name)
                .ok_or_else(|| CommandError::quoting("ERR Unknown category '", name, "'"))?;
            let members = cx
                .server
                .commands
                .all()
                .iter()
                .filter(|command| command.categories & bit != 0 && !command.has(EXTRA));
            cx.reply.bulks(members.map(|command| &*command.full_name).collect::<Vec<_>>());
        }
    }
    Ok(())
}

fn genpass(cx: &mut Context, args: &mut Args) -> Outcome {
    let bits = match args.remaining() {
        0 => 256,
        1 => args.int()?,
        _ => return Err(args.bad_subcommand()),
    };
    if !(1..=4096).contains(&bits) {
        return Err(error(
            "ERR ACL GENPASS argument must be the number of bits for the \
             output password, a positive number up to 4096",
        ));
    }
    let mut random = [0; 4096 / 8];
    getrandom::fill(&mut random).map_err(|cause| format!("ERR No random bytes: {cause}"))?;
    cx.reply.bulk(&hex::encode(random)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn a_password_is_asked_for_after_reset() {
        transcript(
            r#"
            AUTH secret                    => (error) ERR AUTH <password> called without any password*
            CONFIG SET requirepass secret  => OK
            PING                           => PONG
            RESET                          => RESET
            PING                           => (error) NOAUTH Authentication required.
            AUTH wrong                     => (error) WRONGPASS *
            AUTH nobody secret             => (error) WRONGPASS *
            AUTH default secret            => OK
            PING                           => PONG
            "#,
        );
    }

    #[test]
    fn one_selector_must_allow_the_whole_request() {
        transcript(
            r#"
            ACL SETUSER ann on >pw %R~a* +@read +sort -keys (+set +mset ~b*) => OK
            ACL SETUSER ann +nonsense           => (error) *Unknown command or category name in ACL
            ACL LIST                            => *"user ann on sanitize-payload #30c9* resetchannels -@all +@read +sort -keys (~b* resetchannels -@all +set +mset)"*
            ann: AUTH ann pw                    => OK
            ann: GET a1                         => (nil)
            ann: GET b1                         => (error) NOPERM No permissions to access a key
            ann: SET b1 v                       => OK
            ann: MSET b1 v a1 v                 => (error) NOPERM No permissions to access a key
            ann: SORT a1 BY b*                  => (error) *denied due to insufficient ACL permissions.
            ann: KEYS *                         => (error) NOPERM User ann has no permissions to run the 'keys' command
            ACL LOG 1                           => [["count", 1, "reason", "command", "context", "toplevel", "object", "keys", "username", "ann", *]]
            ACL DELUSER ann                     => 1
            ann:                                => (closed)
            "#,
        );
    }

    #[test]
    fn a_change_reaches_queued_blocked_and_subscribed_clients() {
        // Redis 8.8 runs the queued GET although the user has lost its key.
        crate::testing::larder_transcript(
            r#"
            ACL SETUSER ann on nopass ~* &news +@all => OK
            queued: AUTH ann x                  => OK
            queued: MULTI                       => OK
            queued: GET k                       => QUEUED
            blocked: AUTH ann x                 => OK
            blocked: BLPOP k 0                  => (blocks)
            listening: AUTH ann x               => OK
            listening: SUBSCRIBE news           => *
            ACL SETUSER ann resetkeys resetchannels => OK
            queued: EXEC                        => [(error) NOPERM ACLs rules changed*]
            listening:                          => (closed)
            RPUSH k v                           => 1
            blocked:                            => (error) NOPERM No permissions to access a key
            LLEN k                              => 1
            "#,
        );
    }

    #[test]
    fn scripts_are_held_to_the_callers_rules() {
        transcript(
            r#"
            ACL SETUSER ann on nopass ~a +eval +get  => OK
            AUTH ann x                               => OK
            EVAL "return redis.call('GET', 'b')" 0   => (error) ERR ACL failure in script: No permissions to access a key*
            EVAL "return redis.acl_check_cmd('GET', 'a')" 0  => 1
            EVAL "return redis.acl_check_cmd('DEL', 'a')" 0  => (nil)
            "#,
        );
    }
}
