//! The check of manifests and compositions, whose objects kustomize-controller applies as they are written.

use bowline_core::Diagnostic;
use bowline_kube::change::is_shared;
use bowline_kube::json::label;
use bowline_kube::object::Live;
use bowline_stack::{Composition, Manifests, Mode, Strategy};
use serde_json::Value;

use super::differences::Objects;
use super::{Findings, read};
use crate::cluster::labels::MANAGER;
use crate::context::items::{self, Item};
use crate::handoff::Gap;
use crate::handoff::content::{Loading, SecretData};
use crate::handoff::destination::KUSTOMIZE_CONTROLLER;
use crate::handoff::withheld::Variable;
use crate::kinds::chart::answers::Answers;
use crate::kinds::flux::KUSTOMIZATION_LABEL;
use crate::kinds::{self, Freshness, ReadRecords};
use crate::store::RevisionStore;
use crate::store::inventory::InventoryStore;
use crate::store::inventory::payload::Payload;

impl Loading<'_> {
    /// `items` are all of the node's objects, and `written` those that Flux gets.
    pub(in crate::handoff) async fn check_manifests(
        &self,
        source: &Manifests,
        items: &[Item],
        written: &[Value],
    ) -> Result<Findings, Diagnostic> {
        let node = self.node;
        let mut findings = self.read_objects(&source.field_manager, written).await?;
        if let Some(Payload::Manifests { objects, .. }) = self.deployed_payload(&mut findings).await? {
            let [deployed, wanted] =
                [&objects[..], items].map(|it| Objects::new(items::bodies(it), &node.namespace));
            findings.differences = deployed.differences(&wanted);
        }
        let owner = kinds::of(node).owner();
        if source.strategy == Strategy::SkipIfExists {
            for object in &mut findings.objects {
                object.live.take_if(|live| !owner.owns(&live.state));
                object.is_create_only = object.live.is_none();
            }
        }
        findings.object_to_foreign(node, |live| owner.owns(&live.state));
        Ok(findings)
    }

    /// `documents` are the definitions, and then the instance.
    pub(in crate::handoff) async fn check_composition(
        &self,
        written: &Composition,
        documents: &[Value],
    ) -> Result<Findings, Diagnostic> {
        let node = self.node;
        let mut findings = self.read_objects(MANAGER, documents).await?;
        findings.rights[1].add_definitions(documents, &self.destination.plurals(&[]));
        // bowline uses a definition that something else has made as it is.
        for definition in findings.objects.iter_mut().rev().skip(1) {
            let is_foreign = |live: &mut Live| {
                !is_shared(&live.state) && label(&live.state, KUSTOMIZATION_LABEL).is_none()
            };
            definition.is_create_only = definition.live.take_if(is_foreign).is_some();
        }
        let owner = kinds::of(node).owner();
        findings.object_to_foreign(node, |live| is_shared(&live.state) || owner.owns(&live.state));
        if written.mode == Mode::Direct && !node.patches.is_empty() {
            findings.object(
                node,
                "kro would undo its patches",
                "make the changes in its definition, and hand over again",
            );
        }
        let in_kro_mode = "install kro, set `mode: kro`, apply, and hand over again";
        match (self.deployed_payload(&mut findings).await?, &self.cx) {
            (Some(Payload::Composition(deployed)), _) if deployed.mode == Mode::Direct => {
                findings.object(
                    node,
                    "it is deployed in direct mode, and under Flux it needs kro",
                    in_kro_mode,
                );
            }
            (Some(_), Some(cx)) => {
                let mut open = kinds::of(node).open(cx, ReadRecords::Fresh).await?;
                if open.render(self.upstream.as_ref()).await? == Freshness::New {
                    findings.object(
                        node,
                        "its files are not those that are deployed",
                        "apply, and hand over again",
                    );
                }
            }
            _ if written.mode == Mode::Direct => {
                let message = "it runs in direct mode, but under Flux it needs kro's controller";
                findings.remarks.push(Gap::new(Some(node), message, in_kro_mode));
            }
            _ => {}
        }
        Ok(findings)
    }

    async fn read_objects(&self, manager: &str, bodies: &[Value]) -> Result<Findings, Diagnostic> {
        let mut findings = Findings {
            objects: read(self.cx.as_ref(), self.node, bodies.to_vec()).await?,
            managers: vec![manager.to_owned(), KUSTOMIZE_CONTROLLER.to_owned()],
            ..Findings::default()
        };
        let bodies: Vec<&Value> = bodies.iter().collect();
        findings.rights[0].add(&bodies, &Answers::default(), &self.destination.plurals(&bodies));
        Ok(findings)
    }

    async fn deployed_payload(&self, findings: &mut Findings) -> Result<Option<Payload>, Diagnostic> {
        let Some(cx) = &self.cx else { return Ok(None) };
        let store = InventoryStore::read(cx).await?;
        let history = store.history().await;
        if !history.in_effect().is_empty() && history.current().is_none() {
            findings.object(
                self.node,
                "its latest revision is not deployed",
                "apply or roll back, and hand over again",
            );
        }
        store.deployed_payload().await
    }
}

impl Findings {
    /// What the live instance has for each variable, as JSON. `None` unless it has them all.
    pub(in crate::handoff) fn values_of(&self, variables: &[Variable]) -> Option<SecretData> {
        let spec = &self.objects.last()?.live.as_ref()?.state["spec"];
        let entry =
            |variable: &Variable| Some((variable.name.clone(), variable.path.find(spec)?.to_string()));
        variables.iter().map(entry).collect::<Option<SecretData>>().filter(|data| !data.is_empty())
    }
}
