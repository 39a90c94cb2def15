//! Finds what a runtime objects to in a model that it does not load.

use anyhow::{Error, Result};
use itertools::Itertools;

use super::experiment::Subgraph;
use super::verifier::Verifier;
use crate::record::verification::{Refusal, Verdict};

impl Verifier<'_> {
    /// Call it once the operators have been tried, alone and in company.
    pub fn explain_refusal(&self, error: &Error) -> Result<Refusal> {
        let rows = &self.operators;
        let alone = rows.iter().filter(|row| row.is_refused && row.verdict == Verdict::NotJudged);
        let (mut operators, mut only_together) =
            (alone.map(|row| row.operator).collect_vec(), false);
        if operators.is_empty() {
            operators =
                self.refused_piece()?.into_iter().map(|place| rows[place].operator).collect();
            only_together = operators.len() > 1;
        }
        Ok(Refusal { message: format!("{error:#}"), operators, only_together })
    }

    /// A short run of operators that does not load, or none.
    fn refused_piece(&self) -> Result<Vec<usize>> {
        let refuses = |start: usize, end: usize| {
            let piece = Vec::from_iter(start..end);
            let Some(output) = self.cutter.outputs(&piece).pop() else { return Ok(false) };
            self.refuses(&Subgraph::cut(&piece, output))
        };
        let count = self.operators.len();
        if !refuses(0, count)? {
            return Ok(Vec::new());
        }
        // One that is refused only when it stands alone says nothing here.
        let end = first_where(2.min(count), count, |end| refuses(0, end))?;
        let length = first_where(2.min(end), end, |length| refuses(end - length, end))?;
        Ok((end - length..end).collect())
    }
}

/// The least number from `low` to `high` that `holds`, which `high` does.
fn first_where(
    mut low: usize,
    mut high: usize,
    holds: impl Fn(usize) -> Result<bool>,
) -> Result<usize> {
    while low < high {
        let middle = (low + high) / 2;
        match holds(middle)? {
            true => high = middle,
            false => low = middle + 1,
        }
    }
    Ok(high)
}
