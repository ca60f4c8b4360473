use unicode_width::UnicodeWidthStr;

use super::*;
use crate::analysis::Verdict;
use crate::report::document::*;

const MARKUP: &str = "<b>|*x*\x1b[2J";

fn sample(name: &str) -> Document {
    let rows = [
        Row::new([name, "12%", "on every system call"]).with_bar(0.12, Some([0.1, 0.15])),
        Row { is_inner: true, notes: vec!["It is counted above.".into()], ..Row::new(["a", "3%"]) },
        Row { is_detail: true, verdict: Some(Verdict::Negligible), ..Row::new(["b", "0.1%"]) },
    ];
    let table = Table::new(&["Mitigation", ">Share", "Paid", "Unused"], rows);
    let blocks = [table.into(), Block::Svg("<svg id=\"drawn\"></svg>".into())];
    Document {
        verb: "estimate",
        answer: vec![format!("`{name}` pays 12%.")],
        context: vec!["db1, 2018-01-03".into()],
        sections: vec![
            Section::new("Shares", blocks),
            Section::new("Empty", [Block::List(Vec::new())]),
            Section::new("Method", [Block::List(vec![name.into()])]).detail(),
        ],
        notes: vec![Note::new("Note", name)],
        next: vec![NextStep::new("To measure it", format!("spectax run -- {name}"))],
        ..Document::default()
    }
}

#[test]
fn text_shows_details_only_on_request() {
    let expected = "\
`pti` pays 12%.
db1, 2018-01-03

Shares
  Mitigation  Share  Paid
  pti           12%  on every system call
    a            3%
      It is counted above.
  --all shows 1 more row: 1 negligible.

Note: pti

To measure it:
  spectax run -- pti

--all also shows: Method.
";
    assert_eq!(text(&sample("pti"), false), expected);
    let all = text(&sample("pti"), true);
    assert!(all.contains("  b            0.1%\n") && all.contains("Method\n  - pti\n"), "{all}");
    assert!(!all.contains("--all"), "{all}");
}

#[test]
fn a_table_with_long_cells_fits_the_terminal_and_loses_no_word() {
    for words in [5, 12, 19, 60] {
        let long = "word ".repeat(words);
        let rows = [Row::new([long.trim(), "12%", long.trim()]), Row::new(["short", "3%", "x"])];
        let sections = vec![Section::new("T", [Table::new(&["A", ">B", "C"], rows).into()])];
        let text = text(&Document { sections, ..Document::default() }, false);
        assert!(text.lines().all(|line| line.width() <= 100), "{text}");
        assert_eq!(text.matches("word").count(), 2 * words);
        let ends: Vec<_> = text.lines().filter_map(|line| line.find('%')).collect();
        assert_eq!(ends, [ends[0]; 2], "the figures are aligned in {text}");
    }
}

#[test]
fn no_format_lets_a_name_become_markup() {
    let (page, ticket) = (html(sample(MARKUP)).unwrap(), markdown(&sample(MARKUP)));
    assert!(!page.contains("<b>|") && page.contains("<svg id=\"drawn\">"));
    assert!(ticket.contains(r"| &lt;b&gt;\|\*x\*\\u{1b}\[2J | 12% |"), "{ticket}");
    for output in [page, ticket, text(&sample(MARKUP), true)] {
        assert!(!output.contains('\x1b') && !output.contains("Empty"), "{output}");
    }
}
