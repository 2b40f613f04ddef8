//! What mongosh takes and JavaScript does not: lines such as `use shop`, a variable that is declared again, and an object
//! where a statement should start. Finding those needs no parser, only to know what is outside all brackets, strings and
//! comments. Every line keeps its number.

/// After these words, a slash starts a regular expression.
const WORDS_BEFORE_VALUES: [&str; 8] = [
    "await", "case", "delete", "else", "in", "of", "return", "typeof",
];

/// A line that starts with one of these may have its body in the next.
const WORDS_BEFORE_BODIES: [&str; 5] = ["do", "else", "for", "if", "while"];

/// What may come before the name of a collection in quotes.
const BEFORE_COLLECTIONS: [&str; 7] = [
    "$unionWith",
    "aggregate",
    "coll",
    "db[",
    "find",
    "from",
    "getCollection(",
];

/// A text that ends in one of these goes on in the next line.
const CONTINUATIONS: &str = ".,=&|?:*";

pub struct Source {
    /// What the engine is given.
    pub code: String,
    /// How many bytes that has before the text's first.
    pub indent: usize,
    /// The variables that it declares at its top level, in order.
    pub declared: Vec<String>,
    /// Whether it starts with a bracket or a brace, as a pipeline does.
    pub is_bare: bool,
}

/// Whether a prompt should run the text, and not wait for another line.
pub fn is_complete(text: &str) -> bool {
    let scanner = Scanner::scan(text, false);
    scanner.open.is_empty()
        && !scanner
            .last
            .is_some_and(|last| CONTINUATIONS.contains(last))
}

/// The statements of a text that was pasted at a prompt, each of which has a result to show. Only a line that starts with
/// `db` or a command starts another.
pub fn statements(text: &str) -> Vec<&str> {
    let mut statements = Vec::new();
    let mut start = 0;
    for (end, _) in text.match_indices('\n') {
        let current = &text[start..end];
        let last_line = current.trim_end().rsplit('\n').next().unwrap_or_default();
        let is_heading = WORDS_BEFORE_BODIES
            .contains(&leading_word(last_line.trim_start_matches(['}', ' '])))
            && !last_line.ends_with([';', '}']);
        let starts_another = ["db.", "db[", "use ", "show "]
            .iter()
            .any(|word| text[end + 1..].starts_with(word));
        if starts_another
            && !is_heading
            && !last_line.ends_with(['>', '+', '-'])
            && is_complete(current)
        {
            statements.push(current);
            start = end + 1;
        }
    }
    statements.push(&text[start..]);
    statements
}

/// Whether a script has that name for a collection, as in `db.NAME` or `from: "NAME"`.
pub fn mentions(text: &str, name: &str) -> bool {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    text.match_indices(name).any(|(start, _)| {
        let before = &text[..start];
        let after = &text[start + name.len()..];
        match before.strip_suffix(QUOTES) {
            Some(lead) => {
                let lead = lead.trim_end_matches([' ', '\n', ':', '"', '\'']);
                after.starts_with(QUOTES)
                    && BEFORE_COLLECTIONS.iter().any(|word| lead.ends_with(word))
            }
            None => before.ends_with("db.") && !after.starts_with(is_word),
        }
    })
}

impl Source {
    /// At a prompt any variable may be declared again, and in a script only `db`.
    pub fn new(text: &str, is_prompt: bool) -> Source {
        let mut scanner = Scanner::scan(text, is_prompt);
        let outline = scanner.outline.trim_end_matches(';');
        let is_bare = outline.starts_with(['[', '{']);
        let objects = outline.replace(',', "");
        let mut indent = 0;
        if !objects.is_empty() && objects.replace("{}", "").is_empty() {
            scanner.code = scanner.as_objects();
            indent = 1;
        }
        Source {
            code: scanner.code,
            indent,
            declared: scanner.declared,
            is_bare,
        }
    }
}

pub fn is_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

fn leading_word(text: &str) -> &str {
    &text[..text
        .find(|character| !is_word(character))
        .unwrap_or(text.len())]
}

/// The length of a string or a regular expression, up to its closing delimiter or the end of its line.
fn delimited_len(text: &str, delimiter: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    let mut is_in_class = false;
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '\n' => return at,
            '[' | ']' if delimiter == '/' => is_in_class = character == '[',
            _ if character == delimiter && !is_in_class => return at + 1,
            _ => {}
        }
    }
    text.len()
}

struct Scanner<'t> {
    rest: &'t str,
    code: String,
    is_prompt: bool,
    /// The brackets that are open. A backtick is the text of a template, and `*` a comment that never ends.
    open: Vec<char>,
    /// The last character that is neither space nor comment. It is a quote after any string or regular expression.
    last: Option<char>,
    last_word: &'t str,
    is_line_start: bool,
    /// The first character of each token outside all brackets.
    outline: String,
    /// Where in `code` each outermost bracket has closed, and whether a comma follows it.
    groups: Vec<(usize, bool)>,
    declared: Vec<String>,
}

impl<'t> Scanner<'t> {
    fn scan(text: &'t str, is_prompt: bool) -> Scanner<'t> {
        let mut scanner = Scanner {
            rest: text,
            code: String::with_capacity(text.len()),
            is_prompt,
            open: Vec::new(),
            last: None,
            last_word: "",
            is_line_start: true,
            outline: String::new(),
            groups: Vec::new(),
            declared: Vec::new(),
        };
        while let Some(next) = scanner.rest.chars().next() {
            if scanner.open.last() == Some(&'`') {
                scanner.template_text(next);
            } else if !scanner.skip_blank(next) {
                scanner.token(next);
            }
        }
        scanner
    }

    /// The code of a text that has only objects. Stages that were copied one by one have no brackets around them, and may
    /// have no commas between them.
    fn as_objects(&self) -> String {
        let (open, close) = if self.groups.len() == 1 {
            ('(', ')')
        } else {
            ('[', ']')
        };
        let mut code = String::from(open);
        let mut start = 0;
        let mut lacks_comma = false;
        for &(end, has_comma) in &self.groups {
            code.extend(lacks_comma.then_some(','));
            code.push_str(&self.code[start..end]);
            start = end;
            lacks_comma = !has_comma;
        }
        code.push(close);
        code
    }

    fn keep(&mut self, len: usize) {
        self.replace(len, &self.rest[..len]);
    }

    fn replace(&mut self, len: usize, code: &str) {
        self.code.push_str(code);
        self.rest = &self.rest[len..];
    }

    fn line(&self) -> &'t str {
        &self.rest[..self.rest.find(['\n', '\r']).unwrap_or(self.rest.len())]
    }

    fn template_text(&mut self, next: char) {
        let mut len = next.len_utf8();
        match next {
            '\\' => len += self.rest[1..].chars().next().map_or(0, char::len_utf8),
            '`' => {
                self.open.pop();
                self.last = Some('"');
            }
            '$' if self.rest.starts_with("${") => {
                self.open.push('{');
                self.last = Some('{');
                len += 1;
            }
            _ => {}
        }
        self.keep(len);
    }

    fn skip_blank(&mut self, next: char) -> bool {
        let len = if next.is_whitespace() || next == '\u{feff}' {
            self.is_line_start |= matches!(next, '\n' | '\r');
            next.len_utf8()
        } else if self.rest.starts_with("//")
            || (self.code.is_empty() && self.rest.starts_with("#!"))
        {
            self.line().len()
        } else if let Some(comment) = self.rest.strip_prefix("/*") {
            let end = comment.find("*/");
            self.open.extend(end.is_none().then_some('*'));
            end.map_or(self.rest.len(), |end| end + 4)
        } else {
            return false;
        };
        self.keep(len);
        true
    }

    fn expects_value(&self) -> bool {
        match self.last {
            Some(last) if is_word(last) => WORDS_BEFORE_VALUES.contains(&self.last_word),
            last => !matches!(last, Some(')' | ']' | '}' | '"')),
        }
    }

    fn token(&mut self, next: char) {
        let was_outside = self.open.is_empty();
        let mut last = next;
        match next {
            _ if is_word(next) => self.word(),
            '"' | '\'' | '/' if next != '/' || self.expects_value() => {
                self.keep(delimited_len(self.rest, next));
                last = '"';
            }
            '(' | '[' | '{' | '`' => {
                self.open.push(next);
                self.keep(1);
            }
            ')' | ']' | '}' => {
                self.open.pop();
                self.keep(1);
                if self.open.is_empty() {
                    self.groups.push((self.code.len(), false));
                }
            }
            ',' if was_outside && let Some((_, has_comma)) = self.groups.last_mut() => {
                *has_comma = true;
                self.keep(1);
            }
            _ => self.keep(next.len_utf8()),
        }
        if was_outside || self.open.is_empty() {
            self.outline.push(last);
        }
        self.last = Some(last);
        self.is_line_start = false;
    }

    fn word(&mut self) {
        let word = leading_word(self.rest);
        self.last_word = word;
        let starts_statement = self.open.is_empty() && self.last != Some('.');
        match word {
            "use" | "show"
                if starts_statement && (self.is_line_start || self.last == Some(';')) =>
            {
                self.command(word)
            }
            "const" | "let" | "var" if starts_statement => {
                let name = leading_word(self.rest[word.len()..].trim_start());
                self.declared
                    .extend((!name.is_empty()).then(|| name.to_owned()));
                if self.is_prompt || name == "db" {
                    self.replace(word.len(), &format!("{:1$}", "var", word.len()));
                } else {
                    self.keep(word.len());
                }
            }
            _ => self.keep(word.len()),
        }
    }

    /// Turns `use shop` into `use("shop");`.
    fn command(&mut self, word: &str) {
        let line = self.line();
        let statement = &line[..line.find([';', '/']).unwrap_or(line.len())];
        let argument = statement[word.len()..].trim();
        let name = argument.trim_matches(['"', '\'']);
        let is_name = |character| is_word(character) || character == '-' || character == '.';
        if statement[word.len()..].starts_with([' ', '\t'])
            && name.starts_with(is_word)
            && name.chars().all(is_name)
        {
            self.replace(statement.len(), &format!("{word}(\"{name}\");"));
        } else {
            self.keep(word.len());
        }
    }
}
