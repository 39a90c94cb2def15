//! Chooses the column, key or array that holds the labels, where the user names none.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::LABEL_COLUMN;
use itertools::Itertools;

use super::ModelNeeds;
use super::ids::may_be_id;
use super::label::Given;
use super::label_columns::class_number;
use super::label_headings::{Heading, mentions_labels, usual_rank};
use crate::text::{excerpt, is_number};

/// A column that is no input, and so may hold the labels.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    /// Its place in its source.
    pub at: usize,
    pub name: &'a str,
    /// Whether its format says that it holds classes.
    pub is_marked: bool,
}

impl<'a> Candidate<'a> {
    pub fn new(at: usize, name: &'a str) -> Self {
        // NumPy writes its header as a comment.
        Self { at, name: name.trim_start_matches(['#', ' ']), is_marked: false }
    }

    fn is_coordinate(&self, columns: &[Self]) -> bool {
        self.name.eq_ignore_ascii_case("y")
            && columns.iter().any(|it| it.name.eq_ignore_ascii_case("x"))
    }

    fn is_likely(&self) -> bool {
        !may_be_id(self.name) && (self.is_marked || mentions_labels(self.name))
    }
}

/// The place of the labels, if a heading points to any. It is an error if another column could as
/// well hold them, and gives others.
///
/// `read` gives all rows of some columns, the likeliest first. It is called only if there is a doubt.
pub fn choose(
    columns: &[Candidate],
    model: &ModelNeeds,
    read: impl FnOnce(&[usize]) -> Result<Vec<Vec<Given>>>,
) -> Result<Option<usize>> {
    let usual = columns.iter().filter(|it| !it.is_coordinate(columns));
    let usual = usual.filter_map(|it| Some((usual_rank(it.name)?, it)));
    let usual = usual.min_by_key(|&(rank, it)| (rank, it.name.contains(char::is_uppercase)));
    let likely = || {
        columns
            .iter()
            .filter(|it| it.is_likely())
            .min_by_key(|it| (!it.is_marked, Heading::of(it.name) != Heading::Plain))
    };
    let Some(taken) = usual.map(|(_, it)| it).or_else(likely) else { return Ok(None) };
    confirm(taken, columns, model, read)?;
    ensure!(
        model.inputs.is_empty() || Heading::of(taken.name) != Heading::Prediction,
        "{} holds predictions, by its heading: name the true labels, or this all the same, with {LABEL_COLUMN}",
        excerpt(taken.name)
    );
    Ok(Some(taken.at))
}

/// As [`choose`], where the source's layout has pointed to the `taken` column. Gives the places of
/// those that it was compared with.
pub fn confirm(
    taken: &Candidate,
    columns: &[Candidate],
    model: &ModelNeeds,
    read: impl FnOnce(&[usize]) -> Result<Vec<Vec<Given>>>,
) -> Result<Vec<usize>> {
    // Data that is only listed gives no figure.
    if model.inputs.is_empty() {
        return Ok(Vec::new());
    }
    let (heading, is_usual) = (Heading::of(taken.name), usual_rank(taken.name).is_some());
    let is_hinted = !is_usual && heading != Heading::Plain && taken.is_likely();
    // A heading that only mentions labels is no better than any other.
    let is_open = heading == Heading::Prediction || is_hinted && !taken.is_marked;
    let claim = |other: &Candidate| match Heading::of(other.name) {
        _ if other.at == taken.at || other.is_coordinate(columns) => None,
        _ if is_hinted && taken.is_marked && other.is_marked => Some(Claim::Declared),
        Heading::Plain => Some(Claim::Strong),
        _ if is_hinted && other.is_likely() => Some(Claim::Strong),
        Heading::Qualified if heading == Heading::Plain => Some(Claim::Weak),
        Heading::Qualified => Some(Claim::Even),
        _ if !is_open || may_be_id(other.name) => None,
        _ => Some(if heading == Heading::Prediction { Claim::Even } else { Claim::Weak }),
    };
    let rivals = columns.iter().filter_map(|it| Some((it, claim(it)?))).collect_vec();
    if rivals.is_empty() {
        return Ok(Vec::new());
    }
    let places = rivals.iter().map(|(it, _)| it.at).collect_vec();
    let values = read(&[&[taken.at], &places[..]].concat())?;
    let own = Reading::of(&values[0], model);
    for ((rival, claim), values) in rivals.into_iter().zip(&values[1..]) {
        if own.is_disputed_by(&Reading::of(values, model), claim) {
            let names = [taken.name, rival.name];
            bail!(question(names.map(excerpt), names));
        }
    }
    Ok(places)
}

/// Asks the user to choose between two columns, which the flag takes by these `names`.
pub fn question([a, b]: [String; 2], names: [&str; 2]) -> String {
    let [name_a, name_b] = names.map(|name| shlex::try_quote(name).unwrap_or_default());
    format!(
        "{a} and {b} could each hold the labels: choose with {LABEL_COLUMN} {name_a} or \
         {LABEL_COLUMN} {name_b}"
    )
}

/// How much a rival's heading says, beside that of the column that was taken.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// The format declares classes for both, so other names are other labels.
    Declared,
    Strong,
    Even,
    Weak,
}

/// A class as a column writes it, without what spelling alone can change.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Class {
    Number(i64),
    Word(String),
    Fraction(String),
}

impl Class {
    fn of(cell: &str) -> Option<Self> {
        let cell = cell.trim_matches([' ', '[', ']', '(', ')', '\'', '"']);
        Some(match class_number(cell) {
            Some(number) => Self::Number(number),
            None if cell.is_empty() || cell.eq_ignore_ascii_case("nan") => return None,
            None if is_number(cell) => Self::Fraction(cell.into()),
            None => Self::Word(cell.to_lowercase().replace([' ', '_', '-'], "")),
        })
    }

    fn all_in(given: &Given) -> Vec<Self> {
        let all = match given {
            Given::Text(text) => text.split([';', '|', ',']).filter_map(Self::of).collect_vec(),
            Given::List(items) => items.iter().filter_map(|item| Self::of(item)).collect(),
            Given::Indicators(ones, _) => ones.iter().map(|&at| Self::Number(at as i64)).collect(),
            Given::Missing(_) => Vec::new(),
        };
        all.into_iter().sorted().dedup().collect()
    }
}

/// A column, read as labels.
struct Reading {
    rows: Vec<Vec<Class>>,
    classes: HashSet<Class>,
    /// How many classes the model has, or a number that rules nothing out.
    room: usize,
    /// Whether the model has its own numbers for its classes.
    has_own_numbers: bool,
}

impl Reading {
    fn of(values: &[Given], model: &ModelNeeds) -> Self {
        let rows = values.iter().map(Class::all_in).collect_vec();
        let classes = rows.iter().flatten().unique().cloned().collect();
        let room = model.outputs.map_or(crate::limits::CLASSES, |outputs| outputs.max(2));
        let (room, has_own_numbers) = (room.max(model.listed_classes), model.listed_classes > 0);
        Self { rows, classes, room, has_own_numbers }
    }

    fn has_words(&self) -> bool {
        self.classes.iter().any(|class| matches!(class, Class::Word(_)))
    }

    /// Whether the model could have these classes, if indices may be off by `slack`.
    fn fits(&self, slack: i64) -> bool {
        let indices = -slack..self.room as i64 + slack;
        let could_be_class = |class: &Class| match class {
            Class::Number(number) => self.has_own_numbers || indices.contains(number),
            Class::Word(_) => true,
            Class::Fraction(_) => false,
        };
        self.classes.len() <= self.room && self.classes.iter().all(could_be_class)
    }

    /// Whether `rival` could be the labels too, and would then give others.
    fn is_disputed_by(&self, rival: &Self, claim: Claim) -> bool {
        let is_withheld = rival.classes.iter().all(|class| *class == Class::Number(-1));
        let has_fractions = rival.classes.iter().any(|class| matches!(class, Class::Fraction(_)));
        if rival.rows.len() != self.rows.len() || is_withheld || has_fractions {
            return false;
        }
        let pairs = self.rows.iter().zip(&rival.rows).filter(|(_, other)| !other.is_empty());
        let counts = pairs.counts();
        let filled: usize = counts.values().sum();
        let equal: usize = counts.iter().filter(|((a, b), _)| a == b).map(|(_, count)| count).sum();
        // A blank among lists means no class, and elsewhere that the column does not know.
        let are_lists = [self, rival].iter().all(|it| it.rows.iter().any(|row| row.len() > 1));
        let has_gaps = self
            .rows
            .iter()
            .zip(&rival.rows)
            .any(|(own, other)| other.is_empty() && !own.is_empty());
        if equal == filled {
            return has_gaps && are_lists && claim == Claim::Strong;
        }
        if claim == Claim::Declared {
            return true;
        }
        if has_gaps && !are_lists && claim != Claim::Strong {
            return false;
        }
        let are_alike = match (self.has_words(), rival.has_words()) {
            (true, true) => !self.classes.is_disjoint(&rival.classes),
            (own, other) => own == other,
        };
        // Two versions of the same labels, whatever strays one of them has.
        if claim != Claim::Weak
            && are_alike
            && 2 * equal > filled
            && rival.classes.len() <= 2 * rival.room
        {
            return true;
        }
        let follows_own = counts.keys().map(|(own, _)| own).all_unique();
        let decides_own = counts.keys().map(|(_, other)| other).all_unique();
        // An index and its name say the same, and so do two numberings of which only one is the model's.
        if follows_own && decides_own {
            return are_alike && (self.fits(0) && rival.fits(0) || self.classes == rival.classes);
        }
        let fits = rival.fits(1) || rival.classes.is_subset(&self.classes);
        if claim == Claim::Strong {
            return fits || !self.fits(0) && !decides_own;
        }
        // One that follows from the labels groups them, as a species does breeds.
        if !fits || follows_own {
            return false;
        }
        // It is about the same thing if the labels halve the errors in guessing it.
        let by_own = counts.iter().map(|((own, _), &count)| (own, count)).into_grouping_map().max();
        let by_other = counts.iter().map(|((_, other), &count)| (other, count)).into_grouping_map();
        let blind = by_other.sum().into_values().max().unwrap_or(0);
        2 * (filled - by_own.values().sum::<usize>()) < filled - blind
            || claim == Claim::Even && (are_alike || rival.classes.len() >= self.classes.len())
    }
}
