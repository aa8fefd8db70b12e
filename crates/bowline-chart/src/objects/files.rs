//! `.Files`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bowline_template::functions::{Args, CallError, CallResult, Context, Function, Param};
use bowline_template::{List, Map, MapType, Object, Str, Value, functions};

use crate::chart::{File, base_name};
use crate::glob::{Dialect, Glob};

#[derive(Debug)]
pub(super) struct Files {
    by_name: BTreeMap<String, Arc<[u8]>>,
    /// Made only when a template treats the files as a map, since it copies them.
    map: OnceCell<Map>,
}

static METHODS: [Function; 6] = [
    Function::new("Get", &[Param::String], |_, args| Ok(content(args).unwrap_or_default().into())),
    Function::new("GetBytes", &[Param::String], |_, args| {
        Ok(Value::Bytes(content(args).unwrap_or_default().into()))
    }),
    Function::new("Lines", &[Param::String], lines),
    Function::new("Glob", &[Param::String], glob),
    Function::new("AsConfig", &[], |context, args| as_yaml(context, args, |data| data.into())),
    Function::new("AsSecrets", &[], |context, args| {
        as_yaml(context, args, |data| BASE64_STANDARD.encode(data).into())
    }),
];

impl Files {
    pub fn value(files: &[File]) -> Value {
        Self::of(files.iter().map(|file| (&file.name, &file.data)))
    }

    fn of<'a>(files: impl Iterator<Item = (&'a String, &'a Arc<[u8]>)>) -> Value {
        let by_name = files.map(|(name, data)| (name.clone(), data.clone())).collect();
        Value::object(Self { by_name, map: OnceCell::new() })
    }
}

impl Object for Files {
    fn type_name(&self) -> &'static str {
        "engine.files"
    }

    fn methods(&self) -> &'static [Function] {
        &METHODS
    }

    fn underlying(&self) -> Option<Value> {
        let entries = self.by_name.iter().map(|(name, data)| (name.as_str(), Value::Bytes(data[..].into())));
        Some(self.map.get_or_init(|| entries.collect::<Map>().with_type(MapType::Bytes)).clone().into())
    }
}

fn content(args: Args<'_>) -> Option<&[u8]> {
    args.receiver::<Files>().by_name.get(&*args.str(0).to_text()).map(|data| &data[..])
}

fn lines(context: &mut Context, args: Args) -> CallResult {
    let lines = match content(args) {
        None => List::strings::<Str>([]),
        Some([]) => return Err(CallError::new(format!("{} is empty", args.str(0)))),
        Some(data) => {
            context.check_items(memchr::memchr_iter(b'\n', data).count())?;
            List::strings(data.strip_suffix(b"\n").unwrap_or(data).split(|&byte| byte == b'\n'))
        }
    };
    Ok(lines.into())
}

/// A malformed pattern matches every file.
fn glob(context: &mut Context, args: Args) -> CallResult {
    let files = &args.receiver::<Files>().by_name;
    context.spend(files.len().saturating_mul(1 + args.str(0).len() / 16))?;
    let glob = Glob::new(&args.str(0).to_text(), Dialect::Files);
    Ok(Files::of(files.iter().filter(|(name, _)| glob.as_ref().is_none_or(|glob| glob.matches(name)))))
}

fn as_yaml(context: &mut Context, args: Args, encode: fn(&[u8]) -> Str) -> CallResult {
    let files = &args.receiver::<Files>().by_name;
    let map: Map = files.iter().map(|(name, data)| (base_name(name), encode(data))).collect();
    let to_yaml = functions::find(b"toYaml").expect("toYaml is a template function");
    (to_yaml.body)(context, Args::new(&Value::Nil, &[map.into()]))
}
