//! A table that redraws in place, and highlights what has just changed.

use std::io::{self, Write};

use crossterm::style::{Print, Stylize};
use crossterm::{cursor, queue, terminal};
use unicode_width::UnicodeWidthStr;

use super::terminal::{fit, safe};
use crate::delta::pair_up;
use crate::{Replica, Row, Rows, Value};

const GAP: &str = "  ";

/// Hides the cursor for as long as it lives.
pub(super) struct Screen {
    /// The lines drawn last, which the next drawing goes over.
    lines: u16,
}

pub(super) fn size() -> (usize, usize) {
    terminal::size()
        .ok()
        .filter(|&(width, height)| width > 0 && height > 0)
        .map_or((80, 24), |(width, height)| (width.into(), height.into()))
}

impl Screen {
    pub(super) fn new() -> io::Result<Self> {
        queue!(io::stdout(), cursor::Hide)?;
        Ok(Self { lines: 0 })
    }

    /// Highlights the cells that differ from `before`.
    pub(super) fn draw(&mut self, replica: &Replica, before: Option<&Rows>) -> io::Result<()> {
        let lines = render(replica, before, size());
        let mut out = Vec::new();
        if self.lines > 0 {
            queue!(out, cursor::MoveToPreviousLine(self.lines))?;
        }
        for line in &lines {
            queue!(out, Print(line), terminal::Clear(terminal::ClearType::UntilNewLine), Print("\n"))?;
        }
        queue!(out, terminal::Clear(terminal::ClearType::FromCursorDown))?;
        self.lines = lines.len() as u16;
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = crossterm::execute!(io::stdout(), cursor::Show);
    }
}

fn render(replica: &Replica, before: Option<&Rows>, (width, height): (usize, usize)) -> Vec<String> {
    let rows = replica.rows();
    let shown: Vec<&[Value]> = rows.iter().take(height.saturating_sub(4)).map(Row::values).collect();
    let text = |value: &Value| safe(&value.to_string().chars().take(width).collect::<String>());
    let cells: Vec<Vec<String>> = shown.iter().map(|row| row.iter().map(text).collect()).collect();
    let heads: Vec<String> = rows.columns().iter().map(|name| safe(name)).collect();
    let widths = share_out(
        (0..heads.len())
            .map(|at| cells.iter().chain([&heads]).map(|row| row[at].width()).max().unwrap_or(0))
            .collect(),
        width - 1,
    );

    let line = |cells: &mut dyn Iterator<Item = String>| cells.collect::<Vec<_>>().join(GAP);
    let mut lines = vec![
        line(&mut heads.iter().zip(&widths).map(|(head, &width)| fit(head, width, false).bold().to_string())),
        line(&mut widths.iter().map(|&width| "─".repeat(width).dim().to_string())),
    ];
    let before = before.filter(|before| before.columns() == rows.columns());
    let old: Vec<&[Value]> = before.into_iter().flatten().take(4 * height).map(Row::values).collect();
    for (at, partner) in pair_up(&old, &shown, rows.key()).into_iter().enumerate() {
        let was = partner
            .or((rows.key().is_none() && before.is_some_and(|before| before.len() == rows.len()))
                .then_some(at))
            .and_then(|was| old.get(was));
        lines.push(line(&mut widths.iter().enumerate().map(|(column, &width)| {
            let value = &shown[at][column];
            let cell = fit(&cells[at][column], width, matches!(value, Value::Integer(_) | Value::Real(_)));
            match was {
                None if before.is_some() => cell.black().on_green().to_string(),
                Some(was) if was[column] != *value => cell.black().on_yellow().to_string(),
                _ if value.is_null() => cell.dim().to_string(),
                _ => cell,
            }
        })));
    }
    let hidden = if shown.len() < rows.len() { format!(", {} shown", shown.len()) } else { String::new() };
    let plural = if rows.len() == 1 { "" } else { "s" };
    lines.push(match replica.error() {
        Some(error) => {
            fit(&safe(&format!("stalled, so these rows are out of date: {error}")), width - 1, false)
                .red()
                .to_string()
        }
        None => fit(
            &format!("{} row{plural}{hidden} · version {} · Ctrl-C ends", rows.len(), replica.version()),
            width - 1,
            false,
        )
        .dim()
        .to_string(),
    });
    lines
}

/// Narrows the widest columns, and then drops the last ones, until they fit.
fn share_out(mut widths: Vec<usize>, room: usize) -> Vec<usize> {
    while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > room + GAP.len() {
        match widths.iter_mut().max() {
            Some(widest) if *widest > 6 => *widest -= 1,
            _ => drop(widths.pop()),
        }
    }
    widths
}
