//! Falco's globs and path prefixes, as regexes.

/// The regex for `glob` and `iglob`, in which `*` also matches a slash.
pub fn whole_text(glob: &str, ignores_case: bool) -> String {
    format!("(?{})^{}$", if ignores_case { "si" } else { "s" }, translate(glob, true))
}

/// The regex for `pmatch`: a path and all that lies below it. Falco compares the components that
/// are not empty, so a slash at the start makes no difference, and a glob stays within its
/// component.
pub fn path_prefix(path: &str) -> String {
    let component = |name: &str| match name {
        _ if name.bytes().all(|byte| byte == b'*') => "[^/]+".to_owned(),
        _ if name.contains(['*', '?', '[']) => translate(name, false),
        _ => regex::escape(name),
    };
    let components = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()).map(component));
    if components.is_empty() {
        return "^".to_owned();
    }
    format!("^/*{}(?:/|$)", components.join("/+"))
}

/// Translates a glob into a regex that matches as fnmatch(3) does without flags.
fn translate(glob: &str, crosses_slashes: bool) -> String {
    let wild = if crosses_slashes { "." } else { "[^/]" };
    let (mut regex, mut rest) = (String::new(), glob.chars());
    let literal = |character: char| regex::escape(character.encode_utf8(&mut [0; 4]));
    while let Some(character) = rest.next() {
        match character {
            '*' => regex += &format!("{wild}*"),
            '?' => regex += wild,
            '\\' => regex += &literal(rest.next().unwrap_or('\\')),
            '[' if let Some((class, after)) = bracket_class(rest.as_str()) => {
                regex += &if crosses_slashes { class } else { format!("[{class}--/]") };
                rest = after.chars();
            }
            other => regex += &literal(other),
        }
    }
    regex
}

/// Takes the text after a `[`. `None` if no `]` closes it, which makes the bracket a literal.
fn bracket_class(text: &str) -> Option<(String, &str)> {
    let negated = text.strip_prefix(['!', '^']);
    let (mut class, mut rest) = (String::new(), negated.unwrap_or(text));
    loop {
        let mut characters = rest.chars();
        match characters.next()? {
            ']' if !class.is_empty() => {
                let sign = if negated.is_some() { "^" } else { "" };
                return Some((format!("[{sign}{class}]"), characters.as_str()));
            }
            '[' if rest.starts_with("[:") => {
                let (named, after) = rest.split_at(rest.find(":]")? + 2);
                class += named;
                characters = after.chars();
            }
            '-' if !class.is_empty() && !rest.starts_with("-]") => class.push('-'),
            '\\' => class += &format!("\\x{{{:x}}}", u32::from(characters.next()?)),
            other => class += &format!("\\x{{{:x}}}", u32::from(other)),
        }
        rest = characters.as_str();
    }
}
