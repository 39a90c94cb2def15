//! What a device can be asked to do. Each is a job with a number of its own.

use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::frame::{DATA, crc32, request};
use super::identity::{Fields, Identity};
use super::link::{Link, Trouble};

const MAX_DESCRIPTION_BYTES: usize = 1 << 16;

/// An inference that has run.
pub struct Ran {
    /// The bytes of all.
    pub outputs: Vec<u8>,
    /// What the device's clock showed before and after.
    pub clock: [u32; 2],
    /// By this machine's clock, with the way there and back.
    pub waited: Duration,
}

impl Link {
    fn new_job(&mut self) -> u32 {
        self.job = self.job.wrapping_add(1);
        self.job
    }

    /// Also gives what the device's clock showed.
    pub fn greet(&mut self, limit: Duration) -> Result<(Identity, u32), Trouble> {
        let (job, mut bytes) = (self.new_job(), Vec::new());
        while bytes.len() < MAX_DESCRIPTION_BYTES {
            let more = self.ask(&[request(b'D', job, bytes.len() as u32, &[])], limit)?.concat();
            bytes.extend(&more);
            if more.len() < DATA {
                break;
            }
        }
        Ok(Identity::parse(&bytes)?)
    }

    pub fn reset_state(&mut self, limit: Duration) -> Result<(), Trouble> {
        let reset = request(b'Z', self.new_job(), 0, &[]);
        check("reset_state", Fields(&self.ask(&[reset], limit)?.concat()).number()?)
    }

    /// A small model takes one request, which has all its inputs and gets all its outputs.
    pub fn run(
        &mut self,
        inputs: &[u8],
        output_bytes: usize,
        limit: Duration,
    ) -> Result<Ran, Trouble> {
        let job = self.new_job();
        let (early, last) = inputs.split_at(inputs.len().saturating_sub(DATA));
        let part = |(place, data)| request(b'I', job, (place * DATA) as u32, data);
        self.ask(&Vec::from_iter(early.chunks(DATA).enumerate().map(part)), limit)?;

        let start = Instant::now();
        let reply = self.ask(&[request(b'R', job, crc32(inputs), last)], limit)?.concat();
        let (waited, mut fields) = (start.elapsed(), Fields(&reply));
        if fields.take()? != [0] {
            return Err(Trouble::Spoilt("its inputs' memory did not keep what was written to it"));
        }
        check("infer", fields.number()?)?;
        let (clock, crc) = ([fields.number()?, fields.number()?], fields.number()?);

        let first = fields.0;
        let offsets = (first.len()..output_bytes).step_by(DATA);
        let rest = Vec::from_iter(offsets.map(|offset| request(b'O', job, offset as u32, &[])));
        let outputs = [first, &self.ask(&rest, limit)?.concat()].concat();
        if crc32(&outputs) != crc {
            return Err(Trouble::Spoilt("its outputs' memory changed before all of it was read"));
        } else if outputs.len() != output_bytes {
            return Err(anyhow!("its outputs are not of the size that it described").into());
        }
        Ok(Ran { outputs, clock, waited })
    }
}

fn check(function: &'static str, status: u32) -> Result<(), Trouble> {
    if status == 0 { Ok(()) } else { Err(Trouble::Failed(function, status.cast_signed())) }
}
