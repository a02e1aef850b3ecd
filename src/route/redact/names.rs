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

pub const URL_WITH_PASSWORD: &str = r"(?-u)://[^/@:\s]*:[^/@\s]+@";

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
pub fn is_url_with_password(value: Value) -> bool {
    static URL: LazyLock<Regex> = LazyLock::new(|| regex(URL_WITH_PASSWORD));
    value.as_bytes().is_some_and(|text| text.contains(&b'@') && URL.is_match(&text))
}

#[cfg(test)]
mod tests {
    use super::is_credential_text;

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
