//! Names each core from /proc/cpuinfo. On ARM the kernel gives numbers in place of a name.

use itertools::Itertools;

pub const UNKNOWN: &str = "unknown";

/// Arm's own designs by part number. These first ones are the LITTLE half wherever they are paired.
const EFFICIENT_PARTS: [(u32, &str); 9] = [
    (0xc05, "Cortex-A5"),
    (0xc07, "Cortex-A7"),
    (0xd01, "Cortex-A32"),
    (0xd02, "Cortex-A34"),
    (0xd03, "Cortex-A53"),
    (0xd04, "Cortex-A35"),
    (0xd05, "Cortex-A55"),
    (0xd46, "Cortex-A510"),
    (0xd80, "Cortex-A520"),
];
const OTHER_PARTS: [(u32, &str); 27] = [
    (0xc08, "Cortex-A8"),
    (0xc09, "Cortex-A9"),
    (0xc0d, "Cortex-A12"),
    (0xc0e, "Cortex-A17"),
    (0xc0f, "Cortex-A15"),
    (0xd07, "Cortex-A57"),
    (0xd08, "Cortex-A72"),
    (0xd09, "Cortex-A73"),
    (0xd0a, "Cortex-A75"),
    (0xd0b, "Cortex-A76"),
    (0xd0c, "Neoverse-N1"),
    (0xd0d, "Cortex-A77"),
    (0xd0e, "Cortex-A76AE"),
    (0xd40, "Neoverse-V1"),
    (0xd41, "Cortex-A78"),
    (0xd42, "Cortex-A78AE"),
    (0xd44, "Cortex-X1"),
    (0xd47, "Cortex-A710"),
    (0xd48, "Cortex-X2"),
    (0xd49, "Neoverse-N2"),
    (0xd4b, "Cortex-A78C"),
    (0xd4d, "Cortex-A715"),
    (0xd4e, "Cortex-X3"),
    (0xd4f, "Neoverse-V2"),
    (0xd81, "Cortex-A720"),
    (0xd82, "Cortex-X4"),
    (0xd85, "Cortex-X925"),
];
const ARM: u32 = 0x41;
const IMPLEMENTERS: [(u32, &str); 12] = [
    // Reserved for software: QEMU's `max` CPU uses it.
    (0x00, "QEMU TCG"),
    (ARM, "Arm"),
    (0x42, "Broadcom"),
    (0x43, "Cavium"),
    (0x46, "Fujitsu"),
    (0x48, "HiSilicon"),
    (0x4e, "NVIDIA"),
    (0x51, "Qualcomm"),
    (0x53, "Samsung"),
    (0x56, "Marvell"),
    (0x61, "Apple"),
    (0xc0, "Ampere"),
];

/// The cores that are online: number and model.
pub fn cores(cpuinfo: &str) -> Vec<(usize, String)> {
    let cpuinfo = format!("\n{cpuinfo}");
    let core = |block: &str| {
        let number = block.lines().next()?.split_once(':')?.1.trim().parse().ok()?;
        // Old kernels describe the CPU once, after the last core.
        Some((number, model(if is_arm(block) { block } else { &cpuinfo })))
    };
    cpuinfo.split("\nprocessor").skip(1).filter_map(core).collect()
}

pub fn is_arm(cpuinfo: &str) -> bool {
    cpuinfo.contains("CPU part")
}

fn model(block: &str) -> String {
    let fields = || block.lines().filter_map(|line| line.split_once(':'));
    let field = |key| fields().find(|(own, _)| own.trim() == key).map(|(_, value)| value.trim());
    let number = |key| u32::from_str_radix(field(key)?.trim_start_matches("0x"), 16).ok();
    let (Some(implementer), Some(part)) = (number("CPU implementer"), number("CPU part")) else {
        return field("model name").unwrap_or(UNKNOWN).split_whitespace().join(" ");
    };
    let design = look_up(&EFFICIENT_PARTS, part).or(look_up(&OTHER_PARTS, part));
    match (design.filter(|_| implementer == ARM), look_up(&IMPLEMENTERS, implementer)) {
        (Some(design), _) => design.into(),
        (None, Some(maker)) => format!("{maker} part {part:#05x}"),
        (None, None) => format!("implementer {implementer:#04x} part {part:#05x}"),
    }
}

/// Whether `model` is a design made for low power rather than speed.
pub fn is_efficient(model: &str) -> bool {
    EFFICIENT_PARTS.iter().any(|(_, name)| *name == model)
}

fn look_up(table: &[(u32, &'static str)], number: u32) -> Option<&'static str> {
    table.iter().find(|(key, _)| *key == number).map(|(_, name)| *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_kernel_describes_all_cores_at_the_end() {
        let text = "Processor\t: ARMv7 Processor rev 5 (v7l)\nprocessor\t: 0\nBogoMIPS\t: 38.40\n\n\
             processor\t: 2\nBogoMIPS\t: 38.40\n\nCPU implementer\t: 0x41\nCPU part\t: 0xc07\n";
        assert_eq!(cores(text), [(0, "Cortex-A7".into()), (2, "Cortex-A7".into())]);
        assert!(is_arm(text));
    }

    #[test]
    fn an_unknown_core_keeps_its_numbers() {
        for (implementer, part, model) in [
            ("0x41", "0xfff", "Arm part 0xfff"),
            ("0x48", "0xd01", "HiSilicon part 0xd01"),
            ("0x7a", "0x1", "implementer 0x7a part 0x001"),
            ("0x41", "?", "unknown"),
        ] {
            let text = format!("processor : 0\nCPU implementer : {implementer}\nCPU part : {part}");
            assert_eq!(cores(&text), [(0, model.into())]);
        }
    }
}
