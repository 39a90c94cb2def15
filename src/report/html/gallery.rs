//! Cards for failed and flipped cases, with thumbnails from the data that the record names.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{DynamicImage, GrayImage, ImageFormat, RgbImage};

use super::blocks::{Block, Card, Cell, Tone};
use crate::dataset::{DataKind, DataOptions, Dataset};
use crate::record::{Case, ClassList, DataFacts};
use crate::sample::{Picture, Sample};

/// The longer side of a thumbnail.
const SIDE: u32 = 128;
/// Up to this side an image keeps every pixel.
const LOSSLESS_SIDE: u32 = 48;

/// A case to show.
pub struct Exhibit<'a> {
    pub case: &'a Case,
    pub remark: String,
    /// A caption for each result that the case has.
    pub results: Vec<(&'static str, &'a Case, &'a ClassList)>,
}

/// The cards, after a note if pictures are missing. `places` are tried in turn.
pub fn blocks(exhibits: Vec<Exhibit>, places: &[&DataFacts]) -> Vec<Block> {
    let images = || places.iter().filter(|data| data.kind != DataKind::Table);
    let source = images().find_map(|data| Source::open(&data.options));
    let card = |Exhibit { case, remark, results }: Exhibit| Card {
        title: format!("Case {}: {}", case.id, case.name),
        picture: source.as_ref().and_then(|source| thumbnail(source.picture(case)?)),
        remark,
        rankings: results
            .into_iter()
            .map(|(caption, case, classes)| (caption, ranking(case, classes)))
            .collect(),
    };
    let cards: Vec<Card> = exhibits.into_iter().map(card).collect();
    let missing = cards.iter().filter(|card| card.picture.is_none()).count();
    let note = images().next().filter(|_| missing > 0).map(|data| {
        let path = data.options.path.display();
        Block::Note(match source {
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
        let tone = (Some(best.class) == case.label).then_some(Tone::Good);
        (Cell::text(classes.describe(best.class)).toned(tone), format!("{:.3}", best.score))
    });
    ranks.collect()
}

/// The data set as it is today.
struct Source {
    dataset: Dataset,
    ids: OnceCell<HashMap<String, usize>>,
}

impl Source {
    fn open(options: &DataOptions) -> Option<Self> {
        // The images may outlive their lists.
        let images_alone = DataOptions { labels: None, exclude_list: None, ..options.clone() };
        let dataset = Dataset::open(options).or_else(|_| Dataset::open(&images_alone)).ok()?;
        Some(Self { dataset, ids: OnceCell::new() })
    }

    /// The case's image, if it still has the bytes that the run saw.
    fn picture(&self, case: &Case) -> Option<Picture> {
        let Self { dataset, ids } = self;
        // Files that were added or removed shift the ids.
        let id = if case.id < dataset.len() && dataset.name(case.id) == case.name {
            case.id
        } else {
            let by_name = || (0..dataset.len()).map(|id| (dataset.name(id), id)).collect();
            *ids.get_or_init(by_name).get(&case.name)?
        };
        match dataset.sample(id).ok()? {
            (Sample::Image(picture), hash) if hash == case.source_hash.0 => Some(picture),
            _ => None,
        }
    }
}

fn thumbnail(Picture { width, height, channels, pixels }: Picture) -> Option<String> {
    let (width, height) = (u32::try_from(width).ok()?, u32::try_from(height).ok()?);
    let mut image: DynamicImage = match channels {
        1 => GrayImage::from_raw(width, height, pixels)?.into(),
        _ => RgbImage::from_raw(width, height, pixels)?.into(),
    };
    let side = width.max(height);
    if side > SIDE {
        image = image.thumbnail(SIDE, SIDE);
    }
    let format = if side <= LOSSLESS_SIDE { ImageFormat::Png } else { ImageFormat::Jpeg };
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, format).ok()?;
    Some(format!(
        "data:{};base64,{}",
        format.to_mime_type(),
        BASE64_STANDARD.encode(file.get_ref())
    ))
}
