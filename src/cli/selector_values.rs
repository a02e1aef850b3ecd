//! The values of selectors as people type them. A typing slip would silently select other events,
//! so a value is accepted only if it has one plain meaning.

/// The values that one use of a flag gives, such as `create, delete`.
#[derive(Clone)]
pub struct CommaList(Vec<String>);

impl CommaList {
    /// Parses values that Kubernetes spells without spaces or punctuation, such as verbs and
    /// resources.
    pub fn of_words(text: &str) -> Result<Self, String> {
        let list = Self::of_any_text(text)?;
        let is_odd = |it: char| it.is_whitespace() || "|;'\"`[]{}()\\".contains(it);
        match list.0.iter().find_map(|item| item.chars().find(|&it| is_odd(it))) {
            Some(odd) => Err(format!("no value has {odd:?} in it; put commas between values")),
            None => Ok(list),
        }
    }

    /// Like [`Self::of_words`], for a flag whose empty value would match no event.
    pub fn of_some_words(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() { Err("it is empty".into()) } else { Self::of_words(text) }
    }

    pub fn of_any_text(text: &str) -> Result<Self, String> {
        refuse_shell_quoting(text)?;
        let trimmed = |item: &str| match item.trim().strip_prefix('!') {
            Some(negated) => format!("!{}", negated.trim_start()),
            None => item.trim().to_owned(),
        };
        let items = Vec::from_iter(text.split(',').map(trimmed));
        if items.len() > 1 && items.iter().any(String::is_empty) {
            return Err(
                "a comma has no value beside it; give an empty value by itself, as ''".into()
            );
        }
        Ok(Self(items))
    }

    pub fn joined(lists: &[Self]) -> Vec<String> {
        lists.iter().flat_map(|list| list.0.clone()).collect()
    }
}

/// The name of a user, a group or an object, which may hold commas and spaces.
#[derive(Clone)]
pub struct NameValue {
    text: String,
    /// Whether the text has a comma that may have been meant to separate two names.
    may_be_list: bool,
}

impl NameValue {
    pub fn parse(text: &str) -> Result<Self, String> {
        refuse_shell_quoting(text)?;
        if text.starts_with("! ") {
            return Err("a space after the ! would be part of the name".into());
        }
        // A distinguished name, such as `CN=Doe\, Jane,O=shop`, has commas and escapes of its own.
        if text.contains('=') {
            return Ok(Self { text: text.to_owned(), may_be_list: false });
        }
        let may_be_list = text.replace(r"\,", "").contains(',');
        let name = Self { text: text.replace(r"\,", ","), may_be_list };
        // A search reports a value that matched nothing, but not a negated one, so check it here.
        if text.split(',').any(|part| part.trim_start().starts_with('!')) {
            name.refuse_list()?;
        }
        Ok(name)
    }

    pub fn refuse_list(&self) -> Result<(), String> {
        let cause = "a name may hold a comma, so give each name by itself, or write \\, for a \
                     comma within one";
        if self.may_be_list { Err(cause.into()) } else { Ok(()) }
    }

    pub fn text(&self) -> String {
        self.text.clone()
    }
}

/// Refuses leftover shell quoting. No shell sees a Pod's `args`, so the quotes of a command that
/// was copied there stay.
fn refuse_shell_quoting(text: &str) -> Result<(), String> {
    let is_quoted = |quote| text.len() > 1 && text.starts_with(quote) && text.ends_with(quote);
    if is_quoted('\'') || is_quoted('"') || text.starts_with(r"\!") {
        return Err("it still has a shell's quotes or backslash, which would be part of it".into());
    }
    Ok(())
}
