//! Which environment variables hold credentials.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::json::Value;

static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?ix-u)
          passw(or)?d | passphrase | secret | credential | conn(ection)?[_.-]?str
        | ( tokens? | keys? | pass | .pwd
          | (^|[^a-z]) (auth|authorization|bearer|creds?|dsn|jwt|pat|pw|psk|salt)
          )
          ( $ | [^a-z] | (?-i:[A-Z][a-z]) )  # The word ends here, in SNAKE_CASE or camelCase.",
    )
});

/// Names such as `TOKEN_FILE` say where a credential is or how it is used.
static ABOUT_CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?ix-u)
        [_.-] ( file | path | dir | name | namespace | ref | arn | url | uri | endpoint | host | port
              | enabled | disabled | required | type | mode | method | provider | length | ttl
              | timeout | expiry | seconds
              ) $",
    )
});

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}

pub fn is_credential(name: Value) -> bool {
    name.as_bytes().is_some_and(|name| is_credential_text(&name))
}

pub fn is_credential_text(name: &[u8]) -> bool {
    CREDENTIAL.is_match(name) && !ABOUT_CREDENTIAL.is_match(name)
}

/// `DATABASE_URL` and its like are credentials only by their value.
pub fn holds_credential(value: Value) -> bool {
    value.as_bytes().is_some_and(|text| text_holds_credential(&text))
}

/// Whether there is a URL or a connection string in `text` that has a password or a token.
pub fn text_holds_credential(text: &[u8]) -> bool {
    text.contains(&b'@') && has_login(text) || text.contains(&b'=') && has_parameter(text)
}

fn has_login(text: &[u8]) -> bool {
    static WITH_PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?x-u)
              :// [^/@:\s]* : ( [^/@\s]+ | [^\d\s"][^@\s"]* ) @  # Digits before a slash are a port.
            | (^|[\s"'=]) [\w.-]+ : \S+ @ ( \w*\( | / )         # Go's driver for MySQL has these.
            | (^|[\s"'=]) [\w.-]+ : [^/\s]+ @ [\w.-]+ ( / | :\d{2,5} ($|[/?"'\s\\]) )
            | jdbc:oracle:\w+: \w+ / \S+ @"#,
        )
    });
    static ONE_WORD: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?-u)([\w+.-]+)://([^/@:?#\s]+):?@"));
    // With these, the word before the @ is an account's or a container's name. Else it is a token.
    static NAMES_ACCOUNT: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"(?i-u)ssh|s?ftps?$|rsync|postgres|mysql|mariadb|mongodb|abfs|wasb|docker|oci$")
    });
    WITH_PASSWORD.is_match(text)
        || ONE_WORD
            .captures_iter(text)
            .any(|url| url[2] != *b"git" && !NAMES_ACCOUNT.is_match(&url[1]))
}

/// `?token=`, `;AccountKey=`, or ` password=`. After a space, `key=` is more often a flag or a label.
fn has_parameter(text: &[u8]) -> bool {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r#"(?ix-u)
              [?&;] \s* (?<name>[\w.-]+) \s* = \s* [^&;\s]
            | (^|[\s"',]) (?<password> [\w.-]* (passw(or)?d|pwd) ) = [^&;\s]"#,
        )
    });
    static SIGNATURE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i-u)^(sig|pwd)$|signature$"));
    PARAMETER.captures_iter(text).any(|found| match found.name("name") {
        Some(name) => is_credential_text(name.as_bytes()) || SIGNATURE.is_match(name.as_bytes()),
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
