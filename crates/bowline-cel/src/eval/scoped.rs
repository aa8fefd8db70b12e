//! Macros that bind variables.

use super::{At, Eval, Evaluator, Failure, decide};
use crate::syntax::{Expr, Form, Scoped};
use crate::value::{Fault, Map, Value};

/// The values of a loop's variables in one round. A loop with one variable uses only the first.
type Round<'d> = (Value<'d>, Value<'d>);

impl<'t, 'd> Evaluator<'t, 'd> {
    pub(super) fn scoped(&mut self, expr: &'t Expr, scoped: &'t Scoped) -> Eval<'t, Value<'d>> {
        let body = |this: &mut Self| this.eval(&scoped.body);
        match (scoped.form, self.eval(&scoped.subject)) {
            (_, Err(failure)) if failure.is_final() => Err(failure),
            (Form::Bind, value) => self.bound(scoped, [value], body),
            (Form::OptMap | Form::OptFlatMap, Ok(Value::Optional(None))) => Ok(Value::Optional(None)),
            (Form::OptFlatMap, Ok(Value::Optional(Some(it)))) => {
                self.bound(scoped, [Ok(Value::clone(&it))], body)
            }
            (Form::OptMap, Ok(Value::Optional(Some(it)))) => {
                let mapped = self.bound(scoped, [Ok(Value::clone(&it))], body)?;
                Value::optional(Some(mapped), self.budget).at(expr)
            }
            (Form::OptMap | Form::OptFlatMap, subject) => Err(Failure::types(expr, [&subject?])),
            (_, subject) => self.repeat(expr, scoped, subject?),
        }
    }

    fn bound<T>(
        &mut self,
        scoped: &'t Scoped,
        values: impl IntoIterator<Item = Eval<'t, Value<'d>>>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.locals.len();
        self.locals.extend(scoped.variables.iter().map(String::as_str).zip(values));
        let result = work(self);
        self.locals.truncate(outer);
        result
    }

    fn repeat(&mut self, expr: &'t Expr, scoped: &'t Scoped, subject: Value<'d>) -> Eval<'t, Value<'d>> {
        let budget = self.budget;
        let rounds: Box<dyn Iterator<Item = Result<Round<'d>, Fault>>> = match &subject {
            Value::List(list) if scoped.variables.len() == 1 => {
                Box::new(list.iter(budget).map(|item| Ok((item?, Value::Null))))
            }
            Value::List(list) => {
                Box::new(list.iter(budget).enumerate().map(|(index, item)| Ok((Value::count(index), item?))))
            }
            Value::Map(map) => Box::new(map.entries(budget).at(expr)?.into_iter().map(Ok)),
            _ => return Err(Failure::types(expr, [&subject])),
        };
        let results =
            rounds.filter_map(|round| round.at(expr).and_then(|it| self.round(scoped, it)).transpose());
        match scoped.form {
            Form::All | Form::Exists => {
                let verdicts = results.map(|result| Ok(matches!(result?.1, Value::Bool(true))));
                decide(scoped.form == Form::Exists, verdicts)
            }
            _ => {
                let results = results.collect::<Eval<_>>()?;
                self.gather(scoped.form, results).at(expr)
            }
        }
    }

    /// The first variable with the value of the body, or `None` if the filter leaves the round out.
    fn round(&mut self, scoped: &'t Scoped, (first, second): Round<'d>) -> Eval<'t, Option<Round<'d>>> {
        self.bound(scoped, [Ok(first.clone()), Ok(second)], |this| {
            if !scoped.filter.as_ref().map_or(Ok(true), |filter| this.condition(filter))? {
                return Ok(None);
            }
            let value = match scoped.form {
                Form::All | Form::Exists | Form::ExistsOne | Form::Filter => {
                    Value::Bool(this.condition(&scoped.body)?)
                }
                _ => this.eval(&scoped.body)?,
            };
            Ok(Some((first, value)))
        })
    }

    fn gather(&self, form: Form, results: Vec<Round<'d>>) -> Result<Value<'d>, Fault> {
        let holds = |(_, verdict): &Round<'d>| matches!(verdict, Value::Bool(true));
        let results = results.into_iter();
        match form {
            Form::ExistsOne => Ok(Value::Bool(results.filter(holds).count() == 1)),
            Form::Filter => Value::list(results.filter(holds).map(|(item, _)| item).collect(), self.budget),
            Form::SortBy => {
                Value::sorted_by_key(results.map(|(item, key)| (key, item)).collect(), self.budget)
            }
            Form::ToMap => Map::new(results.collect(), self.budget).map(Value::Map),
            Form::ToEntries => self.union(results.map(|(_, part)| part)),
            _ => Value::list(results.map(|(_, value)| value).collect(), self.budget),
        }
    }

    fn union(&self, parts: impl Iterator<Item = Value<'d>>) -> Result<Value<'d>, Fault> {
        let mut entries = Vec::new();
        for part in parts {
            let Value::Map(part) = part else { return Err(Fault::Invalid("each round must give a map")) };
            entries.extend(part.entries(self.budget)?);
        }
        let count = entries.len();
        let map = Map::new(entries, self.budget)?;
        if map.len() == count {
            Ok(Value::Map(map))
        } else {
            Err(Fault::Invalid("two rounds give the same key"))
        }
    }
}
