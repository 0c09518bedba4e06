//! Splits shell text into simple commands, well enough to tell a command from text that only mentions one.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Script {
    /// Each command's words, without their quotes. Nothing is expanded.
    pub commands: Vec<Vec<String>>,
    /// Whether anything is put in the background with `&`.
    pub has_background: bool,
}

#[derive(Default)]
struct Splitter {
    script: Script,
    words: Vec<String>,
    word: Option<String>,
    /// What the word being read is for, if it follows a redirection and so is no argument.
    redirection: Option<Redirection>,
    /// The words that end the here-documents which begin on the next line.
    terminators: Vec<String>,
}

#[derive(Clone, Copy)]
enum Redirection {
    File,
    HereDocument,
}

pub fn split(text: &str) -> Script {
    let (mut splitter, mut characters, mut open_quote) = (Splitter::default(), text.chars().peekable(), None);
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (Some(open), _) if open == character => open_quote = None,
            (None | Some('"'), '\\') => {
                if let Some(escaped) = characters.next().filter(|escaped| *escaped != '\n') {
                    splitter.word.get_or_insert_default().push(escaped);
                }
            }
            (None, '\'' | '"') => {
                open_quote = Some(character);
                splitter.word.get_or_insert_default();
            }
            (None, '#') if splitter.word.is_none() => while characters.next_if(|next| *next != '\n').is_some() {},
            (None, ' ' | '\t' | '\r') => splitter.end_word(),
            (None, '<' | '>') => {
                splitter.word.take_if(|word| word.chars().all(|digit| digit.is_ascii_digit()));
                splitter.end_word();
                let rest: String = std::iter::from_fn(|| characters.next_if(|next| "<>&|-".contains(*next))).collect();
                splitter.redirection = match rest.as_str() {
                    "<" | "<-" if character == '<' => Some(Redirection::HereDocument),
                    "&-" => None,
                    _ => Some(Redirection::File),
                };
            }
            (None, '&') if characters.peek() == Some(&'>') => splitter.end_word(),
            (None, '&') => {
                splitter.script.has_background |= characters.next_if_eq(&'&').is_none();
                splitter.end_command();
            }
            (None, ';' | '|' | '(' | ')' | '`') => splitter.end_command(),
            (None, '\n') => {
                splitter.end_command();
                for terminator in std::mem::take(&mut splitter.terminators) {
                    while characters.peek().is_some() {
                        let line: String = characters.by_ref().take_while(|next| *next != '\n').collect();
                        if line.trim() == terminator {
                            break;
                        }
                    }
                }
            }
            _ => splitter.word.get_or_insert_default().push(character),
        }
    }
    splitter.end_command();
    splitter.script
}

impl Splitter {
    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match self.redirection.take() {
            None => self.words.push(word),
            Some(Redirection::HereDocument) => self.terminators.push(word),
            Some(Redirection::File) => {}
        }
    }

    fn end_command(&mut self) {
        self.end_word();
        self.redirection = None;
        if !self.words.is_empty() {
            self.script.commands.push(std::mem::take(&mut self.words));
        }
    }
}
