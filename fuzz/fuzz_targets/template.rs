//! Parses any bytes as a template, and renders those that parse.

#![no_main]

use bowline_core::{Diagnostic, Limit, Limits};
use bowline_template::{Host, Map, MapType, Renderer, Template, TemplateSet, Value};
use libfuzzer_sys::{Corpus, fuzz_target};

/// Parts of the names of functions that take long by design, and would stall the fuzzer.
const SLOW: [&str; 6] = ["genCA", "genPrivateKey", "SignedCert", "bcrypt", "htpasswd", "derivePassword"];

/// A host that is the same in every run, so that a finding can be replayed.
struct Fixed(std::cell::Cell<u8>);

impl Host for Fixed {
    fn fill_random(&self, buffer: &mut [u8]) {
        buffer.fill_with(|| self.0.replace(self.0.get().wrapping_add(37)));
    }

    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH
    }
}

fn data() -> Value {
    let values = serde_json::json!({
        "i": 3, "f": 1.5, "s": "é\n", "b": true, "n": null, "l": [1, "a", null, {}], "m": {"a": {"b": 1}},
    });
    let values = Value::from(&values).as_map().cloned().unwrap_or_default().with_type(MapType::Values);
    Map::from_iter([("Values", values)]).with_type(MapType::Values).into()
}

fn render(source: &[u8]) -> Result<Vec<u8>, Diagnostic> {
    let limits = Limits::default()
        .with(Limit::RenderBytes, 1 << 20)
        .with(Limit::RenderDepth, 50)
        .with(Limit::RenderItems, 2_000)
        .with(Limit::RenderSteps, 5_000)
        .with(Limit::YamlAliasNodes, 2_000);
    let mut set = TemplateSet::default();
    set.add("t", &Template::parse("t", source, &limits)?, &limits)?;
    Renderer::new(&set, &Fixed(0.into()), limits).render("t", &data())
}

fuzz_target!(|source: &[u8]| -> Corpus {
    let text = String::from_utf8_lossy(source);
    if SLOW.iter().any(|name| text.contains(name)) {
        return Corpus::Reject;
    }
    if let Err(error) = render(source) {
        assert!(error.location.as_ref().is_some_and(|place| place.line.is_some()), "no place: {error}");
    }
    Corpus::Keep
});
