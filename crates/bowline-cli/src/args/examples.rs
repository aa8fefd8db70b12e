//! The examples of `--help`, the man pages and `docs/commands.md`.

use clap::Command;

/// What it does, and what follows `bowline`.
pub type Example = (&'static str, &'static str);

const FIRST_STEPS: &[Example] = &[
    ("Write a small working stack", "init shop"),
    ("Rehearse it, with no cluster needed", "apply --sandbox --config shop"),
    ("Deploy it to the cluster in KUBECONFIG", "apply --config shop"),
];

/// Each is shown by the command that it runs, and by that command's parent.
#[rustfmt::skip]
const EXAMPLES: &[Example] = &[
    ("Start a stack in a new folder", "init shop"),
    ("List the nodes of a profile in their order", "plan --profile prod"),
    ("See what a branch touches, and all that needs it", "plan --git-range main...HEAD --include-dependents"),
    ("Pack the plan, to be signed and applied later", "plan --bundle plan.tgz"),
    ("Draw the graph with Graphviz", "graph | dot -Tsvg > stack.svg"),
    ("Print it for a Markdown page", "graph --output mermaid"),
    ("Find the file that sets each of a node's values", "explain api"),
    ("Find out why a tag brings a node along", "explain db --why --tag frontend --include-deps"),
    ("Print one node's manifests", "template --release api"),
    ("Render a chart as `helm template` does", "template api ./charts/api -f prod.yaml --set image.tag=1.4"),
    ("Check the whole stack", "validate"),
    ("Check a definition and an instance of it", "validate webapp.rgd.yaml instance.yaml"),
    ("See what would change", "diff --profile prod"),
    ("Write a pull-request comment, and exit with 2 if anything would change", "diff -o markdown --detailed-exitcode"),
    ("Rehearse on a local control plane", "apply --sandbox"),
    ("Deploy one node and all that it needs", "apply --profile prod --release api --include-deps"),
    ("Deploy an image tag, after a look at the diff", "apply --profile prod --var tag=1.4 --interactive"),
    ("Change one value of one node", "apply --set api:replicas=5"),
    ("Carry on after a failure", "apply --resume"),
    ("Deploy exactly what was signed", "apply --from-bundle plan.tgz --bundle-pub ci.pub.json"),
    ("Deploy through an agent, with no credentials for the cluster", "apply --remote-agent https://agent.example.com:7443 --key ci.json"),
    ("Remove one node and all that needs it", "delete --release db --include-dependents"),
    ("Remove a whole profile without being asked", "delete --profile preview --yes"),
    ("Deploy an environment of a Helmfile project", "helmfile -e prod apply"),
    ("See what would change in some of its releases", "helmfile -e prod -l tier=web diff"),
    ("See what is deployed, and whether it is healthy", "list --profile prod"),
    ("Check the tenants from a monitor", "list -l tag=tenant --output json"),
    ("See what a release is given in production", "values api --profile prod"),
    ("See which charts have newer versions", "outdated --profile prod"),
    ("Run the tests of one release", "test --release api"),
    ("Print every output, with secrets masked", "outputs"),
    ("Hand one node's outputs to a script", "outputs db --reveal --output json"),
    ("List the revisions of the node `api` in the namespace `shop`", "history shop/api"),
    ("Go back one revision", "rollback api"),
    ("Go back to revision 3", "rollback api 3"),
    ("Undo all that a run did", "rollback --run-id deploy-42"),
    ("Try again what failed in the latest run", "rerun-failed"),
    ("List the last five runs", "runs --limit 5"),
    ("Forget runs older than 30 days, but keep the last ten", "runs trim --older-than 720h --keep 10"),
    ("Watch the latest run from another terminal", "status --follow"),
    ("Watch it in a browser", "status --serve"),
    ("Write a report of one run", "audit --run-id deploy-42 --output html > audit.html"),
    ("Keep the latest run as an artifact of a CI job", "export --out run.tgz"),
    ("Pin what is not pinned yet", "lock"),
    ("Move every pin to the newest version that fits", "lock --update"),
    ("Write the plan to a folder, for `apply --sealed-dir sealed`", "seal --profile prod --out sealed"),
    ("Make a key for CI", "keygen --out ci.json"),
    ("Sign what `plan --bundle` wrote", "sign --bundle plan.tgz --key ci.json"),
    ("Check a bundle before it is applied", "verify --bundle plan.tgz --pub ci.pub.json"),
    ("Serve the clusters that a configuration names", "agent --config agent.yaml"),
    ("Write a profile into the repository that Flux follows", "handoff flux --profile prod --out clusters/prod"),
    ("Install Flux and kro, with no admin rights", "bootstrap --rbac scoped"),
    ("Install them from local files", "bootstrap --flux-manifest install.yaml --kro-chart kro.tgz"),
    ("Check on them", "bootstrap --status"),
    ("Start one, which `--sandbox` then uses", "sandbox up"),
    ("Start one for the stack's cluster `edge`", "sandbox up edge"),
    ("See which are up, and their kubeconfigs", "sandbox status"),
    ("Stop them all", "sandbox down --all"),
    ("Print a module for each kind in a file", "types crd.yaml"),
    ("Write one kind of a chart", "types --chart ./cert-manager --set crds.enabled=true --kind Certificate --out src/certs.rs"),
    ("Check in CI that the module fits the stack's CRDs", "types --kind Cluster --out src/postgres.rs --check"),
    ("Take a kind from the cluster in KUBECONFIG", "types --from-cluster --kind Cluster.postgresql.cnpg.io/v1"),
    ("Type a chart's values", "types --chart-values ./charts/api"),
    ("Write the schema that a stack file's first line names", "schema > stack.schema.json"),
    ("For bash", "completions bash > ~/.local/share/bash-completion/completions/bowline"),
    ("For fish", "completions fish > ~/.config/fish/completions/bowline.fish"),
    ("Install them for yourself", "man ~/.local/share/man/man1"),
];

/// `path` is the names that lead to a command, without the program's.
pub fn of(path: &[&str]) -> Vec<Example> {
    let runs_it = |(_, line): &Example| line.split(' ').take(path.len()).eq(path.iter().copied());
    if path.is_empty() { FIRST_STEPS.to_vec() } else { EXAMPLES.iter().copied().filter(runs_it).collect() }
}

/// As a shell script.
pub fn script(path: &[&str], indent: &str) -> String {
    let lines = |(purpose, line): Example| format!("{indent}# {purpose}\n{indent}bowline {line}\n");
    of(path).into_iter().map(lines).collect::<Vec<_>>().join("\n")
}

pub(super) fn add(command: Command, path: &[&str]) -> Command {
    command.after_help(format!("Examples:\n{}", script(path, "  "))).mut_subcommands(|child| {
        let name = child.get_name().to_owned();
        add(child, &[path, &[&name]].concat())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::args::{definition, documented};

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        for (path, _) in documented(&definition()) {
            assert!(!of(&path).is_empty(), "`{}` has no example", path.join(" "));
        }
        for (_, line) in FIRST_STEPS.iter().chain(EXAMPLES) {
            let words = line.split(' ').take_while(|word| !["|", ">"].contains(word));
            let parsed = definition().try_get_matches_from(["bowline"].into_iter().chain(words));
            parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }
}
