//! Slash-separated paths. The `os` forms are the same, as they are for Helm on Unix.

use super::Function;
use super::Param::String as Text;

pub static FUNCTIONS: &[Function] = &[
    Function::new("base", &[Text], |_, args| Ok(base(args.str(0)).into())),
    Function::new("osBase", &[Text], |_, args| Ok(base(args.str(0)).into())),
    Function::new("dir", &[Text], |_, args| Ok(clean(split_last(args.str(0)).0).into())),
    Function::new("osDir", &[Text], |_, args| Ok(clean(split_last(args.str(0)).0).into())),
    Function::new("clean", &[Text], |_, args| Ok(clean(args.str(0)).into())),
    Function::new("osClean", &[Text], |_, args| Ok(clean(args.str(0)).into())),
    Function::new("ext", &[Text], |_, args| Ok(extension(args.str(0)).into())),
    Function::new("osExt", &[Text], |_, args| Ok(extension(args.str(0)).into())),
    Function::new("isAbs", &[Text], |_, args| Ok(args.str(0).starts_with(b"/").into())),
    Function::new("osIsAbs", &[Text], |_, args| Ok(args.str(0).starts_with(b"/").into())),
];

/// Splits a path after its last slash.
fn split_last(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1))
}

fn base(path: &[u8]) -> &[u8] {
    let nameless = if path.is_empty() { b"." } else { b"/" };
    path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).unwrap_or(nameless)
}

fn extension(path: &[u8]) -> &[u8] {
    let name = split_last(path).1;
    &name[memchr::memrchr(b'.', name).unwrap_or(name.len())..]
}

/// The shortest path that names the same place, found without looking at any file.
fn clean(path: &[u8]) -> Vec<u8> {
    let mut cleaned = if path.starts_with(b"/") { vec![b'/'] } else { Vec::new() };
    let root = cleaned.len();
    for name in path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b".")) {
        let (parent, last) = split_last(&cleaned);
        if name == b".." && (root > 0 || !matches!(last, b"" | b"..")) {
            cleaned.truncate(parent.len().saturating_sub(1).max(root));
            continue;
        }
        if cleaned.len() > root {
            cleaned.push(b'/');
        }
        cleaned.extend_from_slice(name);
    }
    if cleaned.is_empty() { vec![b'.'] } else { cleaned }
}
