//! Puts results into `docs/performance.md`, where each topic's table stands between two comments that name it.

use std::fs;

use anyhow::{Context, Result};

use crate::workspace;

const PAGE: &str = "docs/performance.md";

pub fn replace(topic: &str, table: &str) -> Result<()> {
    let path = workspace::root().join(PAGE);
    let page = spliced(&fs::read_to_string(&path)?, topic, table);
    Ok(fs::write(path, page.with_context(|| format!("{PAGE} has no place for `{topic}`"))?)?)
}

fn spliced(page: &str, topic: &str, table: &str) -> Option<String> {
    let (opening, closing) = (format!("<!-- {topic} -->"), format!("<!-- /{topic} -->"));
    let (before, rest) = page.split_once(&opening)?;
    let (_, after) = rest.split_once(&closing)?;
    Some(format!("{before}{opening}\n\n{table}\n{closing}{after}"))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::super::Topic;
    use super::*;

    #[test]
    fn the_page_has_a_place_for_each_topic() {
        let page = fs::read_to_string(workspace::root().join(PAGE)).unwrap();
        for topic in Topic::value_variants().iter().filter_map(ValueEnum::to_possible_value) {
            let once = spliced(&page, topic.get_name(), "| first |\n").unwrap();
            let twice = spliced(&once, topic.get_name(), "| second |\n").unwrap();
            assert_eq!(twice, once.replace("| first |", "| second |"));
        }
    }
}
