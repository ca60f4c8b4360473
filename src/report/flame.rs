//! Draws weighted call stacks as a flame graph, and writes them as folded stacks.

use std::collections::BTreeMap;
use std::fmt::Write;

use askama::filters::{Html, escape};

use crate::base::text::plain;

const ROW_PIXELS: usize = 20;
/// The width of a character in the graph's font.
const CHARACTER_PIXELS: f64 = 7.25;
/// A frame with a smaller share of the whole is not drawn. It could hold no label, and deep
/// stacks of such frames would make the graph tall.
const NARROWEST: f64 = 0.01;
/// The graph has no script and takes the width that it is given. So each frame has a label for a
/// phone, a tablet and a desktop, and the style sheet shows one. Each is a class, and the width of
/// the graph at which its labels fit.
const SCREENS: [(&str, f64); 3] = [("s", 330.0), ("m", 660.0), ("l", 1000.0)];
const STYLE: &str = ".flame text{font:12px ui-monospace,Menlo,Consolas,monospace;fill:#1b1f24}\
    .flame rect{stroke:#fff}.flame svg:hover rect{fill:#ffe9a8}.flame .m,.flame .l{display:none}\
    @media(min-width:730px){.flame .s{display:none}.flame .m{display:inline}}\
    @media(min-width:1070px){.flame .m{display:none}.flame .l{display:inline}}";
const COLORS: [&str; 5] = ["#f6b26b", "#f9cb9c", "#f4a582", "#f7c873", "#f2b8a0"];
/// For a frame whose name is in brackets, which is a file and not a function.
const UNNAMED_COLOR: &str = "#d5d9de";

/// Function names, outermost first, and their weight in any unit.
pub type Stack = (Vec<String>, f64);

#[derive(Default)]
struct Frame<'a> {
    weight: f64,
    callees: BTreeMap<&'a str, Frame<'a>>,
}

fn weighted(stacks: &[Stack]) -> impl Iterator<Item = &Stack> {
    stacks.iter().filter(|(names, weight)| !names.is_empty() && weight.is_finite() && *weight > 0.0)
}

/// One line for each stack, as `flamegraph.pl`, speedscope and Pyroscope read them. Those take
/// whole numbers, so the weights should be in a small unit, such as nanoseconds.
pub fn folded(stacks: &[Stack]) -> String {
    let mut lines = BTreeMap::<String, f64>::new();
    for (names, weight) in weighted(stacks) {
        let names = Vec::from_iter(names.iter().map(|name| plain(name).replace(';', ",")));
        *lines.entry(names.join(";")).or_default() += weight;
    }
    lines.iter().map(|(stack, weight)| format!("{stack} {weight:.0}\n")).collect()
}

/// An `<svg>` element that can stand alone or inside a page, or nothing if no stack has any weight.
/// Callers are above the functions that they call, and the heaviest come first.
pub fn svg(stacks: &[Stack]) -> String {
    let mut root = Frame::default();
    for (names, weight) in weighted(stacks) {
        root.weight += weight;
        names.iter().fold(&mut root, |caller, name| {
            let frame = caller.callees.entry(name).or_default();
            frame.weight += weight;
            frame
        });
    }
    let (mut frames, mut rows) = (String::new(), 0);
    let mut waiting = vec![(&root, 0.0, 0)];
    while let Some((caller, mut left, row)) = waiting.pop() {
        let mut callees = Vec::from_iter(&caller.callees);
        callees.sort_by(|a, b| b.1.weight.total_cmp(&a.1.weight));
        for (name, frame) in callees.into_iter().filter(|it| it.1.weight >= NARROWEST * root.weight)
        {
            let share = frame.weight / root.weight;
            draw(&mut frames, name, left, share, row);
            waiting.push((frame, left, row + 1));
            (left, rows) = (left + share, rows.max(row + 1));
        }
    }
    if rows == 0 {
        return String::new();
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%\" height=\"{}\" \
         role=\"img\" aria-label=\"Flame graph\"><style>{STYLE}</style>\n{frames}</svg>\n",
        rows * ROW_PIXELS
    )
}

/// Each frame is an `<svg>` of its own, which clips its label.
fn draw(out: &mut String, name: &str, left: f64, share: f64, row: usize) {
    let name = plain(name).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let color = match name.starts_with('[') {
        true => UNNAMED_COLOR,
        false => COLORS[name.bytes().map(usize::from).sum::<usize>() % COLORS.len()],
    };
    let as_text = |text: &str| escape(text, Html).map(|it| it.to_string()).unwrap_or_default();
    let (x, y, width) = (100.0 * left, row * ROW_PIXELS, 100.0 * share);
    let _ = write!(
        out,
        "<svg x=\"{x:.2}%\" y=\"{y}\" width=\"{width:.2}%\" height=\"{ROW_PIXELS}\">\
         <title>{}: {width:.1}%</title><rect width=\"100%\" height=\"100%\" fill=\"{color}\"/>",
        as_text(&name)
    );
    for (class, pixels) in SCREENS {
        if let Some(label) =
            label(&name, share, ((share * pixels - 4.0) / CHARACTER_PIXELS) as usize)
        {
            let _ =
                write!(out, "<text class=\"{class}\" x=\"3\" y=\"14\">{}</text>", as_text(&label));
        }
    }
    out.push_str("</svg>\n");
}

/// As much of a frame's name and share as fits in `room` characters.
fn label(name: &str, share: f64, room: usize) -> Option<String> {
    // Python's names end in a path, Rust's in types or closures, and Java's in parameters.
    let end = [":/", "::<", "::{"].iter().filter_map(|mark| name.find(mark)).min();
    let mut short = &name[..end.unwrap_or(name.len())];
    if short.ends_with(')') {
        short = short.rsplit_once('(').map_or(short, |(function, _)| function);
    }
    let percent = format!("{:.0}%", 100.0 * share);
    let whole = [format!("{name} {percent}"), format!("{short} {percent}"), short.to_owned()];
    whole.into_iter().find(|label| label.chars().count() <= room).or_else(|| {
        // A function's own name says more than the modules before it.
        let own = short.rsplit([':', '.']).next().filter(|_| !short.starts_with('['));
        let (own, kept) = (own.unwrap_or(short), room.checked_sub(1).filter(|kept| *kept >= 3)?);
        Some(match own.chars().count() <= kept {
            true => {
                format!("…{}", String::from_iter(short.chars().skip(short.chars().count() - kept)))
            }
            false => format!("{}…", String::from_iter(own.chars().take(kept))),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stacks(lines: &[(&str, f64)]) -> Vec<Stack> {
        lines
            .iter()
            .map(|(line, weight)| (line.split('>').map(Into::into).collect(), *weight))
            .collect()
    }

    #[test]
    fn frames_are_as_wide_as_their_weight_and_lie_under_their_callers() {
        let drawn = svg(&stacks(&[("main>a>read", 1.0), ("main>b>read", 2.0), ("main>b", 1.0)]));
        let document = roxmltree::Document::parse(&drawn).unwrap();
        let frames = document.root_element().children().filter(|node| node.has_attribute("x"));
        let mut found = Vec::from_iter(frames.map(|frame| {
            let [x, y, width] = ["x", "y", "width"].map(|key| frame.attribute(key).unwrap());
            format!("{} at {x},{y} for {width}", frame.first_child().unwrap().text().unwrap())
        }));
        found.sort();
        let expected = [
            "a: 25.0% at 75.00%,20 for 25.00%",
            "b: 75.0% at 0.00%,20 for 75.00%",
            "main: 100.0% at 0.00%,0 for 100.00%",
            "read: 25.0% at 75.00%,40 for 25.00%",
            "read: 50.0% at 0.00%,40 for 50.00%",
        ];
        assert_eq!(found, expected);
        assert_eq!(svg(&stacks(&[("main", 0.0), ("main", f64::NAN)])), "");
    }

    #[test]
    fn names_stay_text() {
        let hostile = vec![(vec!["<script>&\"".to_owned(), "a;b\n\x1b\u{ffff}".to_owned()], 7.0)];
        let drawn = svg(&hostile);
        let document = roxmltree::Document::parse(&drawn).unwrap();
        assert!(document.descendants().any(|node| node.text() == Some("<script>&\": 100.0%")));
        assert!(!document.descendants().any(|node| node.has_tag_name("script")));
        assert_eq!(folded(&hostile), "<script>&\";a,b \\u{1b}\u{ffff} 7\n");
    }

    #[test]
    fn equal_stacks_are_folded_into_one_line() {
        let lines = folded(&stacks(&[("main>a", 1.4), ("main>b", 5.0), ("main>a", 1.4)]));
        assert_eq!(lines, "main;a 3\nmain;b 5\n");
    }

    #[test]
    fn a_label_keeps_the_part_of_a_name_that_tells_most() {
        let fitted = |name, room| label(name, 0.5, room).unwrap_or_default();
        assert_eq!(fitted("py::save:/srv/app/store.py", 12), "py::save 50%");
        assert_eq!(fitted("void app.Log.line(int, int)", 9), "…Log.line");
        assert_eq!(fitted("db::flush_all::{{closure}}", 6), "flush…");
        assert_eq!([fitted("os.(*File).Write", 16), fitted("write", 3)], ["os.(*File).Write", ""]);
    }
}
