//! The OpenPGP packets that checking a signature needs: keys and signatures of version 4 (RFC 9580, section 5).

use aws_lc_rs::digest::{self, SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA384, SHA512};
use aws_lc_rs::signature::{self as algorithms, RsaPublicKeyComponents, UnparsedPublicKey};

use super::SignatureError;

pub(super) const SIGNATURE: u8 = 2;
pub(super) const SECRET_KEY: u8 = 5;
pub(super) const PUBLIC_KEY: u8 = 6;
pub(super) const SECRET_SUBKEY: u8 = 7;
pub(super) const PUBLIC_SUBKEY: u8 = 14;

const RSA: u8 = 1;
const RSA_SIGN_ONLY: u8 = 3;
const ECDSA: u8 = 19;
const EDDSA_LEGACY: u8 = 22;
const ED25519: u8 = 27;

const P256: &[u8] = b"\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x2b\x81\x04\x00\x22";
const P521: &[u8] = b"\x2b\x81\x04\x00\x23";
const CURVE_25519: &[u8] = b"\x2b\x06\x01\x04\x01\xda\x47\x0f\x01";

/// The last eight bytes of a key's fingerprint.
pub(super) type KeyId = u64;

/// What is left of some bytes. Each method gives `None` if they end too soon.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self, width: usize) -> Option<u64> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// As many bytes as a number of this width says.
    fn counted(&mut self, width: usize) -> Option<&'a [u8]> {
        let count = self.number(width)?;
        self.take(count.try_into().ok()?)
    }

    /// As many bytes as a length of one, two or five bytes says.
    fn measured(&mut self) -> Option<&'a [u8]> {
        match usize::from(self.byte()?) {
            short @ ..192 => self.take(short),
            255 => self.counted(4),
            first => {
                let second = usize::from(self.byte()?);
                self.take(((first - 192) << 8) + second + 192)
            }
        }
    }

    /// A multiprecision integer.
    fn integer(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8) as usize)
    }

    /// A multiprecision integer, with zeros in front to fill this many bytes.
    fn padded_integer(&mut self, width: usize) -> Option<Vec<u8>> {
        let integer = self.integer()?;
        Some([&vec![0; width.checked_sub(integer.len())?], integer].concat())
    }

    fn integer_pair(&mut self, width: usize) -> Option<Vec<u8>> {
        Some([self.padded_integer(width)?, self.padded_integer(width)?].concat())
    }
}

/// The type and the body of each packet. No key or signature comes in partial lengths.
pub(super) fn split(bytes: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut reader = Reader(bytes);
    let mut packets = Vec::new();
    while let Some(header) = reader.byte() {
        packets.push(match header >> 6 {
            0b11 => (header & 0x3f, reader.measured()?),
            0b10 if header & 3 < 3 => (header >> 2 & 0xf, reader.counted(1 << (header & 3))?),
            _ => return None,
        });
    }
    Some(packets)
}

/// A signature, with those of its subpackets that count here.
#[derive(Default)]
pub(super) struct Signature<'a> {
    pub kind: u8,
    pub issuer: Option<KeyId>,
    pub created: u64,
    /// In seconds, where zero means for ever.
    pub lifetime: u64,
    pub key_lifetime: u64,
    pub forbids_signing: bool,
    pub has_unknown_condition: bool,
    hash: u8,
    /// The start of the packet, which is signed after the message.
    hashed: &'a [u8],
    value: &'a [u8],
}

impl<'a> Signature<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let &[4, kind, _algorithm, hash] = reader.take(4)? else { return None };
        let (signed, unsigned) = (reader.counted(2)?, reader.counted(2)?);
        let _digest_prefix = reader.take(2)?;
        let hashed = body.get(..6 + signed.len())?;
        let mut signature = Self { kind, hash, hashed, value: reader.0, ..Self::default() };
        signature.read_subpackets(signed)?;
        // Anyone can change the others, so they may only say which key to try.
        let mut hints = Self::default();
        hints.read_subpackets(unsigned)?;
        signature.issuer = signature.issuer.or(hints.issuer);
        Some(signature)
    }

    fn read_subpackets(&mut self, area: &[u8]) -> Option<()> {
        let mut area = Reader(area);
        while !area.0.is_empty() {
            let mut content = Reader(area.measured()?);
            let kind = content.byte()?;
            match kind & 0x7f {
                2 => self.created = content.number(4)?,
                3 => self.lifetime = content.number(4)?,
                9 => self.key_lifetime = content.number(4)?,
                // The issuer's id, or its fingerprint.
                16 | 33 => self.issuer = Some(KeyId::from_be_bytes(*content.0.last_chunk()?)),
                27 => self.forbids_signing = content.byte().unwrap_or(0) & 2 == 0,
                _ => self.has_unknown_condition |= kind & 0x80 != 0,
            }
        }
        Some(())
    }
}

/// The public part of a key or a subkey.
pub(super) struct PublicKey {
    pub id: KeyId,
    pub created: u64,
    material: Material,
}

enum Material {
    Rsa {
        n: Vec<u8>,
        e: Vec<u8>,
    },
    Ecdsa {
        curve: Vec<u8>,
        point: Vec<u8>,
    },
    /// Its signatures are two integers.
    EdDsaLegacy(Vec<u8>),
    Ed25519(Vec<u8>),
    Other,
}

impl PublicKey {
    /// The packet of a secret key starts with that of its public key.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body);
        if reader.byte()? != 4 {
            return None;
        }
        let created = reader.number(4)?;
        let material = match reader.byte()? {
            RSA | RSA_SIGN_ONLY => Material::Rsa { n: reader.integer()?.into(), e: reader.integer()?.into() },
            ECDSA => Material::Ecdsa { curve: reader.counted(1)?.into(), point: reader.integer()?.into() },
            EDDSA_LEGACY => match (reader.counted(1)?, reader.integer()?) {
                (CURVE_25519, [0x40, point @ ..]) => Material::EdDsaLegacy(point.into()),
                _ => Material::Other,
            },
            ED25519 => Material::Ed25519(reader.take(32)?.into()),
            _ => {
                reader.0 = &[];
                Material::Other
            }
        };
        let public = &body[..body.len() - reader.0.len()];
        let length = u16::try_from(public.len()).ok()?.to_be_bytes();
        let fingerprint = digest::digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&[0x99], &length[..], public].concat());
        Some(Self { id: KeyId::from_be_bytes(*fingerprint.as_ref().last_chunk()?), created, material })
    }

    pub fn verify(&self, message: &[u8], signature: &Signature) -> Result<(), SignatureError> {
        let (hash, with_rsa) = match signature.hash {
            8 => (&SHA256, &algorithms::RSA_PKCS1_2048_8192_SHA256),
            9 => (&SHA384, &algorithms::RSA_PKCS1_2048_8192_SHA384),
            10 => (&SHA512, &algorithms::RSA_PKCS1_2048_8192_SHA512),
            _ => return Err(SignatureError::Unsupported("a weak or unknown hash")),
        };
        let length = (signature.hashed.len() as u32).to_be_bytes();
        let signed = [message, signature.hashed, &[4, 0xff], &length].concat();
        let digest = digest::digest(hash, &signed);
        let mut value = Reader(signature.value);
        let verdict = match &self.material {
            Material::Rsa { n, .. } if n.len() < 256 => {
                return Err(SignatureError::Unsupported("an RSA key of fewer than 2048 bits"));
            }
            Material::Rsa { n, e } => {
                let value = value.padded_integer(n.len()).ok_or(SignatureError::Malformed)?;
                RsaPublicKeyComponents { n, e }.verify(with_rsa, &signed, &value)
            }
            Material::Ecdsa { curve, point } => {
                let (algorithm, hash, width) = match curve.as_slice() {
                    P256 => (&algorithms::ECDSA_P256_SHA256_FIXED, &SHA256, 32),
                    P384 => (&algorithms::ECDSA_P384_SHA384_FIXED, &SHA384, 48),
                    P521 => (&algorithms::ECDSA_P521_SHA512_FIXED, &SHA512, 66),
                    _ => return Err(SignatureError::Unsupported("a curve that is not one of NIST's")),
                };
                // ECDSA uses as much of a digest as the curve has room for.
                let cut = digest.as_ref().get(..hash.output_len());
                let cut = cut.and_then(|cut| digest::Digest::import_less_safe(cut, hash).ok());
                let cut = cut.ok_or(SignatureError::Unsupported("a hash that is shorter than its curve"))?;
                let value = value.integer_pair(width).ok_or(SignatureError::Malformed)?;
                UnparsedPublicKey::new(algorithm, point).verify_digest(&cut, &value)
            }
            Material::EdDsaLegacy(point) => {
                let value = value.integer_pair(32).ok_or(SignatureError::Malformed)?;
                UnparsedPublicKey::new(&algorithms::ED25519, point).verify(digest.as_ref(), &value)
            }
            Material::Ed25519(point) => {
                UnparsedPublicKey::new(&algorithms::ED25519, point).verify(digest.as_ref(), signature.value)
            }
            Material::Other => return Err(SignatureError::Unsupported("a kind of key such as DSA")),
        };
        verdict.map_err(|_| SignatureError::Altered)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_form_of_length_reads_back(length in prop_oneof![0..256_usize, 192..8384_usize]) {
            let body = vec![7; length];
            let [.., high, low] = length.to_be_bytes();
            let [.., first, second] = length.wrapping_sub(192).to_be_bytes();
            let shortest = if length < 192 { vec![0xc6, low] } else { vec![0xc6, first + 192, second] };
            for header in [shortest, vec![0xc6, 255, 0, 0, high, low], vec![0x99, high, low]] {
                let packet = [header, body.clone()].concat();
                prop_assert_eq!(split(&packet), Some(vec![(PUBLIC_KEY, &body[..])]));
                prop_assert_eq!(split(&packet[..packet.len() - 1]), None);
            }
        }

        #[test]
        fn no_bytes_pass_for_a_signature(
            algorithm in prop::sample::select(&[RSA, ECDSA, EDDSA_LEGACY, ED25519, 17][..]),
            key in prop::collection::vec(prop_oneof![Just(0), 0..40_u8, any::<u8>()], 0..80),
            rest in prop::collection::vec(prop_oneof![Just(0), 0..12_u8], 0..80),
        ) {
            let key = PublicKey::parse(&[&[4, 0, 0, 0, 0, algorithm], &key[..]].concat());
            let body = [&[4, 1, algorithm, 10, 0], &rest[..]].concat();
            if let (Some(key), Some(signature)) = (key, Signature::parse(&body)) {
                prop_assert!(key.verify(b"text", &signature).is_err());
            }
        }
    }
}
