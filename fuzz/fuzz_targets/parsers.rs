//! Hands libFuzzer's inputs to the targets, which the ordinary tests compile too.
#![no_main]

#[path = "../../tests/it/fuzz/seeds.rs"]
mod seeds;
#[path = "../../tests/it/fuzz/targets.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::{Corpus, fuzz_target};

/// The one target to run, or nothing for all.
static ONLY: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_ONLY").unwrap_or_default());

fn sow() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = here.join("corpus/parsers");
    std::fs::create_dir_all(&corpus).unwrap();
    for (n, seed) in seeds::all(&here.join("../tests")).iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{n}")), seed).unwrap();
    }
}

fuzz_target!(init: sow(), |input: &[u8]| -> Corpus {
    match input.starts_with(ONLY.as_bytes()) && targets::run(input).is_some() {
        true => Corpus::Keep,
        false => Corpus::Reject,
    }
});
