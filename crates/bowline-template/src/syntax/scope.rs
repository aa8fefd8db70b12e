//! Gives each variable of a template body a slot.

use foldhash::HashMap;

/// A variable's slot, or `None` for a name that the parser admits though nothing declares it.
type Binding = Option<u32>;

pub struct Scope<'a> {
    bindings: HashMap<&'a [u8], Binding>,
    /// Each change to `bindings`, with what it replaced.
    history: Vec<(&'a [u8], Option<Binding>)>,
    in_use: u32,
    most_in_use: u32,
    /// How many `range` bodies enclose the present place.
    pub loops: usize,
}

#[derive(Clone, Copy)]
pub struct Mark {
    history: usize,
    in_use: u32,
}

impl<'a> Scope<'a> {
    /// A scope with only `$`, in slot 0.
    pub fn new() -> Self {
        Self { bindings: HashMap::default(), history: Vec::new(), in_use: 1, most_in_use: 1, loops: 0 }
    }

    pub fn slots(&self) -> usize {
        self.most_in_use as usize
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.history.iter().filter_map(|(name, _)| str::from_utf8(name).ok())
    }

    pub fn resolve(&self, name: &[u8]) -> Option<Binding> {
        self.bindings.get(name).copied().or((name == b"$").then_some(Some(0)))
    }

    pub fn declare(&mut self, name: &'a [u8]) -> u32 {
        let slot = self.in_use;
        self.in_use += 1;
        self.most_in_use = self.most_in_use.max(self.in_use);
        self.bind(name, Some(slot));
        slot
    }

    /// Makes the name known without declaring it.
    pub fn admit(&mut self, name: &'a [u8]) {
        if self.resolve(name).is_none() {
            self.bind(name, None);
        }
    }

    fn bind(&mut self, name: &'a [u8], binding: Binding) {
        self.history.push((name, self.bindings.insert(name, binding)));
    }

    pub fn mark(&self) -> Mark {
        Mark { history: self.history.len(), in_use: self.in_use }
    }

    /// Forgets the variables that came after the mark.
    pub fn close(&mut self, mark: Mark) {
        self.in_use = mark.in_use;
        for (name, replaced) in self.history.drain(mark.history..).rev() {
            match replaced {
                Some(binding) => self.bindings.insert(name, binding),
                None => self.bindings.remove(name),
            };
        }
    }

    /// Ends a branch before an `else`, in which Go's parser still admits the branch's variables.
    pub fn close_branch(&mut self, mark: Mark) {
        let names: Vec<_> = self.history[mark.history..].iter().map(|(name, _)| *name).collect();
        self.close(mark);
        names.into_iter().for_each(|name| self.admit(name));
    }
}
