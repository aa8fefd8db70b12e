//! As much of the text format of protocol buffers as the conformance files use.

#[derive(Default)]
pub struct Node {
    pub scalar: Vec<u8>,
    pub fields: Vec<(String, Node)>,
}

impl Node {
    pub fn parse(text: &str) -> Self {
        Reader(text).message()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.fields.iter().filter(move |(known, _)| known == name).map(|(_, node)| node)
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.all(name).next()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.scalar).unwrap()
    }

    pub fn text_of(&self, name: &str) -> &str {
        self.get(name).map_or("", Self::text)
    }
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn message(&mut self) -> Node {
        let mut message = Node::default();
        while self.eat(&['}']).is_none() && !self.0.is_empty() {
            let name = self.word().to_owned();
            let value = if self.eat(&['{']).is_some() { self.message() } else { self.scalar() };
            message.fields.push((name, value));
        }
        message
    }

    fn scalar(&mut self) -> Node {
        let mut pieces = Vec::new();
        while let Some(quote) = self.eat(&['"', '\'']) {
            pieces.push(self.quoted(quote));
        }
        let scalar = if pieces.is_empty() { self.word().into() } else { pieces.concat() };
        Node { scalar, fields: Vec::new() }
    }

    fn quoted(&mut self, quote: char) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take(usize::MAX, |c| c != quote && c != '\\').bytes());
            if self.take(1, |_| true) != "\\" {
                return bytes;
            }
            bytes.extend(self.escape());
        }
    }

    fn escape(&mut self) -> Vec<u8> {
        if self.0.starts_with(|c: char| c.is_digit(8)) {
            return vec![self.number(3, 8) as u8];
        }
        let character = |code| char::from_u32(code).unwrap().to_string().into_bytes();
        match self.take(1, |_| true) {
            "x" | "X" => vec![self.number(2, 16) as u8],
            "u" => character(self.number(4, 16)),
            "U" => character(self.number(8, 16)),
            letter => "abtnvfr".find(letter).map_or(letter.into(), |place| vec![7 + place as u8]),
        }
    }

    fn number(&mut self, most: usize, radix: u32) -> u32 {
        u32::from_str_radix(self.take(most, |c| c.is_digit(radix)), radix).unwrap()
    }

    fn word(&mut self) -> &'a str {
        let word = self.take(usize::MAX, |c| !c.is_whitespace() && !":,{}".contains(c));
        assert!(!word.is_empty(), "expected a word at {:.40}", self.0);
        word
    }

    /// Skips separators and comments, and then one of `wanted` if it is next.
    fn eat(&mut self, wanted: &[char]) -> Option<char> {
        self.take(usize::MAX, |c| c.is_whitespace() || ":,".contains(c));
        if self.0.starts_with('#') {
            self.take(usize::MAX, |c| c != '\n');
            return self.eat(wanted);
        }
        self.take(1, |c| wanted.contains(&c)).chars().next()
    }

    fn take(&mut self, most: usize, accept: impl Fn(char) -> bool) -> &'a str {
        let length = self.0.chars().take(most).take_while(|&c| accept(c)).map(char::len_utf8).sum();
        let taken;
        (taken, self.0) = self.0.split_at(length);
        taken
    }
}
