//! The patterns that need care because of PCRE2's version or options.

/// Whether `(?a)` undoes all that Unicode classes would change in the pattern. It does not reach the word boundaries
/// `[[:<:]]` and `[[:>:]]`, and the pattern's own options could turn it off.
pub fn allows_ascii_option(pattern: &str) -> bool {
    let sets_ascii_option = |group: &str| {
        let mut options = group
            .chars()
            .take_while(|&own| own.is_ascii_alphabetic() || "-^".contains(own));
        options.any(|option| option == 'a')
    };
    !pattern.contains("[:<:]")
        && !pattern.contains("[:>:]")
        && !pattern.split("(?").skip(1).any(sets_ascii_option)
}

/// A valid pattern with `\p{Lu}`, `\p{Ll}` and `\p{Lt}` kept to their own case, as in MongoDB. Since version 10.45
/// PCRE2 lets them match any case in a caseless pattern. `None` if it has none of them.
pub fn with_cased_properties(pattern: &str, has_comments: bool) -> Option<String> {
    if !pattern.contains("\\p{") && !pattern.contains("\\P{") {
        return None;
    }
    let mut rewritten = String::new();
    let mut rest = pattern;
    while !rest.is_empty() {
        let len = match rest.as_bytes() {
            [b'(', b'?', b'#', ..] => through(rest, ")"),
            [b'#', ..] if has_comments => through(rest, "\n"),
            [b'[', ..] => {
                rewritten += &class(&mut rest);
                continue;
            }
            _ => item_len(rest),
        };
        match take(&mut rest, len) {
            item if is_cased_property(item) => rewritten += &format!("(?-i:{item})"),
            item => rewritten += item,
        }
    }
    (rewritten != pattern).then_some(rewritten)
}

/// Takes the class that is next. Its cased properties move to a class of their own, and leave what matches nothing.
fn class(rest: &mut &str) -> String {
    let is_negated = rest.starts_with("[^");
    let mut others = take(rest, 1 + usize::from(is_negated)).to_owned();
    let mut properties = String::new();
    let mut is_first = true;
    while !rest.is_empty() {
        let is_named = |text: &str| {
            text.trim_start_matches(|own: char| own.is_ascii_alphabetic() || "^<>".contains(own))
                .starts_with(":]")
        };
        let len = match rest.strip_prefix("[:") {
            Some(name) if is_named(name) => through(rest, ":]"),
            _ => item_len(rest),
        };
        let item = take(rest, len);
        if is_cased_property(item) {
            properties += item;
            others += "\\P{Any}";
        } else {
            others += item;
        }
        if item == "]" && !is_first {
            break;
        }
        is_first = false;
    }
    match is_negated {
        _ if properties.is_empty() => others,
        true => format!("(?:(?!(?-i:[{properties}])){others})"),
        false => format!("(?>(?-i:[{properties}])|{others})"),
    }
}

/// The bytes of the character, the escape or the quotation that is next.
fn item_len(text: &str) -> usize {
    let characters = match text.as_bytes() {
        [b'\\', b'Q', ..] => return through(text, "\\E"),
        [b'\\', b'p' | b'P', b'{', ..] => return through(text, "}"),
        [b'\\', b'c', ..] => 3,
        [b'\\', ..] => 2,
        _ => 1,
    };
    text.chars().take(characters).map(char::len_utf8).sum()
}

/// PCRE2 ignores case, spaces, hyphens and underscores in a property's name.
fn is_cased_property(item: &str) -> bool {
    let Some(name) = item.strip_prefix("\\p{").or(item.strip_prefix("\\P{")) else {
        return false;
    };
    let name = name.replace(['^', ' ', '-', '_', '}'], "");
    matches!(name.to_ascii_lowercase().as_str(), "lu" | "ll" | "lt")
}

/// The bytes up to and with `end`, or else all.
fn through(text: &str, end: &str) -> usize {
    text.find(end).map_or(text.len(), |at| at + end.len())
}

fn take<'a>(text: &mut &'a str, len: usize) -> &'a str {
    let (taken, rest) = text.split_at(len);
    *text = rest;
    taken
}
