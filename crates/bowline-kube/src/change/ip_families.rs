//! A Service's IP families. Where an update leaves them out, the server keeps the old ones in place of its defaults.

use serde_json::Value;

use super::Step;
use crate::json::text;

impl Step {
    /// Sends the policy that an install would get, where the earlier revision came to another.
    pub(super) fn spell_out_family_policy(&mut self) {
        let Some([before, after]) = self.service_specs() else { return };
        // That takes a replacement, and the server panics at an update that also asks for a family which it lacks.
        let becomes_headless = after["clusterIP"] == "None"
            && self.live.as_ref().is_some_and(|live| live["spec"]["clusterIP"] != "None");
        if after["ipFamilyPolicy"].is_null()
            && !becomes_headless
            && family_policy(before) != family_policy(after)
        {
            let policy = family_policy(after).to_owned();
            self.desired.body["spec"]["ipFamilyPolicy"] = policy.into();
        }
    }

    /// Whether it changes the families of a Service that gets both by default. No update comes to an install's order.
    pub(super) fn reorders_families(&self) -> bool {
        self.service_specs().is_some_and(|specs @ [before, after]| {
            specs.into_iter().any(has_no_address_or_pods) && before["ipFamilies"] != after["ipFamilies"]
        })
    }

    /// The earlier and the desired `spec` of a Service that exists and has families.
    fn service_specs(&self) -> Option<[&Value; 2]> {
        let specs = [&self.previous.as_ref()?["spec"], &self.desired.body["spec"]];
        let has_families = |spec: &&Value| spec.is_object() && spec["type"] != "ExternalName";
        (self.desired.reference.is("", "Service") && self.live.is_some() && specs.iter().all(has_families))
            .then_some(specs)
    }
}

fn family_policy(spec: &Value) -> &str {
    match text(&spec["ipFamilyPolicy"]) {
        "" if has_no_address_or_pods(spec) => "RequireDualStack",
        "" => "SingleStack",
        policy => policy,
    }
}

fn has_no_address_or_pods(spec: &Value) -> bool {
    spec["clusterIP"] == "None" && spec["selector"].as_object().is_none_or(|labels| labels.is_empty())
}
