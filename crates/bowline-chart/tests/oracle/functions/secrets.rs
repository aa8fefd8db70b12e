//! Keys, certificates and ciphertext that one side makes and the other uses.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use x509_parser::certificate::X509Certificate;
use x509_parser::pem::parse_x509_pem;

use crate::harness::{TestChart, assert_same};

/// What each expression gives in Helm, then what it gives in bowline.
fn evaluate(prelude: &str, expressions: &[&str]) -> [Vec<String>; 2] {
    let lines: String = expressions.iter().map(|it| format!("\n#= {{{{ {it} | b64enc }}}}")).collect();
    let chart = TestChart::new().file("templates/a.yaml", format!("{prelude}{lines}"));
    [chart.helm().unwrap(), chart.bowline().unwrap()].map(|output| {
        let decode = |text| String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
        output.lines().filter_map(|line| line.strip_prefix("#= ")).map(decode).collect()
    })
}

/// All of a certificate but what is random or depends on the clock.
fn contents(certificate: &X509Certificate<'_>) -> String {
    let validity = certificate.validity();
    let hours = (validity.not_after.timestamp() - validity.not_before.timestamp()) / 3600;
    let extensions: Vec<_> =
        certificate.extensions().iter().map(|it| (&it.oid, it.critical, it.value)).collect();
    let names = (certificate.issuer().as_raw(), certificate.subject().as_raw());
    let key = (certificate.public_key().raw, &certificate.signature_algorithm);
    format!("{:?}", (certificate.version(), names, hours, key, extensions))
}

#[test]
fn each_side_signs_alike_with_the_other_s_authorities() {
    let prelude = r#"
        {{- $rsa := genCA "rsa authority" 10 }}
        {{- $ecdsa := genCAWithKey "*.é" 36500 (genPrivateKey "ecdsa") }}
        {{- $ed25519 := genCAWithKey "" 1 (genPrivateKey "ed25519") }}"#;
    let made = evaluate(
        prelude,
        &["$rsa.Cert", "$rsa.Key", "$ecdsa.Cert", "$ecdsa.Key", "$ed25519.Cert", "$ed25519.Key"],
    );
    for [certificate, key] in made.concat().as_chunks().0 {
        let prelude = format!(
            "{{{{ $key := `{key}` }}}}{{{{ $ca := buildCustomCert (b64enc `{certificate}`) (b64enc $key) }}}}"
        );
        let [helm, ours] = evaluate(
            &prelude,
            &[
                r#"(genCAWithKey "a" 1 $key).Key"#,
                r#"(genCAWithKey "rsa authority" 365000 $key).Cert"#,
                r#"(genSelfSignedCertWithKey "*.a" list (list "a" "*.a") -1 $key).Cert"#,
                r#"(genSignedCertWithKey "" (list "10.0.0.1" "::1" "::ffff:1.2.3.4") nil 36500 $ca $key).Cert"#,
                r#"(genSignedCertWithKey "rsa authority" nil nil 0 $ca $key).Cert"#,
            ],
        );
        assert_eq!([&helm[0], &ours[0]], [key, key]);
        let authority = parse_x509_pem(certificate.as_bytes()).unwrap().1;
        for (helm, ours) in helm.iter().zip(&ours).skip(1) {
            let blocks = [helm, ours].map(|text| parse_x509_pem(text.as_bytes()).unwrap().1);
            let [helm, ours] = blocks.each_ref().map(|block| block.parse_x509().unwrap());
            assert_eq!(contents(&ours), contents(&helm));
            ours.verify_signature(Some(authority.parse_x509().unwrap().public_key())).unwrap();
        }
    }
}

#[test]
fn each_side_reads_what_the_other_generates() {
    let prelude = r#"{{ $leaf := genCA "a" 1 | genSignedCert "b" nil (list "b") 1 }}"#;
    for made in evaluate(
        prelude,
        &["$leaf.Cert", "$leaf.Key", r#"encryptAES "password" "the plain text, of two blocks""#],
    ) {
        let [certificate, key, ciphertext] = &made[..] else { panic!("{made:?}") };
        // Signing proves that the key belongs to the certificate.
        let adopt = format!("buildCustomCert (b64enc `{certificate}`) (b64enc `{key}`)");
        assert_same(
            "",
            &[
                format!("{{{{ (genSignedCertWithKey `c` nil nil 1 ({adopt}) `{key}`).Key }}}}"),
                format!("{{{{ decryptAES `password` `{ciphertext}` }}}}"),
            ],
        );
    }
}

/// Helm takes many seconds to generate these, so they go one way only.
#[test]
fn helm_reads_large_keys() {
    let template = "#= {{ genPrivateKey `rsa` | b64enc }}\n#= {{ genPrivateKey `dsa` | b64enc }}";
    let output = TestChart::new().file("templates/a.yaml", template).bowline().unwrap();
    let keys: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("#= ")).collect();
    let [rsa, dsa] = keys[..] else { panic!("{output}") };
    let authority = format!("{{{{ $ca := genCAWithKey `a` 1 (b64dec `{rsa}`) }}}}");
    assert_same(
        "",
        &[format!("{authority}{{{{ $ca.Key }}}}{{{{ (buildCustomCert (b64enc $ca.Cert) `{dsa}`).Key }}}}")],
    );
}
