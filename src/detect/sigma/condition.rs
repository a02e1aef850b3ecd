//! The `condition` of a detection, as in `selection and not 1 of filter_*`.

use std::iter::Peekable;

use crate::detect::problems::did_you_mean;
use crate::select::condition::{Expr, MAX_NESTING, Pattern, Tests};

pub fn parse(text: &str, selections: &[(&str, Expr)], tests: &mut Tests) -> Result<Expr, String> {
    if text.contains('|') {
        return Err("Sigma 2 has no aggregation after |; write a correlation instead".to_owned());
    }
    let spaced = text.replace('(', " ( ").replace(')', " ) ");
    let words = spaced.split_whitespace().peekable();
    let mut parser = SigmaConditionParser { words, selections, tests, parts: 0 };
    let expr = parser.any(0)?;
    match parser.words.next() {
        Some(word) => Err(format!("expected and, or, or the end of the condition at `{word}`")),
        None => Ok(expr),
    }
}

struct SigmaConditionParser<'p> {
    words: Peekable<std::str::SplitWhitespace<'p>>,
    selections: &'p [(&'p str, Expr)],
    tests: &'p mut Tests,
    parts: usize,
}

impl SigmaConditionParser<'_> {
    fn take(&mut self, wanted: &str) -> bool {
        self.words.next_if(|word| word.eq_ignore_ascii_case(wanted)).is_some()
    }

    fn any(&mut self, depth: usize) -> Result<Expr, String> {
        let mut alternatives = Vec::new();
        while alternatives.is_empty() || self.take("or") {
            let mut parts = Vec::new();
            while parts.is_empty() || self.take("and") {
                parts.push(self.single(depth)?);
            }
            alternatives.push(Expr::All(parts));
        }
        Ok(Expr::Any(alternatives))
    }

    fn single(&mut self, depth: usize) -> Result<Expr, String> {
        if depth > MAX_NESTING {
            return Err(format!("the condition is nested deeper than the limit of {MAX_NESTING}"));
        }
        if self.take("not") {
            return Ok(self.single(depth + 1)?.not());
        }
        if self.take("(") {
            let inner = self.any(depth + 1)?;
            return if self.take(")") { Ok(inner) } else { Err("a ( has no )".to_owned()) };
        }
        let word = self.words.next().ok_or("the condition ends where a selection belongs")?;
        if !self.take("of") {
            return Ok(Expr::All(self.selected(word, |name| name == word)?));
        }
        let join = match word.to_ascii_lowercase().as_str() {
            "1" | "any" => Expr::Any,
            "all" => Expr::All,
            _ => return Err(format!("expected `1 of` or `all of` at `{word} of`")),
        };
        let wanted = self.words.next().ok_or("`of` needs them, or a name with *")?;
        let pieces = if wanted == "them" { "*" } else { wanted }.split('*');
        let pattern = Pattern::Pieces(pieces.map(Vec::from).collect());
        // Names that start with an underscore are left out, unless they are asked for.
        let is_wanted = |name: &str| {
            pattern.matches(name.as_bytes()) && (wanted.starts_with('_') || !name.starts_with('_'))
        };
        Ok(join(self.selected(wanted, is_wanted)?))
    }

    fn selected(
        &mut self,
        word: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Expr>, String> {
        let found = self.selections.iter().filter(|(name, _)| is_wanted(name));
        let found = Vec::from_iter(found.map(|(_, expr)| expr.clone()));
        // Searching the names counts against the limit too, but far less than copying does.
        let copied: usize = found.iter().map(|expr| 1 + expr.tests().len()).sum();
        self.tests.count_parts(&mut self.parts, copied + self.selections.len() / 64)?;
        if found.is_empty() {
            let names = Vec::from_iter(self.selections.iter().map(|(name, _)| *name));
            return Err(format!("there is no selection {word}{}", did_you_mean(word, &names)));
        }
        Ok(found)
    }
}
