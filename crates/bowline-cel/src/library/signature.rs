//! The notation in which the tables declare their functions.

use std::collections::BTreeMap;

use crate::Type;

/// Each of these words in a signature stands for one type of its group, the same one throughout.
const GROUPS: [(&str, &[&str]); 3] = [
    ("ordered", &["bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration"]),
    ("number", &["int", "uint", "double"]),
    ("integer", &["int", "uint"]),
];

/// A function such as `size(list(T)) -> int`, or a method such as `<string>.charAt(int) -> string`.
/// A capital letter stands for any type, the same one throughout.
#[derive(Clone)]
pub struct Signature {
    pub text: &'static str,
    pub name: &'static str,
    pub is_method: bool,
    pub is_extension: bool,
    parameters: Vec<Pattern>,
    result: Pattern,
}

#[derive(Clone)]
enum Pattern {
    Exact(Type),
    Any(&'static str),
    List(Box<Pattern>),
    Map(Box<[Pattern; 2]>),
    Optional(Box<Pattern>),
}

type Choices = BTreeMap<&'static str, Type>;

impl Signature {
    /// One signature for each type of the group that the text names. The text is ours, and must be sound.
    pub(super) fn parse(text: &'static str, is_extension: bool) -> Vec<Self> {
        let method = text.strip_prefix('<').and_then(|rest| rest.split_once(">."));
        let (receiver, call) = method.unwrap_or(("", text));
        let (name, rest) = call.split_once('(').expect("a signature has parameters");
        let words = [receiver, rest].map(|part| part.split(|c: char| !c.is_alphabetic()));
        let words: Vec<_> = words.into_iter().flatten().filter(|word| !word.is_empty()).collect();
        let (group, members) =
            GROUPS.into_iter().find(|(group, _)| words.contains(group)).unwrap_or(("", &[""]));
        let instance = |member: &&'static str| {
            let mut words = words.iter().map(|&word| if word == group { *member } else { word });
            let mut parameters: Vec<_> = std::iter::from_fn(|| Pattern::read(&mut words)).collect();
            let result = parameters.pop().expect("a signature has a result");
            Self { text, name, is_method: method.is_some(), is_extension, parameters, result }
        };
        members.iter().map(instance).collect()
    }

    /// The type of the result, if these arguments suit.
    pub fn apply(&self, arguments: &[Type]) -> Option<Type> {
        let mut choices = Choices::new();
        let suits = arguments.len() == self.parameters.len()
            && self
                .parameters
                .iter()
                .zip(arguments)
                .all(|(pattern, found)| pattern.accepts(found, &mut choices));
        suits.then(|| self.result.filled(&choices))
    }
}

impl Pattern {
    /// Each word says how many types follow it, so brackets and commas are only for the reader.
    fn read(words: &mut impl Iterator<Item = &'static str>) -> Option<Self> {
        Some(Self::Exact(match words.next()? {
            "list" => return Some(Self::List(Self::read(words)?.into())),
            "map" => return Some(Self::Map([Self::read(words)?, Self::read(words)?].into())),
            "optional" => return Some(Self::Optional(Self::read(words)?.into())),
            letter if letter.len() == 1 => return Some(Self::Any(letter)),
            "dyn" => Type::Dyn,
            "bool" => Type::Bool,
            "int" => Type::Int,
            "uint" => Type::Uint,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => Type::Bytes,
            "timestamp" => Type::Timestamp,
            "duration" => Type::Duration,
            "condition" => Type::condition(),
            opaque => Type::Opaque(opaque),
        }))
    }

    fn accepts(&self, found: &Type, choices: &mut Choices) -> bool {
        match (self, found) {
            (Self::Exact(expected), _) => expected.unify(found).is_some(),
            (Self::Any(letter), _) => {
                let chosen = choices.get(letter).unwrap_or(&Type::Nothing).unify(found);
                chosen.map(|chosen| choices.insert(letter, chosen)).is_some()
            }
            (Self::List(item), Type::List(found, _)) | (Self::Optional(item), Type::Optional(found)) => {
                item.accepts(found, choices)
            }
            (Self::Map(parts), Type::Map(key, value)) => {
                parts[0].accepts(key, choices) && parts[1].accepts(value, choices)
            }
            // A `dyn` list says nothing of its items: the other arguments decide.
            (_, Type::Dyn | Type::Nothing) | (Self::Optional(_), Type::Null) => true,
            _ => false,
        }
    }

    fn filled(&self, choices: &Choices) -> Type {
        match self {
            Self::Exact(exact) => exact.clone(),
            Self::Any(letter) => choices.get(letter).cloned().unwrap_or(Type::Nothing),
            Self::List(item) => Type::list(item.filled(choices)),
            Self::Map(parts) => Type::map(parts[0].filled(choices), parts[1].filled(choices)),
            Self::Optional(inner) => Type::optional(inner.filled(choices)),
        }
    }
}
