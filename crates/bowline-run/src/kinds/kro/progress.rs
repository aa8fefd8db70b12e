//! How far kro has got with a definition or an instance, as a function of that object alone.

use bowline_kube::Readiness;
use bowline_kube::json::{condition, explanation, is_terminating, items, text};
use serde_json::Value;

const UNSEEN: &str = "kro has not seen it yet; is its controller running?";

/// `Failed` while kro refuses it, which it may take back.
pub(crate) fn of_definition(definition: &Value) -> Readiness {
    let is_ready = condition(definition, "Ready").is_none_or(|ready| holds(definition, ready));
    let [refusal, doubt] = ["False", "Unknown"].map(|status| reason(definition, status));
    match (refusal, doubt) {
        _ if is_ready && definition["status"]["state"] == "Active" => Readiness::Ready,
        (Some(refusal), _) => Readiness::Failed(refusal),
        (None, Some(doubt)) => Readiness::Waiting(format!("it is not Active ({doubt})")),
        (None, None) => Readiness::Waiting(UNSEEN.to_owned()),
    }
}

/// Never `Failed`: kro retries an instance in the state `ERROR`.
pub(crate) fn of_instance(instance: &Value) -> Readiness {
    let (state, conditions) = (text(&instance["status"]["state"]), items(&instance["status"]["conditions"]));
    let is_seen = conditions.is_empty() || conditions.iter().any(|it| is_current(instance, it));
    if is_terminating(instance) {
        Readiness::Waiting("it is being deleted".to_owned())
    } else if state.is_empty() || !is_seen {
        Readiness::Waiting(UNSEEN.to_owned())
    } else if state == "ACTIVE" && condition(instance, "Ready").is_none_or(|ready| holds(instance, ready)) {
        Readiness::Ready
    } else {
        let why = reason(instance, "False").or_else(|| reason(instance, "Unknown"));
        Readiness::Waiting(format!("it is {state}{}", why.map(|why| format!(" ({why})")).unwrap_or_default()))
    }
}

fn is_current(object: &Value, condition: &Value) -> bool {
    let observed = &condition["observedGeneration"];
    observed.is_null() || *observed == object["metadata"]["generation"]
}

fn holds(object: &Value, condition: &Value) -> bool {
    condition["status"] == "True" && is_current(object, condition)
}

/// What a current condition with that status says. `Ready` only sums up the others, so it comes last.
fn reason(object: &Value, status: &str) -> Option<String> {
    let conditions = items(&object["status"]["conditions"]).iter();
    let matching = conditions.filter(|it| it["status"] == status && is_current(object, it));
    let chosen = matching.min_by_key(|it| it["type"] == "Ready")?;
    Some(explanation(chosen))
        .filter(|why| !why.is_empty())
        .or_else(|| Some(format!("{} is {status}", text(&chosen["type"]))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each condition is a type, a status and the generation that it speaks of. The object's is 2.
    fn object(state: &str, conditions: &[(&str, &str, u8)]) -> Value {
        let condition = |(name, status, generation): &(&str, &str, u8)| json!({"type": name, "status": status, "observedGeneration": generation, "message": format!("see {name}")});
        let conditions: Value = conditions.iter().map(condition).collect();
        json!({"metadata": {"generation": 2}, "status": {"state": state, "conditions": conditions}})
    }

    fn waiting(reason: &str) -> Readiness {
        Readiness::Waiting(reason.to_owned())
    }

    #[test]
    fn what_kro_said_of_an_earlier_generation_does_not_count() {
        assert_eq!(of_definition(&object("Active", &[("Ready", "True", 2)])), Readiness::Ready);
        assert_eq!(of_definition(&object("Active", &[("Ready", "True", 1)])), waiting(UNSEEN));
        assert_eq!(of_definition(&object("Inactive", &[("Ready", "False", 1)])), waiting(UNSEEN));
        assert_eq!(of_instance(&object("ACTIVE", &[("Ready", "True", 2)])), Readiness::Ready);
        assert_eq!(of_instance(&object("ACTIVE", &[("Ready", "True", 1)])), waiting(UNSEEN));
        assert_eq!(of_instance(&object("ACTIVE", &[("Custom", "True", 1)])), waiting(UNSEEN));
        assert_eq!(of_instance(&json!({})), waiting(UNSEEN));
    }

    #[test]
    fn a_definition_is_refused_but_an_instance_in_error_is_waited_for() {
        let conditions = [("Ready", "False", 2), ("Cause", "False", 2)];
        assert_eq!(
            of_definition(&object("Inactive", &conditions)),
            Readiness::Failed("see Cause".to_owned())
        );
        assert_eq!(of_instance(&object("ERROR", &conditions)), waiting("it is ERROR (see Cause)"));
    }
}
