//! Flags such as `-p`, which take a password only in certain programs.

use std::ops::Range;

use super::lazy_regex::{LazyRegex, lazy_regex};
use super::names::NameHint;
use super::ranges::{self, Ranges, length_of};
use super::word::{self, ITEM_END, WordContext, is_space};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    /// The password follows the flag, with a space or without.
    Password,
    /// The password follows the flag without a space. After a space comes an unrelated word.
    AttachedPassword,
    /// The flag takes `user:password`.
    Login,
}

type Flags = (&'static [&'static str], Takes);

const PROGRAMS: &[(&[&str], Flags)] = &[
    (
        &["mysql", "mysqladmin", "mysqldump", "mariadb", "mariadb-admin", "mariadb-dump"],
        (&["-p"], Takes::AttachedPassword),
    ),
    (
        &["sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "cqlsh"],
        (&["-p"], Takes::Password),
    ),
    // This is the subcommand of docker, podman, helm, oc and others.
    (&["login"], (&["-p"], Takes::Password)),
    (&["redis-cli", "valkey-cli"], (&["-a"], Takes::Password)),
    (&["sqlcmd"], (&["-P"], Takes::Password)),
    (&["ldapsearch", "ldapadd", "ldapmodify"], (&["-w"], Takes::Password)),
    (&["curl", "etcdctl"], (&["--user", "--proxy-user", "-u"], Takes::Login)),
];

/// Whether `text` may name a program with such a flag.
pub fn may_name_program(text: &[u8]) -> bool {
    static NAMES: LazyRegex =
        lazy_regex!(&Vec::from_iter(PROGRAMS.iter().flat_map(|it| it.0).copied()).join("|"));
    NAMES.is_match(text)
}

pub fn find(text: &[u8], found: &mut Ranges) {
    if memchr::memchr(b'-', text).is_none() || !may_name_program(text) {
        return;
    }
    let mut program = None;
    for (start, argument) in ranges::split(text, is_space) {
        if text[..start].ends_with(b"\n") && !text[..start].ends_with(b"\\\n") {
            program = None;
        }
        if let Some((flags, takes)) = program
            && let Some(flag) = flags_start(flags, argument)
        {
            if let Some((value, context)) = value_start(text, start..start + flag.len(), takes) {
                found.extend(word::find(text, value, context, NameHint::Certain));
            }
            // A later `-p` belongs to the program that this one starts, as with `sshpass ssh`.
            program = None;
        }
        let last = argument.rsplit(|byte| b";|&(`".contains(byte)).next().unwrap_or_default();
        program = flags_of(last).or(program.filter(|_| last.len() == argument.len()));
    }
}

fn flags_start(flags: &[&'static str], argument: &[u8]) -> Option<&'static str> {
    let starts = |flag: &&str| match argument.strip_prefix(flag.as_bytes()) {
        Some(rest) => flag.len() == 2 || matches!(rest, [] | [b'=', ..]),
        None => false,
    };
    flags.iter().copied().find(starts)
}

fn flags_of(command: &[u8]) -> Option<Flags> {
    let command = &command[length_of(command, word::is_quote)..];
    let name = command.rsplit(|&byte| byte == b'/').next()?;
    let folder = &command[..command.len() - name.len()];
    let is_it = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
    // `/var/lib/mysql` is no program.
    let program = PROGRAMS.iter().find(|(names, _)| is_it(names))?;
    (folder.is_empty() || folder.ends_with(b"bin/")).then_some(program.1)
}

/// Where the password after the flag at `flag` starts, and how to read it.
fn value_start(text: &[u8], flag: Range<usize>, takes: Takes) -> Option<(usize, WordContext)> {
    let Range { start, end } = flag;
    let gap =
        length_of(&text[end..], |byte| word::is_blank(byte) || matches!(byte, ITEM_END | b'='));
    let value = &text[end + gap..];
    let context = match (gap, text.get(end)) {
        (0, _) if text[..start].ends_with(&[ITEM_END]) => WordContext::Line,
        (_, Some(&ITEM_END)) => WordContext::Alone,
        _ => WordContext::Shell,
    };
    match takes {
        Takes::AttachedPassword if gap > 0 => None,
        Takes::Login => {
            let user = length_of(value, |byte| byte != b':' && !is_space(byte));
            (value.get(user) == Some(&b':')).then_some((end + gap + user + 1, context))
        }
        _ => (!value.starts_with(b"-")).then_some((end + gap, context)),
    }
}
