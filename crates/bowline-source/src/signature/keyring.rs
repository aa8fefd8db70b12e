//! The keys that a user trusts.
//!
//! Whoever can write to a keyring can add a key of their own, so the signatures inside it are read and not checked.

use super::packet::{self, KeyId, PublicKey, Signature};
use super::{SignatureError, armor};

const BINARY_DOCUMENT: u8 = 0x00;
const TEXT_DOCUMENT: u8 = 0x01;
const FIRST_CERTIFICATION: u8 = 0x10;
const LAST_CERTIFICATION: u8 = 0x13;
const SUBKEY_BINDING: u8 = 0x18;
const KEY_REVOCATION: u8 = 0x20;
const SUBKEY_REVOCATION: u8 = 0x28;

/// Each key, followed by its subkeys.
pub(super) struct Keyring(Vec<Key>);

struct Key {
    public: PublicKey,
    /// The position of its primary key, or its own.
    primary: usize,
    is_revoked: bool,
    /// When the newest self-signature was made, which the next two are from.
    certified: u64,
    lifetime: u64,
    forbids_signing: bool,
}

impl Keyring {
    /// Takes what `gpg --export` or `gpg --export-secret-keys` writes, armored or not. `None` if it has no key.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let decoded = str::from_utf8(bytes).ok().and_then(armor::decode);
        let mut keys: Vec<Key> = Vec::new();
        // Each is `None` below a key of another version, which is passed over with all that belongs to it.
        let mut primary = None;
        let mut current = None;
        for (kind, body) in packet::split(decoded.as_deref().unwrap_or(bytes))? {
            match kind {
                packet::PUBLIC_KEY | packet::SECRET_KEY => {
                    let position = keys.len();
                    keys.extend(PublicKey::parse(body).map(|public| Key::new(public, position)));
                    primary = (keys.len() > position).then_some(position);
                    current = primary;
                }
                packet::PUBLIC_SUBKEY | packet::SECRET_SUBKEY => {
                    let position = keys.len();
                    keys.extend(
                        PublicKey::parse(body)
                            .zip(primary)
                            .map(|(public, primary)| Key::new(public, primary)),
                    );
                    current = (keys.len() > position).then_some(position);
                }
                packet::SIGNATURE => {
                    if let (Some(signature), Some(primary), Some(current)) =
                        (Signature::parse(body), primary, current)
                    {
                        let owner = keys[primary].public.id;
                        let subject = if signature.kind == KEY_REVOCATION { primary } else { current };
                        keys[subject].note(&signature, owner);
                    }
                }
                _ => {}
            }
        }
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// Succeeds if one of the signatures among the packets is good. `now` is in seconds since 1970.
    pub fn verify(&self, message: &[u8], packets: &[u8], now: u64) -> Result<(), SignatureError> {
        let mut verdict = Err(SignatureError::Malformed);
        for (kind, body) in packet::split(packets).unwrap_or_default() {
            // The fault of a signature by a known key says more than that another key is unknown.
            if kind == packet::SIGNATURE {
                match self.verify_one(message, body, now) {
                    Ok(()) => return Ok(()),
                    Err(SignatureError::UnknownKey(_)) if verdict != Err(SignatureError::Malformed) => {}
                    fault => verdict = fault,
                }
            }
        }
        verdict
    }

    fn verify_one(&self, message: &[u8], body: &[u8], now: u64) -> Result<(), SignatureError> {
        if body.first() != Some(&4) {
            return Err(SignatureError::Unsupported("a version of OpenPGP's signatures other than 4"));
        }
        let signature = Signature::parse(body).ok_or(SignatureError::Malformed)?;
        let issuer = signature.issuer.ok_or(SignatureError::Malformed)?;
        if !matches!(signature.kind, BINARY_DOCUMENT | TEXT_DOCUMENT) {
            return Err(SignatureError::Malformed);
        }
        if signature.has_unknown_condition {
            return Err(SignatureError::Unsupported("a critical condition"));
        }
        let name = format!("{issuer:016X}");
        // Keyrings that were joined may have a key several times, from before and after it was extended or revoked.
        let copies = || self.0.iter().filter(|key| key.public.id == issuer);
        let newest = copies().max_by_key(|key| (key.certified, self.0[key.primary].certified));
        let key = newest.ok_or_else(|| SignatureError::UnknownKey(name.clone()))?;
        key.public.verify(message, &signature)?;

        let primary = &self.0[key.primary];
        let is_revoked = |id: KeyId| self.0.iter().any(|key| key.public.id == id && key.is_revoked);
        if is_revoked(issuer) || is_revoked(primary.public.id) {
            Err(SignatureError::UnusableKey(name, "has been revoked"))
        } else if [key, primary].iter().any(|key| has_ended(key.public.created, key.lifetime, now)) {
            Err(SignatureError::UnusableKey(name, "has expired"))
        } else if key.forbids_signing {
            Err(SignatureError::UnusableKey(name, "is not meant for signing"))
        } else if has_ended(signature.created, signature.lifetime, now) {
            Err(SignatureError::Expired)
        } else {
            Ok(())
        }
    }
}

fn has_ended(start: u64, lifetime: u64, now: u64) -> bool {
    lifetime != 0 && start + lifetime < now
}

impl Key {
    fn new(public: PublicKey, primary: usize) -> Self {
        Self { public, primary, is_revoked: false, certified: 0, lifetime: 0, forbids_signing: false }
    }

    /// Takes in what a signature says of this key, if the key's `owner` has made it.
    fn note(&mut self, signature: &Signature, owner: KeyId) {
        if signature.issuer.is_some_and(|issuer| issuer != owner) {
            return;
        }
        match signature.kind {
            KEY_REVOCATION | SUBKEY_REVOCATION => self.is_revoked = true,
            FIRST_CERTIFICATION..=LAST_CERTIFICATION | SUBKEY_BINDING
                if signature.created >= self.certified =>
            {
                self.certified = signature.created;
                self.lifetime = signature.key_lifetime;
                self.forbids_signing = signature.forbids_signing;
            }
            _ => {}
        }
    }
}
