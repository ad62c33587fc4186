//! A page's own words, with its headings. No tree is built, so nesting costs nothing.

use crp_core::text::{listed, one_line};
use html5gum::{DefaultEmitter, Token, Tokenizer};

const UNREAD: &str = "script style template noscript svg nav title";
/// What generators call the links around a page.
const CHROME: &str = "navheader navfooter toc sidebar sphinxsidebar breadcrumbs headerlink";
const PARAGRAPHS: &str =
    "p div section article blockquote table ul ol dl figure header footer main aside hr";
const LINES: &str = "br li tr dd caption";

pub(super) fn as_markdown(html: &str) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut page = Page::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            Token::StartTag(tag) => {
                let classes = tag
                    .attributes
                    .get(&b"class"[..])
                    .map(|classes| String::from_utf8_lossy(classes))
                    .unwrap_or_default();
                let is_chrome =
                    classes.split(' ').any(|class| !class.is_empty() && listed(CHROME, class));
                page.open(&String::from_utf8_lossy(&tag.name), is_chrome, tag.self_closing);
            }
            Token::EndTag(tag) => page.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(words) if page.unread.is_none() => {
                page.write(&String::from_utf8_lossy(&words))
            }
            Token::String(words) if page.is_in_title() => {
                page.title = one_line(&String::from_utf8_lossy(&words), 200)
            }
            _ => {}
        }
    }
    // A page with no main heading is named only by its title.
    if page.has_main_heading || page.title.is_empty() {
        page.text
    } else {
        format!("# {}\n\n{}", page.title, page.text)
    }
}

#[derive(Default)]
struct Page {
    text: String,
    title: String,
    has_main_heading: bool,
    /// The element that is being passed over, and how many of its name are open.
    unread: Option<(String, usize)>,
    is_preformatted: bool,
    /// Whether what comes next belongs with the line so far, as a definition does with its term.
    is_joined: bool,
    /// Whether it is in a heading or a table's cell, whose blocks are run together.
    is_in_line: bool,
}

impl Page {
    fn is_in_title(&self) -> bool {
        self.unread.as_ref().is_some_and(|(name, _)| name == "title")
    }

    fn open(&mut self, name: &str, is_chrome: bool, is_empty: bool) {
        match (&mut self.unread, name.as_bytes()) {
            (Some((unread, depth)), _) => *depth += usize::from(unread == name && !is_empty),
            _ if listed(UNREAD, name) || (is_chrome && listed("div a aside", name)) => {
                self.unread = (!is_empty).then(|| (name.into(), 1))
            }
            (_, &[b'h', level @ b'1'..=b'6']) if !self.is_in_line => {
                self.gap("\n\n");
                self.text.extend(["#".repeat(usize::from(level - b'0')), " ".into()]);
                self.has_main_heading |= level == b'1';
                self.is_in_line = true;
            }
            (_, b"pre") if !self.is_in_line => {
                self.gap("\n");
                self.text.push_str("```\n");
                self.is_preformatted = true;
            }
            (_, b"td" | b"th") => {
                self.write(if self.text.is_empty() || self.text.ends_with('\n') {
                    ""
                } else {
                    " | "
                });
                self.is_in_line = true;
            }
            (_, b"tr") => {
                self.is_in_line = false;
                self.gap("\n\n");
            }
            (_, b"dt") => self.gap("\n\n"),
            _ if listed(PARAGRAPHS, name) => self.gap("\n\n"),
            _ if listed(LINES, name) => self.gap("\n"),
            _ => {}
        }
        self.is_joined |= name == "dd";
    }

    fn close(&mut self, name: &str) {
        match (&mut self.unread, name.as_bytes()) {
            (Some((unread, depth)), _) => {
                *depth -= usize::from(unread == name);
                self.unread.take_if(|(_, depth)| *depth == 0);
            }
            (_, b"pre") if std::mem::take(&mut self.is_preformatted) => {
                self.gap("\n");
                self.text.push_str("```\n\n");
            }
            (_, [b'h', b'1'..=b'6'] | b"table") => {
                self.is_in_line = false;
                self.gap("\n\n");
            }
            _ if listed(PARAGRAPHS, name) => self.gap("\n\n"),
            _ => {}
        }
    }

    fn gap(&mut self, gap: &str) {
        if self.is_in_line {
            self.write(" ");
        } else if !self.is_joined && !self.text.is_empty() {
            self.text.truncate(self.text.trim_end_matches(' ').len());
            let have =
                self.text.bytes().rev().take(gap.len()).take_while(|&byte| byte == b'\n').count();
            self.text.push_str(&gap[have..]);
        }
    }

    fn write(&mut self, words: &str) {
        for c in words.chars() {
            self.is_joined &= c.is_whitespace();
            match c {
                _ if self.is_preformatted || !c.is_whitespace() => self.text.push(c),
                _ if self.text.is_empty() || self.text.ends_with([' ', '\n']) => {}
                _ => self.text.push(' '),
            }
        }
    }
}
