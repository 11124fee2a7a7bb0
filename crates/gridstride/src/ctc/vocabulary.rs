//! The tokens of a model's classes.

use std::path::Path;

use rustc_hash::FxHashMap;
use serde_json::Value;

use crate::array::{Array, Result, ensure};
use crate::io::{FileError, read_text};

/// What the blank is called, in the order in which they are tried.
const BLANKS: [&str; 6] = ["<blank>", "<blk>", "<pad>", "[PAD]", "<PAD>", "[pad]"];
const DELIMITERS: [&str; 3] = ["|", " ", "<space>"];
/// What starts a word, in place of a delimiter, where tokens are pieces of words.
pub(super) const WORD_START: &str = "▁";
/// No model comes near this. It keeps a wrong number from taking all memory.
const MOST_TOKENS: usize = 1 << 24;

/// The text of each class.
#[derive(Clone, Debug)]
pub struct Vocabulary {
    tokens: Vec<String>,
    classes: FxHashMap<String, usize>,
    blank: usize,
    pub(super) has_pieces: bool,
    /// The most characters of a token.
    pub(super) longest: usize,
}

impl Vocabulary {
    /// From the token of each class, which is empty if it has none.
    pub fn new<S: Into<String>>(tokens: impl IntoIterator<Item = S>) -> Result<Self> {
        let tokens = Vec::from_iter(tokens.into_iter().map(Into::into));
        let mut classes = FxHashMap::default();
        for (class, token) in tokens.iter().enumerate().filter(|it| !it.1.is_empty()) {
            let first = *classes.entry(token.clone()).or_insert(class);
            ensure!(first == class, Value, "`{token}` is the token of classes {first} and {class}");
        }
        ensure!(!classes.is_empty(), Value, "the vocabulary has no tokens");
        Ok(Self {
            blank: BLANKS.iter().find_map(|name| classes.get(*name).copied()).unwrap_or(0),
            has_pieces: tokens.iter().any(|it| it.starts_with(WORD_START) && it != WORD_START),
            longest: tokens.iter().map(|token| token.chars().count()).max().unwrap_or(0),
            tokens,
            classes,
        })
    }

    /// From tokens with their classes, in any order.
    pub fn numbered(entries: impl IntoIterator<Item = (String, usize)>) -> Result<Self> {
        let mut tokens = Vec::<String>::new();
        for (token, class) in entries {
            ensure!(
                class < MOST_TOKENS,
                Value,
                "`{token}` has class {class}, but the limit is 2^24 classes"
            );
            tokens.resize(tokens.len().max(class + 1), String::new());
            ensure!(
                tokens[class].is_empty(),
                Value,
                "`{}` and `{token}` both have class {class}",
                tokens[class]
            );
            tokens[class] = token;
        }
        Self::new(tokens)
    }

    /// Reads a file. If its name ends in `.json`, that maps tokens to classes, as Hugging Face's
    /// `vocab.json` does, or lists them. Any other has a token on each line, alone or with its class.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let (path, text) = (path.as_ref(), read_text(&path)?);
        let numbered = match crate::io::has_extension(path, "json") {
            true => from_json(&text),
            false => from_lines(&text),
        };
        let build = || Self::numbered(numbered?).map_err(|error| error.to_string());
        build().map_err(|problem| FileError::new(path, problem))
    }

    /// The same, with another class as the blank, which need not have a token.
    #[must_use]
    pub fn with_blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// The token of each class.
    pub fn tokens(&self) -> &[String] {
        &self.tokens
    }

    /// The class of `<blank>`, `<blk>`, `<pad>` or `[PAD]`, or else 0.
    pub fn blank(&self) -> usize {
        self.blank
    }

    /// The class that parts words: that of `|`, a space, `<space>`, or a `▁` that starts no token.
    pub fn delimiter(&self) -> Option<usize> {
        let mut names = DELIMITERS.into_iter().chain([WORD_START]).filter(|_| !self.has_pieces);
        names.find_map(|name| self.class(name))
    }

    /// Checks that these are the tokens of scores whose last axis is the classes. If the blank is hardly
    /// ever a frame's best class, it returns the class that most often is, which may be the real blank.
    pub fn check(&self, scores: &Array) -> Result<Option<usize>> {
        check_classes(scores.shape().last().copied().unwrap_or(0), self.tokens.len())?;
        let mut wins = FxHashMap::<usize, usize>::default();
        for best in scores.argmax(-1)?.to_vec::<i64>()? {
            *wins.entry(best as usize).or_default() += 1;
        }
        let (frames, blanks) =
            (wins.values().sum::<usize>(), wins.get(&self.blank).copied().unwrap_or(0));
        let likeliest = wins.into_iter().max_by_key(|&(class, wins)| (wins, class));
        Ok(likeliest
            .filter(|it| frames >= 50 && 50 * blanks < frames && 5 * it.1 > frames)
            .map(|it| it.0))
    }

    /// The class of a token that is not the blank.
    pub(super) fn class(&self, token: &str) -> Option<usize> {
        self.classes.get(token).copied().filter(|&class| class != self.blank)
    }

    /// The words that these labels spell, with single spaces. A class without a token gives `�`.
    pub fn text(&self, labels: &[usize]) -> String {
        let delimiter = self.delimiter();
        let piece = |&label: &usize| match self.tokens.get(label).map_or("", String::as_str) {
            _ if Some(label) == delimiter => " ",
            _ if label == self.blank => "",
            "<s>" | "</s>" => "",
            "" => "\u{fffd}",
            token => token,
        };
        let text = String::from_iter(labels.iter().map(piece)).replace(WORD_START, " ");
        Vec::from_iter(text.split_whitespace()).join(" ")
    }
}

/// Models add a few classes of their own to those that have a token.
pub(super) fn check_classes(classes: usize, tokens: usize) -> Result<()> {
    ensure!(
        (tokens..=tokens + 16).contains(&classes),
        Shape,
        "the scores have {classes} classes, but the vocabulary has {tokens} tokens"
    );
    Ok(())
}

type Numbered = Vec<(String, usize)>;

fn from_json(text: &str) -> Result<Numbered, String> {
    let entry = |(token, class): (String, Value)| match class.as_u64() {
        Some(class) => Ok((token, class as usize)),
        None if class.is_object() => Err(format!(
            "`{token}` has a table, not a class: save the one table that the model uses"
        )),
        None => Err(format!("`{token}` has {class}, which is not the number of a class")),
    };
    match serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))? {
        Value::Object(entries) => entries.into_iter().map(entry).collect(),
        list => serde_json::from_value::<Vec<String>>(list)
            .map(|tokens| tokens.into_iter().zip(0..).collect())
            .map_err(|_| "it neither maps tokens to classes nor lists them".to_owned()),
    }
}

fn from_lines(text: &str) -> Result<Numbered, String> {
    let text = text.replace("\r\n", "\n");
    let lines = Vec::from_iter(text.trim_end_matches(['\n', '\r']).split(['\n', '\r']));
    // A space can be a token, too.
    let token =
        |text: &str| Some(text.trim()).filter(|it| !it.is_empty()).unwrap_or(" ").to_owned();
    let numbered = |line: &&str| {
        let (text, class) = line.trim_end().rsplit_once([' ', '\t'])?;
        Some((token(text), class.parse().ok()?))
    };
    let filled = lines.iter().filter(|line| !line.trim().is_empty());
    if let Some(entries) = filled.map(numbered).collect() {
        return Ok(entries);
    }
    let entry = |(class, line): (usize, &&str)| match line.split_whitespace().count() {
        0 if line.is_empty() => {
            Err(format!("line {} is empty, so the later classes are unclear", class + 1))
        }
        0 | 1 => Ok((token(line), class)),
        _ => Err(format!(
            "line {} has several words, but not all lines are a token and its class",
            class + 1
        )),
    };
    lines.iter().enumerate().map(entry).collect()
}
