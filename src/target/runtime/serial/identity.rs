//! What a device says about itself and its model.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub sha256: [u8; 32],
    /// Whether the firmware was told the hash, and holds no file to compute it from.
    pub is_hash_stated: bool,
    pub model_bytes: u32,
    pub arena_bytes: u32,
    pub clock_hz: u32,
    pub can_reset_state: bool,
    /// The bytes of each.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub version: String,
    pub refusal: String,
    /// In the worker protocol's lines.
    pub description: String,
}

/// The fields of a reply, from its start.
pub struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk().context("a reply is too short")?;
        self.0 = rest;
        Ok(*field)
    }

    pub fn number(&mut self) -> Result<u32> {
        self.take().map(u32::from_le_bytes)
    }

    fn sizes(&mut self) -> Result<Vec<usize>> {
        (0..self.number()?).map(|_| Ok(self.number()? as usize)).collect()
    }
}

impl Identity {
    /// Also gives what the device's clock showed.
    pub fn parse(bytes: &[u8]) -> Result<(Self, u32)> {
        let mut fields = Fields(bytes);
        let (sha256, model_bytes) = (fields.take()?, fields.number()?);
        let (arena_bytes, clock_hz, clock) = (fields.number()?, fields.number()?, fields.number()?);
        ensure!(clock_hz > 0, "its firmware must set clock_hz");
        let ([flags], inputs, outputs) = (fields.take()?, fields.sizes()?, fields.sizes()?);
        let printable = |text| {
            String::from_utf8_lossy(text).replace(|it: char| it.is_control() && it != '\n', "")
        };
        let texts = fields.0.split(|&byte| byte == 0).map(printable).next_tuple();
        let (version, refusal, description, _) = texts.context("its description is cut short")?;
        let identity = Self {
            sha256,
            is_hash_stated: flags & 1 != 0,
            model_bytes,
            arena_bytes,
            clock_hz,
            can_reset_state: flags & 2 != 0,
            inputs,
            outputs,
            version: version.split_whitespace().join(" "),
            refusal,
            description,
        };
        Ok((identity, clock))
    }

    /// The model, as messages name it.
    pub fn model(&self) -> String {
        let hash = format!("{:02x}", self.sha256.iter().format(""));
        match (self.is_hash_stated, self.sha256 == [0; 32]) {
            (true, true) => "its firmware sets neither model nor model_sha256".into(),
            (true, false) => format!("its firmware states SHA-256 {hash:.12}"),
            (false, _) => format!("it has {} bytes with SHA-256 {hash:.12}", self.model_bytes),
        }
    }
}
