//! A verification in one line.

use itertools::Itertools;

use super::{Defect, Effect, Refusal, Verdict, Verification};

impl Verification {
    /// The verdict and what it rests on, in one line.
    pub fn summary(&self) -> String {
        let (all, unjudged) = (self.operators.len(), self.not_judged.len());
        let chosen = if self.left_out > 0 { "chosen " } else { "" };
        let judged = match unjudged {
            0 => format!("all {all} {chosen}operators"),
            _ => format!("{} of {all} {chosen}operators", all - unjudged),
        };
        let named =
            |found: &[Defect]| self.named(&found.iter().map(|it| it.operator).collect_vec());
        let mut line = match (self.verdict, &self.refusal) {
            (Verdict::NotRepeatable, _) => {
                let seen = self.not_repeatable.iter().flat_map(|seen| seen.lines()).next();
                return format!("not repeatable: {}", seen.unwrap_or_default());
            }
            (Verdict::Fault, _) if self.faults.iter().all(|one| one.file_output.is_some()) => {
                let places = self.faults.iter().map(Defect::location).join(" and ");
                format!("fault: in {places}, although {judged} pass when they are cut out")
            }
            (Verdict::Fault, _) => {
                let mut line = format!("fault: in {}", named(&self.faults));
                if let Some(Effect { inputs, .. }) = self.whole_model.filter(Effect::is_harmless) {
                    // What would do harm, or crash, cannot have happened there.
                    let is_plain = |one: &Defect| one.effect.is_none_or(|one| !one.is_harmless());
                    line += &match self.faults.iter().all(is_plain) {
                        true => format!(
                            " when cut out; the whole model's scores are still right on {inputs} inputs"
                        ),
                        false => format!(
                            "; the whole model's outputs stay within rounding on {inputs} inputs"
                        ),
                    };
                }
                line
            }
            (_, Some(refusal)) => return format!("not judged: {}", self.refused(refusal)),
            _ if !self.passed() => format!("not judged: no fault shows in {judged}"),
            (Verdict::Exact, _) => format!("exact: {judged} give the engine's bytes"),
            (Verdict::Imprecise, _) => format!(
                "imprecise: no fault shows in {judged}; the errors of {} are beyond rounding, but \
                 small and harmless",
                named(&self.imprecise)
            ),
            _ => format!("rounding: {judged} differ from the engine by no more than rounding"),
        };
        line.extend(self.refusal.iter().map(|refusal| format!("; {}", self.refused(refusal))));
        if unjudged > 0 {
            line += &format!("; {unjudged} could not be judged, and may hide a fault");
        }
        for output in self.outputs.iter().filter(|output| output.verdict == Verdict::NotJudged) {
            line += &format!("; output '{}' of the model file could not be judged", output.name);
        }
        if self.lacks_pieces() {
            line += "; no piece could be judged, so a bad fusion would not show";
        }
        if self.left_out > 0 {
            line += &format!("; {} others, and the file itself, were not run", self.left_out);
        }
        line
    }

    fn refused(&self, Refusal { operators, only_together, .. }: &Refusal) -> String {
        let together = if *only_together { " together" } else { "" };
        let cause = match operators.is_empty() {
            true => "although it loads its operators when they are cut out".into(),
            false => format!("and cut out it refuses {}{together}", self.named(operators)),
        };
        format!("the runtime refuses the model, {cause}")
    }

    fn named(&self, indices: &[usize]) -> String {
        let row = |index: &usize| self.operators.iter().find(|one| one.operator == *index);
        let named =
            indices.iter().filter_map(row).map(|it| format!("{} ({})", it.operator, it.kind));
        let plural = if indices.len() == 1 { "" } else { "s" };
        format!("operator{plural} {}", first_few(&named.collect_vec()))
    }
}

/// As many of `names` as a summary has room for, and how many more there are.
pub fn first_few(names: &[String]) -> String {
    const MOST: usize = 8;
    match names.len() {
        ..=MOST => names.join(", "),
        all => format!("{} and {} more", names[..MOST].join(", "), all - MOST),
    }
}
