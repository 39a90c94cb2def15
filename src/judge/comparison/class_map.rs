//! Which of B's classes is which of A's.

use std::collections::HashMap;

use anyhow::{Result, bail};
use boardcheck_settings::{LABEL_OFFSET, Side};
use itertools::Itertools;

use crate::record::{ClassList, Header, Prediction};

/// Each class's partner on the other side. A background class may have none.
#[derive(Debug)]
pub struct ClassMap {
    in_b: Vec<Option<usize>>,
    in_a: Vec<Option<usize>>,
}

impl ClassMap {
    /// Lines the classes up by their names, else by the label offsets, else by the ground truth.
    /// `labels` are A's and B's for the same cases, and most must agree with the result.
    pub fn new(a: &Header, b: &Header, labels: &[(usize, usize)]) -> Result<Self> {
        let counts @ [a_count, b_count] = [a.classes.count, b.classes.count];
        let extra = b_count as i64 - a_count as i64;
        let offset = b.settings.label_offset.saturating_sub(a.settings.label_offset);
        let candidates = [
            Self::by_name(&a.classes, &b.classes),
            (offset != 0 || extra == 0).then(|| Self::shifted(counts, offset)),
            // Labels that are names find their classes without any offset.
            (!labels.is_empty()).then(|| Self::shifted(counts, extra)),
        ];
        let agreeing = |map: &Self| labels.iter().filter(|&&(a, b)| map.in_b(a) == Some(b)).count();
        // The others were relabelled.
        let fits = |map: &Self| {
            map.pairs().next().is_some() && (labels.is_empty() || agreeing(map) * 2 > labels.len())
        };
        match candidates.into_iter().flatten().filter(fits).rev().max_by_key(agreeing) {
            Some(map) => Ok(map),
            None if extra != 0 && offset == 0 => bail!(
                "A has {a_count} classes and B has {b_count}. If the extra ones come first, as a \
                 background class does, give that side a label offset: {} {}",
                LABEL_OFFSET.of(Some(if extra > 0 { Side::B } else { Side::A })),
                extra.abs()
            ),
            None if labels.is_empty() => bail!("the label offsets leave no class in common"),
            None => bail!(
                "A and B have different ground truth for the same cases: give both the same \
                 labels, and check each side's class names and label offset"
            ),
        }
    }

    /// If the names are distinct, and one side has all of the other's.
    fn by_name(a: &ClassList, b: &ClassList) -> Option<Self> {
        let (a_names, b_names) = (a.names.as_ref()?, b.names.as_ref()?);
        let b_classes: HashMap<&String, usize> = b_names.iter().zip(0..).collect();
        let in_b = a_names.iter().map(|name| b_classes.get(name).copied()).collect();
        let map = Self::from_partners(in_b, b.count);
        let distinct = a_names.iter().all_unique() && b_classes.len() == b.count;
        (distinct && map.pairs().count() == a.count.min(b.count)).then_some(map)
    }

    fn shifted([a_count, b_count]: [usize; 2], shift: i64) -> Self {
        let partner = |class: usize| {
            usize::try_from(shift.saturating_add(class as i64)).ok().filter(|&b| b < b_count)
        };
        Self::from_partners((0..a_count).map(partner).collect(), b_count)
    }

    fn from_partners(in_b: Vec<Option<usize>>, b_count: usize) -> Self {
        let mut in_a = vec![None; b_count];
        for (a, b) in (0..).zip(&in_b).filter_map(|(a, &b)| Some((a, b?))) {
            in_a[b] = Some(a);
        }
        Self { in_b, in_a }
    }

    pub fn in_b(&self, a_class: usize) -> Option<usize> {
        self.in_b[a_class]
    }

    pub fn in_a(&self, b_class: usize) -> Option<usize> {
        self.in_a[b_class]
    }

    /// What B's `prediction` is in A's numbering, unless it names a class that A lacks.
    pub fn prediction_in_a(&self, prediction: &Prediction) -> Option<Prediction> {
        Some(match prediction {
            Prediction::Class(class) => Prediction::Class(self.in_a(*class)?),
            Prediction::Unknown => Prediction::Unknown,
            Prediction::Labels(labels) => {
                let in_a: Option<Vec<_>> = labels.iter().map(|&label| self.in_a(label)).collect();
                Prediction::Labels(in_a?.into_iter().sorted().collect())
            }
        })
    }

    /// The classes that both sides have, by A's index and B's.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.in_b.iter().enumerate().filter_map(|(a, &b)| Some((a, b?)))
    }

    /// Gives a side without class names those of the other.
    pub fn share_names(&self, a: &mut ClassList, b: &mut ClassList) {
        let borrowed = |partners: &[Option<usize>], lender: &ClassList| {
            let names = lender.names.as_ref()?;
            let name = |partner: &Option<usize>| partner.map(|class| names[class].clone());
            Some(partners.iter().map(|partner| name(partner).unwrap_or_default()).collect())
        };
        a.names = a.names.take().or_else(|| borrowed(&self.in_b, b));
        b.names = b.names.take().or_else(|| borrowed(&self.in_a, a));
    }
}
