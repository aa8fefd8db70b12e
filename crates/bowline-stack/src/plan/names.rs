//! Finding a node by its name, by `namespace/name` or by its id.

use std::collections::HashMap;

use bowline_core::text::{closest, did_you_mean};
use bowline_core::{Diagnose, ErrorCode, NodeId};

use crate::Need;
use crate::problems::quoted_list;

/// How many candidates a message lists.
pub(crate) const MAX_CANDIDATES: usize = 8;

pub(crate) struct Names<'a> {
    ids: Vec<&'a NodeId>,
    by_id: HashMap<&'a str, usize>,
    by_cluster_and_name: HashMap<(&'a str, &'a str), Vec<usize>>,
    by_name: HashMap<&'a str, Vec<usize>>,
}

/// Why a reference leads to no single node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Miss {
    Unknown,
    Ambiguous,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NeedError {
    #[error("`{node}` needs `{reference}`, which is not in the stack")]
    Unknown { node: String, reference: String, closest: Option<String> },
    #[error("`{node}` needs `{reference}`, which is not in the cluster `{cluster}`")]
    OtherCluster { node: String, reference: String, cluster: String, elsewhere: Vec<NodeId> },
    #[error("`{node}` needs `{reference}`, which is in several namespaces")]
    Ambiguous { node: String, reference: String, candidates: Vec<String> },
    #[error("there is no node `{reference}` to read outputs from")]
    UnknownProducer { reference: String, closest: Option<String> },
    #[error("`{reference}` names several nodes")]
    AmbiguousProducer { reference: String, candidates: Vec<String> },
}

impl Diagnose for NeedError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Unknown { .. } | Self::OtherCluster { .. } | Self::UnknownProducer { .. } => {
                ErrorCode::UnknownNode
            }
            Self::Ambiguous { .. } | Self::AmbiguousProducer { .. } => ErrorCode::AmbiguousNode,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Unknown { closest, .. } | Self::UnknownProducer { closest, .. } => {
                did_you_mean(closest.as_deref())
            }
            Self::OtherCluster { elsewhere, .. } => {
                Some(format!("a node of another cluster is named by its full id: {}", quoted_list(elsewhere)))
            }
            Self::Ambiguous { candidates, .. } | Self::AmbiguousProducer { candidates, .. } => {
                Some(format!("write one of {}", quoted_list(candidates)))
            }
        }
    }
}

impl<'a> Names<'a> {
    pub fn new(ids: impl IntoIterator<Item = &'a NodeId>) -> Self {
        let ids: Vec<_> = ids.into_iter().collect();
        let by_id = ids.iter().enumerate().map(|(node, id)| (id.as_str(), node)).collect();
        let mut by_cluster_and_name: HashMap<_, Vec<_>> = HashMap::new();
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (node, id) in ids.iter().enumerate() {
            by_name.entry(id.name()).or_default().push(node);
            by_cluster_and_name.entry((id.cluster(), id.name())).or_default().push(node);
        }
        Self { ids, by_id, by_cluster_and_name, by_name }
    }

    /// The node that `from` means by `reference`. A bare name is first looked for in its own namespace.
    pub fn need(&self, from: &NodeId, reference: &str) -> Result<usize, Miss> {
        let cluster = from.cluster();
        let by_id = |id: &str| self.by_id.get(id).copied();
        match reference.matches('/').count() {
            0 => {
                let own = by_id(&format!("{cluster}/{}/{reference}", from.namespace()));
                let named =
                    self.by_cluster_and_name.get(&(cluster, reference)).map_or(&[][..], Vec::as_slice);
                if let Some(node) = own.filter(|&node| self.ids[node] != from || named.len() == 1) {
                    return Ok(node);
                }
                // A node that names itself means its namesake, if it has one.
                let mut others = named.iter().filter(|&&node| Some(node) != own);
                match (others.next(), others.next()) {
                    (Some(&node), None) => Ok(node),
                    (Some(_), Some(_)) => Err(Miss::Ambiguous),
                    (None, _) => Err(Miss::Unknown),
                }
            }
            1 => by_id(&format!("{cluster}/{reference}")).ok_or(Miss::Unknown),
            _ => by_id(reference).ok_or(Miss::Unknown),
        }
    }

    /// The node whose outputs `from` reads as `reference`: as for a need, and failing that in any cluster.
    pub fn producer(&self, from: &NodeId, reference: &str) -> Result<usize, NeedError> {
        let near = self.need(from, reference);
        if let Some(node) = near.ok().filter(|&node| self.ids[node] != from) {
            return Ok(node);
        }
        let form = reference.matches('/').count().min(2);
        let namesakes = reference.rsplit('/').next().and_then(|name| self.by_name.get(name));
        let is_meant = |&node: &usize| self.ids[node] != from && spellings(self.ids[node])[form] == reference;
        let others = namesakes.into_iter().flatten().copied().filter(is_meant);
        match (&others.take(MAX_CANDIDATES).collect::<Vec<_>>()[..], near) {
            (&[node], _) | (&[], Ok(node)) => Ok(node),
            ([], Err(_)) => {
                let known = self.ids.iter().filter(|&&id| id != from).map(|id| spellings(id)[form]);
                let closest = closest(reference, known).map(str::to_owned);
                Err(NeedError::UnknownProducer { reference: reference.to_owned(), closest })
            }
            (several, _) => {
                let written = |&node: &usize| format!("outputs[{:?}]", self.edge(from, node).name);
                let candidates = several.iter().map(written).collect();
                Err(NeedError::AmbiguousProducer { reference: reference.to_owned(), candidates })
            }
        }
    }

    /// An edge with no reasons yet.
    pub fn edge(&self, from: &NodeId, to: usize) -> Need {
        let id = self.ids[to];
        let name = spellings(id).into_iter().find(|spelling| self.need(from, spelling).ok() == Some(to));
        Need::new(id.clone(), name.unwrap_or(id.as_str()).to_owned())
    }

    /// Searches all nodes for what was meant, so it is for errors alone.
    pub fn explain(&self, from: &NodeId, reference: &str, miss: Miss) -> NeedError {
        let (node, cluster) = (from.name().to_owned(), from.cluster());
        let others = || self.ids.iter().copied().filter(|&id| id != from);
        let named = others().filter(|id| spellings(id).contains(&reference));
        if let Miss::Ambiguous = miss {
            let in_cluster = named.filter(|id| id.cluster() == cluster).take(MAX_CANDIDATES);
            let candidates = in_cluster.map(|id| spellings(id)[1].to_owned()).collect();
            return NeedError::Ambiguous { node, reference: reference.to_owned(), candidates };
        }
        let elsewhere: Vec<_> = named.take(MAX_CANDIDATES).cloned().collect();
        if !elsewhere.is_empty() {
            let (reference, cluster) = (reference.to_owned(), cluster.to_owned());
            return NeedError::OtherCluster { node, reference, cluster, elsewhere };
        }
        let form = reference.matches('/').count().min(2);
        let reachable = others().filter(|id| form == 2 || id.cluster() == cluster);
        let closest = closest(reference, reachable.map(|id| spellings(id)[form])).map(str::to_owned);
        NeedError::Unknown { node, reference: reference.to_owned(), closest }
    }
}

/// The name, `namespace/name` and the id.
pub(crate) fn spellings(id: &NodeId) -> [&str; 3] {
    let qualified = id.as_str().get(id.cluster().len() + 1..).unwrap_or_default();
    [id.name(), qualified, id.as_str()]
}
