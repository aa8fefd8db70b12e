//! Sends a marker through seeded chains of template functions into seeded places, and looks for it in every output.
//!
//! `BOWLINE_SECRET_ROUNDS` sets the number of stacks, and `BOWLINE_SECRET_SEED` chooses them.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use crate::support::definitions::{resource, settings};
use crate::support::{Run, TestStack};

const CHAINS: usize = 16;
/// Starts each computed text, so that one of a character or two can be searched for.
const SENTINEL: &str = "zq";

/// Secrets of several forms, each before and after a rotation.
const SECRETS: [[&str; 2]; 6] = [
    ["MARKERwombat42", "MARKERquokka9731"],
    ["j7", "K"],
    ["65731", "5528"],
    [r#"{"pw": "MARKERbilby & <more>"}"#, r#"{"pw": "MARKERnumbat's"}"#],
    ["MARKERdingo\n  MARKERgalah: x\n", "MARKERkoala\nMARKERpotoroo\nMARKERechidna"],
    [
        "TUFSS0VSaW5iYXNlNjQ=",
        "MARKER xray yankee zulu xray yankee zulu xray yankee zulu xray yankee zulu foxtrot kilowatt",
    ],
];

/// Each takes a text and gives one.
const FUNCTIONS: [&str; 30] = [
    "upper",
    "lower",
    "swapcase",
    "title",
    "snakecase",
    "nospace",
    "trim",
    "quote",
    "html",
    "js",
    "urlquery",
    "b64enc",
    "b32enc",
    "b64enc | b64dec",
    "sha256sum",
    "adler32sum",
    "toJson",
    "dict \"k\" | toYaml",
    "list 1 | toJson",
    "printf \"%x\"",
    "printf \"u:%s@h\"",
    "trunc 3",
    "trunc -2",
    "substr 0 1",
    "repeat 2",
    "indent 2",
    "replace \"R\" \"/\"",
    "splitList \"\" | reverse | join \"\"",
    "len | toString",
    "sha512sum | substr 9 21",
];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Entry,
    LineOfFile,
    Annotation,
    Variable,
    Argument,
    Hook,
    Key,
    SecretKey,
    Label,
    Name,
    Port,
}

impl Place {
    const ALL: [Self; 11] = [
        Self::Entry,
        Self::LineOfFile,
        Self::Annotation,
        Self::Variable,
        Self::Argument,
        Self::Hook,
        Self::Key,
        Self::SecretKey,
        Self::Label,
        Self::Name,
        Self::Port,
    ];

    /// Gives a chain the form that the place takes. `number` keeps it apart from the others.
    fn finish(self, chain: &str, number: usize) -> String {
        match self {
            Self::Key | Self::SecretKey | Self::Label | Self::Name => {
                format!("{chain} | cat {number} | sha1sum | trunc 5 | print \"{SENTINEL}\"")
            }
            // Above the ports of the tests' own servers.
            Self::Port => format!("mod ({chain} | adler32sum) 241 | add {}", 61_000 + 250 * number),
            _ => format!("{chain} | print \"{SENTINEL}\""),
        }
    }
}

struct Dice(DefaultHasher);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        self.0.write_u8(0);
        choices[self.0.finish() as usize % choices.len()]
    }
}

struct Round {
    stack: TestStack,
    chains: Vec<(Place, String)>,
    /// What must never be shown.
    traces: BTreeSet<String>,
}

impl Round {
    fn new(seed: u64, number: usize) -> Self {
        let mut dice = Dice(DefaultHasher::new());
        (seed, number).hash(&mut dice.0);
        let chain = |index: usize| {
            // Each place is there once, and some again.
            let place = Place::ALL.get(index).copied().unwrap_or_else(|| dice.pick(&Place::ALL));
            let length = dice.pick(&[0, 1, 2, 3, 4]);
            let functions: String = (0..length).map(|_| format!(" | {}", dice.pick(&FUNCTIONS))).collect();
            (place, place.finish(&format!(".Values.pw{functions}"), index))
        };
        let chains = (0..CHAINS).map(chain).collect();
        Self { stack: TestStack::new(&format!("secret-chains-{number}")), chains, traces: BTreeSet::new() }
    }

    /// `form` for each chain of the place, with `#` for its number and `@` for its expression.
    fn each(&self, place: Place, form: &str) -> String {
        let own = self.chains.iter().enumerate().filter(|(_, (own, _))| *own == place);
        own.map(|(index, (_, chain))| form.replace('#', &index.to_string()).replace('@', chain)).collect()
    }

    fn write_charts(&self) {
        let entries = self.each(Place::Entry, "e#: {{ @ | toJson }}, ");
        let keys = self.each(Place::Key, "{{ @ }}: x, ");
        let lines = self.each(Place::LineOfFile, "{{ print \"l#=\" (@) | nindent 4 }}");
        let annotations = self.each(Place::Annotation, "a#: {{ @ | toJson }}, ");
        let labels = self.each(Place::Label, "l#: {{ @ }}, ");
        let variables = self.each(Place::Variable, "{name: V#, value: {{ @ | toJson }} }, ");
        let arguments = self.each(Place::Argument, "{{ @ | toJson }}, ");
        let ports = self.each(Place::Port, "{name: p#, port: {{ @ }} }, ");
        let secret_keys = self.each(Place::SecretKey, "{{ @ }}: x, ");
        let hooked = self.each(Place::Hook, "h#: {{ @ | toJson }}, ");
        let named =
            self.each(Place::Name, "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ @ }} } }\n---\n");
        let template = format!(
            "{named}{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{ {entries}{keys} }} }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: file}}
data:
  tag: {{{{ .Values.tag }}}}
  file: |
    image: in-file:{{{{ .Values.tag }}}}{lines}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: app}}, stringData: {{ {secret_keys} }} }}
---
{{apiVersion: v1, kind: Service, metadata: {{name: app}}, spec: {{ports: [{ports}]}} }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: app, annotations: {{ {annotations} }}, labels: {{ {labels} }} }}
spec:
  selector: {{matchLabels: {{app: app}} }}
  template:
    metadata: {{labels: {{app: app}} }}
    spec:
      containers:
        - {{name: app, image: 'shop:{{{{ .Values.tag }}}}', env: [{variables}], args: [serve, {arguments}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: hook, annotations: {{helm.sh/hook: 'pre-install,pre-upgrade,pre-rollback,pre-delete'}} }}
data: {{ {hooked} image: 'in-hook:{{{{ .Values.tag }}}}' }}"
        );
        self.stack.chart("app", &[&template]);
        self.stack.chart("reader", &[&settings("reader", " it: {{ .Values.it | upper | toJson }} ")]);
        let part = settings("part", "it: '${schema.spec.it.upperAscii()}'");
        let schema = "spec: {it: string}, status: {it: '${main.data.it}'}";
        self.stack.definition("Part", schema, &[&resource("main", &part)]);
        let all = self.chains.iter().map(|(_, chain)| format!("# = {{{{ {chain} | toString | b64enc }}}}\n"));
        self.stack.chart("oracle", &[&(all.collect::<String>() + &settings("oracle", ""))]);
    }

    fn write_stack(&self, pw: &str, tag: &str) {
        let outputs = r#"{it: '${object("ConfigMap", "app").data.e0}', tag: '${object("ConfigMap", "file").data.tag}',
            port: '${object("Service", "app").spec.ports[0].targetPort}'}"#;
        self.stack.nodes(&[
            &format!("name: app, chart: ./app, set: {{pw: '{pw}', tag: {tag}}}, outputs: {outputs}"),
            "name: reader, chart: ./reader, inputs: {it: '${outputs.app.it}'}",
            "name: part, definition: Part.yaml, spec: {it: '${outputs.app.it}'}",
        ]);
    }

    /// The words that the chains make of a secret, by `template`, which masks nothing.
    fn words(&self, secret: &str) -> BTreeSet<String> {
        self.stack.file("oracle.json", json!({"pw": secret}).to_string());
        let printed = self.stack.run("template oracle ./oracle --values oracle.json").succeeds().stdout;
        let texts = printed.lines().filter_map(|line| line.strip_prefix("# = "));
        let texts: Vec<_> = texts.map(|text| BASE64_STANDARD.decode(text).unwrap()).collect();
        assert_eq!(texts.len(), CHAINS);
        let all = String::from_utf8(texts.join(&b' ')).unwrap() + " " + secret;
        words_of(&all).flat_map(|word| [word.to_owned(), word.to_uppercase()]).collect()
    }

    /// Those words that the plain value does not give too, and that nothing else spells by chance.
    fn find_traces(&mut self, secrets: [&str; 2]) {
        let plain = self.words("plain");
        let is_telling = |word: &String| {
            !plain.contains(word)
                && (word.len() >= 5 || word.to_lowercase().starts_with(SENTINEL) && word.len() > 2)
        };
        self.traces = secrets.iter().flat_map(|secret| self.words(secret)).filter(is_telling).collect();
        assert!(self.traces.len() >= CHAINS, "{:?}", self.traces);
    }

    fn trace_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        words_of(text).find(|word| self.traces.contains(*word) || word.contains("MARKER"))
    }

    /// With no `secret`, the provider fails.
    #[track_caller]
    fn run(&self, arguments: &str, secret: Option<&str>) -> Run {
        let run = self.stack.run_with_secret(arguments, secret.unwrap_or_default());
        // Escapes would hide where a word begins.
        let text = run.to_string().replace("\\n", " ");
        assert_eq!(
            self.trace_in(&text),
            None,
            "`{arguments}` with {:#?}\n{run}",
            self.chains.iter().map(|it| &it.1).collect::<Vec<_>>()
        );
        run.succeeds()
    }

    #[track_caller]
    fn diffs_show(&self, secret: Option<&str>, readable: &[&str]) {
        for arguments in ["diff --full", "diff --output json", "diff --full --output markdown"] {
            readable.iter().fold(self.run(arguments, secret), |run, text| run.prints(text));
        }
    }

    #[track_caller]
    fn check_files(&self, path: &Path) {
        if path.is_dir() {
            return fs::read_dir(path).unwrap().for_each(|entry| self.check_files(&entry.unwrap().path()));
        }
        let mut bytes = fs::read(path).unwrap();
        if path.extension().is_some_and(|extension| extension == "tgz") {
            let packed = std::mem::take(&mut bytes);
            let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&packed[..]));
            for mut entry in archive.entries().unwrap().map(Result::unwrap) {
                entry.read_to_end(&mut bytes).unwrap();
            }
        }
        assert_eq!(self.trace_in(&String::from_utf8_lossy(&bytes)), None, "{}", path.display());
    }

    fn play(mut self, secrets: [&str; 2]) {
        self.write_charts();
        self.find_traces(secrets);
        let [first, second] = secrets.map(Some);

        self.write_stack("secret://PW", "v1");
        self.diffs_show(first, &["shop:v1", "in-file:v1"]);
        self.run("plan --output json", first);
        self.run("apply --output json", first);
        let revealed = self.stack.run_with_secret("outputs --reveal", secrets[0]).succeeds();
        assert!(self.trace_in(&revealed.to_string()).is_some(), "the search finds nothing in\n{revealed}");

        self.write_stack("secret://PW", "v2");
        self.diffs_show(
            second,
            &["shop:v1", "shop:v2", "in-file:v1", "in-file:v2", "in-hook:v1", "in-hook:v2"],
        );
        self.run("plan --bundle ../out/plan.tgz --bundle-diff-summary", second);
        self.run("apply --log-level debug", second);
        self.run("handoff flux --out ../out/flux", second);
        self.run("outputs", None).prints("v2");
        self.run("rollback app --dry-run", None).prints("shop:v1").prints("shop:v2");

        self.write_stack("plain", "v3");
        self.diffs_show(None, &["shop:v2", "shop:v3", "in-file:v2", "in-file:v3", "in-hook:v3"]);
        self.run("outputs --output json", None).prints("v2");
        self.run("handoff flux --out ../out/later", None);
        self.run("apply --output json", None);
        self.run("rollback app --dry-run", None).prints("shop:v2");
        self.run("rollback app --output json", None);
        self.diffs_show(None, &["shop:v2", "shop:v3"]);
        self.run("history app", None);
        self.run("export --out ../out/run.tgz", None);

        self.stack.nodes(&["name: other, chart: ./oracle, set: {pw: plain}"]);
        self.run("diff --prune --full", None).prints("Deployment");
        self.run("apply --prune --yes --output json", None);
        self.check_files(&self.stack.path("../out"));
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
}

#[test]
fn nothing_that_is_computed_from_a_secret_shows_and_the_image_tag_does() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (rounds, seed): (u64, u64) = (setting("BOWLINE_SECRET_ROUNDS", 6), setting("BOWLINE_SECRET_SEED", 1));
    for (number, secrets) in SECRETS.into_iter().cycle().take(rounds as usize).enumerate() {
        Round::new(seed, number).play(secrets);
    }
}
