//! Generating keys and certificates.

use aws_lc_rs::rsa::KeySize;

use super::Param::{self, Any, Int, String as Text};
use super::crypto::SLOW_OPERATION_STEPS;
use super::radix::decode_base64;
use super::{Args, CallError, CallResult, Context, Function, dates, random};
use crate::pki::{self, Issuer, PkiError, PrivateKey, Profile};
use crate::time::Duration;
use crate::value::{ListType, Object, Str, Value};

const CERTIFICATE: Param = Param::Object("sprig.certificate");

pub static FUNCTIONS: &[Function] = &[
    Function::new("genPrivateKey", &[Text], generate_key),
    Function::new("buildCustomCert", &[Text, Text], adopt),
    Function::new("genCA", &[Text, Int], authority),
    Function::new("genCAWithKey", &[Text, Int, Text], authority),
    Function::new("genSelfSignedCert", &[Text, Any, Any, Int], self_signed),
    Function::new("genSelfSignedCertWithKey", &[Text, Any, Any, Int, Text], self_signed),
    Function::new("genSignedCert", &[Text, Any, Any, Int, CERTIFICATE], signed),
    Function::new("genSignedCertWithKey", &[Text, Any, Any, Int, CERTIFICATE, Text], signed),
];

impl From<PkiError> for CallError {
    fn from(error: PkiError) -> Self {
        Self::new(error)
    }
}

/// A certificate and its key, both in PEM form.
#[derive(Debug)]
struct Certified {
    certificate: Str,
    key: Str,
}

impl Object for Certified {
    fn type_name(&self) -> &'static str {
        CERTIFICATE.type_name()
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        vec![("Cert", (&self.certificate).into()), ("Key", (&self.key).into())]
    }
}

fn certified(certificate: String, key: &PrivateKey) -> CallResult {
    Ok(Value::object(Certified { certificate: certificate.into(), key: key.to_pem()?.into() }))
}

fn generate_key(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    cx.spend(SLOW_OPERATION_STEPS)?;
    let key = match args.str(0).as_bytes() {
        b"" | b"rsa" => PrivateKey::generate_rsa(KeySize::Rsa4096)?,
        b"ecdsa" => PrivateKey::generate_ecdsa()?,
        b"ed25519" => PrivateKey::generate_ed25519()?,
        b"dsa" => return Ok(pki::dsa_key_pem(&random::array(cx)).into()),
        kind => return Ok([b"Unknown type ", kind].concat().into()),
    };
    cx.mark_generated();
    Ok(key.to_pem()?.into())
}

fn adopt(_: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let decode = |index, what| {
        decode_base64(args.str(index)).map_err(|_| CallError::new(format!("the {what} is not base64")))
    };
    let (certificate, key) = (decode(0, "certificate")?, decode(1, "private key")?);
    Issuer::from_pem(&certificate)?;
    pki::check_key_pem(&key)?;
    Ok(Value::object(Certified { certificate: certificate.into(), key: key.into() }))
}

/// The key that the `WithKey` form of a function was given, or else a new one.
fn subject_key(cx: &mut Context<'_>, given: Option<&Value>) -> CallResult<PrivateKey> {
    cx.spend(SLOW_OPERATION_STEPS)?;
    Ok(match given.and_then(Value::as_str) {
        Some(pem) => PrivateKey::from_pem(pem)?,
        None => PrivateKey::generate_rsa(KeySize::Rsa2048)?,
    })
}

fn profile(cx: &mut Context<'_>, common_name: &Str, days: i64) -> Profile {
    let start = dates::now(cx);
    // Past 292 years this wraps around, as in Helm.
    let end = start.plus(days.wrapping_mul(Duration::DAY).into());
    Profile {
        serial: random::array(cx),
        common_name: common_name.to_string(),
        dns_names: Vec::new(),
        addresses: Vec::new(),
        validity: [start, end],
        is_authority: false,
    }
}

/// From the arguments name, IP addresses, DNS names and days.
fn leaf_profile(cx: &mut Context<'_>, args: Args<'_>) -> CallResult<Profile> {
    let address =
        |text: String| text.parse().map_err(|_| CallError::new(format!("`{text}` is not an IP address")));
    let addresses =
        strings(&args[1], "an IP address")?.into_iter().map(address).collect::<CallResult<_>>()?;
    Ok(Profile {
        addresses,
        dns_names: strings(&args[2], "a DNS name")?,
        ..profile(cx, args.str(0), args.int(3))
    })
}

fn strings(list: &Value, what: &str) -> CallResult<Vec<String>> {
    let string = |item: &Value| match item {
        Value::String(text) => Ok(text.to_string()),
        other => Err(CallError::new(format!("{what} must be a string, not {}", other.type_name()))),
    };
    match list {
        Value::Nil => Ok(Vec::new()),
        Value::List(items) if items.go_type() == ListType::Any => items.iter().map(string).collect(),
        other => Err(CallError::new(format!(
            "wrong type for value; expected []interface {{}}; got {}",
            other.type_name()
        ))),
    }
}

fn authority(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let profile = Profile { is_authority: true, ..profile(cx, args.str(0), args.int(1)) };
    let key = subject_key(cx, args.get(2))?;
    certified(profile.self_signed(&key)?, &key)
}

fn self_signed(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let (profile, key) = (leaf_profile(cx, args)?, subject_key(cx, args.get(4))?);
    certified(profile.self_signed(&key)?, &key)
}

fn signed(cx: &mut Context<'_>, args: Args<'_>) -> CallResult {
    let authority: &Certified = args[4].as_object().expect("declared as a certificate");
    let (issuer, issuer_key) =
        (Issuer::from_pem(&authority.certificate)?, PrivateKey::from_pem(&authority.key)?);
    let (profile, key) = (leaf_profile(cx, args)?, subject_key(cx, args.get(5))?);
    certified(profile.signed(&key, &issuer, &issuer_key)?, &key)
}
