//! Falco's grammar for conditions.

use super::expr::MAX_NESTING;
use super::predicate::Comparison;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ast {
    Macro(String),
    Not(Box<Ast>),
    All(Vec<Ast>),
    Any(Vec<Ast>),
    Check(Operand, Operator, Argument),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Operand {
    /// The name of a field, with its square brackets but without any quotes in them.
    Field(String),
    Literal(Vec<u8>),
    List(Vec<Operand>),
    Call(String, Vec<Operand>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Exists,
    Order(Comparison),
    Differs,
    Contains,
    ContainsIgnoringCase,
    StartsWith,
    EndsWith,
    Glob {
        ignores_case: bool,
    },
    Regex,
    In,
    Intersects,
    PathPrefix,
    /// `bcontains` and `bstartswith`, for fields of raw bytes. Audit events have none.
    Binary,
}

/// What stands to the right of an operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Argument {
    None,
    Value(Vec<u8>),
    Values(Quantity, Vec<Vec<u8>>),
    Operand(Operand),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    One,
    Any,
    All,
}

/// A longer spelling stands before one that it starts with.
const OPERATORS: [(&str, Operator); 20] = [
    ("==", Operator::Order(Comparison::Equal)),
    ("=", Operator::Order(Comparison::Equal)),
    ("!=", Operator::Differs),
    ("<=", Operator::Order(Comparison::AtMost)),
    ("<", Operator::Order(Comparison::Less)),
    (">=", Operator::Order(Comparison::AtLeast)),
    (">", Operator::Order(Comparison::Greater)),
    ("exists", Operator::Exists),
    ("contains", Operator::Contains),
    ("icontains", Operator::ContainsIgnoringCase),
    ("startswith", Operator::StartsWith),
    ("endswith", Operator::EndsWith),
    ("glob", Operator::Glob { ignores_case: false }),
    ("iglob", Operator::Glob { ignores_case: true }),
    ("regex", Operator::Regex),
    ("intersects", Operator::Intersects),
    ("in", Operator::In),
    ("pmatch", Operator::PathPrefix),
    ("bcontains", Operator::Binary),
    ("bstartswith", Operator::Binary),
];

const QUANTITIES: [(&str, Quantity); 3] =
    [("oneof", Quantity::One), ("anyof", Quantity::Any), ("allof", Quantity::All)];

impl Operator {
    pub fn takes_list(self) -> bool {
        matches!(self, Self::In | Self::Intersects | Self::PathPrefix)
    }
}

pub fn parse(text: &str) -> Result<Ast, String> {
    let mut parser = ConditionParser { rest: text, depth: 0 };
    let ast = parser.any()?;
    parser.skip_space();
    if parser.rest.is_empty() { Ok(ast) } else { Err(parser.expected("and, or, or the end")) }
}

/// The field or transformer that `text` starts with, and the text behind it.
pub fn parse_operand(text: &str) -> Result<(Operand, &str), String> {
    let mut parser = ConditionParser { rest: text, depth: 0 };
    Ok((parser.operand()?, parser.rest))
}

struct ConditionParser<'a> {
    rest: &'a str,
    depth: usize,
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-/@$:".contains(character)
}

fn ends_bare_value(character: char) -> bool {
    character.is_ascii_whitespace() || "(),=\"'".contains(character)
}

impl<'a> ConditionParser<'a> {
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    fn expected(&self, what: &str) -> String {
        let next = String::from_iter(self.rest.trim_ascii().chars().take(30));
        match next.lines().next() {
            Some(next) => format!("expected {what} at `{next}`"),
            None => format!("expected {what} at the end of the condition"),
        }
    }

    /// A token of letters counts only as a whole word.
    fn take(&mut self, token: &str) -> bool {
        self.skip_space();
        let is_word = token.starts_with(char::is_alphabetic);
        let rest = self.rest.strip_prefix(token);
        let rest = rest.filter(|rest| !is_word || !rest.starts_with(is_name_character));
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|character| !keep(character)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        taken
    }

    fn nested<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Result<T, String> {
        if self.depth == MAX_NESTING {
            return Err(format!("the condition is nested deeper than the limit of {MAX_NESTING}"));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn joined(
        &mut self,
        word: &str,
        part: fn(&mut Self) -> Result<Ast, String>,
        join: fn(Vec<Ast>) -> Ast,
    ) -> Result<Ast, String> {
        let mut parts = vec![part(self)?];
        while self.take(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn any(&mut self) -> Result<Ast, String> {
        self.joined("or", Self::all, Ast::Any)
    }

    fn all(&mut self) -> Result<Ast, String> {
        self.joined("and", Self::single, Ast::All)
    }

    fn single(&mut self) -> Result<Ast, String> {
        if self.take("not") {
            return Ok(Ast::Not(Box::new(self.nested(Self::single)?)));
        }
        if self.take("(") {
            let inner = self.nested(Self::any)?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected("and, or, or )")) };
        }
        let left = self.operand()?;
        let operator = OPERATORS.iter().find(|(spelling, _)| self.take(spelling));
        match (left, operator) {
            (left, Some(&(_, operator))) => {
                Ok(Ast::Check(left, operator, self.argument(operator)?))
            }
            (Operand::Field(name), None) if !name.contains(['.', '[']) && self.is_at_join() => {
                Ok(Ast::Macro(name))
            }
            _ => Err(self.expected("an operator, such as =, in or contains,")),
        }
    }

    fn is_at_join(&self) -> bool {
        let mut ahead = ConditionParser { ..*self };
        ahead.take("and") || ahead.take("or") || ahead.take(")") || ahead.rest.is_empty()
    }

    fn argument(&mut self, operator: Operator) -> Result<Argument, String> {
        if operator == Operator::Exists {
            return Ok(Argument::None);
        }
        self.skip_space();
        let mut ahead = ConditionParser { ..*self };
        let word = ahead.take_while(|character| character.is_ascii_alphanumeric());
        let quantity = QUANTITIES.iter().find(|(name, _)| *name == word);
        if let Some(&(_, quantity)) = quantity.filter(|_| !operator.takes_list())
            && ahead.rest.trim_ascii_start().starts_with('(')
        {
            self.rest = ahead.rest;
            return Ok(Argument::Values(quantity, self.list(Self::value)?));
        }
        if !word.is_empty() && ahead.rest.starts_with('(') {
            return Ok(Argument::Operand(self.operand()?));
        }
        if operator.takes_list() {
            return Ok(Argument::Values(Quantity::Any, self.list(Self::value)?));
        }
        Ok(Argument::Value(self.value()?))
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        if !self.take("(") {
            return Err(self.expected("a list in brackets"));
        }
        let mut items = Vec::new();
        while !self.take(")") {
            if !items.is_empty() && !self.take(",") {
                return Err(self.expected(", or )"));
            }
            items.push(self.nested(item)?);
        }
        Ok(items)
    }

    fn operand(&mut self) -> Result<Operand, String> {
        self.skip_space();
        if !self.rest.starts_with(|first: char| first.is_ascii_alphabetic() || "_[".contains(first))
        {
            return Err(self.expected("a field"));
        }
        let mut name = self.take_while(is_name_character).to_owned();
        if self.rest.starts_with('(') {
            let mut arguments = self.list(Self::call_argument)?;
            if name == "getopt"
                && let Some(letter) = self.key()?
            {
                name += "[]";
                arguments.push(Operand::Literal(letter.into()));
            }
            return Ok(Operand::Call(name, arguments));
        }
        while let Some(key) = self.key()? {
            name += &format!("[{key}]{}", self.take_while(is_name_character));
        }
        Ok(Operand::Field(name))
    }

    /// What stands in square brackets, if those come next.
    fn key(&mut self) -> Result<Option<String>, String> {
        let Some(inside) = self.rest.strip_prefix('[') else { return Ok(None) };
        self.rest = inside;
        let key = if inside.starts_with(['"', '\'']) {
            String::from_utf8_lossy(&self.value()?).into_owned()
        } else {
            self.take_while(|character| character != ']').to_owned()
        };
        self.rest = self.rest.strip_prefix(']').ok_or_else(|| self.expected("]"))?;
        Ok(Some(key))
    }

    fn call_argument(&mut self) -> Result<Operand, String> {
        self.skip_space();
        match self.rest.chars().next() {
            Some('(') => Ok(Operand::List(self.list(Self::call_argument)?)),
            Some(first) if first.is_ascii_alphabetic() => self.operand(),
            _ => Ok(Operand::Literal(self.value()?)),
        }
    }

    fn value(&mut self) -> Result<Vec<u8>, String> {
        self.skip_space();
        if let [quote @ (b'"' | b'\''), ..] = self.rest.as_bytes() {
            return self.quoted(*quote);
        }
        match self.take_while(|character| !ends_bare_value(character)) {
            "" => Err(self.expected("a value")),
            bare => Ok(bare.into()),
        }
    }

    fn quoted(&mut self, quote: u8) -> Result<Vec<u8>, String> {
        let (text, mut value, mut at) = (self.rest.as_bytes(), Vec::new(), 1);
        loop {
            let (byte, length) = match text[at..] {
                [] | [b'\\'] => return Err(self.expected("the closing quote of the text")),
                [byte, ..] if byte == quote => break,
                [b'\\', b'x', ..] => {
                    let digits = self.rest.get(at + 2..at + 4).filter(|it| !it.starts_with('+'));
                    let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
                    (byte.ok_or_else(|| self.expected("two hex digits after \\x in the text"))?, 4)
                }
                [b'\\', letter, ..] => match letter {
                    b'b' => (0x08, 2),
                    b'f' => (0x0c, 2),
                    b'n' => (b'\n', 2),
                    b'r' => (b'\r', 2),
                    b't' => (b'\t', 2),
                    b' ' => (b'\\', 2),
                    b'\\' | b'/' => (letter, 2),
                    _ if letter == quote => (letter, 2),
                    _ => return Err(self.expected("\\\\ for each backslash in the text")),
                },
                [byte, ..] => (byte, 1),
            };
            value.push(byte);
            at += length;
        }
        self.rest = &self.rest[at + 1..];
        Ok(value)
    }
}
