//! Properties of the readers, over seeded random files.

use proptest::prelude::*;

use super::{Request, parse};
use crate::base::testing::seeded;

const SAMPLES: [&str; 7] = [
    include_str!("../../../tests/fixtures/import/hyperfine.json"),
    include_str!("../../../tests/fixtures/import/phoronix.xml"),
    include_str!("../../../tests/fixtures/import/lebench.csv"),
    include_str!("../../../tests/fixtures/import/go.txt"),
    include_str!("../../../tests/fixtures/import/pgbench.txt"),
    include_str!("../../../tests/fixtures/published/haproxy-2018.csv"),
    include_str!("../../../tests/fixtures/published/macbook-xcode-unpack-seconds.csv"),
];

const PIECES: [&str; 22] = [
    "", "\n", ",", ";", "\t", "|", "\"", " ", "  ", ".", "-", "#", "é", "\u{a0}", "NaN", "1e999",
    "0", "1,234", "(", "value", "Average", "<",
];

/// A whole number of hundredths, as a spreadsheet in some country shows it.
fn shown(hundredths: u32, decimal: char, thousands: &str) -> String {
    let (whole, cents) = (hundredths / 100, hundredths % 100);
    match whole {
        0..1000 => format!("{whole}{decimal}{cents:02}"),
        _ => format!("{}{thousands}{:03}{decimal}{cents:02}", whole / 1000, whole % 1000),
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_file_gives_finite_values_or_a_line_in_it(
        sample in prop::sample::select(&SAMPLES[..]),
        edits in prop::collection::vec((0..10_000usize, 0..12usize, prop::sample::select(&PIECES[..])), 1..6),
        one_side: bool,
    ) {
        let mut text = sample.to_owned();
        for (at, length, piece) in edits {
            let start = text.floor_char_boundary(at % (text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + length), piece);
        }
        match parse(&text, &Request { one_side, ..Request::default() }) {
            Ok(loaded) => for column in loaded.run.columns {
                prop_assert!(column.series.samples.iter().all(|value| value.is_finite()));
                prop_assert!(column.machine < loaded.run.machines.len());
                prop_assert!(loaded.run.configs.iter().any(|config| config.name == column.config));
            },
            Err(fault) => prop_assert!((1..=text.lines().count() + 1).contains(&fault.line)),
        }
    }

    #[test]
    fn a_table_gives_its_numbers_back_however_it_was_saved(
        rows in prop::collection::vec([1..99_999_999u32, 1..99_999_999u32], 1..8),
        separator in prop::sample::select(&[",", ", ", ";", "\t", " | ", "   "][..]),
        (decimal, thousands) in prop::sample::select(
            &[('.', ""), ('.', ","), ('.', "'"), (',', ""), (',', "."), (',', "\u{a0}")][..]
        ),
        [long, numbered, title, average, quotes, capitals]: [bool; 6],
    ) {
        let line = |cells: &[&str]| {
            let quote = |cell: &&str| match quotes || (cell.contains(',') && separator.contains(',')) {
                true => format!("\"{cell}\""),
                false => (*cell).to_owned(),
            };
            cells.iter().skip(usize::from(!numbered)).map(quote).collect::<Vec<_>>().join(separator) + "\n"
        };
        let mut text = String::from(if title { "Results\n\n" } else { "" });
        text += &match (long, capitals) {
            (true, true) => line(&["RUN", "CONFIG", "VALUE"]),
            (true, false) => line(&["run", "config", "value"]),
            (false, _) => line(&["Run", "old", "new"]),
        };
        for (index, row) in rows.iter().enumerate() {
            let (run, [old, new]) = (index.to_string(), row.map(|n| shown(n, decimal, thousands)));
            text += &match long {
                true => line(&[&run, "old", &old]) + &line(&[&run, "new", &new]),
                false => line(&[&run, &old, &new]),
            };
        }
        if average && numbered {
            text += &line(&["Average", if long { "old" } else { "7" }, "7"]);
        }

        let run = parse(&text, &Request::default()).map_err(|f| TestCaseError::fail(format!("{f:?}\n{text}")))?.run;
        let read: Vec<_> = run.columns.iter().map(|c| (c.config.as_str(), c.series.samples.clone())).collect();
        let column = |at: usize| rows.iter().map(|row| f64::from(row[at]) / 100.0).collect::<Vec<_>>();
        prop_assert_eq!(read, vec![("old", column(0)), ("new", column(1))], "{}", text);
    }
}
