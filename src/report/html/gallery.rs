//! How a page shows failed and flipped cases: the first as cards, and all in a table.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::dataset::DataKind;
use crate::record::{Case, ClassList, DataFacts, Header};
use crate::report::blocks::{Block, Cell, Report, Tone, text};
use crate::report::words::capped;

/// Gives each case's picture as a `data:` URL, or `None` if the data cannot be opened at all.
/// An empty list means that the user wants no pictures.
pub type Thumbnails = fn(&DataFacts, &[&Case]) -> Option<Vec<Option<String>>>;

/// How one section shows its cases.
#[derive(Clone, Copy)]
pub struct Gallery {
    /// The most cases to show.
    pub cards: usize,
    /// The room for a list of all cases.
    pub list_bytes: usize,
    pub thumbnails: Thumbnails,
}

/// A case to show.
pub struct Exhibit<'a> {
    pub remark: String,
    /// Each result that the case has, with its caption and its run.
    pub sides: Vec<(&'static str, &'a Case, &'a Header)>,
}

#[derive(Serialize)]
pub struct Card {
    title: String,
    /// A `data:` URL in base64.
    picture: Option<String>,
    remark: String,
    /// A caption, and classes with their scores.
    rankings: Vec<(&'static str, Vec<(Cell, String)>)>,
}

/// The cards, after a note if pictures are missing. Each side's data is tried in turn.
pub fn cards<'a>(
    report: &mut Report,
    title: &str,
    all: impl ExactSizeIterator<Item = Exhibit<'a>>,
) {
    let Some(gallery) = report.gallery.filter(|_| all.len() > 0) else { return };
    report.heading(capped(title, gallery.cards, all.len()));
    let exhibits = Vec::from_iter(all.take(gallery.cards));
    let cases = Vec::from_iter(exhibits.iter().map(|exhibit| exhibit.sides[0].1));
    let mut images = Vec::from_iter(exhibits[0].sides.iter().map(|&(.., run)| &run.data));
    images
        .retain(|data| !matches!(data.kind, DataKind::Table | DataKind::Audio | DataKind::Tensors));
    let pictures = images.iter().find_map(|data| (gallery.thumbnails)(data, &cases));
    if let Some(path) = images.first().map(|data| data.options.path.display()) {
        report.notes(match pictures.as_ref().map(|all| all.iter().filter(|it| it.is_none()).count()) {
            None => Some(format!("No thumbnails: the data could not be read at {path}.")),
            Some(0) => None,
            Some(missing) => Some(format!(
                "No thumbnail for {missing} of these cases: their images in {path} are gone, or have \
                 changed since the run."
            )),
        });
    }
    let mut pictures = pictures.into_iter().flatten();
    let cards = exhibits.into_iter().zip(cases).map(|(Exhibit { remark, sides }, case)| Card {
        title: format!("Case {}: {}", case.id, case.name),
        picture: pictures.next().flatten(),
        remark,
        rankings: sides
            .iter()
            .map(|&(side, case, run)| (side, ranking(case, &run.classes)))
            .collect(),
    });
    report.blocks.push(Block::Gallery(cards.collect()));
}

fn ranking(case: &Case, classes: &ClassList) -> Vec<(Cell, String)> {
    let ranks = case.top5.iter().map(|best| {
        let is_label = case.truth().is_some_and(|truth| truth.classes().contains(&best.class));
        let tone = is_label.then_some(Tone::Good);
        // A model that gives only a label has no score to show.
        let score = if case.top5.len() > 1 { format!("{:.3}", best.score) } else { String::new() };
        (text("", classes.describe(best.class)).toned(tone), score)
    });
    ranks.collect()
}

/// A table of cases that the reader can narrow to one class. CSS does that, without a script.
#[derive(Default, Serialize)]
pub struct Filter {
    /// Each class with its name and count.
    choices: BTreeMap<usize, (String, usize)>,
    /// Each case's classes, its id and name, and what is wrong with it.
    rows: Vec<(Vec<usize>, usize, String, String)>,
}

/// Lists as many cases as fit. A case goes by its labels or, without any, by its prediction.
pub fn filter<'a>(
    report: &mut Report,
    title: &str,
    classes: &ClassList,
    findings: impl ExactSizeIterator<Item = (&'a Case, String)>,
) {
    const MARKUP_BYTES: usize = 80;
    let (count, mut filter, mut size) = (findings.len(), Filter::default(), 0);
    let Some(gallery) = report.gallery.filter(|_| count > 0) else { return };
    for (case, finding) in findings {
        size += MARKUP_BYTES + case.name.len() + finding.len();
        if size > gallery.list_bytes {
            break;
        }
        let known = [case.truth(), case.predicted()].into_iter().flatten();
        let own = known.map(|one| one.classes().to_vec()).find(|own| !own.is_empty());
        for &class in own.iter().flatten() {
            filter.choices.entry(class).or_insert_with(|| (classes.describe(class), 0)).1 += 1;
        }
        filter.rows.push((own.unwrap_or_default(), case.id, case.name.clone(), finding));
    }
    report.heading(capped(title, filter.rows.len(), count));
    report.blocks.push(Block::Filter(filter));
}
