//! Sets of CPU cores, and the taskset masks that name them.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::host::Cluster;

/// The cores that this thread may use.
pub fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None).context("cannot read which cores may be used")?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect())
}

/// Keeps this thread, and those that it starts, on the cores of `mask`.
pub fn pin(mask: &str) -> Result<()> {
    let mut set = CpuSet::new();
    let cores = parse(mask).unwrap_or_default();
    cores.into_iter().filter(|&core| core < CpuSet::MAX_CPU).for_each(|core| set.set(core));
    sched_setaffinity(None, &set)
        .with_context(|| format!("cannot keep to the cores of mask {mask}"))
}

/// The masks that `word` stands for: itself, a cluster's by its name, or one for each of `clusters`.
pub fn masks(word: &str, clusters: &[Cluster], allowed: &[usize]) -> Result<Vec<String>> {
    let (word, usable) = (word.trim().to_lowercase(), mask(allowed));
    let named = clusters.iter().find(|cluster| cluster.name == word);
    let mut sets: Vec<Vec<usize>> = match (word.as_str(), named, parse(&word)) {
        ("clusters", ..) => clusters.iter().map(|cluster| cluster.cores.clone()).collect(),
        ("all", ..) => vec![allowed.to_vec()],
        (_, Some(cluster), _) => vec![cluster.cores.clone()],
        (.., Some(cores)) => {
            ensure!(
                cores.iter().all(|core| allowed.contains(core)),
                "--taskset {word} names cores that cannot be used here: keep within the mask {usable}"
            );
            vec![cores]
        }
        _ => bail!(
            "--taskset {word} names no cores of this machine: give a hexadecimal mask within {usable}, \
             where bit N is core N, or a cluster's name: '{}'",
            clusters.iter().map(|cluster| &cluster.name).join("' or '")
        ),
    };
    sets.iter_mut().for_each(|cores| cores.retain(|core| allowed.contains(core)));
    sets.retain(|cores| !cores.is_empty());
    ensure!(!sets.is_empty(), "--taskset {word} leaves no core: keep within the mask {usable}");
    Ok(sets.iter().map(|cores| mask(cores)).collect())
}

/// The cores of a hexadecimal mask.
pub fn parse(mask: &str) -> Option<Vec<usize>> {
    let digits = mask.trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16));
    let digits: Vec<u32> = digits.collect::<Option<_>>()?;
    Some((0..4 * digits.len()).filter(|core| digits[core / 4] >> (core % 4) & 1 == 1).collect())
}

fn mask(cores: &[usize]) -> String {
    let digit = |place| {
        cores.iter().filter(|&core| core / 4 == place).map(|core| 1 << (core % 4)).sum::<u8>()
    };
    (0..=cores.iter().max().unwrap_or(&0) / 4)
        .rev()
        .map(|place| format!("{:x}", digit(place)))
        .join("")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_big_little(word: &str) -> Result<Vec<String>> {
        let cluster = |name: &str, cores: &[usize]| Cluster {
            name: name.into(),
            cpu: String::new(),
            cores: cores.to_vec(),
            max_mhz: None,
        };
        let clusters = [cluster("big", &[4, 5]), cluster("little", &[0, 1, 2, 3])];
        masks(word, &clusters, &[1, 2, 3, 4, 5])
    }

    #[test]
    fn names_and_masks_become_masks_of_usable_cores() {
        for (word, expected) in
            [("big", "30"), ("LITTLE", "e"), ("clusters", "30 e"), ("All", "3e"), ("0X01C", "1c")]
        {
            assert_eq!(on_big_little(word).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn a_set_that_cannot_be_used_is_refused() {
        for (word, cause) in [("f0", "mask 3e"), ("0", "no core"), ("middle", "'big' or 'little'")]
        {
            assert!(on_big_little(word).unwrap_err().to_string().contains(cause), "{word}");
        }
    }
}
