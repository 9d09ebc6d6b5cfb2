//! What a row of the directive table holds, and the macro that reads the table.

use super::Config;
use super::table::SECTIONS;

/// When a directive may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Mutable,
    /// At run time only if `enable-protected-configs` allows it.
    Protected,
    Immutable,
}

pub(super) struct Section {
    pub title: &'static str,
    /// False for directives that are accepted and remembered, but change nothing.
    pub effective: bool,
    pub directives: &'static [Directive],
}

pub(super) struct Directive {
    pub name: &'static str,
    pub alias: Option<&'static str>,
    pub default: &'static str,
    pub help: &'static str,
    pub access: Access,
    /// Left out of `CONFIG GET` patterns.
    pub hidden: bool,
    pub secret: bool,
    /// Any value but the default asks for a feature that Larder lacks, and is refused.
    pub unsupported: bool,
    /// Redis lacks it, so tools that set all that `CONFIG GET` gave do not know to leave it out.
    pub is_own: bool,
    /// Whether the value is several words in a file.
    pub is_list: bool,
    pub set: fn(&mut Config, &[u8]) -> Result<(), String>,
    pub get: fn(&Config) -> Vec<u8>,
    /// The accepted values, for the manual.
    pub describe: fn() -> String,
}

impl Directive {
    pub fn all() -> impl Iterator<Item = &'static Directive> {
        SECTIONS.iter().flat_map(|section| section.directives)
    }

    pub fn find(name: &[u8]) -> Option<&'static Directive> {
        Directive::all()
            .find(|row| row.names().any(|known| name.eq_ignore_ascii_case(known.as_bytes())))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.alias)
    }

    pub fn assign(&self, config: &mut Config, value: &[u8]) -> Result<(), String> {
        if self.unsupported {
            check_only_value(value, self.default)?;
        }
        (self.set)(config, value)
    }

    pub const fn alias(self, alias: &'static str) -> Self {
        Directive { alias: Some(alias), ..self }
    }

    pub const fn immutable(self) -> Self {
        Directive { access: Access::Immutable, ..self }
    }

    pub const fn protected(self) -> Self {
        Directive { access: Access::Protected, ..self }
    }

    pub const fn own(self) -> Self {
        Directive { is_own: true, ..self }
    }

    pub const fn hidden(self) -> Self {
        Directive { hidden: true, ..self }
    }

    pub const fn secret(self) -> Self {
        Directive { secret: true, ..self }
    }

    pub const fn unsupported(self) -> Self {
        Directive { unsupported: true, ..self }
    }
}

/// Refuses a value that asks for a feature that Larder lacks.
pub(super) fn check_only_value(value: &[u8], only: &str) -> Result<(), String> {
    if value.eq_ignore_ascii_case(only.as_bytes()) {
        Ok(())
    } else {
        Err(format!("this version of Larder supports only '{only}'"))
    }
}

/// Spells a field's name as a directive's.
pub(super) const fn dashed<const N: usize>(field: &str) -> [u8; N] {
    let mut name = [0; N];
    let mut at = 0;
    while at < N {
        name[at] = if field.as_bytes()[at] == b'_' { b'-' } else { field.as_bytes()[at] };
        at += 1;
    }
    name
}

/// Builds `Config` and `SECTIONS` from rows of `field: Type = "default", Syntax, "help".marks();`.
/// Rows under `no_effect` have no help, and their fields are not public.
macro_rules! directives {
    (
        effective { $($title:literal { $(
            $field:ident: $type:ty = $default:literal, $syntax:expr, $help:literal
            $(.$mark:ident($($argument:expr)?))*;
        )* })* }
        no_effect { $($idle_title:literal { $(
            $idle_field:ident: $idle_type:ty = $idle_default:literal, $idle_syntax:expr
            $(, $(.$idle_mark:ident($($idle_argument:expr)?))+)?;
        )* })* }
    ) => {
        /// A server's settings: one field for each directive.
        #[derive(Clone)]
        pub struct Config {
            $($(#[doc = $help] pub $field: $type,)*)*
            $($(pub(crate) $idle_field: $idle_type,)*)*
            /// The absolute path of the file that `CONFIG REWRITE` updates.
            pub config_file: Option<PathBuf>,
            /// Whether the server has the process to itself, and may change settings of all of it.
            pub owns_process: bool,
            /// The words after `user` on each such line: a name, then its rules.
            pub users: Vec<Vec<Vec<u8>>>,
            /// Each `rename-command` as (old, new). An empty new name removes the command.
            pub renamed_commands: Vec<(Vec<u8>, Vec<u8>)>,
            /// The directives that included files set, which `CONFIG REWRITE` must outrank.
            pub included: Vec<&'static str>,
        }

        impl Config {
            pub(super) fn blank() -> Config {
                Config {
                    $($($field: Default::default(),)*)*
                    $($($idle_field: Default::default(),)*)*
                    config_file: None,
                    owns_process: false,
                    users: Vec::new(),
                    renamed_commands: Vec::new(),
                    included: Vec::new(),
                }
            }
        }

        pub(super) static SECTIONS: &[Section] = &[
            $(Section { title: $title, effective: true, directives: &[$(
                directives!(@row $field, $type, $default, $syntax, $help)
                    $(.$mark($($argument)?))*
            ),*] },)*
            $(Section { title: $idle_title, effective: false, directives: &[$(
                directives!(@row $idle_field, $idle_type, $idle_default, $idle_syntax, "")
                    $($(.$idle_mark($($idle_argument)?))+)?
            ),*] },)*
        ];
    };
    (@row $field:ident, $type:ty, $default:literal, $syntax:expr, $help:literal) => {
        Directive {
            name: {
                const NAME: [u8; stringify!($field).len()] = dashed(stringify!($field));
                match str::from_utf8(&NAME) {
                    Ok(name) => name,
                    Err(_) => unreachable!(),
                }
            },
            alias: None,
            default: $default,
            help: $help,
            access: Access::Mutable,
            hidden: false,
            secret: false,
            unsupported: false,
            is_own: false,
            is_list: is_list::<$type, _>(&$syntax),
            set: |config, text| $syntax.read(text, &mut config.$field),
            get: |config| $syntax.show(&config.$field),
            describe: || Syntax::<$type>::describe(&$syntax),
        }
    };
}
pub(super) use directives;
