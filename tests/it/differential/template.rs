//! Templates, from which commands are drawn.
//!
//! | Form | Gives |
//! |---|---|
//! | `WORD` | itself |
//! | `{pool}` | a word from that pool in `pools.rs` |
//! | `<a b\|c>` | one of the alternatives |
//! | `[a b\|c]` | one of them, or nothing |
//! | `x...` | one to four of `x` |
//! | `#<...>` | the number of repetitions, then them: `FIELDS #<{field} {value}>` |
//!
//! A prefix loosens the comparison; see `likeness.rs`. Now and then a command is spoiled with a bad,
//! missing or extra word, unless its template starts with `!`.

use fastrand::Rng;

use super::Words;
use super::likeness::Likeness;
use super::pools;

pub struct Template {
    pub likeness: Likeness,
    may_be_spoiled: bool,
    parts: Vec<Part>,
}

enum Part {
    Word(String),
    Pool(String),
    Choice(Vec<Vec<Part>>),
    Repeated { part: Box<Part>, is_counted: bool },
}

impl Template {
    pub fn parse(text: &str) -> Template {
        let (likeness, body) = Likeness::strip(text.trim_start_matches('!'));
        let spaced = ["<", ">", "[", "]", "|", "#", "..."]
            .iter()
            .fold(body.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
        let mut alternatives = parse_alternatives(&mut spaced.split_whitespace());
        assert_eq!(alternatives.len(), 1, "{text}");
        Template { likeness, may_be_spoiled: !text.starts_with('!'), parts: alternatives.remove(0) }
    }

    pub fn generate(&self, random: &mut Rng) -> Words {
        let mut words = Vec::new();
        self.parts.iter().for_each(|part| part.generate(random, &mut words));
        let junk = pools::draw("junk", random);
        match random.u8(..40) {
            _ if !self.may_be_spoiled => {}
            0 => words.push(junk),
            1 if words.len() > 1 => _ = words.pop(),
            2 | 3 if words.len() > 1 => *random.choice(&mut words[1..]).unwrap() = junk,
            _ => {}
        }
        words
    }
}

/// Reads up to a closing bracket, or the end.
fn parse_alternatives<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Vec<Vec<Part>> {
    let mut alternatives = vec![Vec::<Part>::new()];
    while let Some(token) = tokens.next() {
        let parts = alternatives.last_mut().unwrap();
        let part = match token {
            ">" | "]" => break,
            "|" => {
                alternatives.push(Vec::new());
                continue;
            }
            "<" => Part::Choice(parse_alternatives(tokens)),
            "[" => Part::Choice(vec![Vec::new(), vec![Part::Choice(parse_alternatives(tokens))]]),
            "..." => Part::Repeated { part: parts.pop().unwrap().into(), is_counted: false },
            "#" => {
                assert_eq!(tokens.next(), Some("<"));
                Part::Repeated {
                    part: Part::Choice(parse_alternatives(tokens)).into(),
                    is_counted: true,
                }
            }
            _ => match token.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
                Some(pool) => Part::Pool(pool.into()),
                None => Part::Word(token.into()),
            },
        };
        parts.push(part);
    }
    alternatives
}

impl Part {
    fn generate(&self, random: &mut Rng, words: &mut Words) {
        match self {
            Part::Word(word) => words.push(word.clone().into()),
            Part::Pool(name) => words.push(pools::draw(name, random)),
            Part::Choice(alternatives) => {
                random
                    .choice(alternatives)
                    .unwrap()
                    .iter()
                    .for_each(|it| it.generate(random, words));
            }
            Part::Repeated { part, is_counted } => {
                let count = random.u8(1..=4);
                words.extend(is_counted.then(|| count.to_string().into()));
                (0..count).for_each(|_| part.generate(random, words));
            }
        }
    }
}
