mod checking;
mod conformance;
mod evaluation;
mod library;
mod limits;
mod parsing;
mod support;
mod textproto;
