//! Cards for failed and flipped cases.

use super::blocks::{Block, Card, Cell, Tone};
use crate::dataset::DataKind;
use crate::record::{Case, ClassList, DataFacts};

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
    pub case: &'a Case,
    pub remark: String,
    /// A caption for each result that the case has.
    pub results: Vec<(&'static str, &'a Case, &'a ClassList)>,
}

/// The cards, after a note if pictures are missing. `places` are tried in turn.
pub fn blocks(exhibits: Vec<Exhibit>, places: &[&DataFacts], gallery: Gallery) -> Vec<Block> {
    let images = || {
        places.iter().filter(|data| {
            !matches!(data.kind, DataKind::Table | DataKind::Audio | DataKind::Tensors)
        })
    };
    let cases: Vec<&Case> = exhibits.iter().map(|exhibit| exhibit.case).collect();
    let mut pictures =
        images().find_map(|data| (gallery.thumbnails)(data, &cases)).map(Vec::into_iter);
    let wants_pictures = pictures.as_ref().is_none_or(|pictures| pictures.len() > 0);
    let card = |Exhibit { case, remark, results }: Exhibit| Card {
        title: format!("Case {}: {}", case.id, case.name),
        picture: pictures.as_mut().and_then(|pictures| pictures.next()?),
        remark,
        rankings: results
            .into_iter()
            .map(|(caption, case, classes)| (caption, ranking(case, classes)))
            .collect(),
    };
    let cards: Vec<Card> = exhibits.into_iter().map(card).collect();
    let missing = cards.iter().filter(|card| card.picture.is_none()).count();
    let note = images().next().filter(|_| missing > 0 && wants_pictures).map(|data| {
        let path = data.options.path.display();
        Block::Note(match pictures {
            None => format!("No thumbnails: the data could not be read at {path}."),
            Some(_) => format!(
                "No thumbnail for {missing} of these cases: their images in {path} are gone, or have \
                 changed since the run."
            ),
        })
    });
    note.into_iter().chain([Block::Gallery(cards)]).collect()
}

fn ranking(case: &Case, classes: &ClassList) -> Vec<(Cell, String)> {
    let ranks = case.top5.iter().map(|best| {
        let is_label = case.truth().is_some_and(|truth| truth.classes().contains(&best.class));
        let tone = is_label.then_some(Tone::Good);
        // A model that gives only a label has no score to show.
        let score = if case.top5.len() > 1 { format!("{:.3}", best.score) } else { String::new() };
        (Cell::text(classes.describe(best.class)).toned(tone), score)
    });
    ranks.collect()
}
