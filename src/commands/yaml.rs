//! Event text in generated YAML. It goes nowhere but into these quoted strings, in comments too.

/// Quotes `text` in printable ASCII, so that neither YAML nor a terminal reads anything into it.
pub fn quoted(text: &str) -> String {
    let escape = |character| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(character)),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

pub fn quoted_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| quoted(item.as_ref())));
    format!("[{}]", items.join(", "))
}
