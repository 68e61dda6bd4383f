//! Takes references, `allOf`, `anyOf` and `oneOf` apart into a flat list of alternatives.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::document::{Document, NodeId};
use crate::error::KeywordError;

/// A few times what a schema of the largest size needs, unless its unions multiply.
const MAX_WORK: usize = 1_000_000;

/// Subschemas whose own rules all apply to one value.
pub(super) type Parts = Vec<NodeId>;

pub(super) struct Unions<'a> {
    document: &'a Document,
    known: HashMap<NodeId, Rc<[Parts]>>,
    work: usize,
}

impl<'a> Unions<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self {
            document,
            known: HashMap::new(),
            work: 0,
        }
    }

    pub(super) fn spend(&mut self, work: usize, id: NodeId) -> Result<(), KeywordError> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK {
            let problem = format!("its combinations take more than the limit of {MAX_WORK} steps");
            return Err(self.document.fault(
                id,
                problem,
                "combine fewer unions, or simplify the patterns",
            ));
        }
        Ok(())
    }

    /// Skips subschemas that only refer to another.
    pub(super) fn target(&self, mut id: NodeId) -> NodeId {
        while let ([next], [], false) = (
            &self.document[id].all_of[..],
            &self.document[id].any_of[..],
            self.document[id].has_own_rules,
        ) {
            id = *next;
        }
        id
    }

    /// The ways to meet all of `ids`.
    pub(super) fn of_all(&mut self, ids: &[NodeId]) -> Result<Vec<Parts>, KeywordError> {
        ids.iter().try_fold(vec![Parts::new()], |ways, &id| {
            let more = self.of(id)?;
            self.product(&ways, &more, id)
        })
    }

    fn of(&mut self, id: NodeId) -> Result<Rc<[Parts]>, KeywordError> {
        if let Some(ways) = self.known.get(&id) {
            return Ok(Rc::clone(ways));
        }
        let node = &self.document[id];
        let own = Parts::from_iter(node.has_own_rules.then_some(id));
        let inherited = self.of_all(&node.all_of)?;
        let mut ways = self.product(&[own], &inherited, id)?;
        for branches in [&node.any_of, &node.one_of]
            .into_iter()
            .filter(|branches| !branches.is_empty())
        {
            let mut either = Vec::new();
            for &branch in branches {
                let more = self.of(branch)?;
                self.spend(more.len(), id)?;
                either.extend_from_slice(&more);
            }
            ways = self.product(&ways, &either, id)?;
        }
        Ok(Rc::clone(self.known.entry(id).or_insert(ways.into())))
    }

    fn product(
        &mut self,
        left: &[Parts],
        right: &[Parts],
        id: NodeId,
    ) -> Result<Vec<Parts>, KeywordError> {
        let (mut ways, mut seen) = (Vec::new(), HashSet::new());
        for (first, second) in left
            .iter()
            .flat_map(|first| right.iter().map(move |second| (first, second)))
        {
            self.spend(
                1 + first.len() + second.len() + first.len() * second.len() / 16,
                id,
            )?;
            let mut parts = first.clone();
            parts.extend(second.iter().filter(|part| !first.contains(part)));
            if seen.insert(parts.clone()) {
                ways.push(parts);
            }
        }
        Ok(ways)
    }
}
