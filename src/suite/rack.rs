//! The machines of a suite. Each does one trial at a time, is acquired for its first, and is
//! released after its last.

use std::collections::HashMap;
use std::sync::MutexGuard;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;

use super::test::Test;
use crate::jobs::executor::{Executor, Observer};
use crate::record::suite::Trial;
use crate::target::board::{Board, BoardOptions, Health, Incidents, Lease, Reservation, Shared};

const POLL: Duration = Duration::from_millis(20);

pub struct Rack {
    /// By the suite's name for each.
    machines: HashMap<String, (Shared<Health>, Shared<Slot>)>,
    /// They override a test's own keys.
    options: BoardOptions,
}

#[derive(Default)]
struct Slot {
    trials_left: usize,
    lease: Option<Lease>,
    /// What has failed is not tried for each test again.
    denied: Vec<(Reservation, String)>,
}

/// A trial's hold on its machines.
pub struct Turn<'a> {
    pub executor: Executor,
    incidents: Shared<Incidents>,
    slots: Vec<MutexGuard<'a, Slot>>,
}

impl Rack {
    pub fn new<'t>(trials: impl Iterator<Item = &'t Trial>, options: &BoardOptions) -> Self {
        let mut machines = HashMap::new();
        for name in trials.flat_map(Trial::machines) {
            let new = || (Health::known(), Shared::<Slot>::default());
            machines.entry(name).or_insert_with(new).1.lock().trials_left += 1;
        }
        let mut options = options.clone();
        options.are_general = true;
        Self { machines, options }
    }

    /// Waits until the machines of `trial` are free, and acquires them. Fails only when interrupted.
    pub fn take(
        &self,
        test: &Test,
        trial: &mut Trial,
        observer: &dyn Observer,
    ) -> Result<Turn<'_>> {
        let (names, incidents) = (trial.machines(), Shared::<Incidents>::default());
        // All or none, so that no board idles while its pool waits for another. In one order, so
        // that of two pools one gets them.
        let lock = |name| Some((name, self.machines[name].1.try_lock()?));
        let mut slots: HashMap<&String, _> = loop {
            if let Some(slots) = names.iter().sorted().map(lock).collect() {
                break slots;
            }
            observer.check_interrupt()?;
            std::thread::sleep(POLL);
        };
        let mut boards = Vec::new();
        for name in &names {
            let (lab, mut health) = (test.lab_of(name), self.machines[name].0.clone());
            let slot = slots.get_mut(name).expect("each is locked");
            let is_down = health.lock().down.is_some();
            let denial = if is_down { None } else { slot.reserve(lab.reservation, observer).err() };
            observer.check_interrupt()?;
            let Some(board) = test.board_named(name) else {
                incidents.lock().down = denial;
                continue;
            };
            if denial.is_some() {
                // Another target may have other commands for it.
                health = Shared::default();
                health.lock().down = denial;
            }
            let mut board: Board = self.options.apply(board.clone());
            (board.reset, board.health, board.incidents) = (lab.reset, health, incidents.clone());
            boards.push(board);
        }
        let first = (!boards.is_empty()).then(|| boards.remove(0));
        let first = first.map(|mut first| {
            first.spares = boards;
            first
        });
        let turn = Turn { executor: first.into(), incidents, slots: slots.into_values().collect() };
        turn.report(trial);
        Ok(turn)
    }
}

impl Slot {
    fn reserve(
        &mut self,
        wanted: Option<Reservation>,
        observer: &dyn Observer,
    ) -> Result<(), String> {
        self.lease.take_if(|lease| Some(&lease.reservation) != wanted.as_ref());
        let Some(wanted) = wanted.filter(|_| self.lease.is_none()) else { return Ok(()) };
        if let Some((_, cause)) = self.denied.iter().find(|(denied, _)| *denied == wanted) {
            return Err(cause.clone());
        }
        let lease = wanted.acquire(observer).map_err(|error| format!("{error:#}"));
        self.lease = Some(lease.inspect_err(|cause| self.denied.push((wanted, cause.clone())))?);
        Ok(())
    }
}

impl Turn<'_> {
    /// Tells `trial` what has happened to its boards so far.
    pub fn report(&self, trial: &mut Trial) {
        let incidents = self.incidents.lock();
        trial.retries.clone_from(&incidents.retries);
        if let Some(cause) = &incidents.down {
            trial.error.get_or_insert_with(|| cause.clone());
            trial.is_board_down = true;
        }
    }

    /// The trial will not need its machines again.
    pub fn finish(self) {
        for mut slot in self.slots {
            slot.trials_left -= 1;
            if slot.trials_left == 0 {
                slot.lease = None;
            }
        }
    }
}
