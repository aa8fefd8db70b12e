//! Finding the values by which a chart can be given the passwords that it would otherwise generate again.
//!
//! Each value that is unset gets a marker in turn. Where that shows in the place of something generated, the deployed
//! object has the password in the same place.

use std::collections::BTreeSet;

use bowline_chart::{Chart, values};
use bowline_core::field::FieldPath;
use bowline_kube::json::decoded;

use super::differences::{Difference, Objects};
use super::render::{Outcome, Renderer};
use super::values::{FluxValues, nested, visit};

/// It is valid base64, for a chart that wants its value encoded.
const MARKER: &str = "bowlineMarker0123456789abcdefXYZ";
/// Each costs a render.
const MOST_CANDIDATES: usize = 120;
const SECRET_WORDS: [&str; 9] = ["pass", "secret", "token", "key", "cookie", "salt", "seed", "cred", "auth"];

/// Adds to the private values what keeps generated fields as they are `deployed`, and gives the paths that it has set.
/// `outcome` is the render of the values, before and after.
pub(super) fn keep(
    renderer: &Renderer,
    deployed: &Objects,
    values: &mut FluxValues,
    outcome: &mut Outcome,
) -> Vec<String> {
    let mut kept = Vec::new();
    let mut open = BTreeSet::from_iter(deployed.differences(&outcome.lasting));
    if open.is_empty() {
        return kept;
    }
    let Ok(other) = renderer.later().and_then(|later| later.render(values.merged())) else { return kept };
    let mut generated = outcome.lasting.differences(&other.lasting);
    for path in candidates(renderer, values, &generated) {
        generated.retain(|difference| open.contains(difference));
        if generated.is_empty() {
            break;
        }
        let Ok(marked) = renderer.render(with_private(values, &path, MARKER).merged()) else { continue };
        let found = generated.iter().find_map(|at| {
            in_place_of_marker(
                marked.lasting.text_at(at)?,
                outcome.lasting.text_at(at)?,
                deployed.text_at(at)?,
            )
        });
        let Some(password) = found else { continue };
        renderer.context.events.conceal_derived(&password);
        let given = with_private(values, &path, &password);
        let Ok(rendered) = renderer.render(given.merged()) else { continue };
        let left = BTreeSet::from_iter(deployed.differences(&rendered.lasting));
        if left.is_subset(&open) {
            kept.push(FieldPath::from_keys(&path).to_string());
            (*values, *outcome, open) = (given, rendered, left);
        }
    }
    kept
}

fn with_private(values: &FluxValues, path: &[String], text: &str) -> FluxValues {
    let mut given = values.clone();
    values::merge(&mut given.private, nested(path, text.into()));
    // An empty one in the HelmRelease would win.
    if let Some((last, way)) = path.split_last()
        && let Some(parent) =
            way.iter().try_fold(&mut given.public, |map, key| map.get_mut(key)?.as_object_mut())
    {
        parent.remove(last);
    }
    given
}

/// What the `deployed` text has where the `marked` one has the marker, unless the `fresh` one has that too.
fn in_place_of_marker(marked: &str, fresh: &str, deployed: &str) -> Option<String> {
    if !marked.contains(MARKER) {
        return in_place_of_marker(
            &decoded(marked).filter(|it| !it.is_empty())?,
            &decoded(fresh)?,
            &decoded(deployed)?,
        );
    }
    let (before, after) = marked.split_once(MARKER)?;
    if let Some(whole) = deployed.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)) {
        return Some(whole.to_owned()).filter(|it| !it.is_empty());
    }
    // Other lines may have something generated too.
    let (start, end) = (before.rsplit('\n').next()?, after.split('\n').next()?);
    let line = deployed.lines().nth(before.matches('\n').count())?;
    let found = line.strip_prefix(start)?.strip_suffix(end)?;
    (!found.is_empty() && fresh.lines().all(|own| own != line)).then(|| found.to_owned())
}

/// The paths of the values that are unset, those first whose names are like the generated fields'.
fn candidates(renderer: &Renderer, values: &FluxValues, generated: &[Difference]) -> Vec<Vec<String>> {
    let chart = &renderer.inputs.chart;
    let in_force = chart.values_in_force(&values.merged(), renderer.inputs.null_rules).unwrap_or_default();
    let mut paths = BTreeSet::new();
    visit(&in_force, FieldPath::default(), &mut |path, _| {
        if path.keys().len() == path.steps().len() {
            paths.insert(path.keys().into_iter().map(str::to_owned).collect::<Vec<_>>());
        }
    });
    collect_mentions(chart, &[], &mut paths);
    let is_unset = |path: &Vec<String>| FieldPath::from_keys(path).find(&in_force).is_none_or(|it| it == "");
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let fields: Vec<String> =
        generated.iter().filter_map(|it| it.path.keys().last().map(|key| letters(key))).collect();
    let rank = |path: &Vec<String>| {
        let (whole, name) = (letters(&path.concat()), letters(path.last().map_or("", String::as_str)));
        let is_like_field = fields.iter().any(|field| whole.ends_with(field) || field.ends_with(&name));
        let sounds_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
        (
            whole.contains("existing"),
            !is_like_field,
            !sounds_secret,
            path.iter().any(|key| key == "global"),
            path.len(),
        )
    };
    let mut ranked: Vec<Vec<String>> = paths.into_iter().filter(is_unset).collect();
    ranked.sort_by_cached_key(rank);
    ranked.truncate(MOST_CANDIDATES);
    ranked
}

/// Adds the values that the templates name, since a chart need not list them among its defaults.
fn collect_mentions(chart: &Chart, prefix: &[String], paths: &mut BTreeSet<Vec<String>>) {
    for (_, bytes) in chart.own_files().filter(|(name, _)| name.starts_with("templates/")) {
        paths.extend(mentions(&String::from_utf8_lossy(bytes)).map(|path| [prefix, &path].concat()));
    }
    for subchart in chart.subcharts() {
        let name = &subchart.metadata().name;
        let uses = chart.metadata().dependencies.iter().filter(|it| it.name == *name && !it.alias.is_empty());
        for key in uses.map(|it| &it.alias).chain([name]) {
            collect_mentions(subchart, &[prefix, std::slice::from_ref(key)].concat(), paths);
        }
    }
}

/// The keys after each `.Values`.
fn mentions(template: &str) -> impl Iterator<Item = Vec<String>> {
    let keys = |rest: &str| {
        let chain =
            rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').next().unwrap_or_default();
        chain.split('.').take_while(|key| !key.is_empty()).map(str::to_owned).collect::<Vec<_>>()
    };
    template.split(".Values.").skip(1).map(keys).filter(|path| !path.is_empty())
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_password_is_found_beside_other_generated_text_and_a_constant_is_not() {
        let file = |user: &str, password: &str, salt: &str| {
            BASE64_STANDARD.encode(format!("user: {user}\nurl: db://{password}@host\nsalt: {salt}\n"))
        };
        let (fresh, deployed) = (file("admin", "new", "1"), file("admin", "old", "2"));
        assert_eq!(
            in_place_of_marker(&file("admin", MARKER, "1"), &fresh, &deployed).as_deref(),
            Some("old")
        );
        assert_eq!(in_place_of_marker(&file(MARKER, "new", "1"), &fresh, &deployed), None);
        assert_eq!(in_place_of_marker(MARKER, "bmV3", "b2xk").as_deref(), Some("b2xk"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_mention_is_found_in_any_text(keys in prop::collection::vec("[a-cé_]{1,3}", 1..4), before in "\\PC{0,8}", after in "[ )|}]\\PC{0,8}") {
            let template = format!("{before}.Values.{}{after}", keys.join("."));
            prop_assert!(mentions(&template).any(|path| path == keys));
        }
    }
}
