//! Falco's transformers, as in `tolower(ka.user.name)`.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

use super::item::lower_case;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transformer {
    Lower,
    Upper,
    Basename,
    Base64,
    Length,
    Join,
    Concat,
    /// Takes command-line arguments and an option string, and gives the options with their values.
    Getopt,
    /// `getopt(…)[t]`, with the letter as a third argument. It gives that option's last value.
    OptionValue,
    /// Makes one list of its arguments. It is written as brackets without a name.
    List,
    /// Like `Lower`, but for all of Unicode. Sigma compares two fields with it.
    FoldCase,
}

type ValueTexts = Vec<Vec<u8>>;

impl Transformer {
    pub const NAMED: [(&str, Self); 9] = [
        ("tolower", Self::Lower),
        ("toupper", Self::Upper),
        ("basename", Self::Basename),
        ("b64", Self::Base64),
        ("len", Self::Length),
        ("join", Self::Join),
        ("concat", Self::Concat),
        ("getopt", Self::Getopt),
        ("getopt[]", Self::OptionValue),
    ];

    pub fn takes(self, arguments: usize) -> bool {
        match self {
            Self::Join | Self::Getopt => arguments == 2,
            Self::OptionValue => arguments == 3,
            Self::Concat => arguments >= 2,
            _ => arguments == 1,
        }
    }

    /// Whether a list stays a list.
    pub fn maps_each(self) -> bool {
        !matches!(self, Self::Length | Self::Join | Self::Concat | Self::OptionValue)
    }

    /// `inputs` has the values of each argument, and `is_list` is about the first.
    pub fn apply(self, inputs: Vec<ValueTexts>, is_list: bool) -> ValueTexts {
        if inputs.iter().any(Vec::is_empty) {
            return ValueTexts::new();
        }
        let each = |change: fn(&[u8]) -> Option<Vec<u8>>| {
            let changed = inputs[0].iter().map(|text| change(text));
            changed.collect::<Option<ValueTexts>>().unwrap_or_default()
        };
        match self {
            Self::Lower => each(|text| Some(text.to_ascii_lowercase())),
            Self::Upper => each(|text| Some(text.to_ascii_uppercase())),
            Self::FoldCase => each(|text| Some(lower_case(text).into_owned())),
            Self::Basename => each(|text| Some(text.rsplit(|&byte| byte == b'/').next()?.to_vec())),
            Self::Base64 => each(|text| {
                let padding = text.iter().rev().take_while(|&&byte| byte == b'=').count();
                BASE64_STANDARD_NO_PAD.decode(&text[..text.len() - padding]).ok()
            }),
            Self::Length => {
                let length = if is_list { inputs[0].len() } else { inputs[0][0].len() };
                vec![length.to_string().into_bytes()]
            }
            Self::List => inputs.concat(),
            Self::Join => vec![inputs[1].join(&inputs[0][0][..])],
            Self::Concat => vec![inputs.concat().concat()],
            Self::Getopt => {
                let options = options(&inputs[0], &inputs[1][0]).into_iter();
                options.flat_map(|(letter, value)| [Some(vec![letter]), value]).flatten().collect()
            }
            Self::OptionValue => {
                let mut options = options(&inputs[0], &inputs[1][0]).into_iter();
                let last = options.rfind(|(letter, _)| inputs[2][0] == [*letter]);
                Vec::from_iter(last.map(|(_, value)| value.unwrap_or_default()))
            }
        }
    }
}

/// Reads short options as getopt(3) does: each letter, with its value if `known` has a colon
/// after that letter. An unknown letter gives `?`.
fn options(arguments: &[Vec<u8>], known: &[u8]) -> Vec<(u8, Option<Vec<u8>>)> {
    let (mut found, mut arguments) = (Vec::new(), arguments.iter());
    while let Some(argument) = arguments.next().filter(|argument| *argument != b"--") {
        let letters = argument.strip_prefix(b"-").filter(|rest| !rest.starts_with(b"-"));
        let mut letters = letters.unwrap_or_default();
        while let Some((&letter, rest)) = letters.split_first() {
            letters = rest;
            let place = known.iter().position(|&each| each == letter && each != b':');
            if place.is_some_and(|place| known.get(place + 1) == Some(&b':')) {
                let value =
                    if rest.is_empty() { arguments.next().cloned() } else { Some(rest.into()) };
                found.push((letter, value));
                break;
            }
            found.push((if place.is_some() { letter } else { b'?' }, None));
        }
    }
    found
}
