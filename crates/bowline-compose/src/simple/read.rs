//! From the `spec` and `types` of a definition to fields.

use std::collections::BTreeMap;

use bowline_cel::{Declarations, Program, Type};
use bowline_core::{Cycle, Dag, Diagnostic, Limit};
use serde_json::Value as Json;

use super::error::Error;
use super::field::{Field, Rule, Shape};
use super::syntax::{Marker, TypeName, Wrapper, parse_markers, parse_type};
use super::{defaults, markers, validate};
use crate::FieldPath;
use crate::json::describe;
use crate::place::{Entry, Place};
use crate::problems::{Problems, cycle_path, suggest};

const BUILT_IN: [(&str, Shape); 5] = [
    ("string", Shape::String),
    ("integer", Shape::Integer),
    ("float", Shape::Float),
    ("boolean", Shape::Boolean),
    ("object", Shape::Free),
];

/// Text counts as one value for each so many bytes, so that named types cannot multiply it freely.
const BYTES_PER_VALUE: usize = 32;

/// How much there is of a field once its named types are written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    levels: usize,
}

struct Reader<'a, 'p> {
    /// `None` for a type that is faulty or not read yet.
    named: BTreeMap<&'a str, Option<(Field, Extent)>>,
    /// The values that all uses of named types have copied so far.
    copied: usize,
    problems: &'p mut Problems,
}

/// `None` after an error, which is reported.
pub(super) fn read(spec: &Entry<'_>, types: &Entry<'_>, problems: &mut Problems) -> Option<Field> {
    let entries: Vec<_> = types.fields().collect();
    let mut reader =
        Reader { named: entries.iter().map(|&(name, _)| (name, None)).collect(), copied: 0, problems };
    for position in reader.order(&entries) {
        let (name, entry) = &entries[position];
        let field = reader.field(entry);
        reader.named.insert(name, field);
    }
    reader.record(spec).map(|(field, _)| field)
}

impl Reader<'_, '_> {
    /// Each named type after those that it uses.
    fn order(&mut self, entries: &[(&str, Entry<'_>)]) -> Vec<usize> {
        let positions: BTreeMap<&str, usize> = entries.iter().map(|&(name, _)| name).zip(0..).collect();
        let uses =
            |entry: &Entry<'_>| type_names(entry.value).filter_map(|it| positions.get(it).copied()).collect();
        match Dag::new(entries.iter().map(|(_, entry)| uses(entry)).collect()) {
            Ok(dag) => dag.order().to_vec(),
            Err(Cycle(cycle)) => {
                let path = cycle_path(cycle.iter().map(|&position| entries[position].0));
                self.problems.error(&entries[cycle[0]].1.place.key(), Error::Cycle(path));
                (0..entries.len()).collect()
            }
        }
    }

    fn field(&mut self, entry: &Entry<'_>) -> Option<(Field, Extent)> {
        let (field, extent) = match entry.value {
            _ if self.problems.is_full() => None,
            Json::String(text) => self.typed(text, &entry.place),
            Json::Object(_) => self.record(entry),
            other => {
                self.problems.error(
                    &entry.place,
                    Error::NotAField { name: entry.place.name(), found: describe(other) },
                );
                None
            }
        }?;
        let depth = entry.place.limits().check(Limit::YamlDepth, extent.levels);
        self.problems.take(&entry.place, depth.map_err(Error::TooLarge))?;
        Some((field, extent))
    }

    fn record(&mut self, entry: &Entry<'_>) -> Option<(Field, Extent)> {
        let read: Vec<_> = entry.fields().map(|(name, entry)| Some((name, self.field(&entry)?))).collect();
        let (mut fields, mut total) = (BTreeMap::new(), Extent { values: 1, levels: 1 });
        for (name, (field, extent)) in read.into_iter().collect::<Option<Vec<_>>>()? {
            fields.insert(name.to_owned(), field);
            total.values += extent.values + name.len() / BYTES_PER_VALUE;
            total.levels = total.levels.max(extent.levels + 1);
        }
        Some((Field::record(fields), total))
    }

    fn typed(&mut self, text: &str, place: &Place) -> Option<(Field, Extent)> {
        let name = self.problems.take(place, parse_type(text));
        let base = name.as_ref().and_then(|name| self.base(name.base, place));
        let markers =
            parse_markers(text).map_err(|(offset, error)| self.problems.error(&place.byte(offset), error));
        let (TypeName { wrappers, .. }, (base, extent), markers) = (name?, base?, markers.ok()?);
        let mut field = base;
        for (position, wrapper) in wrappers.iter().enumerate().rev() {
            field = Field::new(match wrapper {
                Wrapper::List => Shape::List(field.into()),
                Wrapper::Map => Shape::Map(field.into()),
            });
            if position > 0 {
                self.problems.take(place, markers::check_list(&field))?;
            }
        }
        self.mark(&mut field, &markers, place)?;
        let values = extent.values + wrappers.len() + text.len() / BYTES_PER_VALUE;
        Some((field, Extent { values, levels: extent.levels + wrappers.len() }))
    }

    fn base(&mut self, name: &str, place: &Place) -> Option<(Field, Extent)> {
        if let Some((_, shape)) = BUILT_IN.into_iter().find(|&(known, _)| known == name) {
            return Some((Field::new(shape), Extent { values: 1, levels: 1 }));
        }
        let Some(named) = self.named.get(name) else {
            let hint = self.hint_for(name);
            self.problems.error(place, Error::UnknownType { name: name.to_owned(), hint });
            return None;
        };
        let (field, extent) = named.as_ref()?;
        let check = |copied| place.limits().check(Limit::YamlAliasNodes, copied);
        // The limit is reported once, where it is crossed.
        check(self.copied).ok()?;
        self.copied += extent.values;
        self.problems.take(place, check(self.copied).map_err(Error::TooLarge))?;
        Some((field.clone(), *extent))
    }

    fn hint_for(&self, unknown: &str) -> Option<String> {
        let meant = match unknown {
            "int" | "int32" | "int64" => "integer",
            "number" | "double" => "float",
            "bool" => "boolean",
            "array" | "list" => "[]string",
            "map" => "map[string]string",
            _ if unknown.contains('=') => return Some("put `|` between the type and its markers".to_owned()),
            _ => {
                return suggest(
                    unknown,
                    BUILT_IN.map(|(name, _)| name).into_iter().chain(self.named.keys().copied()),
                );
            }
        };
        Some(format!("did you mean `{meant}`?"))
    }

    fn mark(&mut self, field: &mut Field, markers: &[Marker<'_>], place: &Place) -> Option<()> {
        let mut is_sound = true;
        for marker in markers {
            let place = place.byte(marker.offset);
            is_sound &= self.problems.take(&place, marker.apply(field)).is_some();
            if let Some(warning) = marker.without_effect(&field.shape) {
                self.problems.warn(&place, warning);
            }
        }
        is_sound.then_some(())?;
        self.problems.take(place, markers::check_list(field))?;
        let mut subject = None;
        for (marker, source) in markers.iter().filter_map(|marker| Some((marker, marker.rule()?))) {
            let subject =
                subject.get_or_insert_with(|| Type::from_schema("self", &field.to_openapi())).clone();
            let place = place.byte(marker.offset);
            let program = self.problems.take(&place, compile_rule(source, &subject, &place))?;
            field.rules.push(Rule { program, subject, is_immutability: marker.key == "immutable" });
        }
        if !markers.is_empty() {
            self.check_default(field, place);
        }
        Some(())
    }

    fn check_default(&mut self, field: &Field, place: &Place) {
        let Some(mut default) = field.default.clone() else { return };
        let name = FieldPath::from_keys(["default"]);
        let filled = defaults::apply(field, &mut default, place.limits());
        if self.problems.take(place, filled).is_some() {
            for violation in validate::validate(field, &default, None, &[], &name) {
                self.problems.error(place, violation.error);
            }
        }
    }
}

fn compile_rule(source: &str, subject: &Type, place: &Place) -> Result<Program, Diagnostic> {
    let in_rule = |error: Diagnostic| error.context("the validation rule is not valid");
    let program = Program::parse(source, place.limits()).map_err(|error| in_rule(error.into()))?;
    let mut declarations = Declarations::new();
    // The API server evaluates these rules, and it has libraries that kro lacks.
    declarations.variable("self", subject.clone()).variable("oldSelf", subject.clone()).allow_extensions();
    match program.check(&declarations) {
        Ok(Type::Bool | Type::Dyn) => Ok(program),
        Ok(other) => Err(Error::RuleType(other.to_string()).into()),
        Err(mut errors) => Err(in_rule(errors.remove(0).into())),
    }
}

/// The names of the types in a field, other than the built-in ones.
fn type_names(field: &Json) -> impl Iterator<Item = &str> {
    let mut pending = vec![field];
    let values = std::iter::from_fn(move || {
        let value = pending.pop()?;
        pending.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
        Some(value)
    });
    let names = values.filter_map(|value| Some(parse_type(value.as_str()?).ok()?.base));
    names.filter(|name| BUILT_IN.iter().all(|(known, _)| known != name))
}
