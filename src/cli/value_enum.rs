//! Lets the enums of lower layers, which must not know clap, be the values of flags.

/// Implements [`clap::ValueEnum`] for an enum that is defined elsewhere. Each variant is given with
/// its name and any aliases, and its doc comment is its help. Leaving one out does not compile.
macro_rules! value_enum {
    ($enum:ty { $($(#[doc = $help:literal])? $variant:ident = $name:literal $(| $alias:literal)*,)+ }) => {
        impl clap::ValueEnum for $enum {
            fn value_variants<'a>() -> &'a [Self] {
                &[$(Self::$variant),+]
            }

            fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
                let named = clap::builder::PossibleValue::new;
                Some(match self {
                    $(Self::$variant => named($name)$(.alias($alias))*$(.help($help.trim()))?,)+
                })
            }
        }
    };
}

pub(super) use value_enum;
