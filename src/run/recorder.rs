//! Builds a record from a run's events.

use anyhow::{Context, Result, bail};

use super::{Event, origin};

use crate::record::soak::Soak;
use crate::record::{Case, Header, Record, Repeats, Skipped};

/// A longer list is mapped on its own, and grows in place.
const MAX_RESERVED_CASES: usize = 1 << 17;

/// A record in the making.
#[derive(Debug, Default)]
pub struct Recorder {
    header: Option<Header>,
    cases: Vec<Case>,
    skipped: Vec<Skipped>,
    repeats: Option<Repeats>,
    soak: Option<Soak>,
}

impl Recorder {
    pub fn add(&mut self, event: Event) {
        match event {
            Event::Started(header) => {
                // A list that grows leaves its earlier copies resident.
                let expected = header.planned.min(MAX_RESERVED_CASES);
                self.cases.reserve_exact(expected.saturating_sub(self.cases.len()));
                self.header = Some(*header);
            }
            Event::Case { case, .. } => self.cases.push(case),
            Event::Skipped(skipped) => self.skipped.push(skipped),
            Event::Repeated(repeats) => self.repeats = Some(repeats),
            Event::Soak(soak) => self.soak = Some(*soak),
            Event::Graph(_) | Event::Inputs(..) | Event::Profile(_) => {}
        }
    }

    /// The cases so far, the skipped ones included.
    pub fn finished(&self) -> usize {
        self.cases.len() + self.skipped.len()
    }

    /// The cases that the run has in all.
    pub fn planned(&self) -> usize {
        self.header.as_ref().map_or(0, |header| header.planned)
    }

    /// The record, if the events made a whole run. It is not judged yet.
    pub fn finish(self) -> Result<Record> {
        let Self { header, cases, skipped, repeats, soak } = self;
        if let ([], [first, ..]) = (&cases[..], &skipped[..]) {
            bail!("none of the {} chosen cases can be read: {}", skipped.len(), first.reason);
        }
        let header = header.context("the run never started")?;
        let mut record = Record { checks: Vec::new(), header, cases, skipped, repeats, soak };
        record.verify().context("the run is incomplete")?;
        origin::check(&record)?;
        record.apply_threshold();
        Ok(record)
    }
}
