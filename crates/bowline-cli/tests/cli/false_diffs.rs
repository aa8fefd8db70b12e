//! Public charts show no change once they are applied, to an administrator or to a reader.

use crate::support::{TestCluster, TestStack, corpus};

/// How many charts to take besides those below, spread over the corpus.
const MORE: &str = "BOWLINE_TEST_CHARTS";
const ALWAYS: [&str; 4] = ["bitnami-postgresql", "coredns-coredns", "hashicorp-vault", "metallb-metallb"];
/// Charts bring cluster-wide objects that clash, and a smaller cluster is a faster one.
const CHARTS_PER_CLUSTER: usize = 10;

#[test]
fn public_charts_show_no_change_once_applied() {
    let Some(corpus) = corpus() else { return };
    let files = std::fs::read_dir(corpus.join("charts")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut others: Vec<String> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".tgz")?.to_owned())).collect();
    others.retain(|chart| !ALWAYS.contains(&chart.as_str()));
    others.sort();
    let more = std::env::var(MORE).map_or(0, |count| count.parse::<usize>().expect(MORE)).min(others.len());
    let spread = (0..more).map(|index| others[index * others.len() / more].as_str());
    let charts: Vec<&str> = ALWAYS.into_iter().chain(spread).collect();

    let (mut installed, mut false_diffs) = (0, Vec::new());
    for batch in charts.chunks(CHARTS_PER_CLUSTER) {
        let cluster = TestCluster::start();
        for (index, chart) in batch.iter().enumerate() {
            let stack = TestStack::on(cluster.clone(), &format!("chart-{index}"));
            stack.copy(&corpus.join(format!("charts/{chart}.tgz")), "chart.tgz");
            stack.releases(&[&format!(
                "name: r{index}, chart: ./chart.tgz, apply: {{wait: false, atomic: false, timeout: 30s}}"
            )]);
            let applied = stack.run("apply");
            if applied.code != Some(0) {
                assert!(!ALWAYS.contains(chart), "{chart}: {applied}");
                let error = applied.stderr.lines().find(|line| line.contains("error")).unwrap_or_default();
                eprintln!("{chart} does not install as it is: {error}");
                continue;
            }
            installed += 1;
            for rights in ["", stack.reader()] {
                let run = stack.run(&format!("diff --detailed-exitcode {rights}"));
                false_diffs.extend((run.code != Some(0)).then(|| format!("{chart} {rights}\n{run}")));
            }
            // A new revision takes another way, on which nothing may look like drift. Some charts refuse to render one.
            let again = stack.run(&format!("diff --reapply {}", stack.reader()));
            false_diffs
                .extend(again.stdout.contains("drifted").then(|| format!("{chart} --reapply\n{again}")));
            eprintln!("{chart}: {} false diffs so far", false_diffs.len());
        }
    }
    eprintln!("{installed} of {} charts installed, with {} false diffs", charts.len(), false_diffs.len());
    assert!(false_diffs.is_empty(), "{}", false_diffs.join("\n\n"));
}
