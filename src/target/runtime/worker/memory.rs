//! Reads the memory that a worker holds now. The protocol gives only a peak, below which a leak
//! could grow unseen.

use anyhow::Result;

use super::process::Process;
use crate::host::{Family, Memory, MemorySource};

#[derive(Default)]
pub(super) struct Gauge {
    /// As it was at the first reading.
    family: Option<Family>,
    /// Whether the worker has reported a peak that none of its processes here has had.
    runs_elsewhere: bool,
}

impl Gauge {
    pub fn read(&mut self, process: &mut Process) -> Result<Memory> {
        let family = self.family.get_or_insert_with(|| Family::of(process.id()));
        if process.greeting.protocol == 1 {
            return Ok(Memory::new(MemorySource::Unconfirmed, family.held_kb()));
        }
        let Some(peak) = process.peak_memory_kb()? else { return Ok(Memory::default()) };
        self.runs_elsewhere |= !family.has_peak(peak);
        Ok(match self.runs_elsewhere {
            true => Memory::new(MemorySource::Peak, Some(peak)),
            false => Memory::new(MemorySource::Resident, family.held_kb()),
        })
    }
}
