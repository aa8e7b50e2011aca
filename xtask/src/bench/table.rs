//! Tables that are printed as they are measured, and can then be written as Markdown.

use anyhow::{Result, ensure};

use super::measure::geometric_mean;

/// One quantity, for the two things being compared.
pub type Pair = [f64; 2];

/// A column of ratios.
pub struct Column {
    title: &'static str,
    unit: &'static str,
    decimals: usize,
}

impl Column {
    pub const fn new(title: &'static str, unit: &'static str, decimals: usize) -> Self {
        Self { title, unit, decimals }
    }

    fn cell(&self, [above, below]: Pair) -> String {
        let Self { unit, decimals, .. } = *self;
        format!("{:.2} ({above:.decimals$} / {below:.decimals$} {unit})", above / below)
    }
}

pub struct Table {
    /// The first has the titles, and each begins with its name.
    rows: Vec<Vec<String>>,
    width: usize,
}

impl Table {
    pub fn new(corner: &str, titles: Vec<String>) -> Self {
        let width = titles.iter().map(String::len).max().unwrap_or(0) + 2;
        let mut table = Self { rows: Vec::new(), width };
        table.row(corner, titles);
        table
    }

    /// A row for each name, and their means. A failed row does not stop the others, but leaves no table.
    pub fn of_ratios(
        corner: &str,
        names: &[String],
        columns: &[Column],
        measure_row: impl Fn(&str) -> Result<Vec<Pair>>,
    ) -> Result<Self> {
        let mut table = Self::new(corner, columns.iter().map(|column| column.title.to_owned()).collect());
        let mut rows = Vec::new();
        for name in names {
            match measure_row(name) {
                Ok(row) => {
                    table.row(name, columns.iter().zip(&row).map(|(column, &pair)| column.cell(pair)));
                    rows.push(row);
                }
                Err(error) => eprintln!("{name}: {error:#}"),
            }
        }
        ensure!(rows.len() == names.len(), "{} of {} could not be measured", names.len() - rows.len(), names.len());
        let mean = |column: usize| geometric_mean(rows.iter().map(|row| row[column][0] / row[column][1]));
        if rows.len() > 1 {
            table.row("geometric mean", (0..columns.len()).map(|column| format!("{:.2}", mean(column))));
        }
        Ok(table)
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let row: Vec<String> = [name.to_owned()].into_iter().chain(cells).collect();
        let line: String = row[1..].iter().map(|cell| format!(" {cell:0$}", self.width)).collect();
        println!("{name:18}{}", line.trim_end());
        self.rows.push(row);
    }

    pub fn markdown(&self) -> String {
        let mut lines: Vec<_> = self.rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
        lines.insert(1, format!("|---|{}\n", "--:|".repeat(self.rows[0].len() - 1)));
        lines.concat()
    }
}
