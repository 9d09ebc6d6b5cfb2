//! Turns a table row's line of syntax into the arguments of `COMMAND DOCS`, from which redis-cli
//! makes its hints.

use larder_resp::Reply;

#[derive(Debug, Default, PartialEq)]
pub struct Argument {
    name: String,
    kind: &'static str,
    token: Option<String>,
    is_optional: bool,
    repeats: bool,
    parts: Vec<Argument>,
}

pub fn parse(mut syntax: &str) -> Vec<Argument> {
    sequence(&mut syntax)
}

/// Reads arguments up to a `|` or a closing bracket.
fn sequence(rest: &mut &str) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    loop {
        *rest = rest.trim_start();
        let mut next = match rest.chars().next() {
            None | Some('|' | ']' | '>') => return arguments,
            Some(bracket @ ('[' | '<')) => group(rest, bracket == '['),
            Some(_) => word(rest),
        };
        if let Some(after) = rest.strip_prefix("...") {
            (*rest, next.repeats) = (after, true);
        }
        // A keyword and the value after it are one argument.
        let takes_token = next.token.is_none() && !next.is_optional;
        if let Some(keyword) =
            arguments.pop_if(|last| takes_token && last.kind == "pure-token" && !last.is_optional)
        {
            next.token = keyword.token;
        }
        arguments.push(next);
    }
}

fn word(rest: &mut &str) -> Argument {
    let word;
    (word, *rest) =
        rest.split_at(rest.find([' ', '|', ']', '>', '.']).unwrap_or(rest.len()).max(1));
    let name = word.to_lowercase();
    if word.chars().any(char::is_lowercase) {
        Argument {
            kind: if word.starts_with("key") { "key" } else { "string" },
            name,
            ..Argument::default()
        }
    } else {
        Argument { kind: "pure-token", token: Some(word.into()), name, ..Argument::default() }
    }
}

fn group(rest: &mut &str, is_optional: bool) -> Argument {
    let mut choices = Vec::new();
    while rest.starts_with(['[', '<', '|']) && (choices.is_empty() || rest.starts_with('|')) {
        *rest = &rest[1..];
        choices.push(combine("block", sequence(rest)));
    }
    *rest = rest.get(1..).unwrap_or_default();
    let group = combine("oneof", choices);
    Argument { is_optional: is_optional || group.is_optional, ..group }
}

fn combine(kind: &'static str, parts: Vec<Argument>) -> Argument {
    match <[Argument; 1]>::try_from(parts) {
        Ok([only]) => only,
        Err(parts) => Argument {
            name: parts.iter().map(|part| &*part.name).collect::<Vec<_>>().join("-"),
            kind,
            parts,
            ..Argument::default()
        },
    }
}

pub fn write(reply: &mut Reply, arguments: &[Argument]) {
    reply.array(arguments.len());
    for Argument { name, kind, token, is_optional, repeats, parts } in arguments {
        let flags: Vec<&str> = [is_optional.then_some("optional"), repeats.then_some("multiple")]
            .into_iter()
            .flatten()
            .collect();
        reply.map(3 + token.iter().len() + usize::from(!flags.is_empty()));
        reply.field("name").bulk(name);
        reply.field("type").bulk(kind);
        token.iter().for_each(|token| reply.field("token").bulk(token));
        if !flags.is_empty() {
            reply.field("flags").set(flags.len());
            flags.into_iter().for_each(|flag| reply.status(flag));
        }
        if parts.is_empty() {
            reply.field("display_text").bulk(name)
        } else {
            write(reply.field("arguments"), parts)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::FAMILIES;

    #[test]
    fn keywords_join_their_values() {
        let [key, choice, pairs] = &parse("key [NX|EX seconds] <field value>...")[..] else {
            panic!("three arguments")
        };
        assert_eq!(
            (key.kind, choice.kind, choice.is_optional, pairs.kind, pairs.repeats),
            ("key", "oneof", true, "block", true)
        );
        assert_eq!(
            (choice.parts[1].token.as_deref(), &*choice.parts[1].name),
            (Some("EX"), "seconds")
        );
    }

    #[test]
    fn every_row_has_a_summary_and_syntax_that_parses_to_its_end() {
        let rows = FAMILIES
            .iter()
            .flat_map(|family| family.commands)
            .flat_map(|row| [row].into_iter().chain(row.subcommands));
        for row in rows {
            let mut rest = row.syntax;
            sequence(&mut rest);
            assert_eq!((rest, row.summary.is_empty()), ("", false), "{}", row.name);
        }
    }
}
