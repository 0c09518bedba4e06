//! The command line of `ssh`, as far as it says how to reach a host.

use quorate_base::error::{Error, Result};
use quorate_base::quote::quote;

const FLAGS_WITH_VALUE: &str = "BDEFIJLOPQRSWbceilmopw";
const FLAGS_WITHOUT_VALUE: &str = "46ACGKMNTVXYafgknqstvxy";

/// One setting, from `-o` or from a line of a config file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    /// In lower case.
    pub keyword: String,
    /// The rest of the line, with its quotes.
    pub text: String,
}

impl Directive {
    /// Gives `None` for a blank line or a comment.
    pub fn parse(line: &str) -> Result<Option<Self>> {
        let line = line.trim();
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (keyword, rest) = line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()));
        let rest = rest.trim_start();
        let text = rest.strip_prefix('=').unwrap_or(rest).trim_start();
        if !keyword.chars().all(|character| character.is_ascii_alphanumeric()) || keyword.is_empty() {
            return Err(Error::input(format!("{keyword:?} is not the name of an ssh option")));
        }
        if text.is_empty() {
            return Err(Error::input(format!("the ssh option {keyword} has no value")));
        }
        Ok(Some(Self { keyword: keyword.to_ascii_lowercase(), text: text.to_owned() }))
    }

    fn with_word(keyword: &str, word: &str) -> Self {
        Self { keyword: keyword.to_owned(), text: quote(word) }
    }

    pub fn words(&self) -> Result<Vec<String>> {
        let unbalanced = || Error::input(format!("the ssh option {} has an unclosed quote", self.keyword));
        // As in OpenSSH, a backslash before an ordinary character is itself: `User DOMAIN\name`.
        if !self.text.contains(['"', '\'']) && !self.text.contains("\\ ") {
            let words = self.text.split_whitespace().take_while(|word| !word.starts_with('#'));
            return Ok(words.map(|word| word.replace(r"\\", r"\")).collect());
        }
        shlex::split(&self.text).ok_or_else(unbalanced)
    }
}

#[derive(Debug, Default)]
pub struct Arguments {
    pub directives: Vec<Directive>,
    /// `-F`
    pub config_file: Option<String>,
    /// `-W`
    pub forward_to: Option<String>,
    /// The destination and the command, if any.
    pub operands: Vec<String>,
    /// Everything but the operands and `-W`, to be passed on.
    pub options: Vec<String>,
}

impl Arguments {
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut arguments = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            // Options may follow the destination, but not the first word of a command.
            let Some(cluster) = word.strip_prefix('-').filter(|_| arguments.operands.len() < 2) else {
                arguments.operands.push(word.clone());
                continue;
            };
            for (index, flag) in cluster.char_indices() {
                if FLAGS_WITHOUT_VALUE.contains(flag) {
                    arguments.add_switch(flag);
                    continue;
                }
                if !FLAGS_WITH_VALUE.contains(flag) {
                    return Err(Error::input(format!("{word} is not an option of ssh")));
                }
                let attached = Some(&cluster[index + 1..]).filter(|rest| !rest.is_empty());
                let value = attached.or_else(|| words.next().map(String::as_str));
                arguments
                    .add(flag, value.ok_or_else(|| Error::input(format!("the ssh option -{flag} has no value")))?)?;
                break;
            }
        }
        Ok(arguments)
    }

    fn add_switch(&mut self, flag: char) {
        let (keyword, value) = match flag {
            '4' => ("addressfamily", "inet"),
            '6' => ("addressfamily", "inet6"),
            'A' => ("forwardagent", "yes"),
            'a' => ("forwardagent", "no"),
            _ => return,
        };
        self.options.push(format!("-{flag}"));
        self.directives.push(Directive::with_word(keyword, value));
    }

    fn add(&mut self, flag: char, value: &str) -> Result<()> {
        let keyword = match flag {
            'W' => {
                self.forward_to = Some(value.to_owned());
                return Ok(());
            }
            'F' => {
                self.config_file = Some(value.to_owned());
                None
            }
            'o' => {
                self.directives.extend(Directive::parse(value)?);
                None
            }
            'J' => Some("proxyjump"),
            'c' => Some("ciphers"),
            'i' => Some("identityfile"),
            'l' => Some("user"),
            'm' => Some("macs"),
            'p' => Some("port"),
            _ => None,
        };
        self.directives.extend(keyword.map(|keyword| Directive::with_word(keyword, value)));
        self.options.extend([format!("-{flag}"), value.to_owned()]);
        Ok(())
    }
}
