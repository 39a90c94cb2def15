//! Records that hold each input as a list of numbers. They are unpacked once, since a format may
//! have no quick way to a given row.

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;

use super::cells::{Cells, Items, Kind};
use super::{Records, Within};
use crate::dataset::label::BY_PYTHON;
use crate::dataset::npy::Array;
use crate::dataset::stored::Spool;
use crate::dataset::{Cases, DataKind};
use crate::tensor::{ElementType, byte_size};
use crate::text::excerpt;

pub fn cases(records: &Records, columns: &[usize]) -> Result<Cases> {
    let inputs: Vec<_> = columns.iter().map(|&at| unpack(records, at)).try_collect()?;
    Ok(Cases::new(DataKind::Table, records.names(), Vec::new(), inputs))
}

fn unpack(records: &Records, at: usize) -> Result<(String, Array)> {
    let column = &records.columns[at];
    let (name, count) = (excerpt(&column.name), column.first_count);
    let Kind::Number(element_type) = column.kind else { bail!("column {name} holds no numbers") };
    let (mut spool, mut inner_shape, mut done) = (Spool::new()?, None, 0);
    records.source.scan(&[at], &mut |_, cells| {
        if let Some(row) = (0..cells.len()).find(|&row| cells.range(row).len() != count) {
            let fault = anyhow!(
                "column {name} has {} values here, and {count} in the first record: give each \
                 case as many, without nulls, or {BY_PYTHON}",
                cells.range(row).len()
            );
            return Err(fault.context(Within::case(&records.shards, done + row)));
        }
        let is_as_before = |own: &Vec<usize>| inner_shape.get_or_insert(own.clone()) == own;
        ensure!(
            count > 0 && cells.inner_shape.as_ref().is_some_and(is_as_before),
            "the lists in column {name} are empty, hold nulls or differ in length: {BY_PYTHON}"
        );
        done += cells.len();
        spool.add(&bytes_of(&cells, element_type))
    })?;
    let inner = inner_shape.unwrap_or_default();
    let stated =
        column.shape.clone().filter(|shape| byte_size(shape, 1).is_ok_and(|it| it == count));
    let shape = stated.unwrap_or([&[count / inner.iter().product::<usize>()], &inner[..]].concat());
    byte_size(&shape, element_type.size()).with_context(|| format!("column {name}"))?;
    let shape = [vec![done], shape].concat();
    Ok((column.name.clone(), Array::without_header(element_type, shape, spool.finish())))
}

/// Each value came from this type, so none is changed.
fn bytes_of(cells: &Cells, element_type: ElementType) -> Vec<u8> {
    fn narrowed<Wide: Copy, Narrow: bytemuck::Pod>(
        all: &[Wide],
        narrow: impl Fn(Wide) -> Narrow,
    ) -> Vec<u8> {
        bytemuck::cast_slice(&all.iter().map(|&one| narrow(one)).collect_vec()).to_vec()
    }
    match (&cells.items, element_type.size()) {
        (Items::Real(all), 4) => narrowed(all, |one| one as f32),
        (Items::Real(all), _) => bytemuck::cast_slice(all).to_vec(),
        (Items::Whole(all), 1) => narrowed(all, |one| one as u8),
        (Items::Whole(all), 2) => narrowed(all, |one| one as u16),
        (Items::Whole(all), 4) => narrowed(all, |one| one as u32),
        (Items::Whole(all), _) => bytemuck::cast_slice(all).to_vec(),
        (Items::Bytes(_), _) => Vec::new(),
    }
}
