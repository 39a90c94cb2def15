//! The CPU features that matter to inference, as the running program finds them.

/// The names of those of the listed features that `$detected!` finds.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! present {
    ($detected:ident: $($feature:tt)*) => {
        [$(($feature, std::arch::$detected!($feature))),*]
            .into_iter()
            .filter(|(_, present)| *present)
            .map(|(name, _)| name.into())
            .collect()
    };
}

#[cfg(target_arch = "x86_64")]
pub fn detect() -> Vec<String> {
    present!(is_x86_feature_detected:
        "sse2" "sse4.1" "avx" "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512bw" "avx512vnni")
}

#[cfg(target_arch = "aarch64")]
pub fn detect() -> Vec<String> {
    present!(is_aarch64_feature_detected: "neon" "rdm" "fp16" "dotprod" "i8mm" "bf16" "sve" "sve2")
}

/// Stable Rust has no detection macro for 32-bit ARM, so this reads the kernel's `AT_HWCAP` word.
#[cfg(target_arch = "arm")]
pub fn detect() -> Vec<String> {
    const BITS: [(u32, &str); 6] =
        [(13, "vfpv3"), (16, "vfpv4"), (12, "neon"), (17, "idiv"), (23, "fp16"), (24, "dotprod")];
    let vector = std::fs::read("/proc/self/auxv").unwrap_or_default();
    let mut entries = vector.chunks_exact(8).map(bytemuck::pod_read_unaligned::<[u32; 2]>);
    let word = entries.find(|[key, _]| *key == libc::AT_HWCAP).map_or(0, |[_, word]| word);
    BITS.iter().filter(|(bit, _)| word & (1 << bit) != 0).map(|(_, name)| (*name).into()).collect()
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm")))]
pub fn detect() -> Vec<String> {
    Vec::new()
}
