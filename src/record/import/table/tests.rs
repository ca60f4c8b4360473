//! Tables and numbers, in the ways that people save them.

use proptest::prelude::*;

use super::cell::Cell;
use crate::base::testing::seeded;
use crate::record::import::{ImportOptions, parse};

#[test]
fn a_cell_is_a_number_a_gap_or_text() {
    assert!(matches!(Cell::of("1.5 ms"), Cell::Number(_, "ms")));
    for text in ["10.13.2", "1,2,3", "about 1", "12 34", "2018-04-20", "5k", "1:30", "0x10"] {
        assert_eq!(Cell::of(text), Cell::Text, "{text}");
    }
    for text in ["N/A", "-", "NaN", "-inf", "1e999", "#DIV/0!"] {
        assert_eq!(Cell::of(text), Cell::Missing, "{text}");
    }
}

/// A whole number of hundredths, as a spreadsheet in some country shows it.
fn shown(hundredths: u32, decimal: char, thousands: &str) -> String {
    let (whole, cents) = (hundredths / 100, hundredths % 100);
    match whole {
        0..1000 => format!("{whole}{decimal}{cents:02}"),
        _ => format!("{}{thousands}{:03}{decimal}{cents:02}", whole / 1000, whole % 1000),
    }
}

proptest! {
    #![proptest_config(seeded(500))]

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

        // Random columns can lie too far apart to pass for configurations by themselves.
        let mut options = ImportOptions::default();
        options.table.columns_are = (!long).then_some(super::ColumnsAre::Configs);
        let run = parse(&text, &options).map_err(|f| TestCaseError::fail(format!("{f:?}\n{text}")))?.run;
        let read: Vec<_> = run.columns.iter().map(|c| (c.config.as_str(), c.series.samples.clone())).collect();
        let column = |at: usize| rows.iter().map(|row| f64::from(row[at]) / 100.0).collect::<Vec<_>>();
        prop_assert_eq!(read, vec![("old", column(0)), ("new", column(1))], "{}", text);
    }
}
