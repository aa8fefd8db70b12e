//! Checksums, password hashes and AES.

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, EncryptingKey, EncryptionContext, UnboundCipherKey,
};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::{digest, hmac};

use super::Param::{String as Text, Uint32};
use super::radix::{decode_base64, encode_base64};
use super::{Args, CallError, CallResult, Context, Function, random};
use crate::value::Value;

pub static FUNCTIONS: &[Function] = &[
    Function::new("sha1sum", &[Text], |_, args| Ok(checksum(&digest::SHA1_FOR_LEGACY_USE_ONLY, args.str(0)))),
    Function::new("sha256sum", &[Text], |_, args| Ok(checksum(&digest::SHA256, args.str(0)))),
    Function::new("sha512sum", &[Text], |_, args| Ok(checksum(&digest::SHA512, args.str(0)))),
    Function::new("adler32sum", &[Text], |_, args| Ok(adler2::adler32_slice(args.str(0)).to_string().into())),
    Function::new("bcrypt", &[Text], |cx, args| Ok(hash_password(cx, args.str(0))?.into())),
    Function::new("htpasswd", &[Text, Text], htpasswd),
    Function::new("derivePassword", &[Uint32, Text, Text, Text, Text], derive_password),
    Function::new("encryptAES", &[Text, Text], encrypt),
    Function::new("decryptAES", &[Text, Text], decrypt),
];

/// What an operation that is slow by design takes from a render's budget, so that a loop of them ends.
pub const SLOW_OPERATION_STEPS: usize = 20_000;

impl From<Unspecified> for CallError {
    fn from(_: Unspecified) -> Self {
        Self::new("the cryptographic library refused the operation")
    }
}

fn checksum(algorithm: &'static digest::Algorithm, text: &[u8]) -> Value {
    data_encoding::HEXLOWER.encode(digest::digest(algorithm, text).as_ref()).into()
}

fn hash_password(cx: &mut Context<'_>, password: &[u8]) -> CallResult<String> {
    const COST: u32 = 10;
    if password.len() > 72 {
        return Ok(
            "failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".to_owned()
        );
    }
    cx.spend(SLOW_OPERATION_STEPS)?;
    let hash = bcrypt::hash_with_salt(password, COST, random::array(cx)).map_err(CallError::new)?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

fn htpasswd(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let user = args.str(0).as_bytes();
    if user.contains(&b':') {
        return Ok([b"invalid username: ", user].concat().into());
    }
    Ok([user, b":", hash_password(cx, args.str(1))?.as_bytes()].concat().into())
}

/// The shapes of password that the Master Password algorithm picks from; see [`characters`].
fn shapes(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno \
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno \
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno \
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn characters(class: u8) -> &'static [u8] {
    const ANY: &[u8] = b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()";
    match class {
        b'v' => &ANY[5..10],
        b'C' => &ANY[10..31],
        b'c' => &ANY[31..52],
        b'a' => &ANY[..52],
        b'n' => &ANY[52..62],
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => ANY,
    }
}

fn derive_password(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (counter, kind, password, user, site) =
        (args.int(0) as u32, args.str(1), args.str(2), args.str(3), args.str(4));
    let Some(shapes) = shapes(kind) else {
        return Ok([b"cannot find password template ", kind.as_bytes()].concat().into());
    };
    cx.spend(SLOW_OPERATION_STEPS)?;
    let scoped =
        |name: &[u8]| [b"com.lyndir.masterpassword", &(name.len() as u32).to_be_bytes()[..], name].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(CallError::new)?;
    scrypt::scrypt(password, &scoped(user), &cost, &mut key).map_err(CallError::new)?;
    let message = [scoped(site), counter.to_be_bytes().into()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
    let (seed, shapes) = (seed.as_ref(), Vec::from_iter(shapes.split(' ')));
    let classes = pick(&shapes, seed[0]).bytes().map(characters);
    Ok(classes.zip(&seed[1..]).map(|(class, &byte)| pick(class, byte)).collect::<Vec<u8>>().into())
}

fn pick<T: Copy>(choices: &[T], seed: u8) -> T {
    choices[usize::from(seed) % choices.len()]
}

const BLOCK: usize = 16;

/// Sprig derives no key: it pads or cuts the password to 32 bytes.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    UnboundCipherKey::new(
        &AES_256,
        &std::array::from_fn::<_, 32, _>(|at| password.get(at).copied().unwrap_or(0)),
    )
}

fn encrypt(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let mut blocks = args.str(1).to_vec();
    if blocks.is_empty() {
        return Ok("".into());
    }
    let padding = BLOCK - blocks.len() % BLOCK;
    blocks.resize(blocks.len() + padding, padding as u8);
    let vector: [u8; BLOCK] = random::array(cx);
    EncryptingKey::cbc(aes_key(args.str(0))?)?
        .less_safe_encrypt(&mut blocks, EncryptionContext::Iv128(vector.into()))?;
    Ok(encode_base64(&[&vector[..], &blocks].concat()).into())
}

fn decrypt(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    if args.str(1).is_empty() {
        return Ok("".into());
    }
    let malformed = || CallError::new("the text was not encrypted with this password");
    let mut message = decode_base64(args.str(1)).map_err(CallError::new)?;
    let (vector, blocks) = message.split_first_chunk_mut::<BLOCK>().ok_or_else(malformed)?;
    let key = DecryptingKey::cbc(aes_key(args.str(0))?)?;
    let padded = key.decrypt(blocks, DecryptionContext::Iv128((*vector).into())).map_err(|_| malformed())?;
    // As in Sprig, the last byte alone says how much padding there is.
    let length = padded.last().and_then(|&padding| padded.len().checked_sub(padding.into()));
    Ok(padded[..length.ok_or_else(malformed)?].into())
}
