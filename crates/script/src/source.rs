//! What mongosh takes and JavaScript does not: lines such as `use shop`, a variable that is declared again, and an object
//! where a statement should start. Finding those needs no parser, only to know what is outside all brackets, strings and
//! comments. Every line keeps its number.

/// After these words, a slash starts a regular expression.
const WORDS_BEFORE_VALUES: [&str; 8] = [
    "await", "case", "delete", "else", "in", "of", "return", "typeof",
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

/// Whether a script has that name for a collection, as in `db.NAME` or `"NAME"`.
pub fn mentions(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(start, _)| {
        let before = &text[..start];
        let after = &text[start + name.len()..];
        let is_quoted = before.ends_with(['"', '\'', '`']) && after.starts_with(['"', '\'', '`']);
        is_quoted || (before.ends_with("db.") && !after.starts_with(is_word))
    })
}

impl Source {
    /// At a prompt any variable may be declared again, and in a script only `db`.
    pub fn new(text: &str, is_prompt: bool) -> Source {
        let mut scanner = Scanner::scan(text, is_prompt);
        let outline = scanner.outline.trim_end_matches(';');
        let is_bare = outline.starts_with(['[', '{']);
        let objects: Vec<&str> = outline.trim_end_matches(',').split(',').collect();
        let mut indent = 0;
        if objects.iter().all(|&object| object == "{}") {
            // Stages that were copied one by one have no brackets around them.
            let (open, close) = if outline == "{}" {
                ('(', ')')
            } else {
                ('[', ']')
            };
            scanner.code.truncate(scanner.end_of_group);
            scanner.code = format!("{open}{}{close}", scanner.code);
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
    /// Where in `code` the last outermost bracket closed.
    end_of_group: usize,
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
            end_of_group: 0,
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
                self.end_of_group = self.code.len();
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
