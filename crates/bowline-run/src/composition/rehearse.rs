//! A pass over a composition that writes nothing, and a sketch of the objects that it cannot come to.

use std::collections::HashSet;
use std::sync::Mutex;

use bowline_compose::SchemaSet;
use bowline_core::sync::locked;
use bowline_core::{Diagnostic, ObjectRef};
use bowline_kube::Resource;
use bowline_kube::json::text;
use bowline_kube::object::Kinds;
use jiff::Timestamp;

use super::instance::Pass;
use super::outline::{Planned, preview_all};
use super::{Composition, kro, sketch};
use crate::faults::merged;
use crate::feed::strings_in;
use crate::inventory::Rehearsal;
use crate::inventory::ledger::Ranked;
use crate::inventory::model::Rank;
use crate::items::{self, Item};

pub(super) struct Trial<'a> {
    pub rehearsal: &'a Rehearsal<'a>,
    /// The rank and the index of each resource that waits for a value which only the run can bring.
    pub unreached: Mutex<Vec<(Rank, usize)>>,
}

impl Composition {
    /// Says whether there can be no objects but those that it came to.
    pub(crate) async fn rehearse(
        &self,
        rehearsal: &Rehearsal<'_>,
        since: Timestamp,
    ) -> Result<bool, Diagnostic> {
        let (lookout, session) = (rehearsal.lookout, rehearsal.lookout.session);
        let trial = Trial { rehearsal, unreached: Mutex::default() };
        let foreseen: Vec<_> =
            self.foresee(session).await?.0.into_iter().map(|ranked| ranked.object).collect();
        let since = since.strftime("%FT%TZ").to_string();
        let pass = Pass {
            session,
            graphs: &self.graphs,
            ledger: None,
            trial: Some(&trial),
            foreseen: &foreseen,
            since,
        };
        let result = pass.run(self.graphs.root(), self.instance.clone(), Rank::new()).await;
        let unreached = locked(&trial.unreached).clone();
        let creates = lookout.seen().forecast.prospects.iter().any(|prospect| prospect.live.is_none());
        let is_cut_short = match result {
            Ok(finished) if unreached.is_empty() => {
                lookout.seen().status = Some(finished.outputs());
                return Ok(true);
            }
            Ok(_) => false,
            // An object that is only expected may lack what was asked of it, or be the CRD of another.
            Err(_) if creates => true,
            Err(error) => return Err(error),
        };
        let is_left = |planned: &Planned| {
            let within = |(rank, resource): &(Rank, usize)| match planned.rank.strip_prefix(&rank[..]) {
                Some([]) => planned.rendered.resource == *resource,
                nested => nested.is_some(),
            };
            is_cut_short || unreached.iter().any(within)
        };
        let sketch = preview_all(&self.graphs, &self.instance, session.context.limits).map_err(merged)?;
        put_sketch(rehearsal, sketch.objects.into_iter().filter(is_left).collect()).await
    }
}

/// For a composition whose spec reads outputs that are known only at apply.
pub(crate) async fn rehearse_unfed(rehearsal: &Rehearsal<'_>) -> Result<bool, Diagnostic> {
    let session = rehearsal.lookout.session;
    let sketch =
        sketch(session.context, session.node, &SchemaSet::new(), Some(session)).await.map_err(merged)?;
    if sketch.for_kro.is_empty() {
        return put_sketch(rehearsal, sketch.objects).await;
    }
    // kro has yet to choose the plural of a new kind, and until then nothing is sent to it.
    let body = |item: &Item| (text(&item.body["apiVersion"]).to_owned(), text(&item.body["kind"]).to_owned());
    let guessed: Vec<_> =
        sketch.for_kro.iter().map(body).map(|(api, kind)| Resource::namespaced(&api, &kind, "")).collect();
    let catalog = session.cluster.catalog();
    let kinds = Kinds::new(&catalog, []).expecting(session.cluster.expected()).expecting(&guessed);
    let objects = items::resolve(&kinds, &kro::shared(sketch.for_kro), &session.node.namespace)?;
    rehearsal
        .put_sketched(objects.into_iter().map(|object| Ranked { object, rank: Rank::new() }).collect())
        .await?;
    Ok(false)
}

/// Says whether the objects are sure to be all.
async fn put_sketch(rehearsal: &Rehearsal<'_>, planned: Vec<Planned>) -> Result<bool, Diagnostic> {
    let (lookout, session) = (rehearsal.lookout, rehearsal.lookout.session);
    let (mut objects, mut are_all) = (Vec::new(), true);
    {
        let catalog = session.cluster.catalog();
        let mut seen = lookout.seen();
        let bodies = seen.forecast.prospects.iter().map(|prospect| &prospect.desired.body);
        let bodies = bodies.chain(planned.iter().map(|planned| &planned.rendered.object));
        let kinds = Kinds::new(&catalog, bodies).expecting(session.cluster.expected());
        let done: HashSet<ObjectRef> =
            seen.forecast.prospects.iter().map(|prospect| prospect.desired.reference.clone()).collect();
        for Planned { rendered, rank, is_certain, source, .. } in planned {
            let unknown = rendered.unknown.iter().filter_map(|path| path.find(&rendered.object));
            seen.stand_ins.extend(unknown.flat_map(strings_in).map(str::to_owned));
            let secret = rendered.secret.iter().filter_map(|path| path.find(&rendered.object));
            let is_known = |value: &&serde_json::Value| !strings_in(value).any(|text| text.contains("${"));
            secret.filter(is_known).for_each(|value| session.context.events.conceal_all(value));
            let object = kinds.resolve(rendered.object, &session.node.namespace).ok();
            if object.is_none() || !is_certain {
                are_all = false;
                seen.notes.push(format!("which objects the resource `{source}` has is known at apply"));
            }
            let left = object.filter(|object| !done.contains(&object.reference));
            objects.extend(left.map(|object| Ranked { object, rank }));
        }
        seen.notes.dedup();
    }
    rehearsal.put_sketched(objects).await.map(|()| are_all)
}
