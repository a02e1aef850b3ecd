//! Which names are those of credentials, and which values of `env` hold one.

use super::lazy_regex::{LazyRegex, lazy_regex};
use crate::json::Value;

static CREDENTIAL: LazyRegex = lazy_regex!(
    r"(?ix-u)
          passw(or)?d | passphrase | secret | credential | conn(ection)?[_.-]?str
        | ( tokens? | keys? | pass | .pwd
          | (^|[^a-z]) (auth|authorization|bearer|creds?|dsn|jwt|pat|pw|psk|salt)
          )
          ( $ | [^a-z] | (?-i:[A-Z][a-z]) )  # The word ends here, in SNAKE_CASE or camelCase."
);

/// Names such as `TOKEN_FILE` say where a credential is or how it is used.
static ABOUT_CREDENTIAL: LazyRegex = lazy_regex!(
    r"(?ix-u)
        [_.-] ( file | path | dir | name | namespace | ref | arn | url | uri | endpoint | host | port
              | enabled | disabled | required | type | mode | method | provider | length | ttl
              | timeout | expiry | seconds
              ) $"
);

/// Every name that any rule looks for has one of these, in some case.
const STEMS: [&[u8]; 19] = [
    b"pas", b"secr", b"cred", b"onn", b"tok", b"key", b"pw", b"auth", b"bea", b"dsn", b"jwt",
    b"pat", b"psk", b"salt", b"sig", b"coo", b"fied", b"mman", b"cmd",
];

/// The tables of a shift-or search for all [`STEMS`] at once. Each letter of a stem has a bit.
struct StemSearch {
    /// For each byte, the letters that it is not.
    mismatches: [u64; 256],
    first_letters: u64,
    last_letters: u64,
}

static STEM_SEARCH: StemSearch = {
    let mut search = StemSearch { mismatches: [u64::MAX; 256], first_letters: 0, last_letters: 0 };
    let (mut stem, mut bit) = (0, 0);
    while stem < STEMS.len() {
        search.first_letters |= 1 << bit;
        let mut at = 0;
        while at < STEMS[stem].len() {
            let letter = STEMS[stem][at];
            search.mismatches[letter as usize] &= !(1 << bit);
            search.mismatches[letter.to_ascii_uppercase() as usize] &= !(1 << bit);
            (at, bit) = (at + 1, bit + 1);
        }
        search.last_letters |= 1 << (bit - 1);
        stem += 1;
    }
    search
};

/// The offset past the first of the [`STEMS`]. Most names are too short to repay a regex's start.
#[inline]
pub fn find_stem(text: &[u8]) -> Option<usize> {
    let StemSearch { mismatches, last_letters, first_letters } = &STEM_SEARCH;
    let mut failed = u64::MAX;
    let last = text.iter().position(|&byte| {
        failed = (failed << 1) & !first_letters | mismatches[usize::from(byte)];
        !failed & last_letters != 0
    });
    last.map(|at| at + 1)
}

/// What the name of a flag, a header or a setting says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameHint {
    Other,
    /// A name such as `key`. Its value is removed only if it looks random.
    Ambiguous,
    /// A name that would count as a credential's in `env`.
    Likely,
    /// A name such as `dbPassword`, which counts even in an annotation or a custom resource.
    Certain,
}

/// Judges the name of a flag or a setting. Those use the words of credentials for much else, so
/// this has more exceptions than [`is_credential_text`].
pub fn of_setting(name: &[u8]) -> NameHint {
    static ABOUT: LazyRegex = lazy_regex!(
        r"(?ix-u)
              ( files? | path | dir | directory | names? | namespace | refs? | arn | url | uri | endpoint
              | host | [_.-]port | enabled | disabled | required | type | mode | method | provider
              | length | ttl | timeout | expiry | expiration | seconds | stdin | header | prefix | size
              | format | algorithm | interval | duration | period | class | policy | issuer | audiences?
              | user | command | cmd | script | helper | kubeconfig | version | selector | location
              | \. (sh|bash|py|js|rb|pl|lua|ps1)
              ) $
            | (proxy|cgi|wsgi|grpc)_pass $ | (by|com)pass $ | ^ (old)?pwd $ | pullsecrets? $ | ^ nopasswd $"
    );
    static AMBIGUOUS: LazyRegex = lazy_regex!(
        r"(?x-u) ^ [kK]eys? $
            | (?i: (topology|label|annotation|taint|sort|partition|primary|foreign|public|routing|cache
                   |time|log|message|tag|hash|group|lock|host|existing\w*) [_.-]? keys? $ )
            | (?i: existing [_.-]? secret $ )"
    );
    static CERTAIN: LazyRegex = lazy_regex!(
        r"(?ix-u)
            ( passw(or)?d | passphrase | token | requirepass | masterauth | auth_pass
            | (api|access|secret|private|license|encryption|signing) [_.-]? key
            | (client|api|app|shared) [_.-]? secret
            ) $"
    );
    if find_stem(name).is_none() {
        NameHint::Other
    } else if ABOUT.is_match(name) {
        // The shell's own variables are in capitals.
        if matches!(name, b"pwd" | b"Pwd") { NameHint::Likely } else { NameHint::Other }
    } else if CERTAIN.is_match(name) {
        NameHint::Certain
    } else if AMBIGUOUS.is_match(name) {
        NameHint::Ambiguous
    } else if CREDENTIAL.is_match(name) {
        NameHint::Likely
    } else {
        NameHint::Other
    }
}

/// Whether a flag such as `--no-password` takes no value, so that the next word is unrelated.
pub fn is_switch(flag: &[u8]) -> bool {
    static SWITCH: LazyRegex = lazy_regex!(
        r"(?-u)^-+(no|enable|disable|use|ask|skip|with|without|allow|require|show|print)-"
    );
    SWITCH.is_match(flag)
}

/// Whether a parameter of a URL or a connection string is a credential, such as `sig`, although its
/// name would not count elsewhere.
pub fn is_signature(name: &[u8]) -> bool {
    static SIGNATURE: LazyRegex = lazy_regex!(r"(?i-u)^(sig|pwd)$|signature$");
    SIGNATURE.is_match(name)
}

/// Whether the one word before a URL's `@` is a token, and not an account's or a container's name.
pub fn is_token_in_url(scheme: &[u8], word: &[u8]) -> bool {
    static NAMES_ACCOUNT: LazyRegex = lazy_regex!(
        r"(?i-u)ssh|s?ftps?$|rsync|postgres|mysql|mariadb|mongodb|abfs|wasb|docker|oci$"
    );
    word != b"git" && !NAMES_ACCOUNT.is_match(scheme)
}

pub fn is_credential(name: Value) -> bool {
    name.as_bytes().is_some_and(|name| is_credential_text(&name))
}

pub fn is_credential_text(name: &[u8]) -> bool {
    find_stem(name).is_some() && CREDENTIAL.is_match(name) && !ABOUT_CREDENTIAL.is_match(name)
}

/// Whether a value is a credential whatever its name, as that of `DATABASE_URL` can be.
pub fn holds_credential(value: Value) -> bool {
    value.as_bytes().is_some_and(|text| text_holds_credential(&text))
}

/// Whether there is a URL or a connection string in `text` that has a password or a token.
pub fn text_holds_credential(text: &[u8]) -> bool {
    text.contains(&b'@') && has_login(text) || text.contains(&b'=') && has_parameter(text)
}

fn has_login(text: &[u8]) -> bool {
    static WITH_PASSWORD: LazyRegex = lazy_regex!(
        r#"(?x-u)
              :// [^/@:\s]* : ( [^/@\s]+ | [^\d\s"][^@\s"]* ) @  # Digits before a slash are a port.
            | (^|[\s"'=]) [\w.-]+ : \S+ @ ( \w*\( | / )         # Go's driver for MySQL has these.
            | (^|[\s"'=]) [\w.-]+ : [^/\s]+ @ [\w.-]+ ( / | :\d{2,5} ($|[/?"'\s\\]) )
            | jdbc:oracle:\w+: \w+ / \S+ @"#
    );
    static ONE_WORD: LazyRegex = lazy_regex!(r"(?-u)([\w+.-]+)://([^/@:?#\s]+):?@");
    WITH_PASSWORD.is_match(text)
        || ONE_WORD.captures_iter(text).any(|url| is_token_in_url(&url[1], &url[2]))
}

/// Whether `text` has a parameter such as `?token=`, `;AccountKey=` or ` password=`. After a space,
/// `key=` does not count, since it is more often a flag or a label.
fn has_parameter(text: &[u8]) -> bool {
    static PARAMETER: LazyRegex = lazy_regex!(
        r#"(?ix-u)
              [?&;] \s* (?<name>[\w.-]+) \s* = \s* [^&;\s]
            | (^|[\s"',]) (?<password> [\w.-]* (passw(or)?d|pwd) ) = [^&;\s]"#
    );
    PARAMETER.captures_iter(text).any(|found| match found.name("name") {
        Some(name) => is_credential_text(name.as_bytes()) || is_signature(name.as_bytes()),
        None => found["password"] != *b"PWD",
    })
}

#[cfg(test)]
mod tests {
    use super::{is_credential_text, text_holds_credential};

    #[test]
    fn values_are_judged_by_their_logins_and_parameters() {
        let credentials = "redis://:pw@cache postgres://app:p/w@db https://TOKEN@host/repo.git \
            https://TOKEN:@host nats://TOKEN@queue user:pw@tcp(db)/x user:p@w@unix(/run/db)/x \
            user:pw@/x user:pw@db:3306/x jdbc:oracle:thin:app/pw@db jdbc:mysql://db/x?password=pw \
            https://host/?a=1&access_token=t https://host/?sv=1&sig=s Server=db;Pwd=pw \
            AccountName=a;AccountKey=k -Ddb.password=pw";
        for value in credentials.split_whitespace().chain(["host=db password=pw"]) {
            assert!(text_holds_credential(value.as_bytes()), "{value}");
        }
        let others = "https://host:8443/a@b ssh://deploy@host git@host:repo.git postgres://app@db/x \
            nginx:1.27@sha256:1234abcd user:alice@example.com mailto:a@example.com key=value \
            https://host/?timeout=10s&password= https://host/?token_type=bearer PWD=/home \
            --tls-key=/etc/tls/key.pem --password-file=/etc/pw abfss://logs@account.example.com";
        for value in others.split_whitespace() {
            assert!(!text_holds_credential(value.as_bytes()), "{value}");
        }
    }

    #[test]
    fn names_are_judged_by_their_words() {
        let credentials = "PGPASSWORD db.passwd MYSQL_PWD SMTP_PASS AWS_SECRET_ACCESS_KEY apiKey \
            API_KEY_2 GITHUB_TOKEN authTokenValue GH_PAT BASIC_AUTH SENTRY_DSN ConnectionStrings__Db";
        for name in credentials.split_whitespace() {
            assert!(is_credential_text(name.as_bytes()), "{name}");
        }
        let others = "PATH PWD LOG_LEVEL AUTHOR AUTH_URL TOKENIZER KEYCLOAK_REALM PASSENGER_ENV \
            PASSWORD_FILE SECRET_NAME TOKEN_TTL COMPAT";
        for name in others.split_whitespace() {
            assert!(!is_credential_text(name.as_bytes()), "{name}");
        }
    }
}
