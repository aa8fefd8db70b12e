//! Fields, keys and indexes.

use super::{At, Eval, Evaluator, Failure};
use crate::syntax::Expr;
use crate::value::{Fault, Key, Value};

impl<'t, 'd> Evaluator<'t, 'd> {
    /// Once one step is optional, so are those after it.
    pub(super) fn access(
        &self,
        expr: &'t Expr,
        operand: Value<'d>,
        key: &Value<'d>,
        optional: bool,
    ) -> Eval<'t, Value<'d>> {
        if optional || matches!(operand, Value::Optional(_)) {
            return Value::optional(self.probe(expr, &operand, key)?, self.budget).at(expr);
        }
        if !matches!(operand, Value::List(_) | Value::Map(_) | Value::Null) {
            return Err(Failure::types(expr, [&operand, key]));
        }
        self.probe(expr, &operand, key)?.ok_or(Failure::pending(expr))
    }

    pub(super) fn has(&mut self, expr: &'t Expr, operand: &'t Expr, field: &str) -> Eval<'t, Value<'d>> {
        let operand = self.eval(operand)?;
        Ok(Value::Bool(self.probe(expr, &operand, &Value::text(field))?.is_some()))
    }

    /// What lies under `key`. A value that is neither a list nor a map has nothing.
    fn probe(&self, expr: &'t Expr, operand: &Value<'d>, key: &Value<'d>) -> Eval<'t, Option<Value<'d>>> {
        match (operand, Key::of(key)) {
            (Value::Optional(Some(content)), _) => self.probe(expr, content, key),
            (Value::List(list), Some(Key::Number(index))) => match usize::try_from(index) {
                Ok(index) => list.get(index, self.budget).at(expr),
                Err(_) => Ok(None),
            },
            (Value::List(_), _) => Err(Fault::Invalid("the index of a list must be a whole number")).at(expr),
            (Value::Map(_), None) if !matches!(key, Value::Double(_)) => {
                Err(Failure::types(expr, [operand, key]))
            }
            (Value::Map(map), _) => map.find(key, self.budget).at(expr),
            _ => Ok(None),
        }
    }
}
