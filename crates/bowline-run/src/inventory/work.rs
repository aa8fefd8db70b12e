//! A payload made ready to apply.

use bowline_core::{Diagnostic, Digest, Hasher};
use bowline_kube::object::Live;
use bowline_stack::Mode;
use jiff::Timestamp;

use super::ledger::{Ledger, Ranked};
use super::model::Inventory;
use super::payload::Payload;
use crate::composition::{Composition, Delegation};
use crate::manifests;
use crate::outputs::Outputs;
use crate::session::Session;

pub(super) enum Work {
    Manifests(Vec<Ranked>),
    Composition(Box<Composition>),
    Kro(Box<Delegation>),
}

/// What a node has in the cluster.
#[derive(Default)]
pub(crate) struct Realised {
    pub objects: Vec<Live>,
    /// A composition's status.
    pub status: Option<Outputs>,
}

impl Work {
    /// `revision` is the number that the payload has or will have.
    pub(super) async fn new(
        session: &Session<'_>,
        payload: &Payload,
        inventory: &Inventory,
        revision: u32,
    ) -> Result<Self, Diagnostic> {
        Ok(match payload {
            Payload::Manifests { objects } => {
                Self::Manifests(manifests::rank(session.resolve(objects, &[]).await?))
            }
            Payload::Composition(recipe) => {
                let composition = Composition::new(session, recipe, inventory, revision).await?;
                match recipe.mode {
                    Mode::Direct => Self::Composition(composition.into()),
                    Mode::Kro => Self::Kro(Delegation::new(composition, inventory, revision).into()),
                }
            }
        })
    }

    /// The objects that are known before any is applied, and whether there can be no others.
    pub(super) async fn foresee(&self, session: &Session<'_>) -> Result<(Vec<Ranked>, bool), Diagnostic> {
        match self {
            Self::Manifests(objects) => Ok((objects.clone(), true)),
            Self::Composition(composition) => composition.foresee(session).await,
            Self::Kro(delegation) => delegation.foresee(session).await,
        }
    }

    /// `since` is when the revision began.
    pub(super) async fn realise(
        &self,
        session: &Session<'_>,
        ledger: &Ledger<'_>,
        since: Timestamp,
    ) -> Result<Realised, Diagnostic> {
        match self {
            Self::Manifests(objects) => {
                let objects = ledger.put(objects.clone(), &[]).await?;
                session.await_ready(&objects, ledger.selector()).await?;
                Ok(Realised { objects, status: None })
            }
            Self::Composition(composition) => composition.realise(session, Some(ledger), since).await,
            Self::Kro(delegation) => delegation.realise(session, ledger).await,
        }
    }
}

impl Payload {
    /// Leaves out file names and comments, so that it is the same in every checkout.
    pub(super) fn digest(&self, session: &Session<'_>) -> Result<Digest, Diagnostic> {
        let mut hasher = Hasher::default();
        match self {
            Self::Manifests { objects } => {
                objects.iter().fold(&mut hasher, |hasher, item| hasher.field(item.body.to_string()))
            }
            Self::Composition(recipe) => {
                for definition in recipe.parse(&session.context.limits)? {
                    hasher.field(definition.document()["spec"].to_string());
                    if recipe.mode == Mode::Kro {
                        hasher.field(definition.document()["metadata"].to_string());
                    }
                }
                hasher
                    .field(recipe.spec.to_string())
                    .field(serde_json::to_vec(&recipe.secret).unwrap_or_default())
            }
        };
        Ok(hasher.finish())
    }
}
