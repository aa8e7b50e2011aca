//! The generated shapes, which check their own result.

use std::fs;

use anyhow::Result;
use clap::ValueEnum;

use super::case::Case;
use super::{Harness, Test};
use crate::cache;
use crate::shapes::Shape;
use crate::toolchain::Build;

pub fn tests() -> Vec<Test> {
    let test = |&shape: &Shape| Test::new(format!("shapes/{}", shape.name()), move |harness| cases(harness, shape));
    Shape::value_variants().iter().map(test).collect()
}

fn cases(harness: &Harness, shape: Shape) -> Result<Vec<Case>> {
    let size = harness.options.size;
    let text = shape.module(size);
    let name = format!("shapes/{}.{size}.{}.ll", shape.name(), cache::fingerprint(&text));
    let module = cache::entry(&name, |path| Ok(fs::write(path, &text)?))?;
    Ok(harness.options.levels.iter().map(|&level| Case::new(&module, Build::at_level(level))).collect())
}
