//! The `WWW-Authenticate` header.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let header = header.trim();
        let (scheme, rest) = header.split_once(' ').unwrap_or((header, ""));
        let parameter = |wanted: &str| {
            parameters(rest).find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
        };
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameter("realm")?,
                service: parameter("service"),
                scope: parameter("scope").filter(|scope| !scope.trim().is_empty()),
            }),
            _ => None,
        }
    }
}

fn parameters(mut rest: &str) -> impl Iterator<Item = (&str, String)> {
    std::iter::from_fn(move || {
        let (name, after) = rest.split_once('=')?;
        let mut characters = after.trim_start().chars();
        let (mut value, mut quoted) = (String::new(), false);
        while let Some(character) = characters.next() {
            match character {
                '"' => quoted = !quoted,
                '\\' if quoted => value.extend(characters.next()),
                ',' if !quoted => break,
                ' ' if !quoted => {}
                _ => value.push(character),
            }
        }
        rest = characters.as_str();
        Some((name.trim(), value))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    #[test]
    fn reads_the_forms_that_registries_send() {
        assert_eq!(Challenge::parse(r#"Basic realm="x""#), Some(Challenge::Basic));
        assert_eq!(
            Challenge::parse(r#"bearer scope="repository:a:pull,push", Realm="https://a/token", service=a"#),
            Some(Challenge::Bearer {
                realm: "https://a/token".into(),
                service: Some("a".into()),
                scope: Some("repository:a:pull,push".into())
            })
        );
        assert_eq!(Challenge::parse("Bearer"), None);
        assert_eq!(Challenge::parse("Negotiate"), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_quoted_realm_reads_back(realm in r#"[a-c ,="\\é]{0,12}"#, tail in ".{0,12}") {
            let quoted = realm.replace('\\', r"\\").replace('"', "\\\"");
            let read = Challenge::parse(&format!("Bearer realm=\"{quoted}\",{tail}"));
            let same = matches!(&read, Some(Challenge::Bearer { realm: found, .. }) if *found == realm);
            prop_assert!(same, "{read:?}");
        }
    }
}
