//! Loads any bytes as a chart archive.

#![no_main]

use std::io::Write;

use bowline_chart::Chart;
use bowline_core::{Limit, Limits};
use flate2::Compression;
use flate2::write::GzEncoder;
use libfuzzer_sys::fuzz_target;

const BLOCK: usize = 512;
const CHECKSUM: std::ops::Range<usize> = 148..156;

/// Hardly any mutation survives the checksums of tar and gzip, so a plain tar gets them made afresh.
fn packed(tar: &[u8]) -> Vec<u8> {
    let mut tar = tar.to_vec();
    for header in tar.chunks_exact_mut(BLOCK).filter(|block| block[257..].starts_with(b"ustar")) {
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(&tar).unwrap();
    encoder.finish().unwrap()
}

fuzz_target!(|input: &[u8]| {
    let limits = Limits::default()
        .with(Limit::ChartFileBytes, 1 << 18)
        .with(Limit::ChartBytes, 1 << 20)
        .with(Limit::YamlAliasNodes, 2_000);
    let archive = if input.starts_with(b"\x1f\x8b") { input.to_vec() } else { packed(input) };
    let _ = Chart::from_archive(&archive, "fuzz.tgz", &limits);
});
