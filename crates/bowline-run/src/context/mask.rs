//! Masking secret values wherever they turn up in text.

use std::collections::HashSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_core::Diagnostic;
use bowline_core::secret::MASK;

/// A shorter text occurs by chance so often that masking it would garble messages and give it away.
const SHORTEST: usize = 4;
/// Where a value has lost its origin, only its name can tell that it is a secret.
const TELLING_WORDS: [&str; 6] = ["passw", "secret", "token", "credential", "apikey", "privatekey"];

#[derive(Default)]
pub(crate) struct Masker {
    secrets: HashSet<String>,
    /// The forms that no batch has yet.
    new_forms: Vec<String>,
    /// Each is less than half the size of the one before, so a secret that arrives between two events does not have
    /// the matcher of all the others built again.
    batches: Vec<Batch>,
}

struct Batch {
    forms: Vec<String>,
    matcher: Option<AhoCorasick>,
}

impl Masker {
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST && self.secrets.insert(secret.to_owned()) {
            self.new_forms.extend(forms_of(secret).into_iter().filter(|form| form.len() >= SHORTEST));
        }
    }

    /// Each value of a Secret as its author wrote it, which may be of the wrong type or not be base64.
    pub(crate) fn add_contents(&mut self, secret: &serde_json::Value) {
        let mut pending = vec![&secret["data"], &secret["stringData"]];
        while let Some(value) = pending.pop() {
            match value {
                serde_json::Value::Object(fields) => pending.extend(fields.values()),
                serde_json::Value::Array(items) => pending.extend(items),
                serde_json::Value::Number(number) => self.add(&number.to_string()),
                serde_json::Value::String(text) => {
                    self.add(text);
                    self.add(&String::from_utf8_lossy(&BASE64_STANDARD.decode(text).unwrap_or_default()));
                }
                _ => {}
            }
        }
    }

    pub(crate) fn mask(&mut self, text: &str) -> String {
        self.catch_up();
        self.rewrite(text)
    }

    pub(crate) fn masked(&mut self, error: Diagnostic) -> Diagnostic {
        self.catch_up();
        error.map_text(|text| self.rewrite(text))
    }

    fn catch_up(&mut self) {
        let mut forms = std::mem::take(&mut self.new_forms);
        if forms.is_empty() {
            return;
        }
        while let Some(small) = self.batches.pop_if(|last| last.forms.len() <= 2 * forms.len()) {
            forms.extend(small.forms);
        }
        forms.sort_unstable();
        forms.dedup();
        self.batches.push(Batch { matcher: AhoCorasick::new(&forms).ok(), forms });
    }

    fn rewrite(&self, text: &str) -> String {
        let mut found: Vec<Range<usize>> = Vec::new();
        for batch in &self.batches {
            let Some(matcher) = &batch.matcher else { return MASK.to_owned() };
            found.extend(matcher.find_overlapping_iter(text).map(|found| found.range()));
        }
        found.sort_by_key(|range| range.start);
        let (mut masked, mut done) = (String::new(), 0);
        for range in found {
            if range.start >= done {
                masked.extend([&text[done..range.start], MASK]);
            }
            done = done.max(range.end);
        }
        masked + &text[done..]
    }
}

pub(crate) fn is_telling(name: &str) -> bool {
    let name = name.to_lowercase().replace(['_', '-'], "");
    TELLING_WORDS.iter().any(|word| name.contains(word))
        && !name.ends_with("name")
        && !name.starts_with("checksum/")
}

/// Whether an entry of a Secret is worth masking however short it is. A plain word or number turns up by chance.
pub(crate) fn is_plainly_a_password(key: &str, value: &str) -> bool {
    let is_plain = value.chars().all(|c| c.is_ascii_lowercase()) || value.chars().all(|c| c.is_ascii_digit());
    is_telling(key) && !is_plain
}

/// The secret as it is, line by line, quoted, escaped for a URL, and inside base64.
fn forms_of(secret: &str) -> Vec<String> {
    let json = serde_json::Value::from(secret).to_string();
    let quoted = json[1..json.len() - 1].to_owned();
    let go_json = quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    let for_url = secret.bytes().map(|byte| match byte {
        b' ' => "+".to_owned(),
        _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    let whole = [
        secret.to_owned(),
        quoted,
        go_json,
        secret.replace('\'', "''"),
        for_url.collect(),
        BASE64_STANDARD.encode(secret),
    ];
    let lines = secret.lines().map(|line| line.trim().to_owned());
    whole.into_iter().chain(lines).chain((0..3).map(|offset| base64_core(secret, offset))).collect()
}

/// The characters that the secret alone decides when it starts `offset` bytes into a group of three.
fn base64_core(secret: &str, offset: usize) -> String {
    let bytes = [&vec![0; offset], secret.as_bytes()].concat();
    let encoded = BASE64_STANDARD.encode(&bytes);
    encoded.get((offset * 4).div_ceil(3)..bytes.len() * 4 / 3).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masker(secrets: &[&str]) -> Masker {
        let mut masker = Masker::default();
        secrets.iter().for_each(|secret| masker.add(secret));
        masker
    }

    #[test]
    fn overlapping_secrets_leave_no_part_showing() {
        assert_eq!(masker(&["abcdef", "defghi", "x"]).mask("x abcdefghi, abcdef"), "x ***, ***");
    }

    #[test]
    fn a_line_of_one_secret_has_all_its_forms_once_it_is_a_secret_itself() {
        assert_eq!(masker(&["first\np@ss word", "p@ss word"]).mask("p%40ss+word"), MASK);
    }

    #[test]
    fn secrets_that_arrive_between_events_share_few_matchers() {
        let (mut masker, secret) = (Masker::default(), |number: usize| format!("pw-{number:04}"));
        for number in 0..200 {
            masker.add(&secret(number));
            assert_eq!(masker.mask(&format!("{} {}", secret(number / 2), secret(number))), "*** ***");
            assert!(masker.batches.len() <= 9);
        }
    }

    #[test]
    fn encoded_forms_are_masked() {
        let mut masker = masker(&["hunter\"2 é\nsecond line"]);
        assert_eq!(masker.mask(r#"got "hunter\"2 é\nsecond line""#), r#"got "***""#);
        assert_eq!(masker.mask("  second line"), "  ***");
        assert_eq!(masker.mask("p=hunter%222+%C3%A9%0Asecond+line"), "p=***");
        for prefix in ["user:", "admin:", "someone:", "reader:"] {
            let masked = masker.mask(&BASE64_STANDARD.encode(format!("{prefix}hunter\"2 é\nsecond line!")));
            assert!(masked.contains(MASK) && masked.len() < prefix.len() + 14, "{masked}");
        }
    }
}
