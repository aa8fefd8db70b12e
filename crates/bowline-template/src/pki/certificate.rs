//! Issuing certificates with the fields and extensions that Helm's have.
//!
//! The DER is written here so that an issuer's name is copied byte for byte: a name that is parsed and
//! written again can lose repeated attributes, and the chain then fails to verify.

use std::net::IpAddr;

use x509_parser::extensions::ParsedExtension;
use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_PRINTABLESTRING, TAG_UTCTIME, TAG_UTF8STRING};
use yasna::{DERWriter, DERWriterSeq, Tag, construct_der};

use super::{PkiError, PrivateKey, from_pem, to_pem};
use crate::time::{Time, Zone};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const ALTERNATIVE_NAMES: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AND_CLIENT: [&[u64]; 2] = [&[1, 3, 6, 1, 5, 5, 7, 3, 1], &[1, 3, 6, 1, 5, 5, 7, 3, 2]];

/// What a certificate takes from that of the authority which signs it.
pub struct Issuer {
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    public_key: Vec<u8>,
}

impl Issuer {
    pub fn from_pem(text: &[u8]) -> Result<Self, PkiError> {
        let block = from_pem("certificate", text)?;
        let (_, certificate) =
            x509_parser::parse_x509_certificate(block.contents()).map_err(|_| PkiError::Certificate)?;
        let key_id =
            certificate.extensions().iter().find_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
                _ => None,
            });
        let public_key = certificate.public_key().subject_public_key.data.to_vec();
        Ok(Self { name: certificate.subject().as_raw().to_vec(), key_id, public_key })
    }
}

/// What a certificate says.
pub struct Profile {
    pub serial: [u8; 16],
    pub common_name: String,
    pub dns_names: Vec<String>,
    pub addresses: Vec<IpAddr>,
    pub validity: [Time; 2],
    pub is_authority: bool,
}

impl Profile {
    /// The certificate for `key` in PEM form, signed by that key itself.
    pub fn self_signed(&self, key: &PrivateKey) -> Result<String, PkiError> {
        self.signed(
            key,
            &Issuer { name: self.name(), key_id: None, public_key: key.public_key().to_vec() },
            key,
        )
    }

    pub fn signed(
        &self,
        key: &PrivateKey,
        issuer: &Issuer,
        issuer_key: &PrivateKey,
    ) -> Result<String, PkiError> {
        if issuer.public_key != issuer_key.public_key() {
            return Err(PkiError::KeyMismatch);
        }
        if let Some(name) = self.dns_names.iter().find(|name| !name.is_ascii()) {
            return Err(PkiError::DnsName(name.clone()));
        }
        let public_key_info = key.public_key_info()?;
        let body = sequence(|fields| {
            fields.next().write_tagged(Tag::context(0), |version| version.write_u8(2));
            fields.next().write_bigint_bytes(&self.serial, true);
            issuer_key.write_signature_algorithm(fields.next());
            fields.next().write_der(&issuer.name);
            fields
                .next()
                .write_sequence(|ends| self.validity.iter().for_each(|time| write_time(ends.next(), time)));
            fields.next().write_der(&self.name());
            fields.next().write_der(public_key_info.as_ref());
            fields.next().write_tagged(Tag::context(3), |der| {
                der.write_sequence(|list| self.write_extensions(list, key, issuer));
            });
        });
        let signature = issuer_key.sign(&body)?;
        let certificate = sequence(|fields| {
            fields.next().write_der(&body);
            issuer_key.write_signature_algorithm(fields.next());
            fields.next().write_bitvec_bytes(&signature, signature.len() * 8);
        });
        Ok(to_pem("CERTIFICATE", &certificate))
    }

    fn name(&self) -> Vec<u8> {
        let text = self.common_name.as_bytes();
        let is_printable =
            text.iter().all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(byte));
        let attribute = sequence(|fields| {
            write_identifier(fields.next(), COMMON_NAME);
            write_primitive(
                fields.next(),
                if is_printable { TAG_PRINTABLESTRING } else { TAG_UTF8STRING },
                text,
            );
        });
        sequence(|names| {
            if !text.is_empty() {
                names.next().write_set(|attributes| attributes.next().write_der(&attribute));
            }
        })
    }

    fn write_extensions(&self, list: &mut DERWriterSeq<'_>, key: &PrivateKey, issuer: &Issuer) {
        let mut add =
            |identifier, critical, value: Vec<u8>| write_extension(list.next(), identifier, critical, &value);
        // Signing and key encipherment; for an authority also the signing of certificates.
        let (usage, bits) = if self.is_authority { (0b1010_0100, 6) } else { (0b1010_0000, 3) };
        add(KEY_USAGE, true, construct_der(|der| der.write_bitvec_bytes(&[usage], bits)));
        add(
            EXTENDED_KEY_USAGE,
            false,
            sequence(|uses| SERVER_AND_CLIENT.iter().for_each(|it| write_identifier(uses.next(), it))),
        );
        add(BASIC_CONSTRAINTS, true, sequence(|fields| write_flag(fields, self.is_authority)));
        if self.is_authority {
            let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, key.public_key());
            add(SUBJECT_KEY_ID, false, construct_der(|der| der.write_bytes(&digest.as_ref()[..20])));
        }
        if let Some(id) = issuer.key_id.as_ref().filter(|_| issuer.name != self.name()) {
            add(
                AUTHORITY_KEY_ID,
                false,
                sequence(|fields| write_primitive(fields.next(), Tag::context(0), id)),
            );
        }
        if !self.dns_names.is_empty() || !self.addresses.is_empty() {
            add(
                ALTERNATIVE_NAMES,
                self.common_name.is_empty(),
                sequence(|names| self.write_alternative_names(names)),
            );
        }
    }

    fn write_alternative_names(&self, names: &mut DERWriterSeq<'_>) {
        for name in &self.dns_names {
            write_primitive(names.next(), Tag::context(2), name.as_bytes());
        }
        for address in &self.addresses {
            match address.to_canonical() {
                IpAddr::V4(address) => write_primitive(names.next(), Tag::context(7), &address.octets()),
                IpAddr::V6(address) => write_primitive(names.next(), Tag::context(7), &address.octets()),
            }
        }
    }
}

fn sequence(write: impl FnOnce(&mut DERWriterSeq<'_>)) -> Vec<u8> {
    construct_der(|der| der.write_sequence(write))
}

fn write_identifier(der: DERWriter<'_>, identifier: &[u64]) {
    der.write_oid(&ObjectIdentifier::from_slice(identifier));
}

fn write_primitive(der: DERWriter<'_>, tag: Tag, bytes: &[u8]) {
    der.write_tagged_der(&TaggedDerValue::from_tag_and_bytes(tag, bytes.to_vec()));
}

/// A boolean that is left out when false.
fn write_flag(fields: &mut DERWriterSeq<'_>, flag: bool) {
    if flag {
        fields.next().write_bool(true);
    }
}

fn write_extension(der: DERWriter<'_>, identifier: &[u64], critical: bool, value: &[u8]) {
    der.write_sequence(|fields| {
        write_identifier(fields.next(), identifier);
        write_flag(fields, critical);
        fields.next().write_bytes(value);
    });
}

fn write_time(der: DERWriter<'_>, time: &Time) {
    let time = time.in_zone(Zone::UTC);
    let (tag, layout) = match time.reading().year {
        1950..2050 => (TAG_UTCTIME, "060102150405Z"),
        _ => (TAG_GENERALIZEDTIME, "20060102150405Z"),
    };
    write_primitive(der, tag, time.format(layout).as_bytes());
}
