//! Classes in another order than the model's: as columns of labels, or as the user lists them.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use boardcheck_settings::{CLASS_NAMES, CLASS_ORDER};
use itertools::Itertools;

use super::Classes;
use crate::dataset::matcher::Basis;
use crate::text::{excerpt, whole_number};

impl Classes {
    /// The class of each of the 0/1 columns with these `headings`: by name, or else in order.
    pub(in crate::dataset) fn of_columns(
        &self,
        headings: &[String],
        offset: i64,
        notes: &mut Vec<String>,
    ) -> Result<(Vec<usize>, Basis)> {
        // pandas heads one-hot columns with their former heading, as in `label_cat`.
        let mut prefixes = headings.iter().map(|it| Some(it.split_once(['_', '='])?.0.len() + 1));
        let is_prefixed = !headings.iter().all(|heading| self.has_one_called(heading));
        let prefix = prefixes.all_equal_value().ok().flatten().filter(|_| is_prefixed).unwrap_or(0);
        let names = headings.iter().map(|heading| &heading[prefix..]).collect_vec();
        let is_place = |(name, at): (&&str, i64)| name.is_empty() || whole_number(name) == Some(at);
        let counts_up = names.iter().zip(0..).all(is_place);
        let are_names = names.iter().all(|name| self.has_one_called(name));
        let are_numbers = names.iter().all(|name| whole_number(name).is_some());
        if are_names || !counts_up && (are_numbers || self.shown.is_some()) {
            let classes: Vec<_> =
                names.iter().map(|name| self.resolve(name, offset, are_names)).try_collect()?;
            ensure!(classes.iter().all_unique(), "two of them are headed with the same class");
            // Numbers that do not ascend may be a framework's order, as `1, 10, 2` is.
            let basis = match are_numbers && !are_names {
                true if classes.is_sorted() => Basis::Index,
                true => Basis::Order(None),
                false => Basis::Name,
            };
            return Ok((classes, basis));
        }
        let end = names.len() as i64 + offset;
        ensure!(
            offset >= 0 && (end == self.count as i64 || counts_up && end < self.count as i64),
            "there are {}, and the model has {} classes: head them with the names in {CLASS_NAMES}",
            names.len(),
            self.count
        );
        let classes = (offset as usize..end as usize).collect();
        if counts_up {
            return Ok((classes, Basis::Index));
        }
        notes.push(format!(
            "the classes have no names, so the 0/1 columns are numbered in order, from {offset} \
             for {}: for another order pass {CLASS_NAMES}",
            excerpt(names[0])
        ));
        Ok((classes, Basis::Order(Some(names.into_iter().map(String::from).collect()))))
    }

    /// Moves the classes to the outputs that `order` lists them for, and gives each class's output.
    pub fn reorder(&mut self, order: &[usize]) -> Result<Vec<usize>> {
        ensure!(
            order.iter().copied().sorted().eq(0..self.count),
            "{CLASS_ORDER} must list each of the classes 0 to {} once",
            self.count - 1
        );
        let outputs = (0..self.count).sorted_by_key(|&output| order[output]).collect_vec();
        fn arranged<T: Clone>(all: &[T], order: &[usize]) -> Vec<T> {
            order.iter().map(|&class| all[class].clone()).collect()
        }
        self.shown = self.shown.as_ref().map(|all| arranged(all, order));
        self.numbers = self.numbers.as_ref().map(|all| arranged(all, order));
        let named = self.by_name.iter_mut().flat_map(HashMap::values_mut);
        named.flatten().for_each(|class| *class = outputs[*class]);
        Ok(outputs)
    }
}
