use bowline_core::{Diagnose, ErrorCode, LimitExceeded};

#[derive(Debug)]
pub struct SyntaxError {
    pub offset: usize,
    pub mistake: Box<Mistake>,
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("this {0} is never closed")]
    Unclosed(&'static str),
    #[error("this `{0}` has no `{{{{ end }}}}`")]
    NoEnd(&'static str),
    #[error("a comment must be followed directly by `}}}}` or ` -}}}}`")]
    TextAfterComment,
    #[error("unexpected character {0:?} in an action")]
    Character(char),
    #[error("a name cannot contain {0:?}")]
    CharacterInName(char),
    #[error("expected {expected}, found `{found}`")]
    Unexpected { expected: &'static str, found: String },
    #[error("`{0}` is not a valid number")]
    Number(String),
    #[error("`{0}` has an invalid escape sequence")]
    Escape(String),
    #[error("`{0}` has no `if`, `with`, `range` or `define` to belong to")]
    Stray(&'static str),
    #[error("`{0}` is only allowed inside a `range`")]
    OutsideRange(&'static str),
    #[error("`define` is only allowed at the top level of a file")]
    NestedDefine,
    #[error("the template `{0}` is defined twice in this file")]
    DefinedTwice(String),
    #[error("there is no function `{name}`")]
    UnknownFunction { name: String, closest: Option<&'static str> },
    #[error("the variable `{name}` is not declared")]
    UnknownVariable { name: String, closest: Option<String> },
    #[error("only `range` can declare two variables, and nothing can declare more")]
    TooManyVariables,
    #[error("`{0}` is not a function, so nothing can be piped into it")]
    PipedIntoConstant(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
}

impl Mistake {
    pub(crate) fn at(self, offset: usize) -> SyntaxError {
        SyntaxError { offset, mistake: Box::new(self) }
    }
}

impl Diagnose for Mistake {
    fn code(&self) -> ErrorCode {
        match self {
            Self::Limit(..) => ErrorCode::LimitExceeded,
            _ => ErrorCode::TemplateSyntax,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::CharacterInName('-') => {
                "read such a key with `index`, as in `index .Values \"my-key\"`; to trim, put a space before `-}}`"
                    .to_owned()
            }
            Self::CharacterInName('=') => "put a space before `=`".to_owned(),
            Self::Escape(_) => "double the backslash, or write the text between backquotes".to_owned(),
            Self::UnknownFunction { name, .. } if name == "env" || name == "expandenv" => {
                "charts cannot read the environment; pass the text as a value".to_owned()
            }
            Self::UnknownFunction { closest: Some(closest), .. } => format!("did you mean `{closest}`?"),
            Self::UnknownVariable { closest: Some(closest), .. } => format!("did you mean `{closest}`?"),
            Self::UnknownVariable { name, .. } => {
                format!("declare it with `{name} := …`; a variable lasts until the `end` of its block")
            }
            Self::Limit(limit) => return limit.hint(),
            _ => return None,
        })
    }
}
