//! OpenPGP's forms as text: armored blocks, and messages that are signed in clear (RFC 9580, sections 6 and 7).

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

const BEGIN: &str = "-----BEGIN PGP ";
const MESSAGE: &str = "-----BEGIN PGP SIGNED MESSAGE-----";
const SIGNATURE: &str = "-----BEGIN PGP SIGNATURE-----";

/// A message that is signed in clear. Nothing outside what the signature covers is kept.
pub(super) struct Cleartext<'a> {
    /// Without their escapes, and without the spaces at their ends, which are not signed.
    pub lines: Vec<&'a str>,
    pub signature: Vec<u8>,
}

impl<'a> Cleartext<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut lines = text.lines().map(|line| line.trim_end_matches([' ', '\t', '\r']));
        lines.find(|line| *line == MESSAGE)?;
        lines.find(|line| line.is_empty())?;
        let signed = lines.by_ref().take_while(|line| *line != SIGNATURE);
        // An escaped empty line has just lost the space of its escape.
        let unescaped =
            signed.map(|line| if line == "-" { "" } else { line.strip_prefix("- ").unwrap_or(line) });
        Some(Self { lines: unescaped.collect(), signature: block(&mut lines)? })
    }
}

/// The content of all armored blocks in the text, one after the other.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    let mut lines = text.lines().map(str::trim);
    let mut bytes = Vec::new();
    while lines.any(|line| line.starts_with(BEGIN)) {
        bytes.extend(block(&mut lines)?);
    }
    Some(bytes)
}

/// Reads to the end of a block, past its headers and its optional checksum.
fn block<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Option<Vec<u8>> {
    let mut encoded = String::new();
    for line in lines {
        if line.starts_with("-----END PGP ") {
            return BASE64_STANDARD.decode(encoded).ok();
        }
        let is_checksum = line.starts_with('=') && line.len() == 5;
        if !line.contains(':') && !is_checksum {
            encoded.push_str(line);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_message_reads_back(
            lines in prop::collection::vec("([a: é-]{0,6}[aé-])?", 1..5),
            signature in prop::collection::vec(any::<u8>(), 1..80),
            line_end in "\r?\n",
            checksum in "(=abcd\n)?",
        ) {
            let escape = |line: &String| if line.starts_with('-') { format!("- {line} \n") } else { format!("{line}\n") };
            let body: String = lines.iter().map(escape).collect();
            let armored = format!(
                "{SIGNATURE}\nComment: a\n\n{}\n{checksum}-----END PGP SIGNATURE-----",
                BASE64_STANDARD.encode(&signature)
            );
            let text = format!("unsigned\n{MESSAGE}\nHash: SHA512\n\n{body}{armored}").replace('\n', &line_end);
            let read = Cleartext::parse(&text).unwrap();
            prop_assert_eq!(read.lines, lines);
            prop_assert_eq!(&read.signature, &signature);
            prop_assert_eq!(decode(&format!("{armored}\n{armored}")), Some(signature.repeat(2)));
            prop_assert!(Cleartext::parse(text.trim_end_matches("END PGP SIGNATURE-----")).is_none());
        }
    }
}
