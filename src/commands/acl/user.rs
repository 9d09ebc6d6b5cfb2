//! A user: how it logs in, and its selectors.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::selector::{BAD_SYNTAX, Denial, Selector};
use crate::commands::table::Table;
use crate::commands::{Args, CommandError};
use crate::config::{Config, DefaultChannels};

/// Redis's words for what is wrong with a rule.
pub type RuleError = &'static str;

/// Why a list of rules was refused.
#[derive(Debug)]
pub enum BadRules {
    /// Holds the word that opens the selector.
    Unclosed(Vec<u8>),
    Refused {
        position: usize,
        rule: Vec<u8>,
        reason: RuleError,
    },
}

impl BadRules {
    /// For the log, which must not show the rule: it may be a password.
    pub fn discreetly(&self) -> String {
        match self {
            Self::Unclosed(_) => "Unmatched parenthesis in acl selector".into(),
            Self::Refused { position, reason, .. } => format!("rule {position}: {reason}"),
        }
    }
}

impl From<BadRules> for CommandError {
    fn from(fault: BadRules) -> Self {
        match fault {
            BadRules::Unclosed(first) => Self::quoting(
                "ERR Unmatched parenthesis in acl selector starting at '",
                &first,
                "'.",
            ),
            BadRules::Refused { rule, reason, .. } => {
                Self::quoting("ERR Error in ACL SETUSER modifier '", &rule, &format!("': {reason}"))
            }
        }
    }
}

type PasswordHash = [u8; 32];

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    pub is_enabled: bool,
    pub needs_no_password: bool,
    /// Shown for compatibility. Payloads are always checked.
    skips_sanitizing: bool,
    pub passwords: Vec<PasswordHash>,
    /// The first holds the rules that stand outside parentheses.
    pub selectors: Vec<Selector>,
}

fn new_selector(table: &Table, config: &Config) -> Selector {
    Selector::new(table, config.acl_pubsub_default == DefaultChannels::All)
}

fn parse_hash(text: &[u8]) -> Result<PasswordHash, RuleError> {
    let hash =
        hex::FromHex::from_hex(text).ok().filter(|_| !text.iter().any(u8::is_ascii_uppercase));
    hash.ok_or(
        "The password hash must be exactly 64 characters and \
         contain only lowercase hexadecimal characters",
    )
}

/// Joins the words of each `(...)`, which may have been split at its spaces.
fn join_selectors<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>, BadRules> {
    let mut rules = Vec::new();
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            let next = words.next().ok_or_else(|| BadRules::Unclosed(first.to_vec()))?;
            rule.extend([b" ", next].concat());
        }
        rules.push(rule);
    }
    Ok(rules)
}

impl User {
    /// A user that is off and may do nothing.
    pub fn new(name: &[u8], table: &Table, config: &Config) -> Self {
        let selectors = vec![new_selector(table, config)];
        Self {
            name: name.into(),
            is_enabled: false,
            needs_no_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            selectors,
        }
    }

    /// The user after all of `rules`.
    pub fn with_rules<'a>(
        mut self,
        table: &Table,
        config: &Config,
        rules: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Self, BadRules> {
        for (position, rule) in (1..).zip(join_selectors(rules)?) {
            self.apply(table, config, &rule).map_err(|reason| BadRules::Refused {
                position,
                rule,
                reason,
            })?;
        }
        Ok(self)
    }

    fn apply(&mut self, table: &Table, config: &Config, rule: &[u8]) -> Result<(), RuleError> {
        match (&*rule.to_ascii_lowercase(), rule) {
            (b"", _) => {}
            (name @ (b"on" | b"off"), _) => self.is_enabled = name == b"on",
            (name @ (b"sanitize-payload" | b"skip-sanitize-payload"), _) => {
                self.skips_sanitizing = name.starts_with(b"skip")
            }
            (name @ (b"nopass" | b"resetpass"), _) => {
                (self.needs_no_password, self.passwords) = (name == b"nopass", Vec::new())
            }
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(&self.name, table, config),
            (_, [b'>', password @ ..]) => self.add_password(Sha256::digest(password).into()),
            (_, [b'#', hash @ ..]) => self.add_password(parse_hash(hash)?),
            (_, [b'<', password @ ..]) => self.remove_password(Sha256::digest(password).into())?,
            (_, [b'!', hash @ ..]) => self.remove_password(parse_hash(hash)?)?,
            (_, [b'(', inner @ .., b')']) => {
                let mut selector = new_selector(table, config);
                larder_resp::split_words(inner)
                    .ok_or(BAD_SYNTAX)?
                    .iter()
                    .try_for_each(|rule| selector.apply(table, rule))?;
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(table, rule)?,
        }
        Ok(())
    }

    /// Does to this user what `requirepass` does to the default one.
    pub fn require_password(&mut self, password: &[u8]) {
        self.needs_no_password = password.is_empty();
        self.passwords =
            (!password.is_empty()).then(|| Sha256::digest(password).into()).into_iter().collect();
    }

    fn add_password(&mut self, hash: PasswordHash) {
        self.passwords.extend((!self.passwords.contains(&hash)).then_some(hash));
        self.needs_no_password = false;
    }

    fn remove_password(&mut self, hash: PasswordHash) -> Result<(), RuleError> {
        let index = self.passwords.iter().position(|known| *known == hash);
        self.passwords.remove(
            index.ok_or("The password you are trying to remove from the user does not exist")?,
        );
        Ok(())
    }

    pub fn accepts(&self, password: &[u8]) -> bool {
        let hash: PasswordHash = Sha256::digest(password).into();
        self.is_enabled
            && (self.needs_no_password
                || self.passwords.iter().any(|known| known.ct_eq(&hash).into()))
    }

    /// A request is allowed if any one selector allows all of it.
    pub fn check(&self, args: &Args) -> Result<(), Denial> {
        let mut denial = Denial::Command;
        for selector in &self.selectors {
            match selector.check(args) {
                Ok(()) => return Ok(()),
                Err(other) => denial = denial.max(other),
            }
        }
        Err(denial)
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let sanitizing =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        [
            Some(if self.is_enabled { "on" } else { "off" }),
            self.needs_no_password.then_some("nopass"),
            Some(sanitizing),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// The name, and then the rules that make this user from a new one.
    pub fn words(&self) -> Vec<Vec<u8>> {
        let mut words = vec![self.name.clone()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(
            self.passwords.iter().map(|hash| format!("#{}", hex::encode(hash)).into_bytes()),
        );
        words.extend(self.selectors[0].rules());
        words.extend(
            self.selectors[1..]
                .iter()
                .map(|selector| [b"(", &*selector.rules().join(&b' '), b")"].concat()),
        );
        words
    }

    /// Its line in `ACL LIST` and in a file of users.
    pub fn line(&self) -> Vec<u8> {
        [b"user ", &*self.words().join(&b' ')].concat()
    }
}
