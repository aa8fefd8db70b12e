use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value as Json;

use super::{CONTAINER_STEPS, Fault, Key, Outcome, Value, depth_above};
use crate::budget::Budget;
use crate::{ListKind, Type};

#[derive(Clone)]
pub struct List<'a>(Rc<Content<'a>>);

struct Content<'a> {
    items: Items<'a>,
    kind: ListKind,
    depth: usize,
}

enum Items<'a> {
    Json(&'a [Json], Type),
    Built(Vec<Value<'a>>),
}

impl<'a> List<'a> {
    pub fn new(items: Vec<Value<'a>>, kind: ListKind, budget: &Budget) -> Result<Self, Fault> {
        budget.spend(items.len() + CONTAINER_STEPS)?;
        let depth = depth_above(&items, budget)?;
        Ok(Self(Rc::new(Content { items: Items::Built(items), kind, depth })))
    }

    pub(super) fn borrowed(items: &'a [Json], shape: &Type) -> Self {
        let (item, kind) = match shape {
            Type::List(item, kind) => (Type::clone(item), kind.clone()),
            _ => (Type::Dyn, ListKind::Atomic),
        };
        Self(Rc::new(Content { items: Items::Json(items, item), kind, depth: 0 }))
    }

    pub(super) fn depth(&self) -> usize {
        self.0.depth
    }

    pub fn len(&self) -> usize {
        match &self.0.items {
            Items::Json(items, _) => items.len(),
            Items::Built(items) => items.len(),
        }
    }

    pub fn get(&self, index: usize, budget: &Budget) -> Result<Option<Value<'a>>, Fault> {
        budget.spend(1)?;
        match &self.0.items {
            Items::Json(items, shape) => {
                items.get(index).map(|it| Value::read(it, shape, budget)).transpose()
            }
            Items::Built(items) => Ok(items.get(index).cloned()),
        }
    }

    pub fn iter(&self, budget: &Budget) -> impl DoubleEndedIterator<Item = Outcome<'a>> {
        (0..self.len()).filter_map(|index| self.get(index, budget).transpose())
    }

    pub fn to_vec(&self, budget: &Budget) -> Result<Vec<Value<'a>>, Fault> {
        self.iter(budget).collect()
    }

    pub fn contains(&self, wanted: &Value<'a>, budget: &Budget) -> Result<bool, Fault> {
        Ok(wanted.position_in(self.iter(budget), budget)?.is_some())
    }

    pub fn contains_all(&self, wanted: &Self, budget: &Budget) -> Result<bool, Fault> {
        for item in wanted.iter(budget) {
            if !self.contains(&item?, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Order counts unless the schema makes this list a set or a map.
    pub(super) fn equals(&self, other: &Self, budget: &Budget) -> Result<bool, Fault> {
        if self.len() != other.len() {
            return Ok(false);
        }
        if self.0.kind != ListKind::Atomic {
            return self.contains_all(other, budget);
        }
        for (left, right) in self.iter(budget).zip(other.iter(budget)) {
            if !left?.equals(&right?, budget)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where the schema makes this list a set or a map, an item takes the place of its equal.
    pub fn concat(&self, other: &Self, budget: &Budget) -> Result<Self, Fault> {
        let mut items = self.to_vec(budget)?;
        for item in other.iter(budget) {
            let item = item?;
            let place = match self.identity(&item, budget)? {
                Some(wanted) => {
                    let known = items.iter().map(|it| Ok(self.identity(it, budget)?.unwrap_or(Value::Null)));
                    wanted.position_in(known, budget)?
                }
                None => None,
            };
            match place {
                Some(place) => items[place] = item,
                None => items.push(item),
            }
        }
        Self::new(items, self.0.kind.clone(), budget)
    }

    fn identity(&self, item: &Value<'a>, budget: &Budget) -> Result<Option<Value<'a>>, Fault> {
        match (&self.0.kind, item) {
            (ListKind::Set, _) => Ok(Some(item.clone())),
            (ListKind::Map(keys), Value::Map(fields)) => {
                let field = |key: &String| fields.get(&Key::String(Arc::from(key.as_str())), budget);
                let values = keys.iter().map(|key| Ok(field(key)?.unwrap_or(Value::Null)));
                Value::list(values.collect::<Result<_, Fault>>()?, budget).map(Some)
            }
            _ => Ok(None),
        }
    }
}
