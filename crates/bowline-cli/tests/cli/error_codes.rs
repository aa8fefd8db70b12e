//! The code of an error, from its cause to the JSON.

use crate::support::documents::SETTINGS;
use crate::support::{FileServer, Proxy, TestStack, Verdict};

/// The code and class of the first error of an apply that is refused or fails.
fn failure(stack: &TestStack, flags: &str) -> String {
    let events = stack.run_json(&format!("apply {flags}")).fails_with(&[]).events();
    let errors = events.iter().flat_map(|event| [&event["errors"][0], &event["error"]]);
    let error = errors.into_iter().find(|error| error.is_object()).unwrap();
    format!("{} {}", error["code"].as_str().unwrap(), error["class"].as_str().unwrap())
}

#[test]
fn a_fault_in_the_files_has_the_code_of_its_cause() {
    let stack = TestStack::new("codes-of-files");
    stack.chart("app", &[SETTINGS]);
    assert_eq!(failure(&stack, "--config absent"), "stack-not-found OTHER");
    assert_eq!(failure(stack.file("stack.yaml", "["), ""), "invalid-yaml OTHER");
    assert_eq!(failure(stack.app(""), "--tag absent"), "invalid-selection OTHER");
    for (keys, code) in [
        ("needs: [absent]", "unknown-node"),
        ("apply: {timeout: soon}", "invalid-duration"),
        ("values: [absent.yaml]", "file-unreadable"),
        ("set: {a: 'secret://absent/a'}", "invalid-secret-reference"),
    ] {
        assert_eq!(failure(stack.app(keys), ""), format!("{code} OTHER"), "{keys}");
    }
    for (template, code) in [
        ("{{ if }}", "template-syntax"),
        ("{{ fail \"no\" }}", "render-failed"),
        ("a: [", "invalid-manifest"),
        ("{apiVersion: absent.example/v1, kind: Absent, metadata: {name: a}}", "kind-not-served"),
    ] {
        assert_eq!(
            failure(stack.chart("app", &[template]).app(""), ""),
            format!("{code} OTHER"),
            "{template}"
        );
    }
}

#[test]
fn a_source_that_lacks_a_file_differs_from_one_that_is_not_asked() {
    let stack = TestStack::new("codes-of-sources");
    let server = FileServer::start(stack.path(""));
    stack.stack(&format!("manifests: [{{name: app, path: 'http://{}/absent.yaml'}}]", server.address));
    assert_eq!(failure(&stack, ""), "source-not-found OTHER");
    assert_eq!(failure(&stack, "--offline"), "offline OTHER");
}

#[test]
fn a_refusal_of_the_api_server_has_the_code_of_its_status() {
    let stack = TestStack::new("codes-of-statuses");
    stack.chart("app", &[SETTINGS]).app("");
    assert_eq!(failure(&stack, "-k absent.yaml"), "invalid-kubeconfig OTHER");
    for (status, code) in
        [(401, "unauthenticated"), (403, "forbidden"), (422, "api-rejected"), (501, "api-failed")]
    {
        Proxy::start(&stack, move |_| Verdict::status(status, "Refused", "no"));
        assert_eq!(failure(&stack, "-k proxy.yaml"), format!("{code} OTHER"));
    }
}
