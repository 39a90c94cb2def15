//! Reads the memory that a worker holds now. The protocol gives only a peak, below which a leak
//! could grow unseen.

use anyhow::Result;

use super::process::Process;
use crate::host::{Family, Memory, MemorySource};

pub(super) struct Gauge {
    family: Family,
    /// Whether the worker has reported a peak that none of its processes here has had.
    runs_elsewhere: bool,
}

impl Gauge {
    pub fn new(process: &Process) -> Self {
        Self { family: Family::of(process.id()), runs_elsewhere: false }
    }

    pub fn read(&mut self, process: &mut Process) -> Result<Memory> {
        if process.greeting.protocol == 1 {
            return Ok(Memory::new(MemorySource::Unconfirmed, self.family.held_kb()));
        }
        let Some(peak) = process.peak_memory_kb()? else { return Ok(Memory::default()) };
        self.runs_elsewhere |= !self.family.has_peak(peak);
        Ok(match self.runs_elsewhere {
            true => Memory::new(MemorySource::Peak, Some(peak)),
            false => Memory::new(MemorySource::Resident, self.family.held_kb()),
        })
    }
}
