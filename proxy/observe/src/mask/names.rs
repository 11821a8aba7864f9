//! Which names hold secrets: of headers, flags, variables and JSON keys alike.

/// A shorter value would match ordinary words.
pub const MIN_SECRET_BYTES: usize = 4;

const ENDINGS: &[&str] = &[
    "accesskey",
    "accesskeyid",
    "apikey",
    "apikeys",
    "assertion",
    "auth",
    "authorization",
    "bearer",
    "codeverifier",
    "connectionstring",
    "cookie",
    "credential",
    "credentials",
    "dpop",
    "dsn",
    "encryptionkey",
    "inputresponses",
    "jwt",
    "licensekey",
    "passphrase",
    "passwd",
    "password",
    "passwords",
    "privatekey",
    "requeststate",
    "secret",
    "secretkey",
    "secrets",
    "sessionid",
    "signature",
    "signingkey",
    "subscriptionkey",
    "token",
];
const SHORT_FORMS: &[&str] = &["pass", "pat", "pw", "pwd"];
/// These tell only as a name's last word.
const LAST_WORDS: &[&str] = &["session", "sid", "sig"];
/// These end like secrets and are protocol plumbing.
const HARMLESS: &[&str] = &["progresstoken", "pagetoken", "nexttoken", "unexpectedtoken"];
/// After a telling word, these make the name one of something about the secret, as in `TOKEN_URL`.
const ABOUT: &[&str] = &[
    "algorithm",
    "audience",
    "count",
    "dir",
    "disabled",
    "domain",
    "enabled",
    "endpoint",
    "error",
    "expired",
    "expires",
    "expiry",
    "failed",
    "file",
    "format",
    "host",
    "id",
    "invalid",
    "issuer",
    "length",
    "limit",
    "method",
    "missing",
    "mode",
    "name",
    "path",
    "port",
    "provider",
    "rate",
    "required",
    "scheme",
    "scope",
    "scopes",
    "sock",
    "through",
    "timeout",
    "ttl",
    "type",
    "uri",
    "url",
    "usage",
    "version",
];
/// Default passwords and users. Wherever else they stand, they are only words.
const STOCK_WORDS: &[&str] = &[
    "database",
    "disabled",
    "localhost",
    "password",
    "postgres",
    "postgresql",
    "readonly",
    "required",
];

/// Parted by anything but letters, and where a capital follows a small letter.
fn words(name: &str) -> Vec<&[u8]> {
    let parts = name.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    let is_one_word =
        |left: &u8, right: &u8| left.is_ascii_uppercase() || right.is_ascii_lowercase();
    parts.flat_map(|part| part.chunk_by(is_one_word)).collect()
}

/// The telling word may stand anywhere: `API_KEY`, `API_KEY_PROD`, `dbPasswordRo`.
pub fn is_sensitive_name(name: &str) -> bool {
    let is_among =
        |word: &[u8], list: &[&str]| list.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
    let (words, mut letters) = (words(name), String::new());
    words.iter().enumerate().any(|(place, word)| {
        letters.extend(word.iter().map(|byte| char::from(byte.to_ascii_lowercase())));
        let ends_with_any = |endings: &[&str]| endings.iter().any(|it| letters.ends_with(it));
        let later = &words[place + 1..];
        // A lone `key` is usually a map's. `STRIPE_KEY` and `x-functions-key` are not.
        let is_named_key =
            place > 0 && is_among(word, &["key"]) && (*word == b"KEY" || name.contains('-'));
        let is_telling = ends_with_any(ENDINGS)
            || is_named_key
            || is_among(word, SHORT_FORMS) && (place > 0 || later.is_empty())
            || is_among(word, LAST_WORDS) && later.is_empty();
        is_telling && !ends_with_any(HARMLESS) && !later.iter().any(|it| is_among(it, ABOUT))
    })
}

/// Whether a secret is unlikely to stand in a text by chance.
pub(super) fn is_distinctive(secret: &str) -> bool {
    secret.len() >= 8 && !STOCK_WORDS.contains(&secret)
}

/// Whether a shorter secret is unlikely to be a whole word of a text by chance, as `hunter2` is. A
/// variable with a secret's name may hold a mere setting, such as `oauth2`.
pub(super) fn is_distinctive_word(secret: &str) -> bool {
    const SETTINGS: [&str; 7] =
        ["aes128", "aes256", "base64", "latin1", "oauth2", "sha256", "utf8mb4"];
    let is_mixed = secret.contains(char::is_alphabetic) && secret.contains(char::is_numeric);
    secret.len() >= 6 && is_mixed && !SETTINGS.contains(&&*secret.to_lowercase())
}
