//! Keeps decoded cases for the rounds of a search, as far as memory allows.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use boardcheck_pixels::resize;
use boardcheck_settings::SKIP_UNREADABLE;

use crate::dataset::Dataset;
use crate::host;
use crate::preprocess::image_shape;
use crate::sample::Sample;

/// The most that is kept of each size of case, in MiB.
const KEPT_MIB: usize = 320;
/// A reduced copy has this shorter side, or twice the input's, which the tightest crop needs.
const REDUCED_SIDE: usize = 448;

/// Which form of a case is wanted.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resolution {
    Full,
    /// A smaller copy of a large photograph, and any other case as it is.
    Reduced,
}

pub struct Samples<'a> {
    dataset: &'a Dataset,
    reduced_side: Option<usize>,
    kept: Mutex<Kept>,
    has_reduced: AtomicBool,
}

struct Kept {
    samples: HashMap<(usize, Resolution), Arc<Sample>>,
    /// The bytes left for each size, so that large photographs do not crowd out their copies.
    room: [usize; 2],
}

impl<'a> Samples<'a> {
    /// Unless it `keeps` cases, it makes no reduced copies either.
    pub fn new(dataset: &'a Dataset, keeps: bool) -> Self {
        let input = dataset.needs().inputs.first().and_then(|it| image_shape(&it.shape, None));
        let side = input.filter(|_| keeps).map(|it| REDUCED_SIDE.max(2 * it.width.max(it.height)));
        let room = if keeps { host::jobs_that_fit(KEPT_MIB, 4 << 20) << 20 } else { 0 };
        let kept = Kept { samples: HashMap::new(), room: [room; 2] }.into();
        Self { dataset, reduced_side: side, kept, has_reduced: false.into() }
    }

    /// Whether any case has another reduced form than its full one.
    pub fn has_reduced(&self) -> bool {
        self.has_reduced.load(Ordering::Relaxed)
    }

    /// What is given never depends on what was kept.
    pub fn get(&self, id: usize, size: Resolution) -> Result<Arc<Sample>> {
        if let Some(sample) = self.lock().samples.get(&(id, size)) {
            return Ok(Arc::clone(sample));
        }
        let (full, _) = (self.dataset.sample(id)).map_err(|error| {
            anyhow!("case {id}: {error:#}. To leave such cases out, add {SKIP_UNREADABLE}")
        })?;
        let full = Arc::new(full);
        let known = self.lock().samples.get(&(id, Resolution::Reduced)).cloned();
        let reduced = known.or_else(|| self.reduced(&full)).unwrap_or(Arc::clone(&full));
        let mut kept = self.lock();
        if !Arc::ptr_eq(&full, &reduced) {
            kept.keep(id, &[Resolution::Full], &full);
            kept.keep(id, &[Resolution::Reduced], &reduced);
        } else {
            kept.keep(id, &[Resolution::Reduced, Resolution::Full], &full);
        }
        Ok(if size == Resolution::Full { full } else { reduced })
    }

    fn reduced(&self, full: &Sample) -> Option<Arc<Sample>> {
        let (Sample::Image(picture), Some(side)) = (full, self.reduced_side) else { return None };
        let shorter = Some(picture.width.min(picture.height)).filter(|&it| it >= 2 * side)?;
        let scale = side as f64 / shorter as f64;
        let size = [picture.width, picture.height].map(|own| (own as f64 * scale).round() as usize);
        let reduced = resize::thumbnail(picture, size).ok()?;
        self.has_reduced.store(true, Ordering::Relaxed);
        Some(Arc::new(Sample::Image(reduced)))
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    /// It takes room from the first of `sizes`.
    fn keep(&mut self, id: usize, sizes: &[Resolution], sample: &Arc<Sample>) {
        let room = &mut self.room[sizes[0] as usize];
        if !self.samples.contains_key(&(id, sizes[0])) && sample.size() < *room {
            *room -= sample.size();
            self.samples.extend(sizes.iter().map(|&size| ((id, size), Arc::clone(sample))));
        }
    }
}
