//! Words as people type them, in a vocabulary's tokens.

use std::collections::VecDeque;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::Vocabulary;
use super::vocabulary::WORD_START;

const APOSTROPHES: [char; 6] = ['\'', '’', '‘', 'ʼ', '´', '`'];
/// What joins words that are spoken apart.
const JOINERS: &str = "-‐‑‒–—―/_…,;:!?";
/// Signs that are spoken, unlike punctuation.
const SPOKEN: &str = "#$%&+=@¢£¥§°±×÷€₹";

impl Vocabulary {
    /// The labels of a word, or `None` if it has a letter, a digit or a spoken sign that no token has.
    /// Each token is the longest that fits: as typed, in another case, or without its accents.
    pub(super) fn spell(&self, word: &str) -> Option<Vec<usize>> {
        let plain = |it: char| if APOSTROPHES.contains(&it) { '\'' } else { it };
        let mut rest = VecDeque::from_iter(word.chars().map(plain).nfc());
        let (mut labels, mut starts_word) = (Vec::new(), true);
        while let Some(&first) = rest.front() {
            let next = Vec::from_iter(rest.iter().copied().take(self.longest));
            let mut lengths = (1..=next.len()).rev();
            let found = lengths.find_map(|len| Some((self.piece(&next[..len], starts_word)?, len)));
            match found {
                Some((piece, len)) if piece.last().copied() != self.delimiter() => {
                    labels.extend(self.delimiter().filter(|_| starts_word && !labels.is_empty()));
                    labels.extend(piece);
                    starts_word = false;
                    rest.drain(..len);
                }
                _ => {
                    starts_word |= JOINERS.contains(first)
                        || found.is_some()
                        || rest.iter().take(2).eq(&['.'; 2]);
                    rest.pop_front();
                    simplified(first)?.into_iter().rev().for_each(|part| rest.push_front(part));
                }
            }
        }
        Some(labels)
    }

    /// The token for these characters, after the one that starts a word if it needs that.
    fn piece(&self, characters: &[char], starts_word: bool) -> Option<Vec<usize>> {
        let typed = String::from_iter(characters);
        // Tokens such as `<unk>` are not text.
        if characters.len() > 2 && typed.starts_with(['<', '[']) {
            return None;
        }
        let cases = [typed.to_uppercase(), typed.to_lowercase()];
        let class = |lead: &str| {
            [&typed].into_iter().chain(&cases).find_map(|it| self.class(&format!("{lead}{it}")))
        };
        match starts_word && self.has_pieces {
            true => class(WORD_START)
                .map(|it| vec![it])
                .or_else(|| Some(vec![self.class(WORD_START)?, class("")?])),
            false => class("").map(|it| vec![it]),
        }
    }
}

/// The words between two spaces. Where a script has no spaces, each character is one, with the
/// punctuation after it.
pub fn words(text: &str) -> Vec<&str> {
    let stands_alone = |it: char| matches!(it, '\u{3041}'..='\u{3096}' | '\u{30a1}'..='\u{30fa}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{323af}');
    let (mut cuts, mut last) = (vec![0], None);
    for (at, letter) in text.char_indices().filter(|it| it.1.is_alphanumeric()) {
        if last.replace(letter).is_some_and(|last| stands_alone(last) || stands_alone(letter)) {
            cuts.push(at);
        }
    }
    cuts.push(text.len());
    cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).collect()
}

/// What to try in place of a character that no token has: nothing, if it is silent.
fn simplified(character: char) -> Option<Vec<char>> {
    if is_combining_mark(character) || !(character.is_alphanumeric() || SPOKEN.contains(character))
    {
        return Some(Vec::new());
    }
    let parts = match character {
        'ß' => vec!['s', 's'],
        'æ' | 'Æ' => vec!['a', 'e'],
        'œ' | 'Œ' => vec!['o', 'e'],
        _ => [character].into_iter().nfkd().collect(),
    };
    (parts != [character]).then_some(parts)
}

/// The words without the apostrophes that open and close a quotation.
pub fn unquoted<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let (mut words, mut open) = (Vec::from_iter(words.into_iter().map(str::to_owned)), None);
    let lead = |word: &str| word.find(char::is_alphanumeric).unwrap_or(0);
    let tail = |word: &str| word.trim_end_matches(|it: char| !it.is_alphanumeric()).len();
    for number in 0..words.len() {
        let word = &words[number];
        if word[..lead(word)].contains(APOSTROPHES) {
            open = Some(number);
        }
        let end = tail(word);
        if let Some(first) = open.take_if(|_| word[end..].contains(APOSTROPHES)) {
            let closed = words[number][end..].replace(APOSTROPHES, "");
            words[number].replace_range(end.., &closed);
            let start = lead(&words[first]);
            let opened = words[first][..start].replace(APOSTROPHES, "");
            words[first].replace_range(..start, &opened);
        }
    }
    words
}
