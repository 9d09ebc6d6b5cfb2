//! `COMMAND`: the command table, as clients read it.

use larder_resp::Reply;

use super::syntax;
use crate::commands::prelude::*;
use crate::commands::table::{Begin, Find, Listed, Table};
use crate::glob;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(LOADING | STALE)
}

pub const FAMILY: Family = Family {
    group: "server",
    categories: category::CONNECTION,
    commands: &[row("command", -1, info)
        .categories(category::CONNECTION)
        .tips(ANY_ORDER)
        .subcommands(&[
            row("count", 2, count).doc("", "Count the commands."),
            row("info", -2, info)
                .tips(ANY_ORDER)
                .doc("[command...]", "Give the arity, flags and key positions of commands."),
            row("docs", -2, docs)
                .tips(ANY_ORDER)
                .doc("[command...]", "Give the summary and arguments of commands."),
            row("list", -2, list).tips(ANY_ORDER).doc(
                "[FILTERBY <MODULE name|ACLCAT category|PATTERN pattern>]",
                "Name the commands.",
            ),
            row("getkeys", -3, |cx, args| getkeys(cx, args, false))
                .doc("command [argument...]", "Pick out the keys of a request."),
            row("getkeysandflags", -3, |cx, args| getkeys(cx, args, true)).doc(
                "command [argument...]",
                "Pick out the keys of a request, with what it does to each.",
            ),
        ])
        .doc("", "Describe every command.")],
};

fn listed(table: &Table) -> impl Iterator<Item = &Listed> {
    table.callable().filter(|command| !command.has(EXTRA))
}

fn count(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.count(listed(&cx.server.commands).count());
    Ok(())
}

fn write_names<'a>(reply: &mut Reply, names: impl Iterator<Item = &'a str> + Clone, prefix: &str) {
    reply.set(names.clone().count());
    names.for_each(|name| reply.status([prefix, name].concat()));
}

/// The names of the bits that are set.
fn names_of<Bits: Copy + Into<u64>>(
    bits: Bits,
    names: &[(Bits, &'static str)],
) -> impl Iterator<Item = &'static str> + Clone {
    names.iter().filter(move |&&(bit, _)| bit.into() & bits.into() != 0).map(|&(_, name)| name)
}

fn info(cx: &mut Context, args: &mut Args) -> Outcome {
    let table = &cx.server.commands;
    let commands: Vec<_> = if args.is_done() {
        listed(table).map(Some).collect()
    } else {
        args.rest().map(|name| table.by_full_name(name)).collect()
    };
    cx.reply.array(commands.len());
    for command in commands {
        match command {
            Some(command) => write_info(&mut cx.reply, table, command),
            None => cx.reply.null(),
        }
    }
    Ok(())
}

/// The first key, last key and step, which older clients read instead of key specs.
fn legacy_range(specs: &[KeySpec]) -> [i64; 3] {
    let ranges = specs.iter().filter_map(|spec| match (spec.begin, spec.find) {
        (Begin::Index(first), Find::Range { last, step, .. }) => {
            Some([first as i64, last as i64 + if last < 0 { 0 } else { first as i64 }, step as i64])
        }
        _ => None,
    });
    ranges.reduce(|[first, ..], [_, last, step]| [first, last, step]).unwrap_or_default()
}

fn write_info(reply: &mut Reply, table: &Table, command: &Listed) {
    reply.array(10);
    reply.bulk(&*command.full_name);
    reply.int(command.arity.into());
    write_names(reply, names_of(command.flags, FLAG_NAMES), "");
    legacy_range(command.key_specs()).into_iter().for_each(|number| reply.int(number));
    write_names(reply, names_of(command.categories, category::NAMES), "@");
    reply.set(command.tips.split_whitespace().count());
    command.tips.split_whitespace().for_each(|tip| reply.bulk(tip));
    reply.set(command.key_specs().len());
    command.key_specs().iter().for_each(|spec| write_key_spec(reply, spec));
    let children = table.children(command);
    if children.is_empty() {
        reply.set(0)
    } else {
        reply.array(children.len())
    }
    children.iter().for_each(|child| write_info(reply, table, child));
}

fn write_key_spec(reply: &mut Reply, spec: &KeySpec) {
    let write_step =
        |reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)]| {
            reply.map(2);
            reply.field("type").bulk(kind);
            reply.field("spec").map(numbers.len() + keyword.iter().len());
            keyword.inspect(|keyword| reply.field("keyword").bulk(keyword));
            numbers.iter().for_each(|&(name, number)| reply.field(name).int(number));
        };
    reply.map(3);
    write_names(reply.field("flags"), names_of(spec.flags, KEY_FLAG_NAMES), "");
    reply.bulk("begin_search");
    match spec.begin {
        Begin::Index(index) => write_step(reply, "index", None, &[("index", index as i64)]),
        Begin::Keyword(keyword, from) => {
            write_step(reply, "keyword", Some(keyword), &[("startfrom", from as i64)])
        }
        Begin::Unknown => write_step(reply, "unknown", None, &[]),
    }
    reply.bulk("find_keys");
    match spec.find {
        Find::Range { last, step, limit } => write_step(
            reply,
            "range",
            None,
            &[("lastkey", last as i64), ("keystep", step as i64), ("limit", limit as i64)],
        ),
        Find::Counted { step } => write_step(
            reply,
            "keynum",
            None,
            &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)],
        ),
        Find::Unknown => write_step(reply, "unknown", None, &[]),
    }
}

fn docs(cx: &mut Context, args: &mut Args) -> Outcome {
    let table = &cx.server.commands;
    let commands: Vec<_> = if args.is_done() {
        table.callable().collect()
    } else {
        args.rest().filter_map(|name| table.by_full_name(name)).collect()
    };
    write_docs(&mut cx.reply, table, commands.into_iter());
    Ok(())
}

fn write_docs<'a>(
    reply: &mut Reply,
    table: &Table,
    commands: impl ExactSizeIterator<Item = &'a Listed>,
) {
    reply.map(commands.len());
    for command in commands {
        let (arguments, children) = (syntax::parse(command.syntax), table.children(command));
        reply
            .field(&command.full_name)
            .map(2 + usize::from(!arguments.is_empty()) + usize::from(!children.is_empty()));
        reply.field("summary").bulk(command.summary);
        reply.field("group").bulk(command.group);
        if !arguments.is_empty() {
            syntax::write(reply.field("arguments"), &arguments);
        }
        if !children.is_empty() {
            write_docs(reply.field("subcommands"), table, children.iter());
        }
    }
}

fn list(cx: &mut Context, args: &mut Args) -> Outcome {
    let table = &cx.server.commands;
    let mut commands: Vec<&Listed> = listed(table)
        .flat_map(|command| [command].into_iter().chain(table.children(command)))
        .collect();
    if args.eat("FILTERBY") {
        let (filter, value) = (args.keyword().ok_or(SYNTAX)?, args.bytes()?);
        match filter.upper() {
            b"MODULE" => commands.clear(),
            b"ACLCAT" => commands.retain(|command| {
                category::named(value).is_some_and(|bit| command.categories & bit != 0)
            }),
            b"PATTERN" => commands
                .retain(|command| glob::matches_ignoring_case(value, command.full_name.as_bytes())),
            _ => return Err(SYNTAX),
        }
    }
    args.end()?;
    cx.reply.bulks(commands.iter().map(|command| &*command.full_name));
    Ok(())
}

fn getkeys(cx: &mut Context, args: &mut Args, with_flags: bool) -> Outcome {
    let request = args.rest_as_request();
    let command =
        cx.server.commands.resolve(&request).ok_or(error("ERR Invalid command specified"))?;
    if command.key_specs().iter().all(|spec| spec.flags & NOT_KEY != 0) {
        return Err(error("ERR The command has no key arguments"));
    } else if !command.takes(request.len()) {
        return Err(error("ERR Invalid number of arguments specified for command"));
    }
    let (request, mut keys) = (request.calling(command), Vec::<(usize, KeyFlags)>::new());
    if !command.visit_keys(&request, |index, flags| keys.push((index, flags))) {
        keys.clear();
    }
    if keys.is_empty() && !command.has(NO_MANDATORY_KEYS) {
        return Err(error("ERR Invalid arguments specified for command"));
    }
    cx.reply.array(keys.len());
    for (index, flags) in keys {
        with_flags.then(|| cx.reply.array(2));
        cx.reply.bulk(request.get(index));
        with_flags.then(|| write_names(&mut cx.reply, names_of(flags, KEY_FLAG_NAMES), ""));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::transcript;

    #[test]
    fn keys_are_found_from_the_table() {
        transcript(
            r#"
            COMMAND INFO mset none            => [["mset", -3, [write, denyoom], 1, -1, 2, [@write, @string, @slow], *], (nil)]
            COMMAND GETKEYS MSETEX 2 a 1 b 2  => ["a", "b"]
            COMMAND GETKEYS ZUNION 5 a        => (error) ERR Invalid arguments specified for command
            COMMAND GETKEYS PING x            => (error) ERR The command has no key arguments
            COMMAND GETKEYSANDFLAGS SET k v   => [["k", [OW, update]]]
            COMMAND LIST FILTERBY PATTERN object|f* => ["object|freq"]
            "#,
        );
    }
}
