//! The document that every verb turns its result into, before it is laid out in any format.
//!
//! A page decides what is said and in which order. The renderers decide how it looks, and they
//! escape everything, so a page passes users' text in as it is. In sentences, but not in table
//! cells, a pair of backticks marks code.

use crate::analysis::Verdict;
use crate::record::Source;

#[derive(Debug, Clone, Default)]
pub struct Document {
    /// The verb that made the document, such as `report`.
    pub verb: &'static str,
    /// The answer in one or more sentences. The first is the headline.
    pub answer: Vec<String>,
    /// What the answer is about, such as the machine and the date. Text gives each item a line.
    pub context: Vec<String>,
    /// The kinds of figure in the document, which HTML shows as labels above the headline.
    pub sources: Vec<Source>,
    pub banner: Option<Banner>,
    /// A section that has nothing to show in a format is left out there.
    pub sections: Vec<Section>,
    pub notes: Vec<Note>,
    pub next: Vec<NextStep>,
}

/// A result that stands out directly under the answer, such as that of a gate.
#[derive(Debug, Clone)]
pub struct Banner {
    /// True for good news, false for bad news, and `None` for neither.
    pub is_good: Option<bool>,
    pub headline: String,
    pub reasons: Vec<Note>,
}

/// Something that qualifies the answer.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    /// A word for its kind, such as `Warning`.
    pub kind: &'static str,
    /// Any lines after the first are a program's own output, which text does not wrap.
    pub text: String,
}

impl Note {
    pub fn new(kind: &'static str, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }
}

#[derive(Debug, Clone)]
pub struct NextStep {
    /// What the command is for. The renderers add a colon.
    pub purpose: String,
    pub command: String,
}

impl NextStep {
    pub fn new(purpose: impl Into<String>, command: impl Into<String>) -> Self {
        Self { purpose: purpose.into(), command: command.into() }
    }
}

#[derive(Debug, Clone)]
pub struct Section {
    pub title: String,
    pub blocks: Vec<Block>,
    /// Text shows the section only with `--all`, and HTML shows it folded.
    pub is_detail: bool,
}

impl Section {
    pub fn new(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        let blocks = blocks.into_iter().filter(|block| !block.is_empty()).collect();
        Self { title: title.into(), blocks, is_detail: false }
    }

    /// Marks the section as one that most readers can skip.
    pub fn detail(self) -> Self {
        Self { is_detail: true, ..self }
    }

    /// The blocks that a format without pictures can show.
    pub fn written_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(|block| {
            !matches!(block, Block::Key(_) | Block::Plot(_) | Block::Svg(_) | Block::Charts { .. })
        })
    }
}

#[derive(Debug, Clone)]
pub enum Block {
    Paragraph(String),
    List(Vec<String>),
    /// A command line, which is never wrapped, so that it can be copied.
    Command(String),
    Table(Table),
    /// A sentence that explains the bars or charts beside it. Only HTML shows it.
    Key(String),
    /// Only HTML shows a plot.
    Plot(Plot),
    /// A finished `<svg>` element. Only HTML shows it, and does not escape it: whoever draws it
    /// must escape the text inside.
    Svg(String),
    /// Plots or tables with bars that stand side by side under one title. Only HTML shows them.
    Charts {
        title: String,
        panels: Vec<Block>,
    },
}

impl Block {
    fn is_empty(&self) -> bool {
        match self {
            Self::Paragraph(text) | Self::Command(text) | Self::Key(text) | Self::Svg(text) => {
                text.is_empty()
            }
            Self::List(items) => items.is_empty(),
            Self::Table(table) => table.rows.is_empty(),
            Self::Plot(plot) => plot.lines.is_empty(),
            Self::Charts { panels, .. } => panels.is_empty(),
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Table {
    /// A line above the table, for a section that has several.
    pub caption: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// What the rows' bars measure.
    pub scale: Scale,
    /// How many of the first columns group the rows. Text and HTML do not repeat their cells.
    pub grouping: usize,
    /// The cells are our own sentences, in which backticks mark code.
    pub has_code: bool,
}

#[derive(Debug, Clone)]
pub struct Column {
    /// A table whose columns all have an empty title has no header.
    pub title: String,
    /// The column holds figures, which are aligned to the right and never wrapped.
    pub is_figure: bool,
}

impl Column {
    pub fn words(title: impl Into<String>) -> Self {
        Self { title: title.into(), is_figure: false }
    }

    pub fn figures(title: impl Into<String>) -> Self {
        Self { title: title.into(), is_figure: true }
    }
}

impl Table {
    /// A title that starts with `>` names a column of figures, as in `["Call", ">Per second"]`.
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Row>) -> Self {
        let column =
            |title: &&str| title.strip_prefix('>').map_or(Column::words(*title), Column::figures);
        Self::with_columns(titles.iter().map(column).collect(), rows)
    }

    /// Columns in which every cell is empty are left out.
    pub fn with_columns(mut columns: Vec<Column>, rows: impl IntoIterator<Item = Row>) -> Self {
        let mut rows: Vec<Row> = rows.into_iter().collect();
        rows.iter_mut().for_each(|row| row.cells.resize(columns.len(), String::new()));
        for index in (0..columns.len()).rev() {
            if rows.iter().all(|row| row.cells[index].is_empty()) {
                columns.remove(index);
                rows.iter_mut().for_each(|row| drop(row.cells.remove(index)));
            }
        }
        Self { columns, rows, ..Self::default() }
    }

    /// A table of names, each with a text beside it, and no header.
    pub fn of_pairs<A: Into<String>, B: Into<String>>(
        pairs: impl IntoIterator<Item = (A, B)>,
    ) -> Self {
        let row = |(name, text): (A, B)| Row::new([name.into(), text.into()]);
        Self::new(&["", ""], pairs.into_iter().map(row))
    }

    pub fn captioned(self, caption: impl Into<String>) -> Self {
        Self { caption: caption.into(), ..self }
    }

    pub fn has_header(&self) -> bool {
        self.columns.iter().any(|column| !column.title.is_empty())
    }

    /// How many of `row`'s first cells only repeat those of the row above it.
    pub fn repeated_cells(&self, above: Option<&Row>, row: &Row) -> usize {
        let pairs = above.into_iter().flat_map(|above| above.cells.iter().zip(&row.cells));
        pairs.take(self.grouping).take_while(|(above, own)| above == own).count()
    }
}

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    pub cells: Vec<String>,
    /// HTML draws it, on an axis that the table's rows share.
    pub bar: Option<Bar>,
    /// The verdict gives the bar its colour and its mark.
    pub verdict: Option<Verdict>,
    /// Sentences that stand under the row, across the whole table.
    pub notes: Vec<String>,
    /// The row is part of the nearest row above that is not inner, and is indented under it.
    pub is_inner: bool,
    /// Text shows the row only with `--all`.
    pub is_detail: bool,
}

impl Row {
    pub fn new<S: Into<String>>(cells: impl IntoIterator<Item = S>) -> Self {
        Self { cells: cells.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Adds a bar that ends at `best`, with a whisker over `range`.
    pub fn with_bar(self, best: f64, range: Option<[f64; 2]>) -> Self {
        Self { bar: Some(Bar { best, range, percentiles: Vec::new() }), ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Bar {
    pub best: f64,
    /// The low and the high end.
    pub range: Option<[f64; 2]>,
    /// If there are any, the bar is drawn as the distribution that these evenly spaced quantiles
    /// describe.
    pub percentiles: Vec<f64>,
}

/// What the values along an axis are.
#[derive(Debug, Clone, Default)]
pub enum Scale {
    /// Fractions of a whole, shown as percentages.
    #[default]
    Share,
    /// Relative changes. A band marks those that are too small to matter.
    Change { negligible: f64 },
    /// Quantities in this unit.
    Value { unit: String },
}

#[derive(Debug, Clone)]
pub struct Plot {
    pub title: String,
    pub x_title: String,
    /// The places along the horizontal axis that have names, in rising order. Without any, the
    /// axis gets round numbers.
    pub x_labels: Vec<(f64, String)>,
    /// The labels are a parameter's values, which get a logarithmic axis if they span a wide range.
    pub is_sweep: bool,
    pub y: Scale,
    pub lines: Vec<Line>,
    /// Places along the horizontal axis that get a vertical rule.
    pub rules: Vec<f64>,
}

impl Plot {
    pub fn new(title: String, x_title: impl Into<String>, y: Scale, lines: Vec<Line>) -> Self {
        let (x_labels, rules) = Default::default();
        Self { title, x_title: x_title.into(), x_labels, is_sweep: false, y, lines, rules }
    }

    /// A plot of a metric's values. Only a short unit fits beside each tick, so the title has it.
    pub fn of_values(
        metric: &str,
        unit: &str,
        x_title: impl Into<String>,
        lines: Vec<Line>,
    ) -> Self {
        let is_long = unit.chars().count() > 2 && unit != "count";
        let title = if is_long { format!("{metric} in {unit}") } else { metric.to_owned() };
        Self::new(title, x_title, Scale::Value { unit: unit.to_owned() }, lines)
    }
}

#[derive(Debug, Clone)]
pub struct Line {
    pub name: String,
    pub points: Vec<Dot>,
}

#[derive(Debug, Clone, Copy)]
pub struct Dot {
    pub x: f64,
    pub y: f64,
    pub interval: Option<[f64; 2]>,
}

impl Dot {
    pub fn at(x: f64, y: f64) -> Self {
        Self { x, y, interval: None }
    }
}
