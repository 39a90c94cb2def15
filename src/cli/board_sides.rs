//! Puts one side of a comparison, or both, on a board.

use anyhow::{Context, Result, ensure};

use super::board::{BoardFlags, progress, watched};
use crate::board::{Board, Inputs, Task};
use crate::compare::{Job, Source};
use crate::files::{OutputFile, refuse_overlap};
use crate::record::comparison::Comparison;
use crate::run::Run;

/// Where each side runs.
#[derive(Clone, Debug, clap::Args)]
pub struct SideBoardFlags {
    #[command(flatten)]
    shared: BoardFlags,
    /// --board for A alone
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board_a: Option<Board>,
    /// --board for B alone
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board_b: Option<Board>,
}

impl SideBoardFlags {
    /// Gives the comparison if one board runs both models. Otherwise each model that is for a board
    /// runs there, and its record takes its place in `job`.
    pub fn run(&self, job: &mut Job, outputs: &[&OutputFile]) -> Result<Option<Comparison>> {
        let own = [&self.board_a, &self.board_b];
        let boards = own.map(|own| self.shared.or_own(own.as_ref()));
        if boards.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut runs = Vec::new();
        for (side, letter) in ['a', 'b'].into_iter().enumerate() {
            match &job.sides[side] {
                Source::Model(model) => runs.push((side, job.run_of(model)?)),
                Source::Record(_) => ensure!(
                    own[side].is_none(),
                    "--board-{letter} has no effect on a record, whose run is over: leave it out"
                ),
            }
        }
        ensure!(!runs.is_empty(), "--board has no effect on two records: leave it out");

        let protect = |task| refuse_overlap(outputs.iter().copied(), Inputs::of(&task)?.files);
        if let ([Some(a), Some(b)], [_, _]) = (&boards, &runs[..])
            && a == b
        {
            protect(Task::Compare(Box::new(job.clone())))?;
            return watched(|watch| a.compare(job, watch, &mut progress("cases"))).map(Some);
        }
        ensure!(
            !job.layers,
            "--layers needs both models on one machine: give --board for both sides, or for neither"
        );
        // What can be refused here is refused before a board spends time.
        for (side, run) in &runs {
            match boards[*side] {
                Some(_) => protect(Task::Run(Box::new(run.clone()), None))?,
                None => refuse_overlap(outputs.iter().copied(), Run::prepare(run)?.input_files())?,
            }
        }
        for (side, run) in runs {
            if let Some(board) = &boards[side] {
                let record = watched(|watch| board.record(&run, watch, &mut progress("cases")))
                    .context(["side A", "side B"][side])?;
                job.sides[side] = Source::Record(Box::new(record));
            }
        }
        Ok(None)
    }
}
