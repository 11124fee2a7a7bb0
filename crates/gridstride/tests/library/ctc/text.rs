//! Vocabularies, transcripts and subtitles.

use std::fs;

use gridstride::ctc::{Scores, SubtitleFile, TimedText, Transcript, Vocabulary};
use gridstride::{Array, Device, io};

use crate::support::{Outcome, assert_fails};

fn letters() -> Vocabulary {
    let letters = "|'ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(String::from);
    Vocabulary::new(["<pad>", "<unk>"].map(String::from).into_iter().chain(letters)).unwrap()
}

fn spelled(text: &str, vocabulary: &Vocabulary) -> String {
    let transcript = Transcript::new(text, vocabulary);
    transcript.labels().unwrap().iter().map(|&label| &*vocabulary.tokens()[label]).collect()
}

/// Aligns `text` to a recording in which each character of `spoken` lasts a tenth of a second.
fn timed(text: &str, spoken: &str) -> TimedText {
    let vocabulary = letters();
    let logits = spoken.chars().flat_map(|character| {
        let spoken = if character == '_' { "<pad>".to_owned() } else { character.to_string() };
        vocabulary.tokens().iter().map(move |token| if *token == spoken { 30.0_f32 } else { 0.0 })
    });
    let logits = Array::from_slice(&Device::cpu(), &[spoken.len(), 30], &Vec::from_iter(logits));
    Transcript::new(text, &vocabulary).align(&Scores::logits(&logits.unwrap()), 0.1).unwrap()
}

fn saved(text: &TimedText, name: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    SubtitleFile::new(folder.path().join(name)).unwrap().write(text).unwrap();
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn words_are_spelled_however_they_are_typed() {
    for (typed, expected) in [
        ("Don’t,\r\n  STOP!\n", "DON'T|STOP|"),
        ("“well-known” — and/or…so", "WELL|KNOWN|AND|OR|SO|"),
        ("'tis ‘the end,’ dogs' bark", "'TIS|THE|END|DOGS'|BARK|"),
        ("Café cafe\u{301} Straße ﬁn Ａ", "CAFE|CAFE|STRASSE|FIN|A|"),
        ("a...b,c U.S.", "A|B|C|US|"),
        ("<unk> a|b- co\u{ad}op", "UNK|A|B|COOP|"),
    ] {
        assert_eq!(spelled(typed, &letters()), expected);
    }
    let cased = Vocabulary::new(["_", " ", "a", "A", "é", "ch", "c", "h", ","]).unwrap();
    assert_eq!(Transcript::new("Aa, ÉCH!", &cased).labels().unwrap(), [3, 2, 8, 1, 4, 5, 1]);
    let pieces = Vocabulary::new(["<blk>", "▁the", "▁", "m", "e", "▁t"]).unwrap();
    assert_eq!(spelled("The theme, me", &pieces), "▁the▁theme▁me");
    assert_eq!(pieces.text(&[1, 1, 3, 4, 2, 3, 4]), "the theme me");
}

#[test]
fn what_cannot_be_spelled_keeps_its_times() {
    let transcript = Transcript::new("in\n1984 [*], R&D", &letters());
    assert_eq!(Vec::from_iter(transcript.unspelled()), [("1984", 2), ("R&D", 2)]);
    assert_fails(transcript.labels(), "line 2: the vocabulary cannot spell `1984`");
    let words = timed("* in 42 days", "UM|IN|FORTY|TWO|DAYS|").words;
    let frames = words.iter().map(|it| (&*it.word, it.start_frame, it.end_frame));
    assert_eq!(Vec::from_iter(frames), [("in", 3, 5), ("42", 6, 15), ("days", 16, 20)]);
}

#[test]
fn subtitles_keep_the_words_as_text() {
    let text = timed("— <b>Hi</b> --> you.\n{\\an8}A&B", "_BHI|B|YOU|_____AB|");
    let cues = |mark: char, first: &str, second: &str| {
        format!(
            "1\n00:00:00{mark}100 --> 00:00:01{mark}000\n{first}\n\n\
             2\n00:00:01{mark}600 --> 00:00:01{mark}800\n{second}\n\n"
        )
    };
    let vtt = cues('.', "— &lt;b&gt;Hi&lt;/b&gt; --&gt; you.", "{\\an8}A&amp;B");
    assert_eq!(saved(&text, "a.VTT"), format!("WEBVTT\n\n{vtt}"));
    assert_eq!(
        saved(&text, "a.srt").replace('\u{2060}', "·"),
        cues(',', "— <·b>Hi<·/b> --·> you.", "{·\\an8}A&B")
    );
    assert!(saved(&text, "my talk.ctm").starts_with("my_talk 1 0.100 0.500 <b>Hi</b> 1.000\n"));
    let json: serde_json::Value = serde_json::from_str(&saved(&text, "a.json")).unwrap();
    assert_eq!(
        (&json["words"][2]["word"], &json["words"][1]["start"]),
        (&"{\\an8}A&B".into(), &0.7.into())
    );
    assert_fails(SubtitleFile::new("a.txt"), "must end in .srt");
}

#[test]
fn cues_are_short_and_end_at_sentences_and_pauses() {
    let spoken = format!("MR|BLACK|WENT|HOME|YES|{}NO|{}", "_".repeat(12), "ABCDEFGHI|".repeat(9));
    let srt = saved(
        &timed(&format!("Mr. Black went home. Yes no {}", "abcdefghi ".repeat(9)), &spoken),
        "a.srt",
    );
    let texts =
        srt.trim_end().split("\n\n").map(|cue| Vec::from_iter(cue.lines().skip(2).map(str::len)));
    assert_eq!(Vec::from_iter(texts), [vec![20], vec![3], vec![32, 29], vec![29]]);
}

#[test]
fn a_script_without_spaces_has_a_word_for_each_character() -> Outcome {
    let vocabulary = Vocabulary::new(["<pad>", "|", "你", "好"])?;
    assert_eq!(Transcript::new("你好。 好", &vocabulary).labels()?, [2, 3, 1, 3, 1]);
    let logits = Array::zeros(&Device::cpu(), &[7, 4], gridstride::DType::F32)?;
    let text =
        Transcript::new("♪\n你12好。你好", &vocabulary).align(&Scores::logits(&logits), 0.1)?;
    assert_eq!(
        Vec::from_iter(text.words.iter().map(|it| &*it.word)),
        ["你", "12", "好。", "你", "好"]
    );
    assert_eq!(
        Vec::from_iter(saved(&text, "a.srt").lines().skip(2).step_by(4)),
        ["你12好。", "你好"]
    );
    Ok(())
}

#[test]
fn a_blank_that_never_wins_is_suspect() -> Outcome {
    let logits = [[0.0_f32, 1.0, 0.0], [0.0, 0.0, 1.0], [0.0, 0.0, 1.0]].repeat(20);
    let logits = Array::from_slice(&Device::cpu(), &[60, 3], logits.as_flattened())?;
    let vocabulary = Vocabulary::new(["a", "b"])?;
    assert_eq!(vocabulary.check(&logits)?, Some(2));
    assert_eq!(vocabulary.with_blank(2).check(&logits)?, None);
    assert_fails(letters().check(&logits), "3 classes, but the vocabulary has 30");
    Ok(())
}

#[test]
fn vocabularies_are_read_as_people_save_them() -> Outcome {
    let folder = tempfile::tempdir()?;
    let load = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).unwrap();
        Vocabulary::load(folder.path().join(name))
    };
    let utf16 =
        Vec::from_iter("\u{feff}a\r\n \r\n[PAD]\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for (name, bytes) in [
        ("v.json", "\u{feff}{\"[PAD]\": 2, \"a\": 0, \" \": 1}".as_bytes()),
        ("v.json", br#"["a", " ", "[PAD]"]"#),
        ("v.txt", b"a \n \n[PAD]\n\n"),
        ("v.txt", b"[PAD] 2\r\na\t0\r\n  1"),
        ("v.txt", &utf16),
    ] {
        let found = load(name, bytes)?;
        assert_eq!(found.tokens(), ["a", " ", "[PAD]"]);
        assert_eq!((found.blank(), found.delimiter()), (2, Some(1)));
    }
    assert_fails(load("v.txt", b"a\n\nb"), "line 2 is empty");
    assert_fails(load("v.txt", b"a\nb\na"), "classes 0 and 2");
    assert_fails(load("v.txt", b""), "no tokens");
    assert_fails(load("v.json", br#"{"a": 1, "b": 1}"#), "both have class 1");
    assert_fails(load("v.json", br#"{"a": 99999999999}"#), "the limit");
    assert_fails(load("v.json", br#"{"eng": {"a": 0}}"#), "`eng` has a table");
    assert_fails(load("v.txt", b"caf\xe9"), "not text in UTF-8");
    assert_fails(io::read_text(folder.path()), "directory");
    Ok(())
}
