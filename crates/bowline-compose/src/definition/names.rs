//! The syntax of the names in a definition.

use bowline_core::dns::is_label;

use super::reader::Naming;

const MAX_LABEL: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

const RESERVED: &str = "apiVersion context dependency dependencies each externalRef externalReference \
    externalRefs externalReferences graph instance item items kind kro metadata namespace object resource \
    resourcegraphdefinition resourceGraphDefinition resources root runtime schema self serviceAccountName spec \
    status this variables vars version true false null in as break const continue else for function if import \
    let loop package return var void while";

pub(super) const NAME: Naming =
    Naming { noun: "name", rule: "use lower-case letters, digits, `-` and `.`", accepts: is_subdomain };

pub(super) const GROUP: Naming = Naming {
    noun: "API group",
    rule: "use a lower-case domain name with a dot in it, such as `apps.example.com`",
    accepts: |text| is_subdomain(text) && text.contains('.'),
};

pub(super) const VERSION: Naming = Naming {
    noun: "version",
    rule: "use a bare version such as `v1` or `v1alpha1`; the group goes in `group`",
    accepts: is_version,
};

pub(super) const KIND: Naming = Naming {
    noun: "kind",
    rule: "use up to 63 letters and digits, starting with a capital, such as `WebApp`",
    accepts: |text| text.len() <= MAX_LABEL && is_word(text, char::is_ascii_uppercase),
};

pub(super) const ALIAS: Naming = Naming {
    noun: "short name or category",
    rule: "use up to 63 lower-case letters, digits and `-`, starting with a letter",
    accepts: |text| text.len() <= MAX_LABEL && is_label(text) && text.starts_with(char::is_alphabetic),
};

pub(super) const ID: Naming = Naming {
    noun: "id",
    rule: "use letters and digits, starting in lower case, such as `webService`",
    accepts: |text| is_word(text, char::is_ascii_lowercase),
};

pub(super) const API_VERSION: Naming = Naming {
    noun: "apiVersion",
    rule: "write `group/version`, such as `apps/v1`, or `v1` for the core group",
    accepts: |text| match text.split_once('/') {
        Some((group, version)) => is_subdomain(group) && is_label(version),
        None => is_label(text),
    },
};

/// Whether kro refuses the word as an id.
pub fn is_reserved(word: &str) -> bool {
    RESERVED.split(' ').any(|reserved| reserved == word)
}

fn is_word(text: &str, starts: fn(&char) -> bool) -> bool {
    text.starts_with(|first| starts(&first)) && text.chars().all(|letter| letter.is_ascii_alphanumeric())
}

pub(crate) fn is_subdomain(text: &str) -> bool {
    text.len() <= MAX_SUBDOMAIN && text.split('.').all(is_label)
}

fn is_version(text: &str) -> bool {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit());
    text.strip_prefix('v').is_some_and(|rest| match rest.split_once("alpha").or(rest.split_once("beta")) {
        Some((major, minor)) => is_number(major) && is_number(minor),
        None => is_number(rest),
    })
}
