//! Columns of text.

use console::measure_text_width;

use crate::output::printable;

/// An empty cell shows as `-`, and a column of nothing else is left out.
pub fn render<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().collect();
    let columns: Vec<usize> =
        (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let cell = |text: &str| if text.is_empty() { "-".to_owned() } else { printable(text) };
    let mut lines: Vec<Vec<String>> =
        vec![columns.iter().map(|&column| headings[column].to_owned()).collect()];
    lines.extend(rows.iter().map(|row| columns.iter().map(|&column| cell(&row[column])).collect()));
    let widths: Vec<usize> = (0..columns.len())
        .map(|column| lines.iter().map(|line| measure_text_width(&line[column])).max().unwrap_or(0))
        .collect();
    let pad = |(text, width): (&String, &usize)| {
        format!("{text}{}", " ".repeat(width - measure_text_width(text) + 2))
    };
    lines
        .iter()
        .map(|line| line.iter().zip(&widths).map(pad).collect::<String>().trim_end().to_owned() + "\n")
        .collect()
}
