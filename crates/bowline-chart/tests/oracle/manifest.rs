//! Splitting, sorting and printing documents.

use crate::harness::{Random, TestChart};

fn hook(kind: &str, events: &str) -> String {
    format!("kind: {kind}\nmetadata:\n  name: h\n  annotations:\n    helm.sh/hook: {events}\n")
}

fn mixed_chart() -> TestChart {
    let hooks = [
        hook("Job", "pre-install"),
        hook("Pod", "test"),
        hook("Secret", "crd-install"),
        hook("Role", "Post-Delete"),
    ];
    TestChart::new()
        .file(
            "templates/a.yaml",
            "kind: Widget\n---\nkind: Service\n\n---kind: Namespace\n---\n# comment\n\n",
        )
        .file("templates/b/hooks.yaml", hooks.join("---\n") + "---\nkind: Service\nkind: Deployment\n")
        .file("templates/empty.yaml", " \n---\n")
        .file("templates/MY-NOTES.txt", "not: a: manifest")
        .file("crds/b.yml", "---\nkind: B\n---\nkind: {{ C }}\n\n")
        .file("crds/a/a.JSON", "{}")
        .file("crds/README.md", "no")
}

#[test]
fn output_flags_choose_what_is_printed() {
    mixed_chart().flag("--include-crds", "").assert_output();
    mixed_chart().flag("--skip-tests", "").assert_output();
    mixed_chart().flag("--no-hooks", "").assert_output();
    mixed_chart()
        .flag("--show-only", "templates/b/*")
        .flag("--show-only", "templates/a.yaml")
        .assert_output();
    mixed_chart().flag("--show-only", "templates/empty.yaml").assert_refused();
    TestChart::new().file("templates/a.yaml", hook("Job", "test")).assert_output();
}

#[test]
fn random_separators_and_white_space_agree() {
    let mut random = Random(3);
    let file = |random: &mut Random| -> String {
        let part = |random: &mut Random| {
            let separator = random.pick(&[
                "\n---\n",
                "\n---",
                "\r\n---\r\n",
                " \n\n--- \n",
                "\n---\n---\n",
                "\n--- # c\n",
            ]);
            let body = random.pick(&[
                "kind: Pod",
                "kind: Secret\n",
                "\nkind: Z\n\n",
                "# c",
                "",
                "a: |\n  x\n",
                "KIND: Role",
                "null",
            ]);
            format!("{}{body}", if random.below(9) == 0 { "\n#" } else { separator })
        };
        (0..random.below(5)).map(|_| part(random)).collect()
    };
    let files = (0..300).map(|index| (format!("templates/{index}.yaml"), file(&mut random)));
    let valid = files.filter(|(name, text)| TestChart::new().file(name, text).bowline().is_ok());
    let output = valid.fold(TestChart::new(), |chart, (name, text)| chart.file(&name, text)).assert_output();
    assert!(output.matches("# Source").count() > 300);
}

#[test]
fn output_that_is_no_object_is_refused() {
    for text in ["- a", "word", "a: b: c", "metadata: {annotations: {a: {b: c}}}", "kind: [a]"] {
        let error = TestChart::new().file("templates/a.yaml", text).assert_refused();
        assert_eq!(error.location.as_ref().unwrap().file, "chart/templates/a.yaml");
    }
}
