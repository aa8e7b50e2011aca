//! What `-mcpu=native` stands for.

/// The features of the processor that this runs on, by their names in descriptions, if it is an `architecture`.
pub fn features(architecture: &str) -> Option<Vec<&'static str>> {
    let present = detect().into_iter().filter(|feature| feature.1).map(|feature| feature.0);
    (architecture == std::env::consts::ARCH).then(|| present.collect())
}

#[cfg(target_arch = "x86_64")]
fn detect() -> Vec<(&'static str, bool)> {
    macro_rules! detected {
        ($($name:tt)*) => { [$(($name, is_x86_feature_detected!($name))),*] };
    }
    let same =
        detected!("sse3" "ssse3" "sse4.1" "sse4.2" "avx" "avx2" "fma" "f16c" "popcnt" "lzcnt" "bmi2" "aes" "sha");
    let renamed = [("bmi", is_x86_feature_detected!("bmi1")), ("pclmul", is_x86_feature_detected!("pclmulqdq"))];
    [&same[..], &renamed].concat()
}

#[cfg(target_arch = "aarch64")]
fn detect() -> Vec<(&'static str, bool)> {
    macro_rules! detected {
        ($($name:tt)*) => { vec![$(($name, std::arch::is_aarch64_feature_detected!($name))),*] };
    }
    detected!("lse" "crc" "aes" "sha2")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn detect() -> Vec<(&'static str, bool)> {
    Vec::new()
}
